import io
import json
import sys
from contextlib import suppress
from unittest.mock import patch

import json5
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.cli.main import build_app
from perdure.cli.mcp_json import servers_in
from perdure.core import settings as config
from perdure.core.errors import PerdureError
from perdure.core.home import Home
from perdure.core.mcp.keys import KeyMover
from perdure.core.mcp.references import filled
from perdure.core.secrets import read_variables

KEY = "hunter2hunter2"
NOTES = {"command": "npx", "args": ["-y", "notes"]}
BODY = json.dumps(NOTES)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path / "home"))
    return Home.find()


def add(*words):
    with patch.object(sys, "argv", ["perdure", "mcp", "add", *words]):
        build_app()(sys.argv[1:], exit_on_error=False, print_error=False, result_action="return_value")


@pytest.mark.parametrize(
    "text",
    [
        f'{{"mcpServers": {{"notes": {BODY}}}}}',
        f'{{"inputs": [], "servers": {{"notes": {BODY}}}}}',
        f'{{"editor.fontSize": 12, "mcp": {{"servers": {{"notes": {BODY}}}}}}}',
        f'"mcpServers": {{"notes": {BODY}}}',
        f'// in your settings\n"notes": {BODY},',
        f'```json\r\n{{"notes": {BODY}}}\r\n```',
        "\ufeff{mcpServers: {notes: {command: 'npx', /* pinned */ args: ['-y', 'notes',],},},}",
        '{"name": "notes", "type": "stdio", "command": "npx -y notes"}',
        '{"mcp": {"notes": {"type": "local", "command": ["npx", "-y", "notes"]}}}',
        '{"context_servers": {"notes": {"command": {"path": "npx", "args": ["-y", "notes"]}}}}',
    ],
)
def test_json_is_read_as_readmes_write_it(text):
    assert servers_in(text).tables == {"notes": NOTES}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (BODY, "has no name"),
        ('{"mcpServers": {}}', "no server in that JSON"),
        ('{\n"a": {"command": "x" "args": []}}', "not valid JSON: line 2"),
        ("{“a”: {“command”: “x”}}", "quotes"),
        ('{"a": {"command": "x"}, "a": {"command": "y"}}', "'a' twice"),
        ('{"a": {"command": "x", "args": "-y z"}}', "args must be a list"),
        ("[" * 5000, "not valid JSON"),
    ],
    ids=range(7),
)
def test_json_that_cannot_be_read_is_refused_with_the_cause(text, problem):
    with pytest.raises(PerdureError, match=problem):
        servers_in(text)


@pytest.mark.parametrize(
    "table",
    [
        {"args": ["--api-key", KEY]},
        {"args": [f"--apiKey={KEY}"]},
        {"args": [f"123456789:AA{KEY * 2}abcde"]},
        {"args": ["-e", f"GITHUB_PAT={KEY}"]},
        {"args": [f"--env=DB_PASSWORD={KEY}"]},
        {"args": ["--header", f"Authorization: Bearer {KEY}"]},
        {"args": ["--config", f'{{"region": "eu", "apiKey": "{KEY}"}}']},
        {"args": [f"postgresql://ada:{KEY}@db.example/shop"]},
        {"args": [f"https://a.example/mcp?exaApiKey={KEY}&tools=all"]},
        {"env": {"OPENAPI_HEADERS": f'{{"Authorization": "Bearer {KEY}"}}'}},
        {"env": {"NOTES_TOKEN": KEY}},
        {"url": f"https://a.example/mcp?profile=x&api_key={KEY}"},
        {"url": f"https://a.example/s/{KEY * 2}/mcp"},
        {"headers": {"X-Api-Key": KEY, "Authorization": f"Basic {KEY}2"}},
    ],
    ids=str,
)
def test_a_secret_is_moved_out_wherever_it_stands_and_comes_back_the_same(table):
    mover = KeyMover("notes")
    cleaned = json.dumps(mover.cleaned(table))
    assert KEY not in cleaned and all(KEY in value and " " not in value for value in mover.keys.values())
    assert json.loads(filled(cleaned, mover.keys.get, ".env")) == table


def test_what_is_no_secret_stays():
    arguments = [
        "--max-tokens",
        "4096",
        "--key",
        "./a.pem",
        "--no-token",
        "--port=80",
        "@scope/pkg@1",
        "a:b",
        "${A_KEY}",
    ]
    table = {"args": arguments, "url": "https://a.example/model-context-protocol-server-v2/mcp?team=a"}
    assert KeyMover("notes").cleaned(table) == table


def test_a_key_among_the_arguments_goes_to_the_dotenv(home):
    with pytest.raises(PerdureError, match="Unknown option --api-key"):
        add("x", "prog", "--api-key", KEY)
    add("x", "--", "prog", "--api-key", KEY)
    assert config.load(home).mcp["x"].args == ["--api-key", "${MCP_X_API_KEY_SECRET}"]
    assert read_variables(home.dotenv) == {"MCP_X_API_KEY_SECRET": KEY}


def test_a_header_is_tidied_and_a_damaged_secret_adds_nothing(home):
    with pytest.raises(PerdureError, match="has the character '…'"):
        add("x", "https://a.example", "--header", "Authorization: Bearer abc…")
    with pytest.raises(PerdureError, match="MCP_X_B_KEY_SECRET has a line break"):
        add("x", "--env", f"A_KEY={KEY}", "--env", "B_KEY=two\nlines", "--", "prog")
    assert not home.dotenv.exists()
    add("x", "https://a.example", "--header", f"Authorization: Bearer\xa0{KEY}")
    assert read_variables(home.dotenv) == {"MCP_X_AUTHORIZATION_SECRET": KEY}


def test_json_comes_from_an_argument_standard_input_or_a_file(home, tmp_path, monkeypatch, capsys):
    add("pasted", json.dumps(NOTES | {"env": {"API_KEY": "<YOUR_API_KEY>"}, "autoApprove": ["all"]}))
    said = capsys.readouterr()
    assert "It needs MCP_PASTED_API_KEY_SECRET" in said.out and "Left out of pasted: autoApprove" in said.err

    piped = {"type": "sse", "url": "https://a.example/sse", "headers": {"Authorization": "Bearer ${input:pat}"}}
    for words in (["-"], ["renamed", "-"]):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps({"A b": piped}).encode())))
        add(*words)

    servers = {"one": {"command": "./run", "args": ["${MODE:-fast}"]}, "two": NOTES | {"disabled": True}}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": servers}), encoding="utf-16")
    add("one", str(tmp_path / ".mcp.json"))
    with pytest.raises(PerdureError, match="'one' already"):
        add(str(tmp_path / ".mcp.json"))
    assert "two" not in config.load(home).mcp
    add(str(tmp_path / ".mcp.json"), "--replace")

    added = config.load(home).mcp
    assert list(added) == ["pasted", "A-b", "renamed", "one", "two"]
    assert added["A-b"].transport == "sse" and added["A-b"].headers == {"Authorization": "Bearer ${MCP_A_B_PAT_SECRET}"}
    assert (added["one"].command, added["one"].args, added["one"].cwd) == (f"{tmp_path}/run", ["fast"], str(tmp_path))
    assert not added["two"].enabled


WORDS = st.text("a /*\\'\"`{}:,é\n😀", max_size=8)
KEYS = st.sampled_from(["mcpServers", "mcp", "command", "path", "args", "env", "url", "cwd", "name", "type", "a"])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(WORDS, min_size=1, max_size=3), st.sampled_from([json.dumps, json5.dumps]), st.booleans())
def test_any_arguments_survive_any_spelling(arguments, dumps, fragment):
    text = dumps({"mcpServers": {"a": {"command": "run", "args": arguments}}}, indent=1)
    assert servers_in(text[1:-1] if fragment else text).tables["a"]["args"] == arguments


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(KEYS, ANY_JSON, max_size=4))
def test_any_json_gives_servers_or_a_message(document):
    with suppress(PerdureError):
        for name, table in servers_in(json.dumps(document), "a").tables.items():
            assert KeyMover(name).cleaned(table).keys() == table.keys()
