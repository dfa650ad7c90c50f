"""`python -m perdure.tools.browser HOME NAME SOCKET`, where SOCKET is a descriptor that is listening already."""

import asyncio
import os
import socket
import sys
from pathlib import Path

from perdure.core.home import Home
from perdure.tools.browser.files import BrowserFiles
from perdure.tools.browser.server import Server


async def main(home: str, name: str, descriptor: str) -> None:
    server = Server(BrowserFiles(Home(Path(home)), name))
    await server.run(socket.socket(fileno=int(descriptor)))
    os._exit(0)  # Playwright's tasks would wait for a Chromium that hung


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
