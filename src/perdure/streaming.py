"""A turn's text for ways in that can only append, and cannot replace a preview with the stored message."""

from perdure.client import Event

_GAP = "\n\n"


class GrowingText:
    """Feed it every event. Each stored message comes out whole, as early as its live pieces allow."""

    def __init__(self) -> None:
        self._attempt: str | None = None
        self._ignored: set[str | None] = set()
        self._sent = ""  # of the message under way
        self._previous = ""

    def add(self, event: Event) -> str:
        if event.kind == "text":
            return self._live(event.data["attempt"], event.data["offset"], event.data["text"])
        if event.kind == "message" and event.data["text"]:
            return self._stored(event.data["text"])
        return ""

    def _live(self, attempt: str, offset: int, text: str) -> str:
        # Skipping a piece costs only time, so whatever may be late, early or after a gap is skipped.
        if self._attempt is None and attempt not in self._ignored and not self._previous.startswith(text):
            self._attempt = attempt
        if attempt != self._attempt or offset != len(self._sent):
            self._ignored.add(attempt)
            return ""
        follows_a_message = self._previous and not self._sent
        self._sent += text
        if follows_a_message:
            return _GAP + text
        return text

    def _stored(self, text: str) -> str:
        if self._sent and text.startswith(self._sent):
            rest = text[len(self._sent) :]
        elif self._sent and text.strip() == self._sent.strip():
            rest = ""
        elif self._sent or self._previous:
            rest = _GAP + text
        else:
            rest = text
        self._ignored.add(self._attempt)
        self._attempt = None
        self._sent = ""
        self._previous = text
        return rest
