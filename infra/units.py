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

# Not keys: those stay in the home's .env.
_KEPT = ("PATH", "LANG", "PYTHONPATH", "PERDURE_CACHE", "PERDURE_SYSTEM_DIR", "PERDURE_HOST", "DOCKER_HOST")


@dataclass(frozen=True)
class Unit:
    name: str
    path: Path
    text: str
    enable: list[list[str]]
    disable: list[list[str]]
    # Without it the unit runs only while its user is logged in.
    linger: list[str] | None = None

    def install(self) -> str:
        """Returns what the user must still do, if anything."""
        if not shutil.which(self.enable[0][0]):
            raise UsageError(f"This machine has no {self.enable[0][0]}. Have it run `perdure up --foreground` at boot.")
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

    def uninstall(self) -> bool:
        if not self.path.exists():
            return False
        _failure(self.disable)
        self.path.unlink()
        return True


def unit_for(home: Home, platform: str = sys.platform) -> Unit:
    usual = home.path == Path("~/.perdure").expanduser().resolve()
    name = "perdure" if usual else f"perdure-{hashlib.sha256(os.fsencode(home.path)).hexdigest()[:8]}"
    command = [sys.executable, "-P", "-m", "perdure", "up", "--foreground"]
    environment = {name: os.environ[name] for name in _KEPT if name in os.environ} | {"PERDURE_HOME": str(home.path)}
    return _launchd(name, command, environment, home) if platform == "darwin" else _systemd(name, command, environment)


def _systemd(name: str, command: list[str], environment: dict[str, str]) -> Unit:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%") + '"'

    root = os.geteuid() == 0
    lines = [
        *("[Unit]", "Description=Perdure", "After=network-online.target", "StartLimitIntervalSec=0", ""),
        *("[Service]", "Type=simple", f"ExecStart={' '.join(map(quoted, command))}"),
        *(f"Environment={quoted(f'{key}={value}')}" for key, value in environment.items()),
        "# Only the supervisor is signalled, so that commands outlive a restart.",
        *("KillMode=process", "OOMPolicy=continue", "Restart=on-failure", "RestartSec=3", "TimeoutStopSec=120", ""),
        *("[Install]", f"WantedBy={'multi-user' if root else 'default'}.target", ""),
    ]
    own = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "systemd/user"
    systemctl = ["systemctl"] if root else ["systemctl", "--user"]
    unit = f"{name}.service"
    return Unit(
        unit,
        (Path("/etc/systemd/system") if root else own) / unit,
        "\n".join(lines),
        [[*systemctl, "daemon-reload"], [*systemctl, "enable", "--now", unit]],
        [[*systemctl, "disable", "--now", unit]],
        None if root else ["loginctl", "enable-linger", getpass.getuser()],
    )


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
    for command in commands:
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=150)
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        if done.returncode:
            return f"`{' '.join(command)}` said: {done.stderr.strip()}"
    return ""
