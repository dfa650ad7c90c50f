"""Gives a command a terminal, with what the sandbox has for that: Python, or else `script`."""

import shlex

# At the end of its own input it sends the terminal's, so that a prompt which nobody answers does not wait for ever.
_RELAY = """
import os, pty, select, signal, sys
child, terminal = pty.fork()
if not child:
    for ignored in (signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE):
        signal.signal(ignored, signal.SIG_DFL)
    os.execvp(sys.argv[1], sys.argv[1:])
sources = [terminal, 0]
try:
    while True:
        ready = select.select(sources, [], [], 1)[0]
        if terminal in ready:
            data = os.read(terminal, 65536)
            if not data:
                break
            sys.stdout.buffer.write(data)
            sys.stdout.flush()
        elif ready:
            data = os.read(0, 1024)
            os.write(terminal, data) if data else sources.pop()
        elif 0 not in sources:
            os.write(terminal, b"\\x04")
except OSError:
    pass
status = os.waitpid(child, 0)[1]
sys.exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))
"""
_SET_UP = "stty rows 50 cols 160 -onlcr 2>/dev/null\n"


def around(command: str) -> str:
    """The command runs in a shell of its own, so its `cd` and exports do not last."""
    return f"""(
export TERM=xterm SHELL="${{BASH:-/bin/sh}}"
set -- {shlex.quote(_SET_UP + command)}
if command -v python3 >/dev/null; then exec python3 -I -c {shlex.quote(_RELAY)} "$SHELL" -c "$1"
elif script -qec true /dev/null </dev/null >/dev/null 2>&1; then exec script -qefc "$1" /dev/null
fi
echo "[The sandbox has neither python3 nor script, so this ran without a terminal.]"
exec "$SHELL" -c "$1"
)"""
