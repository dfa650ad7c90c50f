"""The text that a turn is writing just now, put together from its pieces."""

from perdure.client.events import Delta, TextDelta


class Preview:
    """The end of what is streaming. It starts anew when a piece of something else comes."""

    def __init__(self, characters: int = 4000) -> None:
        self.text = ""
        self.is_reply = False
        self._characters = characters
        self._length = 0  # of the whole, of which `text` is the end
        self._source: tuple[type[Delta], str] | None = None

    def continues(self, delta: Delta) -> bool:
        """Whether nothing is missing before this piece, and nothing of it is here already."""
        is_same = self._source == (type(delta), delta.attempt or delta.call)
        return delta.offset == (self._length if is_same else 0)

    def add(self, delta: Delta) -> None:
        source = (type(delta), delta.attempt or delta.call)
        if source != self._source:
            self.clear()
        self._source = source
        self.is_reply = isinstance(delta, TextDelta)
        self.text = (self.text + delta.text)[-self._characters :]
        self._length = delta.offset + len(delta.text)

    def clear(self) -> None:
        self.text = ""
        self._length = 0
