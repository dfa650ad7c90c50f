from perdure.migrate.import_plan import ImportPlan
from perdure.migrate.settings import add_mcp_server


def test_a_server_with_sse_and_a_sign_in_is_brought_and_the_sign_in_is_asked_for(tmp_path):
    found = ImportPlan("hermes", tmp_path)
    add_mcp_server(found, "notes", {"url": "https://notes.example/sse", "transport": "sse", "auth": "oauth"}, {})
    assert found.settings["mcp", "notes"] == {
        "url": "https://notes.example/sse",
        "transport": "sse",
        "approve": "unless-safe",
    }
    assert "perdure mcp login notes" in str(found.skipped)
