"""Somebody who types the manual's examples into a shell, and has the files and the ids that they take for granted."""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading

import tomlkit

from perdure.infra import programs
from perdure.infra.temporal import free_port
from tests.backends.hosts import SshServer
from tests.gateway.platforms.telegram import Telegram
from tests.manual.pages import blocks
from tests.migrate.homes import SKILL, write
from tests.support.model import call, say, sh
from tests.support.stack import Agent, until

SERVERS = {"mcpServers": {"issues": {"command": "issue-server"}}}
FILES = {
    "data/numbers.csv": "1,2\n",
    "docs/plan.md": "TODO\n",
    "task.txt": "Tidy the notes.",
    "questions.txt": "which hotel\n",
    "history.jsonl": {"session": "old", "role": "user", "content": "We picked the hotel by the river in Lisbon."},
    "prompts.jsonl": {"prompt": "Count the files.", "check": "true"},
    "my-skills/deploy/SKILL.md": SKILL.format("deploy"),
    ".mcp.json": SERVERS,
    "sort.py": "1",
    "report.py": "1",
    "leaks.py": blocks("docs/workflows.md", "python")[0],
}
FILES_IN_THE_HOME_FOLDER = {
    ".hermes/memories/USER.md": "Likes ferns.",
    ".hermes/config.yaml": "{}",
    ".openclaw/openclaw.json": {},
    ".openclaw/workspace/MEMORY.md": "- Keeps bees.",
    ".local/share/bash-completion/completions/other": "",
    ".zfunc/other": "",
    ".config/fish/completions/other": "",
    "site/index.html": "",
    "bin/pytest": "#!/bin/sh\n",
}


def respond(request):
    if request.step or not request.tools:
        return say("Done.")
    if request.user.endswith("Remove the data."):
        return sh("rm -r data /var/empty/no-such-folder")
    if request.user.endswith("Ask me."):
        return call("clarify", question="Which one?")
    return sh("mkdir -p out; echo report > out/report.pdf; echo line >> notes")


class Reader(Agent):
    def __init__(self, stack, model, folder, undo):
        super().__init__(stack, model, folder / "project", owner="owner")
        self._folder, self._undo, self._home_folder = folder, undo, stack.home.path.parent
        model.respond = respond
        write(self.workspace, FILES)
        write(self._home_folder, FILES_IN_THE_HOME_FOLDER)
        (self._home_folder / "bin/pytest").chmod(0o755)
        self.configure(model={"price": {"input": 1.0, "output": 1.0}}, backends={"box": {"kind": "local"}})
        self.variables = {
            "HOME": str(self._home_folder),
            "PATH": f"{self._home_folder}/bin:{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
            "PERDURE_CACHE": str(programs.cache()),
        }
        self.telegram = None
        self._fillers = {
            r"\bSESSION\b": lambda: self._latest_turn()["session_id"],
            r"\bTURN\b": lambda: self._latest_turn()["id"],
            r"\bBATCH\b": lambda: self.sql("SELECT id FROM fanouts WHERE kind = 'batch'")[0]["id"],
            r"\bRUN\b": lambda: self.sql("SELECT id FROM curator_runs ORDER BY created_at DESC")[0]["id"],
            r"\bFACT\b": lambda: self.sql("SELECT max(id) FROM facts")[0]["max"],
            r"\bCHANGE\b": self._change,
            r"\bID\b": lambda: self._waiting("Remove the data."),
            r"\bQUESTION\b": lambda: self._waiting("Ask me."),
            r"\bCODE\b": self._pairing_code,
            r"\bBACKUP\b": lambda: next(self._home_folder.glob("backups/*")).name.removesuffix(".tar.gz"),
            r"\b8643\b": free_port,
            r'kind = "ssh", host = "build.example.org"': self._ssh_keys,
        }

    def type(self, line):
        """What it prints. It must succeed."""
        for pattern, filler in self._fillers.items():
            if re.search(pattern, line):
                line = re.sub(pattern, str(filler()), line)
        if "telegram" in line and not self.telegram:
            self._open_telegram()
        piped = json.dumps(SERVERS).replace("issues", "pasted") if "mcp add -" in line else ""
        if re.fullmatch(r"perdure config set [A-Z_]+", line):
            piped = "a-typed-secret\n"
        done = self.run_program("bash", "-ec", line, input=piped)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout

    def run_program(self, *command, **options):
        environment = self.environment(**self.variables)
        return subprocess.run(command, cwd=self.workspace, env=environment, capture_output=True, text=True, **options)

    def _latest_turn(self):
        """Of this page's chats, once they have ended. A page that has had none gets one of three turns."""
        own = "session_id IN (SELECT id FROM sessions WHERE kind = 'chat' AND directory = %s)"
        folder = str(self.workspace.resolve())
        if not self.sql(f"SELECT FROM turns WHERE {own}", folder):
            session = self.run().session
            self.run(session=session)
            self.run(session=session)
        until(lambda: not self.sql(f"SELECT FROM turns WHERE {own} AND finished_at IS NULL", folder))
        return self.sql(f"SELECT id, session_id FROM turns WHERE {own} ORDER BY created_at DESC", folder)[0]

    def _change(self):
        self.client.request("POST", "/v1/memory", {"text": "Wants to be called Sam"})
        return self.sql("SELECT max(id) FROM changes")[0]["max"]

    def _waiting(self, message):
        turn = self.submit(message).turn
        return until(lambda: self.sql("SELECT id FROM approvals WHERE turn_id = %s", turn))[0]["id"]

    def _ssh_keys(self):
        (self._folder / "ssh").mkdir()
        server = SshServer(self._folder / "ssh")
        self._undo.callback(server.stop)
        return ", ".join(f"{name} = {json.dumps(value)}" for name, value in server.settings.items())

    def _open_telegram(self):
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        self.on_platform = lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result()
        self.telegram = Telegram()
        self.on_platform(self.telegram.open())
        self._undo.callback(loop.call_soon_threadsafe, loop.stop)
        self._undo.callback(lambda: self.on_platform(self.telegram.close()))
        self.variables |= self.telegram.keys
        self.settings = tomlkit.parse(self.home.config.read_text()).unwrap()
        self.configure(gateway={"telegram": self.telegram.table})

    def _pairing_code(self):
        self.on_platform(self.telegram.say("hello"))
        return until(lambda: [each.code for each in self.client.pairing.list() if each.code])[0]
