"""The evidence gate. The model proposes; nothing is learned unless the session's own record bears it out."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from perdure.core.errors import UsageError
from perdure.core.secrets import REDACTED
from perdure.core.text import one_line
from perdure.learning import clauses, polarity, support, wording
from perdure.learning.skills import scripts
from perdure.learning.trace import Step, Trace
from perdure.schemas.skills import SkillEvidence

MAX_FACT_CHARACTERS = 500
MAX_NEW_SKILL_CHARACTERS = 8000
MAX_PATCH_CHARACTERS = 2500
_ALWAYS_REMOVABLE = 300
_REMOVABLE_SHARE = 0.3
_DICTATED_SHARE = 0.5
_DICTATED_WORDS = 4
_CREDENTIAL = re.compile(
    r"""(?:password|passwd|passphrase|secret|token|api[_ -]?key)["']?\s*(?:[:=]|\ is\ |\ )\s*["']?
            (?=[^\s"']{0,100}\d)(?![$<{/~.])[^\s"']{6,}
        |bearer\ (?![$<{])[\w.~+/-]{16,}""",
    re.I | re.X,
)
_ABOUT_USER = re.compile(r"^\W*(?:(?:the )?(?:user|owner)\b|prefers|likes|wants|dislikes|hates)", re.I)
_DEFEAT = re.compile(
    r"\b(?:broken|unavailable|unusable|missing|not (?:installed|available|found|working)|always fails"
    r"|(?:does|do|will|can|wo|ca) ?n[o']t (?:work|run|be used)|never works)\b",
    re.I,
)
_REQUEST = re.compile(r"^Request: .*", re.M)
_COMMAND = re.compile(r"^Command: (.+)", re.M)
_CONDITION = re.compile(r"^\W*(?:pitfall\W+)?(?:if|when|unless|in case|should)\b", re.I)
_WARNING = re.compile(r"\b(?:if|when|not|never|avoid|wrong|fails?|failed|instead)\b|n't", re.I)


class Refusal(UsageError):
    code = "no_evidence"


class OtherWords(Refusal):
    """The claim shares no subject with its quotation. It may still be a paraphrase."""

    def __init__(self, claim: str, passage: str) -> None:
        super().__init__(_unsupported(passage).args[0])
        self.claim = claim
        self.passage = passage


@dataclass(frozen=True)
class Backing:
    source: str
    quote: str
    confidence: float
    by_user: bool
    session: str | None = None


def no_secrets(text: str, redact: Callable[[str], str]) -> None:
    if REDACTED in text or redact(text) != text or _CREDENTIAL.search(text):
        raise Refusal("That holds a key or a password. Name the variable that holds it instead.")


def users_words(trace: Trace, quote: str) -> Backing:
    for said in reversed(trace.said):
        if len(wording.words(quote)) >= 2 and wording.quotes(said.text, quote):
            return Backing(
                f"message:{said.id}", wording.squeeze(quote)[:MAX_FACT_CHARACTERS], 0.8, True, said.session_id
            )
    raise Refusal("The user did not say that in this session. Give two or more of their exact words as `quote`.")


def fact(trace: Trace, text: str, about_user: bool, quote: str = "", is_paraphrase: bool = False) -> Backing:
    """A fact about the user rests on the user's words. Any other may also rest on a step that succeeded.

    `is_paraphrase` says that the text was found near its quotation in meaning.
    """
    if not wording.words(text) or len(text) > MAX_FACT_CHARACTERS:
        raise Refusal(f"A fact is one statement of up to {MAX_FACT_CHARACTERS} characters.")
    spoken = {stem for said in trace.said for stem in wording.stems(said.text)}
    shown = {stem for step in trace.steps for stem in wording.stems(step.output)}
    own = set(wording.stems(text))
    borrowed = len((own & shown) - spoken) > len(own) / 4
    parts = [part for said in trace.said for part in (*wording.sentences(said.text), said.text[:MAX_FACT_CHARACTERS])]
    nearest = max(reversed(parts), key=lambda part: (wording.share(text, part), -len(part)), default="")
    close = wording.share(text, quote or nearest) >= 0.5
    personal = about_user or _ABOUT_USER.match(text)
    shown_by = next((step for step in reversed(trace.steps) if _shows(step, text)), None)
    if not borrowed and (quote or close):
        try:
            found = _borne_out(trace, text, quote or nearest, is_paraphrase)
        except Refusal:
            if personal or quote or not shown_by:
                raise
        else:
            return found if close else replace(found, confidence=0.5)
    if personal:
        raise Refusal("A fact about the user must rest on their own words, never on a tool's output. Give a `quote`.")
    if _DEFEAT.search(text):
        raise Refusal("One failure does not show that something is broken for good, so this is not kept.")
    if shown_by:
        return Backing(f"call:{shown_by.id}", shown_by.written[:MAX_FACT_CHARACTERS], 0.6, False)
    raise Refusal("Neither the user's words nor a step that succeeded in this session shows that.")


def _borne_out(trace: Trace, text: str, quote: str, is_paraphrase: bool) -> Backing:
    found = users_words(trace, quote)
    if opposite := _opposite_words(trace, text, quote):
        raise _reversal(opposite)
    passage = _passage(trace, quote)
    verdict = support.of(text, passage, trace.users_words)
    if verdict == "no":
        raise _unsupported(passage)
    if verdict == "unknown" and not is_paraphrase:
        raise OtherWords(text, passage)
    return found


def _passage(trace: Trace, quote: str) -> str:
    """The whole sentences that a quotation is from. "Coffee? I hate it." has its subject in the one before."""
    spoken = wording.sentences(trace.users_words)
    quoted = wording.quoted_range(spoken, quote)
    passage = " ".join(spoken[quoted.start : quoted.stop])
    if quoted.start and not any(clause.terms for clause in clauses.parse(passage)):
        return f"{spoken[quoted.start - 1]} {passage}"
    return passage or quote


def _unsupported(passage: str) -> Refusal:
    return Refusal(
        f"Not saved: the user's words, “{one_line(passage, 300)}”, do not show that. "
        "Quote the words that do, and keep to the user's language and wording."
    )


def _shows(step: Step, text: str) -> bool:
    return step.succeeded and wording.share(text, f"{step.written} {step.output}") >= 0.4


def _opposite_words(trace: Trace, text: str, quote: str) -> str:
    """The user's words that the text contradicts, or ''. They are read in whole sentences, however the quote is cut."""
    about = clauses.subject(text)
    spoken = [sentence for said in trace.said for sentence in wording.sentences(said.text)]
    quoted = wording.quoted_range(spoken, quote)
    start = quoted.start
    end = quoted.stop
    if not about & set(wording.stems(" ".join(spoken[start:end]))):
        # The quote is about something else, so the user's last words on the subject stand in for it.
        on_subject = [n for n, sentence in enumerate(spoken) if about & set(wording.stems(sentence))]
        if not on_subject:
            return ""
        start = max(reversed(on_subject), key=lambda n: wording.share(text, spoken[n]))
        end = start + 1
    if end < len(spoken) and not any(clause.terms for clause in clauses.parse(spoken[end])):
        end += 1  # "Coffee? I hate it."
    passage = " ".join(spoken[start:end])
    later = [sentence for sentence in spoken[end:] if about & set(wording.stems(sentence))]
    if not polarity.contradicts(text, "\n".join(spoken[start:end]), later):
        return ""
    return next((each for each in reversed(later) if polarity.contradicts(text, "", [each])), passage)


def _reversal(words: str) -> Refusal:
    return Refusal(
        f"Not saved: that reads as the opposite of what the user said, “{one_line(words, 300)}”. "
        "Save what they meant, in wording close to theirs, with any negation kept."
    )


def new_skill(trace: Trace, body: str, quote: str = "", is_paraphrase: bool = False) -> list[SkillEvidence]:
    """A procedure rests on a step that succeeded, written out in full, or on the user's words. Returns the evidence."""
    if len(body) > MAX_NEW_SKILL_CHARACTERS:
        raise Refusal(f"Keep a skill under {MAX_NEW_SKILL_CHARACTERS:,} characters; long ones help less.")
    _no_failures_as_advice(trace, body)
    if worked := _worked(trace, body):
        return [step.cited() for step in worked]
    if taught := _taught(trace, body, quote, is_paraphrase):
        return [taught]
    raise Refusal(
        "A skill needs a worked example, which is a command or call that succeeded here, copied exactly. "
        "For a method that the user taught, give their exact words as `quote`."
    )


def _taught(trace: Trace, text: str, quote: str, is_paraphrase: bool) -> SkillEvidence | None:
    """The user's words that a method rests on. A dictated one needs no quotation, since it is in their words."""
    if any(not wording.quotes(trace.users_words, command) for command in _COMMAND.findall(text)):
        return None  # nobody has tried or given it
    text = _REQUEST.sub("", text)
    nearest = max(reversed(trace.said), key=lambda said: wording.share(text, said.text), default=None)
    if not nearest or not wording.stems(text):
        return None
    is_dictated = wording.share(text, nearest.text) >= _DICTATED_SHARE and len(wording.stems(text)) >= _DICTATED_WORDS
    if not quote and not is_dictated:
        return None
    backing = users_words(trace, quote or nearest.text)
    for line in wording.sentences(text):
        source = max(wording.sentences(trace.users_words), key=lambda sentence: wording.share(line, sentence))
        if wording.share(line, source) >= 0.5 and (opposite := _opposite_words(trace, line, source)):
            raise _reversal(opposite)
    message = next(said.text for said in trace.said if backing.source == f"message:{said.id}")
    if not (is_dictated or is_paraphrase or clauses.subject(text) & clauses.subject(message)):
        raise OtherWords(text, message)
    return SkillEvidence(source=backing.source, quote=backing.quote)


def patch(trace: Trace, before: str, after: str, quote: str = "", is_paraphrase: bool = False) -> list[SkillEvidence]:
    """An edit is small, and rests on a step that succeeded, on the user's words, or is a conditional pitfall."""
    old = before.splitlines()
    new = after.splitlines()
    blocks = [block for block in difflib.SequenceMatcher(None, old, new).get_opcodes() if block[0] != "equal"]
    removed = "\n".join(line for _, start, end, _, _ in blocks for line in old[start:end])
    added = "\n".join(line for _, _, _, start, end in blocks for line in new[start:end])
    if not blocks:
        raise Refusal("The skill says that already.")
    too_much = len(removed) > max(_ALWAYS_REMOVABLE, len(before) * _REMOVABLE_SHARE) or len(after) < len(before) / 2
    if too_much or len(added) > MAX_PATCH_CHARACTERS:
        raise Refusal("That rewrites too much. Change a few lines, and keep the rest.")
    _no_failures_as_advice(trace, added)
    if worked := _worked(trace, added):
        return [step.cited() for step in worked]
    if taught := _taught(trace, added or removed, quote, is_paraphrase):
        return [taught]
    failed = [s for s in trace.steps if not s.ok and wording.share(added, f"{s.written} {s.output}") >= 0.25]
    if (
        failed
        and not removed
        and all(_CONDITION.match(line) for line in added.splitlines() if line.strip("# ")[:1] and line[0] != "#")
    ):
        return [failed[-1].cited()]
    raise Refusal(
        "An edit needs a command that succeeded here, copied exactly, or the user's words as `quote`. "
        'After a failure alone, add only a pitfall that starts with "If".'
    )


def script(trace: Trace, content: str) -> list[SkillEvidence]:
    if step := scripts.run_of(trace.steps, content):
        return [step.cited()]
    raise Refusal("A script is kept only once it has run. Write it with write_file, run it, then add the same text.")


def _worked(trace: Trace, text: str) -> list[Step]:
    return [*{step.written: step for step in trace.steps if step.succeeded and step.appears_in(text)}.values()]


def _no_failures_as_advice(trace: Trace, text: str) -> None:
    good = [step for step in trace.steps if step.succeeded]
    worked = {step.bare_command for step in good}
    bad = [step for step in trace.steps if step.command and not step.ok and step.bare_command not in worked]
    for line in text.splitlines():
        if line.startswith("Request:") or any(step.appears_in(line) for step in good):
            continue
        if not _WARNING.search(line) and (step := next((step for step in bad if step.appears_in(line)), None)):
            raise Refusal(f"`{step.command[:200]}` failed here. Mention it only as a warning.")
        if _DEFEAT.search(line) and not re.search(r"\b(?:if|when|unless)\b", line, re.I) and bad:
            raise Refusal('One failure does not show that something is broken for good. Start that line with "If".')
