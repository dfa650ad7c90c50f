"""Daytona: a timeout that each start or update arms anew, a disk that a stop keeps, and output as text in pages."""

import base64
import json
import uuid

from aiohttp import web

from tests.backends.clouds.machines import KEY, HttpCloud, feed

PAGE = 400_000


class Daytona(HttpCloud):
    @property
    def environment(self):
        return {"DAYTONA_V2_API_URL": self.url, "DAYTONA_API_KEY": KEY}

    def routes(self):
        processes = "/toolbox/{id}/processes"
        return [
            web.post("/sandboxes", self.create),
            web.get("/sandboxes/search", self.search),
            web.get("/sandboxes/batch-wait", self.several),
            web.get("/sandboxes/{id}", self.get),
            web.delete("/sandboxes/{id}", self.delete),
            web.post("/sandboxes/{id}/{change:start|stop}", self.change),
            web.post("/sandboxes/{id}/access-token", self.token),
            web.patch("/sandboxes/{id}/lifecycle-policy", self.rearm),
            web.post(processes, self.run),
            web.post(f"{processes}/{{process}}/stdin", self.stdin),
            web.get(f"{processes}/{{process}}/wait", self.wait),
            web.get(f"{processes}/{{process}}/logs", self.logs),
        ]

    def error(self, kind, code):
        return kind(text=json.dumps({"code": code.upper(), "message": code}), content_type="application/json")

    def expire(self, machine):
        machine.stop() if machine.policy.get("on_timeout") == "stop" else machine.delete()

    def find(self, request):
        for machine in self.machines:
            if machine.id == request.match_info["id"] and not machine.deleted:
                if "/toolbox/" in request.path and not machine.running:
                    raise self.error(web.HTTPConflict, "sandbox_not_running")
                return machine
        raise self.error(web.HTTPNotFound, "not_found")

    def view(self, machine):
        sizes = {"cores_max": 1, "cpu": 1, "disk_mib": 1024, "memory_mib": 1024, "port_map": [], "region_id": "here"}
        status = "deleted" if machine.deleted else "running" if machine.running else "stopped"
        names = {"id": machine.id, "name": machine.name, "cursor": machine.id, "class": "linux"}
        return sizes | names | {"status": status, "toolbox_proxy_url": f"{self.url}/toolbox"}

    async def create(self, request):
        asked = await request.json()
        key = asked.get("idempotency_key") or request.headers.get("idempotency-key")
        if not (machine := next((each for each in self.machines if key and each.key == key), None)):
            machine = self.add(asked["name"])
            machine.key, machine.labels, machine.policy = key, asked["labels"], asked.get("lifecycle_policy", {})
            machine.start(machine.policy.get("timeout_seconds", 300))
        return web.json_response(self.view(machine), status=201)

    async def search(self, request):
        asked = json.loads(request.query["labels"])
        found = [each for each in self.machines if not each.deleted and asked.items() <= each.labels.items()]
        return {"sandboxes": [self.view(machine) for machine in found], "total": len(found), "total_relation": "eq"}

    async def several(self, request):
        return {"sandboxes": [self.view(each) for each in self.machines if each.id in request.query["ids"].split(",")]}

    async def get(self, request):
        return self.view(self.find(request))

    async def delete(self, request):
        (machine := self.find(request)).delete()
        return self.view(machine)

    async def change(self, request):
        machine = self.find(request)
        machine.stop() if request.match_info["change"] == "stop" else machine.start(machine.policy["timeout_seconds"])
        return self.view(machine)

    async def token(self, request):
        self.find(request)
        return {"access_token": KEY, "token_type": "Bearer", "operations": ["*"], "expires_at": "2100-01-01T00:00:00Z"}

    async def rearm(self, request):
        self.find(request).deadline = self.now() + (await request.json())["timeout_seconds"]
        return {"id": request.match_info["id"], "lifecycle_policy": {"wake_on_request": False}}

    async def run(self, request):
        asked, name = await request.json(), uuid.uuid4().hex
        self.processes[name] = await self.find(request).spawn(asked["argv"], asked.get("stdin") == "open")
        record = {
            "id": name,
            "createdAt": "2026-01-01T00:00:00Z",
            "cwd": "/",
            "keepLogs": "on_exit_ttl",
            "kind": "exec",
        }
        return record | {"state": "running", "stdin": asked.get("stdin", "closed"), "truncatedHead": False}

    async def stdin(self, request):
        asked = await request.json()
        await feed(self.processes[request.match_info["process"]], base64.b64decode(asked.get("data", "")), asked["eof"])
        return web.Response(status=204)

    async def wait(self, request):
        *_, code = await self.processes[request.match_info["process"]].done
        self.find(request)
        return {"reason": "exited", "exitCode": code}

    async def logs(self, request):
        stdout, stderr, _ = await self.processes[request.match_info["process"]].done
        frames = [("stdout", stdout[at : at + PAGE]) for at in range(0, len(stdout), PAGE)] + [("stderr", stderr)]
        at = int(request.query.get("cursor", 0))
        frame = {
            "channel": frames[at][0],
            "data": frames[at][1].decode(errors="replace"),
            "cursor": str(at),
            "timestamp": 1,
        }
        return {"frames": [frame], "nextCursor": str(at + 1), "eof": at + 1 == len(frames), "truncatedHead": False}
