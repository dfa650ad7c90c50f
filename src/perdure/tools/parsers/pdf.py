"""Reads the text of a PDF."""

import io

from perdure.tools.tool import ToolError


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
