"""The line editor: its keys, history and completion."""

from collections.abc import Callable, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import AnyFormattedText
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from perdure.core.home import Home
from perdure.core.secrets import Secrets


class _History(FileHistory):
    """Private to the user, and without keys."""

    def __init__(self, home: Home) -> None:
        path = home.folder(".") / "history"
        path.touch(mode=0o600)
        super().__init__(path)
        self._secrets = Secrets(home)

    def store_string(self, string: str) -> None:
        super().store_string(self._secrets.redact(string))


class _Commands(Completer):
    def __init__(self, known: dict[str, str]) -> None:
        self._known = known

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if typed.startswith("/image "):
            yield from PathCompleter(expanduser=True).get_completions(Document(typed[7:]), complete_event)
        elif typed.startswith("/"):
            for name, summary in sorted(self._known.items()):
                if name.startswith(typed[1:]):
                    yield Completion(f"/{name}", -len(typed), display_meta=summary)


def editor(
    home: Home,
    prompt: Callable[[], AnyFormattedText],
    known: dict[str, str],
    accept: Callable[[str], None],
    interrupt: Callable[[], bool],
) -> PromptSession[str]:
    """It stays open between messages. `interrupt` says whether it found something to stop."""
    keys = KeyBindings()

    @keys.add("enter")
    def _send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer is not session.default_buffer:  # searching the history
            from prompt_toolkit.search import accept_search

            accept_search()
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            accept(buffer.text)
            buffer.reset(append_to_history=True)

    @keys.add("escape", "enter")
    @keys.add("c-j")
    def _new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    @keys.add("c-c")
    @keys.add("<sigint>")
    def _interrupt(event: KeyPressEvent) -> None:
        if interrupt():
            return
        if not session.default_buffer.text:
            event.app.exit(exception=EOFError)
        session.default_buffer.reset()

    session: PromptSession[str] = PromptSession(
        prompt,
        multiline=True,
        prompt_continuation="  ",
        history=_History(home),
        completer=_Commands(known),
        key_bindings=keys,
        reserve_space_for_menu=4,
        erase_when_done=True,
        refresh_interval=0.2,
    )
    return session
