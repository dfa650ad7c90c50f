"""Knows which process is at the other end of the control socket, and takes no orders from a turn's commands."""

import asyncio
import socket
import struct

from fastapi import Request
from uvicorn.protocols.http.h11_impl import H11Protocol

from perdure.core.unapproved import refuse_if_in_turn

_PROCESS = "process"
_CREDENTIALS = struct.Struct("3i")


class PeerProtocol(H11Protocol):
    """Gives the peer's pid where a client's port would stand."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if hasattr(socket, "SO_PEERCRED"):
            found = transport.get_extra_info("socket").getsockopt(
                socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
            )
            self.client = (_PROCESS, _CREDENTIALS.unpack(found)[0])


def refuse_orders_from_turns(request: Request) -> None:
    peer = request.client
    if request.method != "GET" and peer and peer.host == _PROCESS and peer.port:
        refuse_if_in_turn(request.app.state.runtime.home, peer.port)
