"""The documents toolset: images and PDFs."""

from typing import Annotated

from pydantic import Field

from perdure.core.media import as_image
from perdure.tools import paging
from perdure.tools.builtin.files import read_bytes
from perdure.tools.context import ToolContext
from perdure.tools.isolation.parsing import parse
from perdure.tools.parsers.pdf import pdf_text
from perdure.tools.tool import Result, ToolError, tool

# An image stays in the transcript, so one that a provider refuses would fail every later request.
MAX_IMAGE_BYTES = 3_750_000


@tool("documents", "read", sandbox=True)
async def read_image(ctx: ToolContext, path: Annotated[str, "The image file."]) -> Result:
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
    path: Annotated[str, "The PDF file."],
    page: Annotated[int, Field(ge=1), "The first page."] = 1,
    limit: Annotated[int, Field(ge=1, le=200), "Pages."] = 20,
) -> str:
    """Read the text of a PDF document."""
    content = await read_bytes(ctx, path)
    onward = "" if ctx.in_script else "For more, read_pdf with"
    return await parse(ctx.runtime, path, pdf_text, content, page, paging.limit_for(ctx, limit), onward)
