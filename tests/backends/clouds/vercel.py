"""Vercel Sandbox on the Hobby plan: a session lasts 5 minutes unless told otherwise, and 45 at most."""

import base64
import json
import shutil
import uuid

from aiohttp import web

from tests.backends.clouds.machines import KEY, HttpCloud, feed

DEFAULT_MS, LONGEST_MS = 5 * 60_000, 45 * 60_000


class Vercel(HttpCloud):
    @property
    def environment(self):
        return {"PERDURE_VERCEL_URL": self.url, "VERCEL_TOKEN": KEY, "VERCEL_TEAM_ID": "t", "VERCEL_PROJECT_ID": "p"}

    def routes(self):
        session = "/v2/sandboxes/sessions/{session}"
        return [
            web.post("/v3/sandboxes", self.create),
            web.get("/v2/sandboxes/{name}", self.get),
            web.delete("/v2/sandboxes/{name}", self.delete),
            web.post(f"{session}/stop", self.stop),
            web.post(f"{session}/extend-timeout", self.extend),
            web.post(f"{session}/cmd", self.run),
            web.post(f"{session}/cmd/{{command}}/stdin", self.stdin),
        ]

    def error(self, kind, code):
        return kind(text=json.dumps({"error": {"code": code, "message": code}}), content_type="application/json")

    def expire(self, machine):
        machine.stop()
        if not machine.asked.get("persistent"):
            shutil.rmtree(machine.home)

    def find(self, request):
        given = request.match_info
        for machine in self.machines:
            if not machine.deleted and (given.get("name") == machine.name or given.get("session") == machine.id):
                if "session" in given and not machine.running:
                    raise self.error(web.HTTPGone, "sandbox_stopped")
                return machine
        raise self.error(web.HTTPNotFound, "not_found")

    def begin(self, machine):
        machine.id = uuid.uuid4().hex
        machine.start(machine.asked.get("timeout", DEFAULT_MS) / 1000)

    def view(self, machine):
        status = "running" if machine.running else "stopped"
        times = {
            "startedAt": int((machine.started - self._skipped) * 1000),
            "timeout": round((machine.deadline - machine.started) * 1000),
        }
        return {
            "sandbox": {"name": machine.name, "currentSessionId": machine.id, "status": status},
            "session": {"id": machine.id, "status": status, "cwd": str(machine.home), **times},
        }

    async def create(self, request):
        asked = await request.json()
        if asked.get("timeout", 0) > LONGEST_MS:
            raise self.error(web.HTTPBadRequest, "timeout_too_long")
        if any(each.name == asked["name"] for each in self.of(asked["name"])):
            raise self.error(web.HTTPConflict, "conflict")
        machine = self.add(asked["name"])
        machine.asked = asked
        self.begin(machine)
        return self.view(machine)

    async def get(self, request):
        machine = self.find(request)
        if request.query.get("resume") == "true" and not machine.running:
            self.begin(machine)
        return self.view(machine)

    async def delete(self, request):
        (machine := self.find(request)).delete()
        return self.view(machine)

    async def stop(self, request):
        self.expire(machine := self.find(request))
        return self.view(machine)

    async def extend(self, request):
        machine, more = self.find(request), (await request.json())["duration"] / 1000
        if machine.deadline + more - machine.started > LONGEST_MS / 1000:
            raise self.error(web.HTTPBadRequest, "timeout_too_long")
        machine.deadline += more
        return self.view(machine)

    async def run(self, request):
        machine, asked, name = self.find(request), await request.json(), uuid.uuid4().hex
        process = self.processes[name] = await machine.spawn(
            [asked["command"], *asked["args"]], asked.get("attachStdin")
        )
        process.written = 0
        command = {
            "id": name,
            "name": asked["command"],
            "args": [],
            "cwd": "/",
            "sessionId": machine.id,
            "startedAt": 1,
        }
        response = web.StreamResponse(headers={"content-type": "application/x-ndjson"})
        await response.prepare(request)

        async def send(**record):
            await response.write(json.dumps(record).encode() + b"\n")

        await send(command=command)
        stdout, stderr, code = await process.done
        if not machine.running:
            await send(stream="error", data={"code": "sandbox_stopped", "message": "stopped"})
            return response
        for stream, data in (("stdout", stdout), ("stderr", stderr)):
            await send(stream=stream, data=data.decode(errors="replace"))
        await send(command=command | {"exitCode": code})
        return response

    async def stdin(self, request):
        process, asked = self.processes[request.match_info["command"]], await request.json()
        data = base64.b64decode(asked.get("data", ""))
        await feed(process, data, asked.get("close"))
        process.written += len(data)
        return {"bytesWritten": process.written}
