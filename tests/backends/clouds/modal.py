"""Modal's control API and command router: a lifetime of 24 hours at most, an idle timeout, snapshots that expire.

Its one image has an ENTRYPOINT and a CMD that end at once. With no command a sandbox runs the CMD (modal-client's pull
request 2985), and a command is added to the ENTRYPOINT (Modal's guide, "Using existing images").
"""

import shutil
import socket
import uuid

from google.protobuf.empty_pb2 import Empty
from grpclib import GRPCError, Status
from grpclib.const import Cardinality, Handler
from grpclib.server import Server
from modal_proto import api_pb2 as api
from modal_proto import task_command_router_pb2 as router

from tests.backends.clouds.machines import KEY, Cloud, feed

LONGEST, ARGUMENT_BYTES = 24 * 3600, 65_536
SUCCESS = {"status": api.GenericResult.GENERIC_STATUS_SUCCESS}


class Modal(Cloud):
    @property
    def environment(self):
        keys = {"MODAL_TOKEN_ID": "ak-stand-in", "MODAL_TOKEN_SECRET": KEY}
        return keys | {"MODAL_SERVER_URL": self.url, "MODAL_CONFIG_PATH": str(self.root / "none.toml")}

    async def serve(self):
        self.snapshots = {}
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await Server([self]).start(sock=listener)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    def __mapping__(self):
        """Each method below that is named after a call answers it with the fields of the response."""
        return {
            f"/{service.full_name}/{method.name}": self.handler(module, method)
            for module in (api, router)
            for service in module.DESCRIPTOR.services_by_name.values()
            for method in service.methods
            if hasattr(self, method.name)
        }

    def handler(self, module, method):
        asked, answer = (getattr(module, kind.name, Empty) for kind in (method.input_type, method.output_type))

        async def handle(stream):
            self.enforce_lifetimes()
            if stream.metadata.get("x-modal-token-secret", KEY) != KEY:
                raise GRPCError(Status.UNAUTHENTICATED, "Token secret is invalid")
            fields = await getattr(self, method.name)(await stream.recv_message())
            for each in fields if isinstance(fields, list) else [fields]:
                await stream.send_message(answer(**each or {}))

        return Handler(
            handle, Cardinality.UNARY_STREAM if method.server_streaming else Cardinality.UNARY_UNARY, asked, answer
        )

    def expire(self, machine):
        machine.delete()

    def find(self, wanted):
        for machine in self.machines:
            if machine.running and wanted in (machine.id, machine.name):
                return machine
        raise GRPCError(Status.NOT_FOUND, "Sandbox not found")

    def touch(self, machine):
        machine.deadline = min(
            machine.started + machine.asked.timeout_secs, self.now() + (machine.asked.idle_timeout_secs or LONGEST)
        )

    async def AuthTokenGet(self, _):
        return {"token": "e30.eyJleHAiOjQxMDI0NDQ4MDB9.x"}

    async def AppGetOrCreate(self, _):
        return {"app_id": "ap-1"}

    async def EnvironmentGetOrCreate(self, _):
        return {
            "environment_id": "en-1",
            "metadata": {"name": "main", "settings": {"image_builder_version": "2025.06"}},
        }

    async def ImageGetOrCreate(self, request):
        is_cleared = "ENTRYPOINT []" in request.image.dockerfile_commands
        return {"image_id": "im-base" if is_cleared else "im-pulled", "result": SUCCESS}

    async def ImageFromId(self, request):
        if self.snapshots.get(request.image_id, 0) < self.now():
            raise GRPCError(Status.NOT_FOUND, "Image not found")
        return {"image_id": request.image_id}

    async def ImageDelete(self, request):
        await self.ImageFromId(request)
        del self.snapshots[request.image_id]

    async def SandboxCreate(self, request, prefix=22):
        asked = request.definition
        if asked.timeout_secs > LONGEST:
            raise GRPCError(Status.INVALID_ARGUMENT, "Timeout must be at most 24 hours")
        if self.of(asked.name):
            raise GRPCError(Status.ALREADY_EXISTS, "A sandbox with this name is running")
        machine = self.add(asked.name)
        machine.id, machine.asked = f"sb-{machine.id[:prefix]}", asked
        if asked.image_id not in ("im-base", "im-pulled"):
            shutil.copytree(self.root / asked.image_id, machine.home, symlinks=True)
        machine.start(asked.timeout_secs)
        self.touch(machine)
        if asked.image_id == "im-pulled" or not asked.entrypoint_args:
            machine.delete()
        return {"sandbox_id": machine.id}

    async def SandboxCreateV2(self, request):
        return await self.SandboxCreate(request, prefix=26)

    async def SandboxGetByName(self, request):
        return {"sandbox": {"sandbox": {"id": self.find(request.name).id}}}

    async def SandboxGetFromName(self, request):
        return {"sandbox_id": self.find(request.sandbox_name).id}

    async def SandboxGetTaskId(self, request):
        return {"task_id": self.find(request.sandbox_id).id}

    async def SandboxGetCommandRouterAccess(self, _):
        return {"url": self.url, "jwt": (await self.AuthTokenGet(None))["token"]}

    async def SandboxTerminate(self, request):
        self.find(request.sandbox_id).delete()

    async def SandboxWait(self, _):
        return {"result": {"status": api.GenericResult.GENERIC_STATUS_TERMINATED}}

    SandboxGetTaskIdV2, SandboxTerminateV2, SandboxWaitV2 = SandboxGetTaskId, SandboxTerminate, SandboxWait
    TaskGetCommandRouterAccess = SandboxGetCommandRouterAccess

    async def TaskExecStart(self, request):
        if sum(map(len, request.command_args)) > ARGUMENT_BYTES:
            raise GRPCError(Status.INVALID_ARGUMENT, "Arguments are too long")
        self.touch(machine := self.find(request.task_id))
        self.processes[request.exec_id] = await machine.spawn(request.command_args)

    async def TaskExecStdinWrite(self, request):
        await feed(self.processes[request.exec_id], request.data, request.eof)

    async def TaskExecStdioRead(self, request):
        stdout, stderr, _ = await self.processes[request.exec_id].done
        data = stdout if request.file_descriptor == router.TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDOUT else stderr
        return [{"data": data[at : at + 500_000]} for at in range(request.offset, len(data), 500_000)]

    async def TaskExecWait(self, request):
        *_, code = await self.processes[request.exec_id].done
        self.find(request.task_id)
        return {"code": code}

    async def TaskSnapshotFilesystem(self, request):
        image = f"im-{uuid.uuid4().hex}"
        shutil.copytree(self.find(request.task_id).home, self.root / image, symlinks=True, ignore=lambda *_: ["stdin"])
        self.snapshots[image] = self.now() + request.ttl_seconds
        return {"image_id": image}
