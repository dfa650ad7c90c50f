"""Whether the receiving server says that a mail passed DMARC or DKIM for its sender's domain.

The server puts its Authentication-Results headers on top, and the sender can have written any below them. Some servers
write one for each check, and nothing marks their last. So the first header that speaks of DMARC or DKIM decides, and
it is reached only past headers that cannot be the server's whole verdict on a forgery.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import EmailMessage
from itertools import islice

_MOST_HEADERS = 10
_LONGEST_HEADER = 20_000
# Checks that say nothing about the sender.
_BESIDE_THE_POINT = re.compile(r"arc|bimi|iprev|tls|x-[\w-]+")


@dataclass(frozen=True)
class _Result:
    method: str
    verdict: str
    properties: list[str]


@dataclass(frozen=True)
class _Header:
    server: str
    results: list[_Result]

    @property
    def methods(self) -> set[str]:
        return {result.method for result in self.results}


def is_proved(mail: EmailMessage, domain: str, authserv_id: str) -> bool:
    own = _own_domain(authserv_id.lower())
    for header in islice(_headers(mail), _MOST_HEADERS):
        if header.server != own and not header.server.endswith(f".{own}"):
            return False
        if any(_proves(result, domain) for result in header.results):
            return True
        if not (_leaves_dkim_to_the_next(header) or _is_harmless(header, domain)):
            return False
    return False


def _headers(mail: EmailMessage) -> Iterator[_Header]:
    """They are read raw, and without comments and quoted strings, all of which can carry the sender's words."""
    has_begun = False
    for name, value in mail.raw_items():
        if name.lower() == "received" and has_begun:
            return
        if name.lower() == "authentication-results":
            has_begun = True
            plain = _without_comments_and_strings(value.lower()[:_LONGEST_HEADER])
            server, *results = [part.split() for part in plain.split(";")]
            parsed = [_Result(*first.partition("=")[::2], rest) for first, *rest in filter(None, results)]
            yield _Header("".join(server[:1]), parsed)


def _own_domain(authserv_id: str) -> str:
    """iCloud names a host for each check. Any one of them, such as dmarc.icloud.com, stands for all."""
    check, _, parent = authserv_id.partition(".")
    return parent if check in ("bimi", "arc", "dmarc", "dkim-verifier", "spf") and "." in parent else authserv_id


def _proves(result: _Result, domain: str) -> bool:
    proofs = {"dmarc": {f"header.from={domain}"}, "dkim": {f"header.d={domain}", f"header.i=@{domain}"}}
    return result.verdict == "pass" and bool(proofs.get(result.method, set()).intersection(result.properties))


def _leaves_dkim_to_the_next(header: _Header) -> bool:
    """A host for DMARC alone has found no policy. Its neighbour for DKIM reports on every mail."""
    return header.server.startswith("dmarc.") and [(each.method, each.verdict) for each in header.results] == [
        ("dmarc", "none")
    ]


def _is_harmless(header: _Header, domain: str) -> bool:
    return bool(header.results) and all(
        _BESIDE_THE_POINT.fullmatch(result.method) or _is_senders_spf(result, domain) for result in header.results
    )


def _is_senders_spf(result: _Result, domain: str) -> bool:
    senders = [each.removeprefix("smtp.mailfrom=") for each in result.properties if each.startswith("smtp.mailfrom=")]
    is_own = bool(senders) and all(sender.rpartition("@")[2] == domain for sender in senders)
    return (result.method, result.verdict) == ("spf", "pass") and is_own


def _without_comments_and_strings(header: str) -> str:
    kept = ""
    depth = 0
    quoted = False
    for piece in re.findall(r"\\.|.", header, re.S):
        if piece == '"' and not depth:
            quoted = not quoted
        elif quoted:
            continue
        elif piece == "(":
            depth += 1
        elif piece == ")":
            depth = max(0, depth - 1)
        elif depth:
            continue
        elif piece == "\\;":  # an escaped semicolon begins no result
            kept += " "
        else:
            kept += piece[-1]
    return kept
