"""Reads the text of a PDF."""

import io

from perdure.tools.tool import ToolError


def pdf_text(content: bytes, first: int, limit: int, onward: str = "") -> str:
    """The text of up to `limit` pages, each under its number. The first page is 1.

    If pages are left, the text ends with `onward` and the number of the next one.
    """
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
    parts = [f"[Page {number} of {len(pages)}]\n{text or blank}" for number, text in texts.items()]
    if onward and last < len(pages):
        parts.append(f"[{onward} page={last + 1}.]")
    return "\n\n".join(parts)
