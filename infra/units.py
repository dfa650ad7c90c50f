"""The systemd unit or launchd job that brings a home's stack back after a reboot."""

import getpass
import hashlib
import os
import plistlib
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from perdure.core.errors import PerdureError, UsageError
from perdure.core.home import Home

PROXY_VARIABLES = [
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
]
# Not keys: those stay in the home's .env.
_KEPT = [
    *("PATH", "LANG", "PYTHONPATH", "PERDURE_CACHE", "PERDURE_SYSTEM_DIR", "PERDURE_HOST", "SSH_AUTH_SOCK"),
    *("DOCKER_HOST", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *PROXY_VARIABLES,
]
_SYSTEMD_UNIT = """\
[Unit]
Description=Perdure
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=simple
ExecStart={command}
{environment}
# Only the supervisor is signalled, so that commands outlive a restart.
KillMode=process
OOMPolicy=continue
Restart=on-failure
RestartSec=3
TimeoutStopSec=120

[Install]
WantedBy={target}.target
"""


@dataclass(frozen=True)
class Unit:
    """A service manager's file, and the commands that switch it on and off."""

    name: str
    path: Path
    text: str
    enable: list[list[str]]
    disable: list[list[str]]
    # Without it the unit runs only while its user is logged in.
    linger: list[str] | None = None

    def install(self) -> str:
        """Write the unit and start it. Returns what the user must still do, if anything."""
        manager = self.enable[0][0]
        if not shutil.which(manager):
            raise UsageError(f"This machine has no {manager}. Have it run `perdure up --foreground` at boot.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self.path.exists():
            _failure(self.disable)
        self.path.write_text(self.text, encoding="utf-8")
        if failure := _failure(self.enable):
            self.path.unlink()
            raise PerdureError(f"The service was not installed. {failure}")
        if self.linger and _failure([self.linger]):
            return f"To keep it running while you are logged out, run: sudo {' '.join(self.linger)}"
        return ""

    def advice_if_outdated(self) -> str:
        if self.path.exists() and sys.executable not in self.path.read_text(encoding="utf-8"):
            return f"{self.path} starts another environment's Perdure. Run `perdure service install` again."
        return ""

    def uninstall(self) -> bool:
        if not self.path.exists():
            return False
        _failure(self.disable)
        self.path.unlink()
        return True


def proxies_with_passwords() -> list[str]:
    """Other users can read a unit's variables, so these belong in .env."""
    return [name for name in PROXY_VARIABLES if "@" in os.environ.get(name, "")]


def unit_for(home: Home, platform: str = sys.platform) -> Unit:
    name = "perdure"
    if home.path != Path("~/.perdure").expanduser().resolve():
        name += f"-{hashlib.sha256(os.fsencode(home.path)).hexdigest()[:8]}"
    command = [sys.executable, "-P", "-m", "perdure", "up", "--foreground"]
    environment = {variable: os.environ[variable] for variable in _KEPT if variable in os.environ}
    for variable in proxies_with_passwords():
        del environment[variable]
    environment["PERDURE_HOME"] = str(home.path)
    if platform == "darwin":
        return _launchd(name, command, environment, home)
    return _systemd(name, command, environment)


def _systemd(name: str, command: list[str], environment: dict[str, str]) -> Unit:
    from platformdirs.unix import Unix

    if os.geteuid() == 0:
        folder = Path("/etc/systemd/system")
        systemctl = ["systemctl"]
        target = "multi-user"
        linger = None
    else:
        folder = Unix().user_config_path / "systemd/user"
        systemctl = ["systemctl", "--user"]
        target = "default"
        linger = ["loginctl", "enable-linger", getpass.getuser()]
    text = _SYSTEMD_UNIT.format(
        command=" ".join(map(_quoted, command)),
        environment="\n".join("Environment=" + _quoted(f"{key}={value}") for key, value in environment.items()),
        target=target,
    )
    unit = f"{name}.service"
    enable = [[*systemctl, "daemon-reload"], [*systemctl, "enable", "--now", unit]]
    disable = [[*systemctl, "disable", "--now", unit]]
    return Unit(unit, folder / unit, text, enable, disable, linger)


def _quoted(text: str) -> str:
    """One word of a systemd unit."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'


def _launchd(name: str, command: list[str], environment: dict[str, str], home: Home) -> Unit:
    job = {
        "Label": name,
        "ProgramArguments": command,
        "EnvironmentVariables": environment,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "AbandonProcessGroup": True,
        "ExitTimeOut": 120,
        "StandardOutPath": str(home.logs / "supervisor.log"),
        "StandardErrorPath": str(home.logs / "supervisor.log"),
    }
    path = Path(f"~/Library/LaunchAgents/{name}.plist").expanduser()
    domain = f"gui/{os.getuid()}"
    enable = ["launchctl", "bootstrap", domain, str(path)]
    disable = ["launchctl", "bootout", f"{domain}/{name}"]
    return Unit(name, path, plistlib.dumps(job).decode(), [enable], [disable])


def _failure(commands: list[list[str]]) -> str:
    """Run commands until one fails. Returns why it did, or nothing."""
    for command in commands:
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=150)
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        if done.returncode:
            return f"`{' '.join(command)}` said: {done.stderr.strip()}"
    return ""
