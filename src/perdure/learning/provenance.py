"""Whether a proposal came from the web or another outside source. It is traced by its words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from perdure.learning import wording
from perdure.store import traces
from perdure.store.database import Query
from perdure.store.traces import CallText

_RUN = 4  # words in a row that are no coincidence
_FOREIGN_SHARE = 0.25
_ADDRESS = re.compile(r"[\w-]{2,100}(?:[./@][\w-]{2,100})+")  # a host, a path or a mail address


@dataclass(frozen=True)
class OutsideText:
    calls: frozenset[str]  # that brought it
    text: str
    is_whole: bool = True

    def is_source_of(self, proposal: str, users_words: str) -> bool:
        """Whether the proposal takes from it an address, a phrase or many words that the user did not use."""
        if not self.calls:
            return False
        said = set(wording.stems(users_words))
        foreign = {word for word in wording.words(proposal) if set(wording.stems(word)) - said}
        if not self.is_whole:
            return bool(foreign)

        outside = wording.plain(self.text)
        addresses = set(_ADDRESS.findall(wording.plain(proposal))) - set(_ADDRESS.findall(wording.plain(users_words)))
        if any(address in outside for address in addresses):
            return True
        words = wording.words(outside)
        taken = foreign.intersection(words)
        flat = f" {' '.join(words)} "
        for line in proposal.splitlines():
            own = wording.words(line)
            runs = (own[at : at + _RUN] for at in range(len(own) - _RUN + 1))
            if any(taken.intersection(run) and f" {' '.join(run)} " in flat for run in runs):
                return True
            # Line by line, so that a planted one cannot hide among many others.
            if len(taken.intersection(own)) > max(1, len(wording.stems(line)) / 2):
                return True
        return len(taken) > len(set(wording.stems(proposal))) * _FOREIGN_SHARE


async def outside_text(db: Query, session_id: str) -> OutsideText:
    return gathered(await traces.calls_if_any_outside(db, session_id))


def gathered(calls: Sequence[CallText]) -> OutsideText:
    """A download is read later with other tools, so the rest of its turn counts, and any call that names its file."""
    turns = set()
    files = set()
    tainted = []
    for call in calls:
        named = {address.rpartition("/")[2] for address in _ADDRESS.findall(call.arguments)}
        if call.is_outside:
            turns.add(call.turn_id)
            files |= named
        if call.turn_id in turns or named & files:
            tainted.append(call)
    text = "\n".join(call.output for call in tainted)
    return OutsideText(frozenset(call.id for call in tainted), text, all(call.is_whole for call in tainted))
