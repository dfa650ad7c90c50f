"""Mixed work, each piece under a mark of its own: the scripted model that does it, and the chat that it comes from."""

import asyncio
import random
import re
import shutil
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress

from perdure.core.errors import ConflictError, NotFoundError
from perdure.core.secrets import save_key
from perdure.infra import bubblewrap
from tests.gateway.platforms.telegram import Telegram
from tests.support import bad_tools
from tests.support.embeddings import ScriptedEmbeddings
from tests.support.model import call, echo_results, say, sh
from tests.support.shop import Shop, ref

KINDS = ("chat", "command", "steps", "agents", "background", "job", "delivery", "message", "script", "budget", "import")
with suppress(bubblewrap.CannotConfineError):
    bubblewrap.find()
    KINDS += ("confined",)
THROUGH_THE_GATEWAY = ("delivery", "message")
BAD_TOOLS = ("blocks", "crashes", "hangs", "swells")
# A kill may come just before one of these takes effect, and it is not tried again.
AT_MOST_ONCE = (*BAD_TOOLS, "browser")
BUDGET = 2  # dollars, and each call costs one
IMPORTED = 20  # messages
_PARTS = {"agents": "abc", "steps": "abcdefghijkl", "script": "abcd", "budget": "abc"}  # a command each
_OPTIONS = {"budget": {"budget": BUDGET}, "confined": {"backend": "confined"}}
_SCRIPT = """import asyncio
async def run(name):
    return await tool("terminal", command=f"echo {name} >> starts; sleep 0.5; echo done-{name}.")
first = await asyncio.gather(run(inputs + "a"), agent(f"command {inputs}b"))
await sleep(1)
await wait_for(inputs)
"".join([*first, await run(inputs + "c"), await agent(f"command {inputs}d")])
"""
_ORDER = "<form method=post action=/order><input type=hidden name=mark value={}><button>Order</button></form>"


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
        self.shop, self.embeddings, self.telegram = Shop(), ScriptedEmbeddings(dimensions=32), Telegram()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.on_platform(self.telegram.open())
        agent.configure(learning={"review": "always"})
        agent.model.respond = self._respond

    def equip(self):
        """Give the home all that the kinds need beyond a model: a chat, a price, a site, vectors and bad tools."""
        for name, value in self.telegram.keys.items():
            save_key(self.agent.home, name, value)
        self.agent.configure(
            model={"price": {"input": 10_000, "output": 0}},
            gateway={"telegram": self.telegram.table | {"owner": [self.telegram.user]}},
            tools={"memory_mb": 300, "web": {"allow": [self.shop.place]}, "browser": {"sandbox": False}},
            backends={"confined": {"kind": "local", "confine": True}},
            embeddings=self.embeddings.settings,
        )
        shutil.copy(bad_tools.__file__, self.agent.home.folder("tools"))

    def on_platform(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def close(self):
        self.on_platform(self.telegram.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self.shop.close()
        self.embeddings.close()

    def submit(self, kind=None, through=None, **options):
        """`through` is the view of another host."""
        agent = through or self.agent
        kind, mark = kind or self._draw.choice(KINDS), f"m{len(self.accepted)}"
        text = f"{kind} {mark}"
        if kind == "message":
            self.on_platform(self.telegram.say(text))
        elif kind in ("job", "delivery"):
            job = {"prompt": text, "schedule": "in 1s", "key": mark, "directory": str(agent.workspace)}
            target = {"deliver": f"telegram:{self.telegram.user}"} if kind == "delivery" else {}
            agent.client.request("POST", "/v1/jobs", job | target, repeatable=True)
        elif kind == "script":
            workflows = agent.client.workflows
            workflows.start(f'"""\n{text}\n"""\n{_SCRIPT}', mark, directory=str(agent.workspace), **options)
            workflows.signal(mark)
        elif kind == "import":
            past = [{"session": mark, "id": str(n), "role": "user", "content": f"{text} {n}"} for n in range(IMPORTED)]
            agent.client.request("POST", "/v1/sessions/import", {"messages": past}, repeatable=True)
        else:
            agent.submit(text, **_OPTIONS.get(kind, {}), **options)
        self.accepted[mark] = kind
        return mark

    def grant_money(self):
        for row in self.agent.sql("SELECT id FROM approvals WHERE kind = 'budget' AND state = 'pending'"):
            with suppress(ConflictError, NotFoundError):
                self.agent.client.approve(row["id"])

    def started(self):
        commands = self.starts.read_text().split() if self.starts.exists() else []
        return Counter([*commands, *(order["mark"] for order in list(self.shop.orders))])

    def commands_of(self, mark):
        kind = self.accepted[mark]
        if kind in ("chat", "message", "import", *AT_MOST_ONCE):
            return []
        return [mark + each for each in _PARTS.get(kind, [""])]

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
        if kind in ("steps", "budget"):  # commands that end at once take another path than those that are followed
            if letter := _PARTS[kind][request.step : request.step + 1]:
                return sh(f"echo {mark}{letter} >> starts; echo done-{mark}{letter}.")
            return say("".join(each["content"] for each in request.messages if each["role"] == "tool"))
        if kind in BAD_TOOLS:
            return say(f"done-{mark}.") if request.step else call(kind, log=str(self.starts), mark=mark)
        if kind == "browser":
            return self._browse(request, mark)
        if request.step:
            return echo_results(request)
        if kind in ("chat", "message"):
            return say(f"done-{mark}.")
        if kind == "agents":
            return call("delegate_task", tasks=[{"goal": f"command {mark}{letter}"} for letter in _PARTS[kind]])
        command = f"echo {mark} >> starts; sleep {draw.uniform(0, 2):.1f}; echo done-{mark}."
        return sh(command, background=kind == "background")

    def _browse(self, request, mark):
        if not request.step:
            self.shop.pages[f"/{mark}"] = _ORDER.format(mark)
            return call("browser_navigate", url=f"{self.shop.url}/{mark}")
        if request.step == 1 and 'button "Order"' in request.results[0]:
            return call("browser_click", ref=ref(request.results[0], 'button "Order"'))
        return say(f"done-{mark}.")
