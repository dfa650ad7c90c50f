"""Mixed work, each piece under a mark of its own: the scripted model that does it, and the chat that it comes from."""

import asyncio
import random
import re
import shutil
import threading
import time
from collections import Counter, defaultdict

from perdure.core.secrets import save_key
from tests.gateway.platforms.telegram import Telegram
from tests.support import bad_tools
from tests.support.model import call, echo_results, say, sh

KINDS = ("chat", "command", "steps", "agents", "background", "job", "delivery", "message", "script")
THROUGH_THE_GATEWAY = ("delivery", "message")
BAD_TOOLS = ("blocks", "crashes", "hangs", "swells")
_PARTS = {"agents": "abc", "steps": "abcdefghijkl", "script": "abcd"}  # a command each
_SCRIPT = """import asyncio
async def run(name):
    return await tool("terminal", command=f"echo {name} >> starts; sleep 0.5; echo done-{name}.")
first = await asyncio.gather(run(inputs + "a"), agent(f"command {inputs}b"))
await sleep(1)
await wait_for(inputs)
"".join([*first, await run(inputs + "c"), await agent(f"command {inputs}d")])
"""


class Work:
    def __init__(self, agent, seed):
        self.agent, self._draw = agent, random.Random(seed)
        self.accepted = {}  # a mark, and its kind
        self.starts = agent.workspace / "starts"  # every command adds its mark when it starts
        self.failures = []  # what the provider answers next
        self.calls = defaultdict(list)  # for each request, when it came and when it was answered, each time
        self.kills = []  # when each fault that may cost a model call began and ended
        self.restores = []  # the same for restores, which take back calls that had ended too
        self.taken_back = Counter()  # for a command, the restores of backups that were made before it started
        self._loop, self.telegram = asyncio.new_event_loop(), Telegram()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.on_platform(self.telegram.open())
        for name, value in self.telegram.keys.items():
            save_key(agent.home, name, value)
        table = self.telegram.table | {"owner": [self.telegram.user]}
        agent.configure(learning={"review": "always"}, gateway={"telegram": table}, tools={"memory_mb": 300})
        shutil.copy(bad_tools.__file__, agent.home.folder("tools"))
        agent.model.respond = self._respond

    def on_platform(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def close(self):
        self.on_platform(self.telegram.close())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def submit(self, kind=None):
        kind, mark = kind or self._draw.choice(KINDS), f"m{len(self.accepted)}"
        text = f"{kind} {mark}"
        if kind == "message":
            self.on_platform(self.telegram.say(text))
        elif kind in ("job", "delivery"):
            job = {"prompt": text, "schedule": "in 1s", "key": mark, "directory": str(self.agent.workspace)}
            target = {"deliver": f"telegram:{self.telegram.user}"} if kind == "delivery" else {}
            self.agent.client.request("POST", "/v1/jobs", job | target, repeatable=True)
        elif kind == "script":
            workflows = self.agent.client.workflows
            workflows.start(f'"""\n{text}\n"""\n{_SCRIPT}', mark, directory=str(self.agent.workspace))
            workflows.signal(mark)
        else:
            self.agent.submit(text)
        self.accepted[mark] = kind
        return mark

    def started(self):
        return Counter(self.starts.read_text().split() if self.starts.exists() else [])

    def commands_of(self, mark):
        kind = self.accepted[mark]
        return [] if kind in ("chat", "message", *BAD_TOOLS) else [mark + each for each in _PARTS.get(kind, [""])]

    def _respond(self, request):
        try:
            return self.failures.pop()
        except IndexError:
            pass
        came = time.monotonic()
        reply = self._reply(request)
        self.calls[request.user, request.step, hash(str(request.messages[1:]))].append((came, time.monotonic()))
        return reply

    def _reply(self, request):
        found = re.search(r"^(\w+) (m\d+\w?)$", request.user, re.M)
        draw = random.Random(f"{request.user} {request.step}")
        time.sleep(draw.uniform(0, 0.5))
        if not found:
            return say("noted")  # a review, or the report of a background command
        kind, mark = found.groups()
        if kind == "steps":  # commands that end at once take another path than those that are followed
            if letter := _PARTS[kind][request.step : request.step + 1]:
                return sh(f"echo {mark}{letter} >> starts; echo done-{mark}{letter}.")
            return say("".join(each["content"] for each in request.messages if each["role"] == "tool"))
        if kind in BAD_TOOLS:
            return say(f"done-{mark}.") if request.step else call(kind, log=str(self.starts), mark=mark)
        if request.step:
            return echo_results(request)
        if kind in ("chat", "message"):
            return say(f"done-{mark}.")
        if kind == "agents":
            return call("delegate_task", tasks=[{"goal": f"command {mark}{letter}"} for letter in _PARTS[kind]])
        command = f"echo {mark} >> starts; sleep {draw.uniform(0, 2):.1f}; echo done-{mark}."
        return sh(command, background=kind == "background")
