"""A real Open WebUI from PyPI on loopback, and a client that does what its web page does. For slow tests."""

import json
import os
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx2
from websockets.sync.client import ClientConnection, connect

from perdure.infra.programs import cache, locked
from perdure.infra.temporal import free_port
from tests.support.programs import is_listening
from tests.support.stack import until

VERSION = "0.12.4"
# Only its local embedding model needs these, and PyPI's torch brings gigabytes of CUDA.
_LEFT_OUT = ("torch", "accelerate", "sentence-transformers")
_OFFLINE = {"OFFLINE_MODE": "true", "ENABLE_OLLAMA_API": "false", "RAG_EMBEDDING_MODEL": ""}
_BACKGROUND_TASKS = {"title_generation": True, "tags_generation": True, "follow_up_generation": True}
# Socket.IO's packets start with these.
_PING = "2"
_PONG = "3"
_CONNECT = "40"
_EVENT = "42"


def _program() -> Path:
    """In an environment of its own, since its pins clash with Perdure's."""
    folder = cache() / "test-servers" / f"open-webui-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock"):
        if not (folder / "ready").exists():
            (folder / "excludes.txt").write_text("\n".join(_LEFT_OUT))
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--clear", "--python", ">=3.11,<3.13", "venv"], cwd=folder, check=True)
            install = ["pip", "install", "--python", "venv", "--excludes", "excludes.txt", f"open-webui=={VERSION}"]
            subprocess.run([*uv, *install], cwd=folder, check=True)
            (folder / "ready").touch()
    return folder / "venv/bin/open-webui"


@contextmanager
def running_open_webui(folder: Path, api_url: str, api_key: str) -> Iterator[str]:
    """Yields its address. But for the connection and the offline switches, every setting is the default."""
    port = free_port()
    environment = _OFFLINE | {
        "PATH": os.defpath,
        "HOME": str(folder),
        "DATA_DIR": str(folder / "data"),
        "OPENAI_API_BASE_URL": api_url,
        "OPENAI_API_KEY": api_key,
    }
    command = [_program(), "serve", "--host", "127.0.0.1", "--port", str(port)]
    folder.mkdir()
    log = folder / "log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, env=environment, cwd=folder, stdout=output, stderr=output)
    try:
        until(lambda: is_listening(port) or server.poll() is not None, timeout=600)
        assert server.poll() is None, log.read_text()[-3000:]
        yield f"127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


@dataclass
class Chat:
    id: str | None = None
    last_reply: str | None = None  # its id
    tool_ids: list[str] = field(default_factory=list)


class Page:
    """A signed-in user, who sends messages over HTTP and hears the replies over Socket.IO."""

    def __init__(self, http: httpx2.Client, socket: ClientConnection, token: str) -> None:
        self.http = http
        self._socket = socket
        socket.recv(timeout=60)  # the server's greeting
        socket.send(_CONNECT + json.dumps({"token": token}))
        self._socket_id = self._next(_CONNECT)["sid"]

    def send(self, chat: Chat, text: str) -> None:
        message = {"id": str(uuid.uuid4()), "parentId": chat.last_reply, "role": "user", "content": text}
        reply_id = str(uuid.uuid4())
        body = {
            "model": "perdure",
            "stream": True,
            "session_id": self._socket_id,
            "chat_id": chat.id,
            "id": reply_id,
            "parent_id": chat.last_reply,
            "user_message": message,
            "messages": [],
            "tool_ids": chat.tool_ids,
            "features": {"memory": True},
            "background_tasks": _BACKGROUND_TASKS,
        }
        chat.id = self.http.post("/api/chat/completions", json=body).raise_for_status().json()["chat_id"]
        chat.last_reply = reply_id

    def events(self) -> Iterator[dict[str, Any]]:
        """What the page is told, until the message has its reply and Open WebUI's own tasks for it are over."""
        while True:
            name, *arguments = self._next(_EVENT)
            if name != "events":
                continue
            event = arguments[0]["data"]
            if event["type"] == "chat:active" and not event["data"]["active"]:
                return
            yield event

    def ask(self, chat: Chat, text: str) -> dict[str, Any]:
        self.send(chat, text)
        list(self.events())
        return self.reply(chat)

    def stored(self, chat: Chat) -> dict[str, Any]:
        return self.http.get(f"/api/v1/chats/{chat.id}").raise_for_status().json()

    def reply(self, chat: Chat) -> dict[str, Any]:
        return self.stored(chat)["chat"]["history"]["messages"][chat.last_reply]

    def _next(self, kind: str) -> Any:
        while not (packet := self._socket.recv(timeout=120)).startswith(kind):
            if packet == _PING:
                self._socket.send(_PONG)
        return json.loads(packet.removeprefix(kind))


@contextmanager
def first_user(address: str) -> Iterator[Page]:
    account = {"name": "Ada", "email": "ada@example.com", "password": "password-of-the-test"}
    with httpx2.Client(base_url=f"http://{address}", timeout=120) as http:
        token = http.post("/api/v1/auths/signup", json=account).raise_for_status().json()["token"]
        http.headers["authorization"] = f"Bearer {token}"
        with connect(f"ws://{address}/ws/socket.io/?EIO=4&transport=websocket", proxy=None) as socket:
            yield Page(http, socket, token)
