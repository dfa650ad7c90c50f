import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.core import settings
from perdure.core.errors import SettingsError
from perdure.core.home import Home
from perdure.core.secrets import Secrets, redact, save_key
from perdure.core.text import clip, decode, printable, storable


@pytest.fixture
def home(tmp_path):
    return Home.find(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\nbase_ulr = 'x'", "did you mean 'base_url'"),
        ("[modle]", "did you mean 'model'"),
        ("[model]\nprovider = 'opnai'", "did you mean 'openai'"),
        ("[model]\napi_key = 'x'", "belong in .env"),
        ("[model]\nname = “x”", "typographic quotes"),
        ("[agent]\nmax_steps = 0", "agent.max_steps"),
    ],
)
def test_a_slip_is_named(text, message):
    with pytest.raises(SettingsError, match=message):
        settings.parse(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_read_the_same_however_they_were_saved(home, encoding, line_end):
    home.config.write_bytes(f"# réglages du modèle{line_end}[model]{line_end}name = 'café'".encode(encoding))
    home.dotenv.write_bytes(f"A_KEY=one{line_end}export B_KEY = 'two' # clé{line_end}".encode(encoding))
    assert settings.load(home).model.name == "café"
    assert (Secrets(home).get("A_KEY"), Secrets(home).get("B_KEY")) == ("one", "two")
    assert home.dotenv.stat().st_mode & 0o077 == 0


def test_an_update_keeps_comments_and_never_writes_a_bad_file(home):
    home.config.write_text("# mine\n[model]\nname = 'a' # why\n")
    settings.update(home, {("model", "name"): "b", ("agent", "max_steps"): 9})
    with pytest.raises(SettingsError):
        settings.update(home, {("agent", "max_steps"): "many"})
    assert "# mine" in home.config.read_text() and "# why" in home.config.read_text()
    assert (settings.load(home).model.name, settings.load(home).agent.max_steps) == ("b", 9)


def test_a_key_in_the_environment_picks_its_provider(home):
    Secrets(home).hand_over({"KIMI_API_KEY": "k" * 20, "AWS_SECRET_ACCESS_KEY": "not ours"})
    model = settings.load(home).model.resolved(Secrets(home))
    assert (model.provider, model.key_env) == ("moonshot", "KIMI_API_KEY")
    assert Secrets(home).get("AWS_SECRET_ACCESS_KEY") is None


def test_a_custom_endpoint_never_gets_another_providers_key(home):
    Secrets(home).hand_over({"OPENAI_API_KEY": "k" * 20})
    assert settings.parse("[model]\nbase_url = 'http://h/v1'\nname = 'm'").model.resolved(Secrets(home)).key_env == ""


def test_editing_dotenv_overrides_a_key_that_a_shell_left_earlier(home):
    secrets = Secrets(home)
    secrets.hand_over({"OPENAI_API_KEY": "from the shell"})
    save_key(home, "OPENAI_API_KEY", "it's \\ new")
    os.utime(home.dotenv, ns=(2**62, 2**62))
    assert secrets.get("OPENAI_API_KEY") == "it's \\ new"


def test_keys_are_known_by_their_shape():
    assert redact(f"a sk-{'x' * 30} postgres://me:pw@host/db") == "a [redacted] postgres://me:[redacted]@host/db"


@given(st.text(st.characters(codec=None)))
def test_any_text_can_be_stored_and_shown(text):
    assert b"\0" not in storable(text).encode()
    assert not set(printable(text)) & set("\x1b\x07\x9b\r")


@given(st.binary(max_size=60), st.integers(1, 30))
def test_any_bytes_decode_and_clip_keeps_both_ends(data, limit):
    text = decode(data)
    assert "\r" not in text
    assert clip(text, limit).endswith(text[-1:]) and clip(text, limit).startswith(text[: limit * 3 // 5])


def test_a_stray_nul_does_not_change_the_encoding():
    assert decode("Un café au lait\0, merci".encode()) == "Un café au lait\0, merci"
