import tomllib

from perdure.cli.links import ui_link
from perdure.core.home import Home


def test_a_table_is_shown_as_config_toml_would_have_it(perdure):
    def shown(*key):
        return tomllib.loads(perdure("config", "get", *key).out)

    perdure("config", "set", "backends.safe.kind", "local")
    assert shown("backends")["backends"]["safe"]["kind"] == "local"
    assert shown("server")["server"]["port"] == shown()["server"]["port"] == 8642
    assert shown("budget") == {"budget": {}}


def test_a_password_is_shown_in_no_form(perdure):
    perdure("config", "set", "temporal.ui", "https://me:hunter2@ui.example")
    for arguments in (["temporal"], ["temporal.ui"], ["temporal", "--json"]):
        assert "me:[redacted]@ui.example" in perdure("config", "get", *arguments).out


def test_a_link_to_temporal_has_the_configured_address_and_namespace(perdure):
    perdure("config", "set", "temporal.ui", "https://ui.example/")
    perdure("config", "set", "temporal.namespace", "team")
    assert ui_link(Home.find(), "s-t1") == "https://ui.example/namespaces/team/workflows/turn-s-t1"
    perdure("config", "set", "PERDURE_TEMPORAL_NAMESPACE", "cloud")
    assert ui_link(Home.find()) == "https://ui.example/namespaces/cloud/workflows"
