"""Finds the secrets in a server's variables, headers, arguments and URL, and puts references in their place."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from perdure.core.secrets import redact
from perdure.core.settings.mcp import REFERENCE, holds_secret

_SECRET_LABEL = re.compile(
    r"(key|token|secret|password|passwd|passphrase|credentials?|authorization|cookie)$|(^|[\W_])(pat|pwd|pass|sig)$",
    re.I,
)
_FLAG = re.compile(r"--?[A-Za-z][\w.-]*")
_ASSIGNMENT = re.compile(r"([\w.-]+)(=|:(?!//)\s*)(.+)", re.S)
_JSON_MEMBER = re.compile(r'("([\w.-]+)"\s*:\s*")([^"\\]+)(?=")')
_SCHEME = re.compile(r"(Bearer|Basic|Token) +", re.I)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)([^/\s]+)(?=@)")
_URL_PARAMETER = re.compile(r"([?&;]([\w.-]+)=)([^&#;\s]+)")
# Some hosted servers put the key in the path: long, with digits and letters, and not made of words.
_URL_SEGMENT = re.compile(r"(?<=[^/]/)(?=[\w=-]*\d)(?=[\w=-]*[A-Za-z])(?=[\w=-]*[A-Za-z0-9]{12})[\w=-]{24,}(?=[/?#]|$)")
_PLACEHOLDER = re.compile(
    r"<[^<>]+>|(\w+[-_])?your[-_ ][a-z_ -]+|[a-z_ -]+[-_ ]here|(\w+[-_])?(x{3,}|\.{3}|\*{3,})", re.I
)


class KeyMover:
    """Collects one server's secrets in `keys`, under the names that they get in .env."""

    def __init__(self, server: str) -> None:
        self._server = server
        self.keys: dict[str, str] = {}
        self._named: dict[str, str] = {}

    def cleaned(self, table: Mapping[str, Any]) -> dict[str, Any]:
        cleaned = dict(table)
        if table.get("url"):
            cleaned["url"] = self._value("url", table["url"])
        if arguments := table.get("args"):
            cleaned["args"] = [self._argument(*pair) for pair in zip(["", *arguments], arguments, strict=False)]
        for part in ("env", "headers"):
            if table.get(part):
                cleaned[part] = {name: self._pair(name, value) for name, value in table[part].items()}
        if secret := (table.get("oauth") or {}).get("client_secret"):
            cleaned["oauth"] = table["oauth"] | {"client_secret": self._moved("client", secret)}
        return cleaned

    def _pair(self, name: str, value: str) -> str:
        if holds_secret(name, value):
            return self._moved(name, value)
        return self._value(name, value)

    def _argument(self, before: str, argument: str) -> str:
        flag, mark, value = argument.partition("=")
        if _FLAG.fullmatch(flag):
            return flag + mark + self._after_flag(flag, value)
        return self._after_flag(before if _FLAG.fullmatch(before) else "argument", argument)

    def _after_flag(self, flag: str, value: str) -> str:
        """A flag's value may itself be NAME=VALUE or a header."""
        if not _SECRET_LABEL.search(flag) and (assigned := _ASSIGNMENT.fullmatch(value)):
            name, mark, inner = assigned.groups()
            cleaned = name + mark + self._value(name, inner)
            if redact(cleaned) == cleaned or REFERENCE.search(cleaned):  # some keys have a colon in them
                return cleaned
        return self._value(flag, value)

    def _value(self, label: str, value: str) -> str:
        if value.startswith(("/", "~/", "./", "../")) and redact(value) == value:
            return value
        if _SECRET_LABEL.search(label) or _SCHEME.match(value):
            return self._moved(label, value)
        value = _JSON_MEMBER.sub(self._labelled, value)
        value = _URL_PASSWORD.sub(lambda found: found[1] + self._moved("password", found[2]), value)
        value = _URL_PARAMETER.sub(self._labelled, value)
        if value.startswith(("http://", "https://")):
            value = _URL_SEGMENT.sub(lambda found: self._moved("path", found[0]), value)
        return self._moved(label, value) if redact(value) != value else value

    def _labelled(self, found: re.Match[str]) -> str:
        start, label, value = found.groups()
        if _SECRET_LABEL.search(label) or redact(value) != value:
            return start + self._moved(label, value)
        return found[0]

    def _moved(self, label: str, value: str) -> str:
        if not value or REFERENCE.search(value):
            return value
        scheme = found[0] if (found := _SCHEME.match(value)) else ""
        secret = value.removeprefix(scheme)
        name = variable_for(self._server, label)
        number = 1
        while self._named.setdefault(name, secret) != secret:
            number += 1
            name = variable_for(self._server, f"{label}_{number}")
        if not _PLACEHOLDER.fullmatch(unquote(secret)):  # a README's YOUR_KEY is left for the user to set
            self.keys[name] = secret
        return f"{scheme}${{{name}}}"


def variable_for(server: str, label: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", f"MCP_{server}_{label.lstrip('-')}_SECRET".upper())
