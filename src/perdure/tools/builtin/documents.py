"""The documents toolset: images and PDFs."""

import asyncio
import io
from typing import Annotated

from pydantic import Field

from perdure.core.media import as_image
from perdure.tools import paging
from perdure.tools.builtin.files import read_bytes
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result, ToolError, tool

# An image stays in the transcript, so one that a provider refuses would fail every later request.
MAX_IMAGE_BYTES = 3_750_000


@tool("documents", "read", sandbox=True)
async def read_image(ctx: ToolContext, path: str) -> Result:
    """Look at a PNG, JPEG, GIF or WebP image, such as a photo or screenshot. The model must have vision."""
    content = await read_bytes(ctx, path)
    image = as_image(content)
    if not image:
        raise ToolError(f"{path} is not a PNG, JPEG, GIF or WebP image.")
    if len(content) > MAX_IMAGE_BYTES:
        raise ToolError(f"{path} has more than {MAX_IMAGE_BYTES:,} bytes. Scale it down first.")
    return Result(f"The image {path} follows.", images=[image])


@tool("documents", "read", sandbox=True, slow=True)
async def read_pdf(
    ctx: ToolContext,
    path: str,
    page: Annotated[int, Field(ge=1), "The first page."] = 1,
    limit: Annotated[int, Field(ge=1, le=200), "Pages."] = 20,
) -> str:
    """Read the text of a PDF document."""
    content = await read_bytes(ctx, path)
    return await asyncio.to_thread(pdf_text, content, page, paging.limit_for(ctx, limit))


def pdf_text(content: bytes, first: int, limit: int) -> str:
    """The text of up to `limit` pages, each under its number. The first page is 1."""
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError, PyPdfError

    try:
        pages = PdfReader(io.BytesIO(content)).pages
        if first > len(pages):
            raise ToolError(f"The PDF has only {len(pages)} pages.")
        last = min(first + limit - 1, len(pages))
        texts = {number: pages[number - 1].extract_text().strip() for number in range(first, last + 1)}
    except FileNotDecryptedError:
        raise ToolError("The PDF is protected by a password.") from None
    except PyPdfError as error:
        raise ToolError(f"This is not a readable PDF: {error}") from None
    blank = "[No text. It may be a scan.]"
    return "\n\n".join(f"[Page {number} of {len(pages)}]\n{text or blank}" for number, text in texts.items())
