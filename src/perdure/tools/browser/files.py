"""Where one owner's browser keeps its files, and which processes use them."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from perdure.core.home import Home


@dataclass(frozen=True)
class BrowserFiles:
    home: Home
    name: str

    @classmethod
    def of(cls, home: Home, owner: str) -> "BrowserFiles":
        return cls(home, hashlib.sha256(owner.encode()).hexdigest()[:16])

    @property
    def profile(self) -> Path:
        return self.home.path / "browser" / self.name

    @property
    def cookies(self) -> Path:
        return self.profile / "cookies.json"

    @property
    def scratch(self) -> Path:
        """The cache and the downloads, which belong in no backup."""
        return self.home.path / "run/browser" / self.name

    @property
    def downloads(self) -> Path:
        return self.scratch / "downloads"

    @property
    def lock(self) -> Path:
        """Held for as long as the browser's process lives. It holds that process's id."""
        return self.home.path / "run" / f"browser-{self.name}.lock"

    @property
    def socket(self) -> Path:
        return self.home.sockets / f"b-{self.name}"

    def kill_chromium(self) -> None:
        """It leads a process group of its own, so it can outlive the process that started it."""
        mark = f"--user-data-dir={self.profile}"
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                # Chromium rewrites its arguments as one string.
                if f" {mark} " in f"{' '.join(process.cmdline())} ":
                    process.kill()
