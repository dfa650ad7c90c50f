"""What the stand-ins share: sandboxes that are folders, in which commands really run, and a clock to move."""

import asyncio
import os
import shutil
import threading
import time
import uuid
from contextlib import suppress

import psutil
from aiohttp import web

KEY = "stand-in-key-0123456789"


def end_processes(home):
    """Kill what was started with this folder as its home."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("HOME") == str(home):
                process.kill()


class Machine:
    def __init__(self, cloud, name):
        self.cloud, self.name, self.id = cloud, name, uuid.uuid4().hex
        self.home = cloud.root / name
        self.running = self.deleted = False
        self.started = self.deadline = 0

    def start(self, seconds):
        self.home.mkdir(exist_ok=True)
        self.running, self.started = True, self.cloud.now()
        self.deadline = self.started + seconds

    def stop(self):
        self.running = False
        end_processes(self.home)

    def delete(self):
        if not self.deleted:
            self.stop()
            self.deleted = True
            shutil.rmtree(self.home, ignore_errors=True)

    async def spawn(self, argv, with_input=True):
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *argv, stdin=pipe if with_input else asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe,
            cwd=self.home, env={"HOME": str(self.home), "PATH": os.defpath}, start_new_session=True,
        )  # fmt: skip
        process.done = asyncio.gather(process.stdout.read(), process.stderr.read(), process.wait())
        return process


async def feed(process, data, close):
    with suppress(ConnectionError):
        if data:
            process.stdin.write(data)
            await process.stdin.drain()
    if close:
        process.stdin.close()


class Cloud:
    def __init__(self, root):
        self.root, self.machines, self.processes, self._skipped = root, [], {}, 0
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = asyncio.run_coroutine_threadsafe(self.serve(), self._loop).result()

    def now(self):
        return time.time() + self._skipped

    def skip(self, seconds):
        self._skipped += seconds
        self.enforce_lifetimes()

    def enforce_lifetimes(self):
        for machine in self.machines:
            if machine.running and self.now() > machine.deadline:
                self.expire(machine)

    def expire(self, machine):
        machine.stop()

    def add(self, name):
        self.machines.append(Machine(self, name))
        return self.machines[-1]

    def of(self, session):
        """A session's sandboxes that have not been deleted."""
        return [machine for machine in self.machines if session in machine.name and not machine.deleted]

    def close(self):
        for machine in self.machines:
            machine.delete()
        self._loop.call_soon_threadsafe(self._loop.stop)


class HttpCloud(Cloud):
    async def serve(self):
        @web.middleware
        async def check(request, handler):
            self.enforce_lifetimes()
            if request.headers.get("authorization") != f"Bearer {KEY}":
                raise self.error(web.HTTPUnauthorized, "unauthorized")
            answer = await handler(request)
            return web.json_response(answer) if isinstance(answer, dict) else answer

        app = web.Application(middlewares=[check], client_max_size=4_500_000)
        app.add_routes(self.routes())
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"
