"""The evidence gate. The model proposes; nothing is learned unless the session's own record bears it out."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass

from perdure.core.errors import UsageError
from perdure.core.secrets import REDACTED
from perdure.core.text import one_line
from perdure.learning import clauses, polarity, wording
from perdure.learning.trace import Step, Trace
from perdure.schemas.skills import SkillEvidence

MAX_FACT_CHARACTERS = 500
MAX_NEW_SKILL_CHARACTERS = 8000
MAX_PATCH_CHARACTERS = 2500
_ALWAYS_REMOVABLE = 300
_REMOVABLE_SHARE = 0.3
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
_CONDITION = re.compile(r"^\W*(?:pitfall\W+)?(?:if|when|unless|in case|should)\b", re.I)
_WARNING = re.compile(r"\b(?:if|when|not|never|avoid|wrong|fails?|failed|instead)\b|n't", re.I)


class Refusal(UsageError):
    code = "no_evidence"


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


def fact(trace: Trace, text: str, about_user: bool, quote: str = "") -> Backing:
    """A fact about the user rests on the user's words. Any other may also rest on a step that succeeded."""
    if not wording.words(text) or len(text) > MAX_FACT_CHARACTERS:
        raise Refusal(f"A fact is one statement of up to {MAX_FACT_CHARACTERS} characters.")
    spoken = {stem for said in trace.said for stem in wording.stems(said.text)}
    shown = {stem for step in trace.steps for stem in wording.stems(step.output)}
    own = set(wording.stems(text))
    borrowed = len((own & shown) - spoken) > len(own) / 4
    parts = [part for said in trace.said for part in (*wording.sentences(said.text), said.text[:MAX_FACT_CHARACTERS])]
    nearest = max(reversed(parts), key=lambda part: (wording.share(text, part), -len(part)), default="")
    close = wording.share(text, quote or nearest) >= 0.5
    opposite = ""
    if not borrowed and (quote or close):
        found = users_words(trace, quote or nearest)
        if not (opposite := _opposite_words(trace, text, quote or nearest)):
            return found if close else Backing(found.source, found.quote, 0.5, True, found.session)
    personal = about_user or _ABOUT_USER.match(text)
    shown_by = next((step for step in reversed(trace.steps) if _shows(step, text)), None)
    if opposite and (personal or quote or not shown_by):
        raise _reversal(opposite)
    if personal:
        raise Refusal("A fact about the user must rest on their own words, never on a tool's output. Give a `quote`.")
    if _DEFEAT.search(text):
        raise Refusal("One failure does not show that something is broken for good, so this is not kept.")
    if shown_by:
        return Backing(f"call:{shown_by.id}", shown_by.written[:MAX_FACT_CHARACTERS], 0.6, False)
    raise Refusal("Neither the user's words nor a step that succeeded in this session shows that.")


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


def new_skill(trace: Trace, body: str) -> list[SkillEvidence]:
    """A procedure holds a worked example: a step that succeeded, written out in full. Returns the evidence."""
    if len(body) > MAX_NEW_SKILL_CHARACTERS:
        raise Refusal(f"Keep a skill under {MAX_NEW_SKILL_CHARACTERS:,} characters; long ones help less.")
    _no_failures_as_advice(trace, body)
    if not (worked := _worked(trace, body)):
        raise Refusal("A skill needs a worked example: a command or call that succeeded here, copied exactly.")
    return [step.cited() for step in worked]


def patch(trace: Trace, before: str, after: str, quote: str = "") -> list[SkillEvidence]:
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
    if quote:
        backing = users_words(trace, quote)
        for line in set(added.splitlines()) - set(old):
            if wording.share(line, quote) >= 0.5 and (opposite := _opposite_words(trace, line, quote)):
                raise _reversal(opposite)
        return [SkillEvidence(source=backing.source, quote=backing.quote)]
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
    """A script is kept only if it ran, as a command or as a file that was written and then run."""
    wanted = content.strip()
    files = dict[str, str]()
    for step in (step for step in trace.steps if step.succeeded and wanted):
        name = str(step.arguments.get("path", "")).rpartition("/")[2]
        if step.name in ("write_file", "patch") and name:
            files[name] = str(step.arguments.get("content", "")).strip()
        runs = [
            name
            for name in files
            if re.search(rf"(?:sh |python3? |node |ruby |perl |/)\S*?{re.escape(name)}", step.command)
        ]
        if re.sub(r"\A#!.*\n", "", wanted).strip() == step.command or any(files[name] == wanted for name in runs):
            return [step.cited()]
    raise Refusal("A script is kept only once it has run. Write it with write_file, run it, then add the same text.")


def _worked(trace: Trace, text: str) -> list[Step]:
    return [*{step.written: step for step in trace.steps if step.succeeded and step.appears_in(text)}.values()]


def _no_failures_as_advice(trace: Trace, text: str) -> None:
    good = [step for step in trace.steps if step.succeeded]
    bad = [
        step for step in trace.steps if step.command and not step.ok and all(step.command != g.command for g in good)
    ]
    for line in text.splitlines():
        if line.startswith("Request:") or any(step.appears_in(line) for step in good):
            continue
        if not _WARNING.search(line) and (step := next((step for step in bad if step.appears_in(line)), None)):
            raise Refusal(f"`{step.command[:200]}` failed here. Mention it only as a warning.")
        if _DEFEAT.search(line) and not re.search(r"\b(?:if|when|unless)\b", line, re.I) and bad:
            raise Refusal('One failure does not show that something is broken for good. Start that line with "If".')
