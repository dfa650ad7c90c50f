"""One-time links, and the browsers that have used one. The files hold only digests of what a browser shows."""

import hashlib
import hmac
import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from perdure.core.home import Home, read_json, write_private
from perdure.core.ids import DEFAULT_OWNER

LINK_MINUTES = 10
LOGIN_SECONDS = 30 * 86_400


class Login(BaseModel):
    owner: str
    expires: float
    to_temporal: bool = False
    key_digest: str = ""

    def has_key(self, key: str) -> bool:
        return hmac.compare_digest(self.key_digest, _digest(key))


@dataclass(frozen=True)
class Credentials:
    """A browser sends a cookie to every port of a host, so to other programs too. The key stays with this origin."""

    cookie: str  # lets it read
    key: str  # lets it act, together with the cookie
    to_temporal: bool


class Logins:
    def __init__(self, home: Home) -> None:
        self._home = home

    def new_code(self, owner: str, to_temporal: bool = False) -> str:
        self._remove_expired()
        login = Login(owner=owner or DEFAULT_OWNER, expires=time.time() + 60 * LINK_MINUTES, to_temporal=to_temporal)
        return self._save("link", login)

    def redeem(self, code: str) -> Credentials | None:
        link = _read(self._file("link", code))
        if not link:
            return None
        self._file("link", code).unlink()
        key = secrets.token_urlsafe(32)
        login = Login(owner=link.owner, expires=time.time() + LOGIN_SECONDS, key_digest=_digest(key))
        return Credentials(self._save("browser", login), key, link.to_temporal)

    def find(self, cookie: str) -> Login | None:
        return _read(self._file("browser", cookie))

    def end(self, cookie: str) -> None:
        self._file("browser", cookie).unlink(missing_ok=True)

    def end_all(self) -> None:
        for file in self._folder().iterdir():
            file.unlink(missing_ok=True)

    def _save(self, kind: str, login: Login) -> str:
        secret = secrets.token_urlsafe(32)
        write_private(self._file(kind, secret), login.model_dump_json())
        return secret

    def _remove_expired(self) -> None:
        for file in self._folder().glob("[!.]*"):
            if not _read(file):
                file.unlink(missing_ok=True)

    def _file(self, kind: str, secret: str) -> Path:
        return self._folder() / f"{kind}-{_digest(secret)}"

    def _folder(self) -> Path:
        return self._home.folder("run/dashboard-logins")


def _read(file: Path) -> Login | None:
    try:
        login = Login.model_validate(read_json(file))
    except ValidationError:
        return None
    return login if login.expires > time.time() else None


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
