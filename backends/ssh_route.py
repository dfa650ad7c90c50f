"""The way to an SSH host: ssh_config, jump hosts and host keys."""

import getpass
import glob
import os
import re
import shlex
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from perdure.backends.sandbox import SandboxError, SandboxSpec, SandboxUnavailableError
from perdure.core.home import Home
from perdure.core.settings.backends import SshBackend
from perdure.core.text import read_text

CONNECT_SECONDS = 15
_DEEPEST = 8  # of includes and of jumps
_ADDRESS = re.compile(
    r"(?:ssh://)?(?:(?P<user>.+)@)?(?:\[(?P<bracketed>.+)\]|(?P<host>[^:]+|.*:.*:.*))(?::(?P<port>\d+))?"
)


class UnknownHostError(SandboxError):
    def __init__(self, hop: "Hop", key: paramiko.PKey, backend: str) -> None:
        self.hop = hop
        self.key = key
        self.fingerprint = key.fingerprint
        super().__init__(
            f"The host key of {hop.label} ({self.fingerprint}) is not in {hop.known_hosts[0]}. "
            f"The user can check and trust it with `perdure backends trust {backend}`."
        )

    def trust(self) -> None:
        path = Path(self.hop.known_hosts[0])
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("a") as file:
            if path.read_bytes()[-1:] not in (b"", b"\n"):
                file.write("\n")
            file.write(f"{self.hop.label} {self.key.get_name()} {self.key.get_base64()}\n")


@dataclass(frozen=True)
class Hop:
    """One machine on the way, and how to log in to it."""

    host: str
    port: int
    user: str
    label: str  # its name in known_hosts
    key_files: tuple[str, ...]
    known_hosts: tuple[str, ...]
    identities_only: bool
    proxy_command: str


def route(settings: SshBackend, home: Home) -> tuple[Hop, ...]:
    """Every jump host in order, and then the host itself."""
    named = {"key_file": settings.key_file, "known_hosts": settings.known_hosts}
    settings = settings.model_copy(update={name: str(home.locate(file)) for name, file in named.items() if file})
    path = home.locate(settings.ssh_config)
    try:
        config = paramiko.SSHConfig.from_text(_with_includes(path, path.parent, 0))
        return tuple(_hops(config, settings, settings.host, settings.user, settings.port, 0))
    except (paramiko.SSHException, ValueError, ImportError) as error:
        raise SandboxError(f"Cannot use {path}: {error}") from error


def _lines_of(path: Path) -> list[str]:
    if not path.is_file():
        return []
    return read_text(path).splitlines()


def _with_includes(path: Path, base: Path, depth: int) -> str:
    """An ssh_config with each Include replaced by its files, since paramiko does not follow them."""
    if depth > _DEEPEST:
        raise ValueError("it includes itself")
    lines = []
    block = "Host *"
    for line in _lines_of(path):
        if found := re.match(r"\s*include[\s=]+(.*)", line, re.I):
            for pattern in shlex.split(found[1], comments=True):
                for included in sorted(glob.glob(str(base / os.path.expanduser(pattern)))):
                    lines += [_with_includes(Path(included), base, depth + 1), block]
        else:
            if re.match(r"\s*(host|match)[\s=]", line, re.I):
                block = line
            lines.append(line)
    return "\n".join(lines)


def _hops(
    config: paramiko.SSHConfig, settings: SshBackend, address: str, user: str, port: int, depth: int, jump: bool = True
) -> Iterator[Hop]:
    if depth > _DEEPEST:
        raise ValueError("its jump hosts go round in a circle")
    given = _ADDRESS.fullmatch(address)
    if not given:
        raise ValueError(f"{address!r} is not of the form USER@HOST:PORT")
    found: dict[str, Any] = config.lookup(given["bracketed"] or given["host"])
    if jump and found.get("proxyjump", "none") != "none":
        for number, each in enumerate(found["proxyjump"].split(",")):
            yield from _hops(config, settings, each.strip(), "", 0, depth + 1, jump=number == 0)
    host = found["hostname"]
    port = port or int(given["port"] or found.get("port", 22))
    if not 0 < port < 65536:
        raise ValueError(f"{port} is not a port")
    key_files = found.get("identityfile", [])
    if settings.key_file:
        key_files = [settings.key_file, *key_files]
    if settings.known_hosts:
        known_hosts = [settings.known_hosts]
    else:
        known_hosts = shlex.split(found.get("userknownhostsfile", "~/.ssh/known_hosts"))
        known_hosts.append("/etc/ssh/ssh_known_hosts")
    label = host.lower()
    if port != 22:
        label = f"[{label}]:{port}"
    yield Hop(
        host=host,
        port=port,
        user=user or given["user"] or found.get("user") or getpass.getuser(),
        label=found.get("hostkeyalias") or label,
        key_files=tuple(map(os.path.expanduser, key_files)),
        known_hosts=tuple(map(os.path.expanduser, known_hosts)),
        identities_only=found.get("identitiesonly", "no").lower() == "yes",
        proxy_command=found.get("proxycommand") or "",
    )


def _known_keys(hop: Hop) -> list[paramiko.PKey]:
    """A host's trusted keys. paramiko's own reader stops at a marker such as @revoked, and knows no wildcards."""
    listed = []
    revoked = []
    for path in hop.known_hosts:
        for line in _lines_of(Path(path)):
            words = line.split()
            if words[:1] == ["@revoked"]:
                revoked.append(_key_for(hop.label, words[1:]))
            elif words[:1] != ["@cert-authority"] and (key := _key_for(hop.label, words)):
                listed.append(key)
    trusted = [key for key in listed if key not in revoked]
    if listed and not trusted:
        raise SandboxError(f"The host key of {hop.label} is marked as revoked in {hop.known_hosts[0]}.")
    return trusted


def _key_for(label: str, words: list[str]) -> paramiko.PKey | None:
    """The key in a line of known_hosts, if the line can be read and is about this host."""
    with suppress(paramiko.SSHException, InvalidHostKey, ValueError, AssertionError):
        if len(words) >= 3 and _names(words[0], label) and (entry := HostKeyEntry.from_line(" ".join(words))):
            return entry.key
    return None


def _names(patterns: str, label: str) -> bool:
    if patterns.startswith("|1|"):
        return paramiko.HostKeys.hash_host(label, patterns) == patterns
    matched = [each for each in patterns.lower().split(",") if fnmatchcase(label, each.lstrip("!").replace("[", "[[]"))]
    return bool(matched) and not any(each.startswith("!") for each in matched)


def connect(hops: tuple[Hop, ...], spec: SandboxSpec) -> list[paramiko.SSHClient]:
    """A client for each hop, each reached through the one before it."""
    clients: list[paramiko.SSHClient] = []
    try:
        for hop in hops:
            through = last_transport(clients)
            clients.append(paramiko.SSHClient())
            _log_in(clients[-1], hop, through, spec)
    except BaseException:
        for client in reversed(clients):
            client.close()
        raise
    return clients


def last_transport(clients: list[paramiko.SSHClient]) -> paramiko.Transport | None:
    """The connection to the farthest hop that has been reached."""
    if not clients:
        return None
    return clients[-1].get_transport()


def _log_in(client: paramiko.SSHClient, hop: Hop, through: paramiko.Transport | None, spec: SandboxSpec) -> None:
    known = _known_keys(hop)

    class Verify(paramiko.MissingHostKeyPolicy):
        def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
            if not known:
                raise UnknownHostError(hop, key, spec.backend)
            if key not in known:
                raise SandboxError(
                    f"The host key of {hop.label} has changed, so this may be another machine. If the change is "
                    f"expected, the user can run: ssh-keygen -R '{hop.label}' -f {hop.known_hosts[0]}"
                )

    def transport(sock: Any, **options: Any) -> paramiko.Transport:
        """Asks first for the kinds of key that are on record."""
        made = paramiko.Transport(sock, **options)
        kinds = {key.get_name() for key in known}
        security = made.get_security_options()
        security.key_types = sorted(
            security.key_types, key=lambda kind: re.sub("rsa-sha2-.*", "ssh-rsa", kind) not in kinds
        )
        return made

    if spec.settings.key_file and not os.path.isfile(hop.key_files[0]):
        raise SandboxError(f"There is no key file {hop.key_files[0]}. Check key_file in [backends.{spec.backend}].")
    client.set_missing_host_key_policy(Verify())
    try:
        client.connect(
            hop.host,
            hop.port,
            hop.user,
            sock=_link(hop, through),
            key_filename=[path for path in hop.key_files if os.path.isfile(path)],  # type: ignore[arg-type]
            passphrase=spec.secrets.get("PERDURE_SSH_PASSPHRASE"),
            allow_agent=not hop.identities_only,
            look_for_keys=not hop.key_files,
            timeout=CONNECT_SECONDS,
            transport_factory=transport,
        )
    except (paramiko.SSHException, OSError, EOFError, ValueError) as error:
        link = client.get_transport()
        if link and link.is_active() and link.initial_kex_done:
            raise SandboxError(
                f"{hop.label} accepted no key for {hop.user}. Check user and key_file in [backends.{spec.backend}]. "
                "A key with a passphrase needs ssh-agent or PERDURE_SSH_PASSPHRASE."
            ) from error
        raise SandboxUnavailableError(f"Cannot reach {hop.label} over SSH: {cause_of(error)}.") from error


def cause_of(error: Exception) -> str:
    """A connection that ends raises an error with no text."""
    if isinstance(error, paramiko.ChannelException):
        return f"the server refused a channel ({error.text})"
    return str(error).rstrip(".") or "the connection closed"


def _link(hop: Hop, through: paramiko.Transport | None) -> Any:
    if through:
        return through.open_channel("direct-tcpip", (hop.host, hop.port), ("127.0.0.1", 0), timeout=CONNECT_SECONDS)
    if hop.proxy_command:
        return paramiko.ProxyCommand(hop.proxy_command)
    link = socket.create_connection((hop.host, hop.port), CONNECT_SECONDS)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return link
