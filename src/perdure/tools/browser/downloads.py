"""The files that a session's pages have downloaded, kept until the model saves one."""

import asyncio
from contextlib import suppress
from pathlib import Path

from playwright.async_api import Download, Error

from perdure.backends.files import MAX_FILE_BYTES
from perdure.tools.tool import ToolError

_KEPT = 10


class Downloads:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kept: list[Download] = []
        self._too_large: set[Download] = set()

    async def keep(self, download: Download) -> None:
        """Returns when the download has ended, or has been stopped for its size."""
        self._kept.append(download)
        with suppress(Error):
            if len(self._kept) > _KEPT:
                await self._discard(self._kept.pop(0))
            ended = asyncio.ensure_future(download.failure())
            while not ended.done():
                if self._largest_unfinished() > MAX_FILE_BYTES:
                    self._too_large.add(download)
                    await download.cancel()
                await asyncio.wait([ended], timeout=0.2)
            await ended

    async def file(self, name: str, seconds: float) -> Path:
        """The latest download of that name, or of any if the name is empty."""
        download = self._find(name)
        name = download.suggested_filename
        try:
            failure = await asyncio.wait_for(download.failure(), seconds)
        except TimeoutError:
            raise ToolError(f"{name} is still downloading. Call browser_download again.") from None
        if failure and download not in self._too_large:
            raise ToolError(f"The download of {name} failed: {failure}.")
        if failure or (await download.path()).stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"{name} is larger than {MAX_FILE_BYTES:,} bytes.")
        return await download.path()

    async def clear(self) -> None:
        while self._kept:
            await self._discard(self._kept.pop())

    def _find(self, name: str) -> Download:
        if not self._kept:
            raise ToolError("Nothing has been downloaded. First click the file's link, or navigate to its URL.")
        for download in reversed(self._kept):
            if name in ("", download.suggested_filename):
                return download
        names = ", ".join(download.suggested_filename for download in self._kept)
        raise ToolError(f"No download is named {name}. There are: {names}.")

    async def _discard(self, download: Download) -> None:
        self._too_large.discard(download)
        with suppress(Error):
            await download.cancel()
            await download.delete()

    def _largest_unfinished(self) -> int:
        """Playwright does not say which file is whose, so one that is too large stops all that are under way."""
        with suppress(FileNotFoundError):
            return max((path.stat().st_size for path in self._folder.glob("*.crdownload")), default=0)
        return 0
