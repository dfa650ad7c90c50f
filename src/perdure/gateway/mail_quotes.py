"""Telling what the sender of a mail wrote from what the mail forwards or replies to."""

import re
from dataclasses import dataclass

# As mail programs begin a forward's subject, in the commoner languages.
_FORWARD_SUBJECT = re.compile(r"\W{0,3}(?:fwd?|wg|tr|rv|enc|doorst|vb|pd|i|转发|轉寄)\s?[:：]", re.I)
_FORWARD_LINE = re.compile(
    r"[- >]{0,30}(?:begin )?"
    r"(?:forwarded message|weitergeleitete nachricht|message transféré|mensaje reenviado)[- :]{0,30}"
    r"|anfang der weitergeleiteten nachricht:|début du message réexpédié ?:",
    re.I,
)
_RULE = re.compile(r"-{3,30} ?[^\W\d][\w' ]{5,50} ?-{3,30}|_{20,}")  # such as -----Original Message-----
_FROM = re.compile(r"[> *]{0,6}(?:from|von|de|da|van|发件人) ?[:：]\*? ?(.{1,200})", re.I)
_FIELD = re.compile(r"[> *]{0,6}[\w ]{1,20}[:：].*")
_ATTRIBUTION = re.compile(r"On .{1,400}wrote:")
_MOST_OWN_LINES = 100_000  # in which the beginning of a quotation is looked for
_SIGNATURE = "-- "


@dataclass(frozen=True)
class Body:
    own: str
    quoted: str = ""
    author: str = ""
    is_forward: bool = False


def split(text: str, subject: str, is_reply: bool) -> Body:
    """Where a forward has no line to mark its beginning, none of it is taken for the sender's."""
    lines = text.splitlines()
    is_forward = bool(_FORWARD_SUBJECT.match(subject))
    start = next(
        (at for at in range(len(lines))[:_MOST_OWN_LINES] if _begins_quotation(lines, at, is_reply or is_forward)), None
    )
    if start is None:
        return Body("", text, is_forward=True) if is_forward else Body(_own(lines, is_reply))
    own = lines[:start]
    quoted = lines[start:]
    is_forward = is_forward or bool(_FORWARD_LINE.fullmatch(quoted[0].strip()))
    if not is_forward and any(line.startswith(">") for line in quoted[:4]):
        # Answers between the quoted lines are the sender's too.
        first = next(at for at, line in enumerate(quoted) if line.startswith(">"))
        own += [line for line in quoted[first:] if not line.startswith(">")]
        quoted = quoted[:first] + [line for line in quoted[first:] if line.startswith(">")]
    author = next((found[1] for line in quoted[:6] if (found := _FROM.fullmatch(line))), "")
    return Body(_own(own, is_reply), "\n".join(quoted).strip(), author, is_forward)


def _begins_quotation(lines: list[str], at: int, is_expected: bool) -> bool:
    line = lines[at].strip()
    following = [each.strip() for each in lines[at + 1 : at + 3]] + ["", ""]
    if _FORWARD_LINE.fullmatch(line):
        return True
    if not is_expected:
        return False
    next_line = following[0] or following[1]
    return bool(
        line.startswith(">")
        or (_RULE.fullmatch(line) and _FIELD.fullmatch(next_line))
        or (_FROM.fullmatch(line) and all(_FIELD.fullmatch(each) for each in following[:2]))
        or _ATTRIBUTION.fullmatch(line)
        or _ATTRIBUTION.fullmatch(f"{line} {following[0]}")  # a long one is wrapped
        or (
            line.endswith(":") and re.search(r"\d", line) and next_line.startswith(">")
        )  # in any language, it has a date
    )


def _own(lines: list[str], is_reply: bool) -> str:
    """A reply may be a bare yes or a command, which a signature would spoil."""
    if is_reply and _SIGNATURE in lines:
        lines = lines[: lines.index(_SIGNATURE)]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip() if is_reply else "\n".join(lines).strip()
