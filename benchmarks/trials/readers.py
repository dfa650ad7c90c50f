"""Trials of what reads files and text, and needs no stack. Each runs in an empty folder."""

import asyncio
import gzip
import json
import tarfile
import threading
import zipfile
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx2

from benchmarks.trials import MB, PNG, Trial, limit
from perdure import slash
from perdure.backends import ssh_route
from perdure.cli.history_files import parts_to_import
from perdure.cli.images import read_image
from perdure.core import settings
from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.core.schedules import Schedule
from perdure.core.secrets import read_variables, redact
from perdure.core.settings.backends import SshBackend
from perdure.core.settings.tools import WebSettings
from perdure.core.skills import format, sources
from perdure.core.text import decode, printable
from perdure.gateway import mail, markup
from perdure.learning import gate
from perdure.llm.chunks import chunks_of
from perdure.llm.stream import Assembler, parse_arguments
from perdure.migrate import files
from perdure.research.batches import read_lines
from perdure.schemas.batches import Item
from perdure.search import terms
from perdure.tools import risk
from perdure.tools.builtin import fetching
from perdure.tools.editing import patching
from perdure.tools.parsers import bodies
from perdure.tools.risk.effects import Surroundings

NOW = datetime(2027, 1, 1, tzinfo=UTC)
SKILL = "---\nname: a\ndescription: b\n---\n"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MERGES = "a0: &a0 {x: y}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
MAIL = "Authentication-Results: mx; dmarc=pass header.from=a.example\nFrom: ann@a.example\nTo: own@b.example\n"
KEY = "k7" + "aBcDeFgHiJ" * 4


def saved(name: str, content: str | bytes, size: int = 0) -> Path:
    """Filled up to `size` with line ends."""
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content.encode() if isinstance(content, str) else content).ljust(size, b"\n"))
    return path.resolve()


def install(source: Path) -> None:
    if problems := [found.problem for found in sources.read(str(source)) if found.problem]:
        raise UsageError(problems[0])


def skill_with(count: int, size: int) -> None:
    for number in range(count):
        saved(f"a/{number}", "", size)
    install(saved("a/SKILL.md", SKILL))


def zipped(count: int, megabytes: int, folders: bool = False) -> None:
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number in range(count):
            with archive.open(f"{number}{'/' * folders}", "w") as file:
                for _ in range(megabytes):
                    file.write(bytes(MB))
    install(Path("a.zip"))


def tar_with_a_huge_header() -> None:
    header = tarfile.TarInfo("a")
    header.type, header.size = tarfile.XHDTYPE, 3000 * MB
    install(saved("a.tar.gz", gzip.compress(header.tobuf(tarfile.USTAR_FORMAT)) + gzip.compress(bytes(MB)) * 3000))


def streamed(delta: Callable[[int], dict[str, object]], count: int) -> None:
    async def body() -> AsyncIterator[bytes]:
        for number in range(count):
            yield f"data: {json.dumps({'choices': [{'delta': delta(number)}]})}\n\n".encode()
        yield b"data: [DONE]\n\n"

    async def read() -> None:
        assembler = Assembler()
        response = httpx2.Response(200, content=body(), request=httpx2.Request("POST", "http://a.example/"))
        async for chunk in chunks_of(response):
            assembler.feed(chunk)
        assembler.finish()

    asyncio.run(read())


def arguments(text: str) -> None:
    if problem := parse_arguments(text)[1]:
        raise UsageError(problem)


def fetched(respond: Callable[[str], tuple[int, dict[str, str], bytes]]) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, headers, body = respond(self.path)
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    own = f"127.0.0.1:{server.server_port}"
    asyncio.run(fetching.fetch(f"http://{own}/", WebSettings(allow=[own])))


def compressed_zeros(megabytes: int) -> bytes:
    packer = zlib.compressobj(1, wbits=31)
    return b"".join(packer.compress(bytes(MB)) for _ in range(megabytes)) + packer.flush()


def page(body: str) -> None:
    bodies.readable_text(bodies.Body(body.encode(), "text/html", None, "http://a.example/"))


def letter(text: str) -> None:
    if isinstance(reason := mail.read((MAIL + text).encode(), "1", "own@b.example", "mx"), str):
        raise UsageError(reason)


def route(config: str) -> None:
    ssh_route.route(SshBackend(kind="ssh", host="box", ssh_config=saved("config", config).name), Home(Path.cwd()))


def limits() -> Iterator[list[Trial]]:
    def messages(size: int) -> None:
        list(parts_to_import(saved("a", json.dumps({"session": "a", "role": "user", "content": "a" * size}))))

    def hops(count: int) -> None:
        fetched(lambda path: (302, {"location": f"{path}a"}, b"") if len(path) <= count else (200, {}, b""))

    def history(megabytes: int) -> None:
        line = json.dumps({"session": "a", "role": "user", "content": "a" * 99_900}).ljust(99_999) + "\n"
        with open("a", "w") as file:
            file.writelines([line] * 10 * min(megabytes, 1000))
            file.truncate(megabytes * MB)
        assert sum(map(len, parts_to_import(Path("a")))) == 10 * megabytes

    call = {"function": {"name": "a", "arguments": "{}"}}
    yield limit("config.toml, bytes", MB, lambda n: settings.load(Home(saved("config.toml", "", n).parent)))
    yield limit(".env, bytes", MB, lambda n: read_variables(saved(".env", "A=b", n)))
    yield limit("SKILL.md, bytes", MB, lambda n: install(saved("a/SKILL.md", SKILL, n)))
    yield limit("front matter, characters", 64_000, lambda n: format.parse(f"---\na: {'b' * (n - 5)}\n---\nc", "a"))
    yield limit("a skill's files", 1000, lambda n: skill_with(n, 1))
    yield limit("a skill's megabytes", 30, lambda n: skill_with(n, MB))
    yield limit("a zip's megabytes", 500, lambda n: zipped(1, n), far=3)
    yield limit("a zip's entries", 100_000, lambda n: zipped(n, 0, folders=True), far=2)
    yield limit("an image file, bytes", 15 * MB, lambda n: read_image(saved("a.png", PNG, n)))
    yield limit("lines of prompts", 20_000, lambda n: read_lines(saved("a", '{"prompt": "a"}\n' * n), Item))
    yield limit("an imported message, characters", 10 * MB, messages)
    yield limit("a file to import, megabytes", 1000, history)
    yield limit("another agent's file, bytes", 20 * MB, lambda n: files.document(saved("a.json", "{}", n)))
    yield limit("calls in a reply", 500, lambda n: streamed(lambda at: {"tool_calls": [call | {"id": str(at)}]}, n))
    yield limit("a reply, megabytes", 100, lambda n: streamed(lambda _: {"content": "a" * (MB - 100)}, n))
    yield limit("nesting of arguments", 64, lambda n: arguments('{"a":' * n + "1" + "}" * n), far=1000)
    yield limit(
        "a schedule, characters", 400, lambda n: Schedule.parse("10" + ",1" * (n // 2 - 5) + " * * * *", "UTC", NOW)
    )
    yield limit("an interval, days", 3660, lambda n: Schedule.parse(f"every {n}d", "UTC", NOW))
    yield limit("a web response, bytes", 20 * MB, lambda n: fetched(lambda _: (200, {}, bytes(n))))
    yield limit(
        "a mail's parts", 200, lambda n: letter("Content-Type: multipart/mixed; boundary=b\n\n" + "--b\n\n" * (n - 1))
    )
    yield limit("redirects", 10, hops)


def bombs() -> dict[str, Callable[[], object]]:
    piece = {"tool_calls": [{"index": 0, "function": {"name": "a", "arguments": '["abcdefghijklmnopq",'}}]}
    multiparts = "".join(f"Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n" for n in range(5000))
    return {
        "config.toml, nested": lambda: settings.parse("a = " + "[" * MB),
        "config.toml, a dotted key": lambda: settings.parse("a." * (MB // 2 - 9) + "a = 1"),
        "config.toml, nested extra_body": lambda: settings.snapshot(settings.parse(f"[model.extra_body{'.a' * 400}]")),
        "front matter, aliases": lambda: format.parse(
            f"---\nm:\n  {ALIASES.replace(chr(10), chr(10) + '  ')}\n---\nc", "a"
        ),
        "front matter, nested": lambda: format.parse(f"---\na:\n {'- ' * 30_000}\n---\nc", "a"),
        "a tar's header of 3 GB": tar_with_a_huge_header,
        "YAML, aliases": lambda: files.document(saved("a.yaml", ALIASES)),
        "YAML, merges": lambda: files.document(saved("a.yaml", MERGES)),
        "YAML, nested": lambda: files.document(saved("a.yaml", "[" * MB)),
        "YAML, 20 MB of values": lambda: files.document(saved("a.yaml", "- a\n" * 5 * MB)),
        "JSON5, 20 MB of values": lambda: files.document(saved("a.json", "[" + "1," * 9 * MB + "]")),
        "JSON Lines, 20 MB of broken lines": lambda: read_lines(saved("a", '{"a": [\n' * 2 * MB), Item),
        "a reply, 500,000 pieces of arguments": lambda: streamed(
            lambda _: {"tool_calls": [{"function": {"arguments": "a" * 40}}]}, 500_000
        ),
        "a reply, 500,000 pieces of reasoning": lambda: streamed(lambda _: {"reasoning": "a" * 40}, 500_000),
        "a reply, 100,000 pieces that repeat the name": lambda: streamed(lambda _: piece, 100_000),
        "a web response, gzip of 1 GB": lambda: fetched(
            lambda _: (200, {"content-encoding": "gzip"}, compressed_zeros(1000))
        ),
        "a mail, nested parts": lambda: letter(multiparts),
        "a mail, 30 MB of parts": lambda: letter("Content-Type: multipart/mixed; boundary=b\n\n" + "--b\n\n" * 6 * MB),
        "ssh_config, includes itself": lambda: route("Include config\n" * 100),
        "ssh_config, jumps to itself": lambda: route("ProxyJump " + "box," * 100 + "box"),
        "a patch, like every line": lambda: patching.replace("a\n" * 5 * MB, " a\n" * 100_000 + "b", "c", False),
        "a patch, that multiplies": lambda: patching.replace("a" * MB, "a", "b" * MB, True),
        "a diff of repeated lines": lambda: patching.diff(
            "a", *("".join(f"{n * step % 150}\n" for n in range(140_000)) for step in (1, 7))
        ),
        "a diff of every other line": lambda: patching.diff(
            "a", *("".join(f"{n}\n{n}{mark}\n" for n in range(30_000)) for mark in "ab")
        ),
        "YAML, as long as it may be": lambda: files.document(saved("a.yaml", "- a\n" * 125_000)),
        "JSON5, as long as it may be": lambda: files.document(saved("a.json", "[" + "1," * 49_000 + "]")),
        "a cron line that never comes": lambda: list(Schedule.parse("0 0 29 2 1#1", "UTC", NOW).after(NOW)),
    }


def repetitions() -> Iterator[Trial]:
    """Each reader gets, at the greatest size that can reach it, the texts on which its patterns would backtrack."""
    readers: list[tuple[str, Callable[[str], object], int, list[str]]] = [
        (
            "redaction",
            lambda text: redact(text, [KEY]),
            20 * MB,
            ["://a:", "1", "-----BEGIN PRIVATE KEY-----", KEY[:20]],
        ),
        ("the gate", lambda text: gate.no_secrets(text, str), MB, ["a", "password ", " "]),
        ("printable", printable, 20 * MB, ["\x1b]", "\x1b[0"]),
        ("decode", lambda text: decode(text.encode("latin-1")), 20 * MB, ["\xe9\x00\x81"]),
        (".env", lambda text: read_variables(saved(".env", text)), MB, [" ", "A='\\", "A=b ", "A=b\n"]),
        (
            "command risk",
            lambda text: risk.read_command(text, Surroundings("/w")),
            500_000,
            ["a", "\n", "env ", "curl ", "$(", "cd a;", "git push ", "rm -aaaa", "<<", ">", "a=(", "cat .ssh/"],
        ),
        ("Python risk", lambda text: risk.read_python(text, Surroundings("/w")), 500_000, ["(", "a.", "run(a)+"]),
        ("arguments", lambda text: arguments(f"{{{text}}}"), MB, ["{", '"a":[', "a ", '"a" "b"', "/*"]),
        ("arguments", lambda text: arguments(f"{{{text}}}"), 49_000, ["a ", '"a" "b"', "{" + " " * 170]),
        (
            "search terms",
            lambda text: (list(terms.analyse(text)), terms.dates_in(text)),
            100_000,
            ["a/", "A", "ﷺ", "may "],
        ),
        (
            "chat markup",
            lambda text: markup.pieces(text, markup.HTML, 4096),
            200_000,
            ["[", "*a", "> ", "`a``", "|a\n|-\n", "![[", "&"],
        ),
        ("chat markup", lambda text: markup.pieces(text, markup.HTML, 4096), 10_000, ["[", "!["]),
        ("chat markup", lambda text: markup.pieces(text, markup.MARKDOWN, 2000), 20 * MB, ["a"]),
        ("a slash command", lambda text: slash.parse(f"/a{text}"), MB, [" a", "@a"]),
        ("a mail's header", lambda text: letter(f"Cc: {text}\n\na"), 14_000, ["(", "a@b,", '"', "=?utf-8?q?a?= "]),
        ("a mail's header", lambda text: letter(f"Cc: {text}\n\na"), MB, ['"']),
        (
            "a mail's text",
            lambda text: letter(f"In-Reply-To: a\nContent-Type: text/html\n\n{text}"),
            20 * MB,
            ["<", "-", "On \n"],
        ),
        ("a web page", page, 3 * MB, ["<div>", "<a ", "<p>a</p>", "<!--"]),
        ("another agent's memory", lambda text: list(files.markdown_entries(text)), MB, ["[", "- "]),
    ]
    for name, read, size, units in readers:
        for unit in units:
            attempt = partial(lambda read, unit, size: read(unit * (size // len(unit))), read, unit, size)
            yield Trial(f"{name}, {size:,} of {unit[:12]!a}", attempt)


def trials() -> Iterator[Trial]:
    for pair in limits():
        yield from pair
    yield from (Trial(name, attempt) for name, attempt in bombs().items())
    yield from repetitions()
