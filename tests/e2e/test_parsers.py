"""Whatever a parser is given, it returns a sound result or raises a PerdureError."""

import json
import shutil
import string
import tomllib
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice, pairwise
from pathlib import Path
from unittest import mock

import hypothesis
import pytest
import tomlkit
import yaml
from hypothesis import example
from hypothesis import strategies as st

from perdure import slash
from perdure.backends import ssh_route
from perdure.cli.history_files import parts_to_import
from perdure.core import settings
from perdure.core.errors import PerdureError
from perdure.core.home import Home
from perdure.core.json_lines import read_objects
from perdure.core.schedules import Schedule
from perdure.core.secrets import REDACTED, read_variables, redact, save_key
from perdure.core.settings.backends import SshBackend
from perdure.core.skills import format, sources
from perdure.core.text import printable, storable_json
from perdure.gateway import mail, markup
from perdure.llm.errors import ModelError, classify
from perdure.llm.stored_replies import extra_of
from perdure.llm.stream import Assembler, parse_arguments
from perdure.migrate import hermes, openclaw
from perdure.research.batches import read_lines
from perdure.schemas.batches import Item
from perdure.schemas.gateway import Incoming
from perdure.search import terms
from perdure.tools import risk
from perdure.tools.editing import patching
from perdure.tools.risk.effects import Surroundings

AWKWARD = ["\x00", "\x1b[31m", "\ufeff", "\u00a0", "\u2028", "\r", "\n", " ", "\t", "²", "٣", "İ", "😀", "9" * 4400]


def fuzz(*strategies, **named):
    """There are many parsers, so each gets a third of the profile's examples."""
    share = hypothesis.settings(max_examples=hypothesis.settings().max_examples // 3)
    return lambda test: share(hypothesis.given(*strategies, **named)(test))


def soup(words, *more, most=25):
    """Random text seldom gets past a parser's first line, so most of this is made of its own language's pieces."""
    pieces = st.sampled_from([*words.split(), *more])
    return st.lists(
        st.one_of(pieces, pieces, pieces, st.sampled_from(AWKWARD), st.text(max_size=3)), max_size=most
    ).map("".join)


def values(names, *texts, null=True):
    """Nested values in which a format's own names stand in the wrong places too."""
    words = st.sampled_from([*names.split(), *texts])
    leaves = st.one_of(words, st.sampled_from(AWKWARD), st.integers(), st.floats(), st.booleans(), *[st.none()] * null)
    return st.recursive(leaves, lambda v: st.lists(v, max_size=3) | st.dictionaries(words, v, max_size=4), max_leaves=8)


def places_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places_in(item, (*path, key))


@st.composite
def spoiled(draw, sound, replacements):
    """A sound document with a few of its values replaced."""
    document = json.loads(json.dumps(sound))
    for _ in range(draw(st.integers(1, 3))):
        *above, last = draw(st.sampled_from(list(places_in(document))[1:]))
        holder = document
        for key in above:
            holder = holder[key]
        holder[last] = draw(replacements)
    return document


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


CALL = {"index": 0, "id": "a", "function": {"name": "terminal", "arguments": "{}"}}
CHUNK = {
    "choices": [{"delta": {"content": "a", "reasoning": "b", "tool_calls": [CALL]}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 1, "prompt_tokens_details": {"cached_tokens": 1}, "cost": 0.1},
    "error": None,
}


@fuzz(st.lists(spoiled(CHUNK, values("text index code message type")), min_size=1, max_size=3))
def test_a_spoiled_stream_gives_a_reply_that_can_be_stored(chunks):
    assembler = Assembler()
    with suppress(ModelError):
        for chunk in chunks:
            assert all(isinstance(text, str) for _, text in assembler.feed(json.dumps(chunk)))
        reply = assembler.finish()
        json.dumps(
            [reply.text, extra_of(reply.message), reply.usage.cost], ensure_ascii=False, allow_nan=False
        ).encode()
        assert all(isinstance(call.arguments, str) for call in reply.calls)


@fuzz(
    st.sampled_from([None, 400, 429]), values("error code message", "n_ctx: 99", "context length"), soup("1 . Mon, GMT")
)
@example(None, {"code": "²"}, "")
@example(429, "", "1 Jan 99999999999 0:0")
def test_any_failure_of_a_provider_is_sorted(status, body, retry_after):
    assert getattr(classify(status, body, {"retry-after": retry_after}), "retry_after", 0) >= 0


@fuzz(soup("""{ } [ ] " ' : , \\ "a" "a": 1 1e999 NaN true \\ud800 // /* ``` ( )"""), st.booleans())
def test_arguments_are_an_object_that_can_be_stored_or_a_problem(text, braced):
    arguments, problem = parse_arguments(f"{{{text}}}" if braced else text)
    assert storable_json(arguments) == arguments and not (arguments and problem)
    assert isinstance(arguments, dict)


FRONT = (
    """name: description: metadata: license: - [ ] { } " ' | > &a *a !!int !!binary ? # , : a \\x \\U \\ud800 % ---"""
)


@fuzz(soup(FRONT, "\n  ", "\nname: ", "\nmetadata:\n  "), soup("# --- ``` a"))
def test_any_skill_that_is_read_is_written_so_that_it_reads_the_same(front, body):
    try:
        skill = format.parse(f"---\n{front}\n---\n{body}", "folder")
    except PerdureError:
        return
    again = format.parse(format.render(skill))
    assert (again.name, again.description) == (skill.name, skill.description)
    assert skill.name == format.slug(skill.name) and printable(skill.description) == skill.description


@fuzz(st.lists(st.sampled_from(["", "\x1b[0m", "\x1b[1;34m", "\x1b[K"]), min_size=4, max_size=4))
def test_colour_codes_in_a_skills_front_matter_change_nothing(codes):
    skill = format.parse("{}---\n{}name{}: tidy\n{}description: Tidies.\n---\nDo it.".format(*codes), "folder")
    assert skill == format.Skill("tidy", "Tidies.", "Do it.")


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
@fuzz(damage=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=3))
def test_a_damaged_archive_is_read_or_refused(saved, tmp_path, kind, damage):
    if not (whole := tmp_path / "whole").exists():
        saved("tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\n")
        Path(shutil.make_archive(whole, kind, tmp_path, "tidy")).rename(whole)
    content = bytearray(whole.read_bytes())
    for at, byte in damage:
        content[at % len(content)] = byte
    try:
        found = sources.read(str(saved("damaged", bytes(content))))
    except PerdureError:
        assert damage
    else:
        assert damage or [one.skill.name for one in found] == ["tidy"]


FIELD = soup("* * * 0 1 5 7 31 59 / - , L W # mon feb", most=3).filter(str.strip) | st.just("*")
ZONES = st.sampled_from(["UTC", "Europe/Berlin", "Australia/Lord_Howe", "Pacific/Apia"]) | soup(
    "Europe / .. UTC", most=3
)


@fuzz(
    st.lists(FIELD, min_size=5, max_size=5).map(" ".join) | soup("every in 1 0 h w 2100-12-31 T23:59 -12:00 Z"), ZONES
)
def test_a_schedules_times_rise(text, zone):
    now = datetime(2027, 3, 27, tzinfo=UTC)
    with suppress(PerdureError):
        times = [now, *islice(Schedule.parse(text, zone, now).after(now), 4)]
        assert all(earlier < later for earlier, later in pairwise(times))


DIALECTS = st.sampled_from([markup.PLAIN, markup.MARKDOWN, markup.HTML, markup.SLACK, markup.WHATSAPP])


@fuzz(
    soup("` ``` * ** ~~ [ ]( ) ![ < > & &#0; &#xD800; | --- 1. - # @everyone https://a.example/ \\"),
    DIALECTS,
    st.integers(40, 99),
)
def test_any_markdown_is_split_into_pieces_that_fit(text, dialect, limit):
    for measure in (markup.utf16_units, markup.utf8_bytes):
        assert all(0 < measure(piece) <= limit for piece in markup.pieces(text, dialect, limit, measure))


HEADERS = [
    "From",
    "To",
    "Cc",
    "Subject",
    "Message-ID",
    "Content-Type",
    "Content-Disposition",
    "Content-Transfer-Encoding",
    "In-Reply-To",
]
HEADER = soup("""ann@a.example own@b.example < > ( ) " ; : , @ [ =?utf-8?b? =?x?q? ?= text/html multipart/mixed;
    boundary=b charset= filename= filename*= idna utf-16 attachment base64""", most=8)  # fmt: skip


@fuzz(
    st.dictionaries(st.sampled_from(HEADERS), HEADER, max_size=3),
    soup("--b --b-- <p> &#0; = On wrote: >"),
    st.booleans(),
)
def test_a_mail_is_taken_only_from_a_sender_who_is_vouched_for(headers, body, vouched):
    proof = {"Authentication-Results": f"mx.b.example; dmarc={'pass' if vouched else 'fail'} header.from=a.example"}
    lines = proof | {"From": "ann@a.example", "To": "own@b.example"} | headers
    raw = "".join(f"{name}: {value}\r\n" for name, value in lines.items()) + f"\r\n{body}"
    found = mail.read(raw.encode(), "1", "own@b.example", "mx.b.example")
    assert isinstance(found, str) or (isinstance(found, Incoming) and vouched and found.account.endswith("@a.example"))


@fuzz(soup("a B / . - # ' 北京 ß ﷺ may 1st of 2024-13-45 2024"))
def test_search_terms_are_short_and_never_empty(text):
    assert all(0 < len(term.encode()) < 2000 for term, _ in terms.analyse(text))
    assert all(term.startswith("#") for term in terms.dates_in(text))


LINES = st.lists(st.text("ab \t\x0c", max_size=4), max_size=6)


@fuzz(LINES, LINES, LINES, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", " ", "\t"]))
def test_a_patch_with_the_wrong_indent_changes_only_its_own_lines(before, target, after, end, indent):
    head, tail = "".join(line + end for line in before), "".join(end + line for line in after)
    old = ["first", *target, "last"]
    patched = patching.replace(head + end.join(old) + tail, "\n".join(indent + line for line in old), "NEW", False)
    assert patched.startswith(head) and patched.endswith(tail) and "first" not in patched and "NEW" in patched


SHELL = """rm -r sudo sh -c eval cd cp dd of= ' " ` $( ) ( ; && | > >> << EOF \\ # ~ / .. .env = env"""


@fuzz(soup(SHELL, " ", " "), st.sampled_from([None, "/work"]))
def test_any_command_is_judged_and_hides_no_risk_before_it(command, workspace):
    around = Surroundings(workspace or "/")
    for read in (risk.read_command, risk.read_python):
        assert all(each.reason for each in read(command, around).risks)
    assert risk.read_command(f"sudo true\n{command}", around).risks


SETTINGS = settings.snapshot(settings.Settings()) | {
    "model": {"provider": "custom", "base_url": "http://a.example/v1", "name": "m", "fallbacks": [{"name": "n"}]},
    "mcp": {"a": {"command": "a", "env": {"A": "b"}}, "b": {"url": "http://a.example", "headers": {"a": "b"}}},
    "backends": {"a": {"kind": "docker", "mounts": ["/a:/b"], "env": {"A": "b"}}, "b": {"kind": "ssh", "host": "h"}},
    "gateway": {"telegram": {"allow": ["1"], "base_url": "http://a.example"}},
}


@fuzz(spoiled(SETTINGS, values("kind name docker url", "http://[", "http://a:b", "~x/a:/b", "", null=False)))
def test_settings_that_are_accepted_survive_a_turns_row(document):
    with suppress(PerdureError):
        accepted = settings.parse(tomlkit.dumps(document))
        assert settings.Settings.model_validate(storable_json(settings.snapshot(accepted)))


@fuzz(soup('''[model] [[model]] [agent] name max_steps = . " """ ' [ ] { } , # 1 inf 2027-01-01''', "\n"))
@example("a = " + "9" * 4400)
def test_changing_a_setting_keeps_the_file_valid_or_leaves_it_alone(saved, text):
    home = Home(saved("config.toml", text).parent)
    with suppress(PerdureError):
        settings.load(home)
    try:
        settings.update(home, {("model", "name"): "new"})
    except PerdureError:
        assert home.config.read_bytes() == text.encode()
    else:
        assert tomllib.loads(home.config.read_text())["model"]["name"] == "new"


@fuzz(soup("""A B_KEY = == ' " \\ # export ${A} “ x""", "\n", "\nA=", "\nC='"))
@example("\r\ufeff=")
def test_saving_a_key_keeps_the_others(saved, text):
    home = Home(saved(".env", text).parent)
    try:
        before = read_variables(home.dotenv)
    except PerdureError:
        return
    save_key(home, "NEW", "it's new")
    assert read_variables(home.dotenv) == before | {"NEW": "it's new"}


@fuzz(st.lists(st.dictionaries(st.text("ab"), st.text() | st.integers()), max_size=4), st.booleans(), st.booleans())
def test_json_lines_read_back(saved, objects, plain, as_array):
    lines = [json.dumps(each, ensure_ascii=plain) for each in objects]
    path = saved("lines", f"[{','.join(lines)}]" if as_array else "\r\n".join(lines))
    assert [found for _, found in read_objects(path)] == objects


LINE = {"session": "s", "role": "user", "content": "a", "time": "2027-01-01", "id": "1", "tool_calls": [CALL]}
LINE |= {"prompt": "p", "tools": ["a"]}
SPOILED_LINE = spoiled(LINE, values("text function arguments", "0001-01-01T00:00+10:00", "\ud800")).map(json.dumps)


@fuzz(st.binary() | soup("""{ } [ ] , " : "prompt": "a" \\ 1""") | SPOILED_LINE)
def test_any_file_of_prompts_or_messages_is_read_or_refused(saved, content):
    path = saved("lines", content)
    with suppress(PerdureError):
        assert all(item.prompt.strip() for item in read_lines(path, Item))
    with suppress(PerdureError):
        json.dumps([*parts_to_import(path)], allow_nan=False)


KEY = "k7" + string.ascii_letters[::-1]


@fuzz(soup("sk- :// : @ a - \\n"), st.integers(0, len(KEY) - 16), st.integers(16, len(KEY)), soup("sk- :// : @ a"))
def test_no_long_piece_of_a_key_survives_redaction(before, start, length, after):
    left = redact(before + KEY[start : start + length] + after, [KEY])
    assert REDACTED in left and not any(KEY[at : at + 16] in left for at in range(len(KEY) - 15))
    assert redact(KEY[start : start + 15], [KEY]) == KEY[start : start + 15]


@pytest.mark.parametrize("before", ["", "a\\n", "\x1b[31m", "\x1b[m\x1b[K", "="])
def test_a_keys_shape_is_known_after_an_escape(before):
    assert redact(f"{before}ghp_{'a' * 36}") == before + REDACTED


@fuzz(soup("/ help model @bot - _ a /etc/hosts"))
def test_a_slash_command_is_its_line_taken_apart(line):
    if parsed := slash.parse(line):
        name, argument = parsed
        assert line.strip().lower().startswith(f"/{name}") and line.strip().endswith(argument) and "/" not in name


SERVER = {"command": "a", "args": ["b"], "env": {"A_KEY": "b"}}
JOB = {"id": "1", "name": "a", "prompt": "p", "payload": {"kind": "agentTurn", "message": "p"}, "enabled": True}
JOB |= {"schedule": {"kind": "cron", "expr": "0 9 * * *", "tz": "UTC"}, "deliver": "local", "repeat": {"times": 1}}
HERMES = {
    "model": {"default": "m", "provider": "custom", "base_url": "http://a.example/v1"},
    "fallback_providers": [{"provider": "openai", "model": "n"}],
    "custom_providers": [{"name": "a", "base_url": "http://a.example"}],
    "mcp_servers": {"a": SERVER},
    "skills": {"disabled": ["a"]},
    "command_allowlist": ["a"],
    "timezone": "UTC",
    "jobs": [JOB],
}
OPENCLAW = {
    "agents": {"defaults": {"model": {"primary": "a/m", "fallbacks": ["a/n"]}}, "list": [{"id": "main"}]},
    "models": {"providers": {"a": {"baseUrl": "http://a.example", "apiKey": "${A}", "models": [{"id": "m"}]}}},
    "channels": {"telegram": {"botToken": {"source": "env", "id": "A"}, "allowFrom": [1]}},
    "mcp": {"servers": {"a": SERVER}},
    "skills": {"entries": {"a": {"enabled": False}}},
    "env": {"A": "b"},
    "jobs": [JOB],
}
FOREIGN = values("kind every at interval once everyMs minutes source file id $include", "", "~x/a", "http://[")


@fuzz(spoiled(HERMES, FOREIGN), spoiled(OPENCLAW, FOREIGN))
@example(HERMES, {"$include": "~nobody-here/a"})
def test_spoiled_settings_of_another_agent_do_not_hold_up_its_persona(saved, of_hermes, of_openclaw):
    saved("hermes/config.yaml", yaml.safe_dump(of_hermes))
    saved("hermes/cron/jobs.json", json.dumps(of_hermes))
    assert hermes.read(saved("hermes/SOUL.md", "Be kind.").parent).persona == "Be kind."
    saved("openclaw/cron/jobs.json", json.dumps(of_openclaw))
    saved("openclaw/workspace/SOUL.md", "Be kind.")
    found = openclaw.read(saved("openclaw/openclaw.json", json.dumps(of_openclaw)).parent.resolve())
    assert "Be kind." in found.persona or found.unreadable


SSH = """box jump * ! @ : [ ] , " = % %h %p 22 -1 99999 none"""
OPTIONS = [
    "Host",
    "HostName",
    "Port",
    "User",
    "ProxyJump",
    "ProxyCommand",
    "IdentityFile",
    "UserKnownHostsFile",
    "HostKeyAlias",
]


@fuzz(st.lists(st.tuples(st.sampled_from(OPTIONS), soup(SSH, most=3)).map(" ".join), max_size=5), soup(SSH, most=4))
@example(["Port -1"], "box")
def test_any_ssh_config_gives_a_route_or_an_error(saved, lines, host):
    config = saved("ssh_config", "\n".join(lines))
    with suppress(PerdureError):
        backend = SshBackend.model_construct(host=host or "box", ssh_config=config.name)
        hops = ssh_route.route(backend, Home(config.parent))
        assert hops and all(0 < hop.port < 65536 and hop.known_hosts for hop in hops)


@fuzz(soup("""{ } [ ] , " : "a": "é" 1 tru {"a":1} \\""") | st.text('{}":a1\n\r '), st.integers(1, 9))
def test_a_file_of_objects_reads_the_same_in_blocks_of_any_size(saved, content, size):
    def read():
        problems = []
        return list(read_objects(path, problems)), problems

    # A block with NULs may be taken for UTF-16, since each block's encoding is found by itself.
    path = saved("lines", content.replace(" ", "\n").replace("\0", ""))
    whole = read()
    with mock.patch("perdure.core.text.BLOCK_BYTES", size):
        assert read() == whole
