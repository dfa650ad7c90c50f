"""A text file in the form in which it was saved, so that an edit can be saved in the same one."""

import codecs
from dataclasses import dataclass

from perdure.core.media import is_binary
from perdure.core.secrets import REDACTED
from perdure.core.text import BOM, encoding_of
from perdure.tools.editing import line_ends
from perdure.tools.tool import ToolError

_WIDE = ("utf-16", "utf-32")


@dataclass(frozen=True)
class TextFile:
    text: str  # with its own line ends
    encoding: str
    bom: str
    # If not, the encoding is a guess, and is trusted only for ASCII and the characters that the file has already.
    is_certain: bool

    @classmethod
    def parse(cls, content: bytes) -> "TextFile":
        encoding = _exact_encoding(content)
        is_certain = _is_certain(encoding, content)
        if encoding.startswith("utf-") and not is_certain:
            encoding = "ascii"  # all other bytes pass through as they are
        text = content.decode(encoding, "surrogateescape")
        bom = BOM if text.startswith(BOM) else ""
        return cls(text.removeprefix(BOM), encoding, bom, is_certain)

    @property
    def encoding_name(self) -> str:
        return self.encoding.upper().replace("CP125", "Windows-125")

    @property
    def form(self) -> str:
        """How the file is saved, in words for the model."""
        parts = []
        if self.is_certain:
            parts.append(self.encoding_name)
        else:
            parts.append("a legacy encoding")
        if self.bom:
            parts.append("a byte-order mark")
        if ends := line_ends.used_in(self.text):
            parts.append(f"{' and '.join(line_ends.NAMES[end] for end in ends)} line ends")
        return ", ".join(parts)

    def encode(self, text: str) -> bytes:
        """The file's bytes with another text in it."""
        if text.count(REDACTED) > self.text.count(REDACTED) and self.text:
            raise ToolError(f"This would overwrite a secret with {REDACTED}. Patch only the lines around it.")
        if not self.is_certain:
            self._refuse_new_characters(text)
        try:
            return (self.bom + text.removeprefix(self.bom)).encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file's encoding is {self.encoding_name}, which has no {error.object[error.start]!r}. Nothing "
                "was changed. Do without that character or, if the file may become UTF-8, convert it first: "
                f"iconv -f {self.encoding_name} -t UTF-8."
            ) from None

    def _refuse_new_characters(self, text: str) -> None:
        for character in sorted(set(text) - set(self.text)):
            if character.encode(self.encoding, "replace") != character.encode():
                raise ToolError(
                    "The file is not UTF-8. It is in a legacy encoding, Windows-1252 or another, and its bytes do "
                    f"not tell which, so {character!r} cannot be added safely. Nothing was changed. Keep to ASCII, "
                    "or find out the encoding and edit or convert the file with the terminal."
                )


def _exact_encoding(content: bytes) -> str:
    """A codec that saves the file as it is. Python's "utf-16" and its kin choose the byte order and add a mark."""
    encoding = codecs.lookup(encoding_of(content)).name.removesuffix("-sig")
    if encoding not in _WIDE:
        return encoding
    if content.startswith(BOM.encode(f"{encoding}-be")):
        return f"{encoding}-be"
    return f"{encoding}-le"


def _is_certain(encoding: str, content: bytes) -> bool:
    """Whether to trust a guess. Short Western text is often taken for another code page, and even for UTF-16."""
    as_utf8 = content.decode(errors="ignore")
    if encoding == "utf-8":
        return as_utf8.encode() == content
    if encoding.startswith(_WIDE):
        return b"\0" in content or content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return encoding == "cp1252" and as_utf8.isascii()


def for_patching(content: bytes) -> TextFile:
    """Parse a file, or refuse one that saving would change: some code pages have two codes for one character."""
    file = TextFile.parse(content)
    if file.encode(file.text) != content:
        raise ToolError(
            f"The file is not UTF-8. Saving it as {file.encoding_name} would change bytes outside the patch. "
            "Nothing was changed. Edit it with the terminal."
        )
    return file


def rewritten(before: bytes | None, text: str) -> bytes:
    """A text in the form of the file that it replaces. In place of no text file, it is UTF-8 as given."""
    if not before:
        return text.encode()
    file = TextFile.parse(before)
    if is_binary(before) and not file.encoding.startswith(_WIDE):
        return text.encode()
    return file.encode(line_ends.restore(text, file.text))
