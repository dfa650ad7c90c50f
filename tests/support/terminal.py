"""A program in a real pseudo-terminal, and the screen that a person would see."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pyte

from tests.support.stack import until


class Terminal:
    def __init__(self, agent, *arguments, columns=80, **env):
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 100, columns, 0, 0))
        self.screen, self.raw = pyte.Screen(columns, 100), b""
        self.screen.write_process_input = self.type
        self._stream = pyte.ByteStream(self.screen)
        inherited = {k: v for k, v in agent.environment().items() if k not in ("COLUMNS", "LINES", "NO_COLOR")}
        own_terminal = "import os, sys; os.login_tty(0); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
        self.process = subprocess.Popen(
            [sys.executable, "-c", own_terminal, "-m", "perdure", *arguments],
            stdin=slave,
            cwd=agent.workspace,
            env=inherited | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | env,
        )
        os.close(slave)

    def type(self, keys):
        os.write(self._master, keys.encode())

    @property
    def text(self):
        with suppress(OSError):
            while select.select([self._master], [], [], 0)[0] and (data := os.read(self._master, 65536)):
                self.raw += data
                self._stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def shows(self, *wanted):
        try:
            until(lambda: all(each in self.text for each in wanted), 40)
        except AssertionError:
            raise AssertionError(f"{wanted} never showed on:\n{self.text}") from None

    def idle(self):
        until(lambda: re.search(r" tokens( · (cost unknown|\$\S+))? ─", self.text) and self.text.endswith("❯"))

    def exit_code(self):
        until(lambda: self.text is not None and self.process.poll() is not None)
        return self.process.returncode

    def close(self):
        """As when the window is closed."""
        if self._master >= 0:
            os.close(self._master)
            self._master = -1
            self.process.wait(30)
