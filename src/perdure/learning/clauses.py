"""Takes a text apart into clauses, each with what it is about and whether it affirms or denies that.

It goes by word lists and word order, not by grammar, so it misses irony and dislikes that no listed word expresses.
"""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from perdure.learning import vocabulary, wording

_MOST_TERMS_IN_AN_ITEM = 3
# Phrases are first put in the words that `vocabulary` knows, in this order.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in {
        r"[’‘`´]": "'",
        r"\b(?:can'?t|cannot)\b": "can not",
        r"\b(?:won't|wont|ain'?t)\b": "will not",
        r"\b(do|does|did|is|are|was|were|have|has|had|would|could|should|must|need)n'?t\b": r"\1 not",
        r"\b(name|it|that|he|she|there)'s\b": r"\1 is",
        # An aside does not end the negation before it.
        r"\b(do not|does not|am not|never), [^,.!?\n]{1,40}, ": r"\1 ",
        # These only look negative.
        r"\b(?:not (?:only|just|forget|mind|hesitate|wait|get enough|help but|stop)|never (?:forget|mind|tire)"
        r"|no (?:doubt|problem|matter|wonder)|nothing (?:but|beats|better than)|why not|or not)\b": " ",
        r"(?:^|(?<=[.!?] ))(?:no|nope|nah)\b(?: (?=(?:i|we|you|it|that|my|use)\b)|[,:;—-] ?(?=\w))": "",
        r"\b(?:no longer|no more|(?:gave|given|gives?|giving) up|(?:sick|tired) of|fed up|far from|least favou?rite"
        r"|(?<!am )(?<!'m )(?<!is )(?<!are )(?<!get )(?<!got )used to|steers? clear|stays? away|by no means"
        r"|rather (?:die|starve) than|no way|wish (?:i|we))\b": "not",
        r"\b(?:instead of|rather than|anything but|everything but|other than|apart from|free of)\b": "without",
        r"\b(\w+)-free\b": r", without \1,",
        r"\b(prefer(?:s|red)? \w+(?: \w+)?) (?:over|to(?! (?:be|use|have|stay)\b))\b": r"\1 without",
        r"不(?![错过但仅])|没有?|讨厌|ない|ません|嫌い|않|싫": " not ",
        r"喜欢|好き": " like ",
        r"但是|可是": " but ",
        r"我": " i ",
    }.items()
]
# A sentence's end, or a lesser break. A hyphen or a full stop inside a word is neither.
_BREAK = re.compile(r"([.!?;]+(?:\s|$)|[。])|[,:()\n—–、]|\s-+\s")
_SIGNS_OF_A_CLAUSE = (
    vocabulary.NEGATIONS
    | vocabulary.EXCLUSIONS
    | vocabulary.AVERSIONS
    | vocabulary.LIKINGS
    | vocabulary.COMMON_VERBS
    | vocabulary.AUXILIARIES
    | vocabulary.PRONOUNS
    | {"please", "always"}
)
_NO_LIST_ITEM = _SIGNS_OF_A_CLAUSE | {"only", "just", "my", "our"}
_OPENERS = vocabulary.CONDITIONS | {"nor"}  # each begins a phrase and is a part of it
_NO_TERMS = _SIGNS_OF_A_CLAUSE | _OPENERS | vocabulary.FILLERS | vocabulary.CONTRASTS | vocabulary.PREPOSITIONS


@dataclass(frozen=True)
class Clause:
    """One statement: what it is about, and whether it denies that."""

    terms: tuple[str, ...]  # the stems that say what it is about, in order
    verbs: frozenset[str]  # the stems of its common verbs, likings and aversions, and of the word after "not"
    negative: bool
    is_attitude: bool = False  # it speaks of a liking or an aversion
    is_setting: bool = False  # it says when or where another clause holds
    is_fragment: bool = False  # it has no pronoun, and no verb that is listed

    @property
    def subject(self) -> frozenset[str]:
        """Its terms or, as in "I do not drink", its verbs."""
        return frozenset(self.terms) or self.verbs


@dataclass(frozen=True)
class _Phrase:
    words: list[str]
    continues: bool  # only a comma or an "and" lies between it and the one before
    asks: bool


def parse(text: str) -> list[Clause]:
    """A text's clauses, in order."""
    found: list[Clause] = []
    last: Clause | None = None
    undecided = False  # whether `last` is a question or a bare topic, which the next phrase may settle
    for phrase in _phrases(text):
        clause, *excluded = _clauses_of(phrase.words)
        stands_alone = not _NO_LIST_ITEM.isdisjoint(phrase.words)
        denies = clause.negative or phrase.words == ["no"]
        if last and not clause.terms and not excluded and (denies or clause.is_attitude):
            # "Coffee? I hate it."
            clause = replace(clause, terms=last.terms, verbs=clause.verbs or last.verbs, negative=denies)
            if undecided:
                found.remove(last)
        elif last and phrase.continues and not stands_alone and 0 < len(clause.terms) <= _MOST_TERMS_IN_AN_ITEM:
            # "I hate coffee and tea."
            if not clause.is_setting:
                clause = replace(last, terms=clause.terms, is_setting=False)
            stands_alone = not undecided
        if kept := [each for each in (clause, *excluded) if each.subject]:
            found += kept
            last = kept[-1]
            undecided = phrase.asks or not (stands_alone or excluded)
    return found


def subject(text: str) -> frozenset[str]:
    """What a whole text is about."""
    parts = parse(text)
    terms = frozenset(term for clause in parts for term in clause.terms)
    return terms or frozenset(verb for clause in parts for verb in clause.verbs)


def _phrases(text: str) -> list[_Phrase]:
    text = wording.plain(text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    phrases = []
    parts = _BREAK.split(text)
    continues = False
    for part, sentence_end in zip(parts[::2], [*parts[1::2], "."], strict=True):
        asks = "?" in (sentence_end or "")
        words: list[str] = []
        for word in wording.words(part):
            if word in vocabulary.JOINTS or word in vocabulary.CONTRASTS or word in _OPENERS:
                phrases.append(_Phrase(words, continues, asks))
                continues = word in vocabulary.JOINTS
                words = []
                if word in _OPENERS:
                    words.append(word)
            else:
                words.append(word)
        phrases.append(_Phrase(words, continues, asks))
        continues = sentence_end is None
    return [phrase for phrase in phrases if phrase.words]


def _clauses_of(words: list[str]) -> list[Clause]:
    """The phrase's main clause, and then what it excludes, if anything."""
    at = next((n for n in range(len(words)) if _excludes(words, n)), len(words))
    main = _clause(words[:at])
    rest = _clause(words[at + 1 :])
    if not rest.subject:
        return [main]
    excluded = replace(
        rest,
        verbs=rest.verbs | main.verbs,
        negative=main.negative == rest.negative,
        is_attitude=rest.is_attitude or main.is_attitude,
        is_setting=False,
    )
    if not main.terms:  # "I have no car" says nothing but its exclusion
        return [excluded]
    return [main, excluded]


def _excludes(words: list[str], at: int) -> bool:
    if words[at] in vocabulary.EXCLUSIONS:
        return True
    if words[at] != "not" or at < 2:
        return False
    # "I like tea not coffee", unlike "Coffee is not for me"
    follows_a_term = bool(_terms([words[at - 1]]))
    return follows_a_term and _clause(words[:at]).is_attitude


def _clause(words: list[str]) -> Clause:
    denials = [word for word in words if word in vocabulary.NEGATIONS]
    attitudes = [word for word in words if word in vocabulary.AVERSIONS or word in vocabulary.LIKINGS]
    verbs = [word for word in words if word in vocabulary.COMMON_VERBS]
    verbs += [word for before, word in pairwise(words) if before in ("not", "never") and _terms([word])]
    averse = not vocabulary.AVERSIONS.isdisjoint(words)
    return Clause(
        terms=_terms(words),
        verbs=frozenset(wording.stems(" ".join([*verbs, *attitudes]))),
        negative=bool(denials) != averse,
        is_attitude=bool(attitudes),
        is_setting=bool(words) and words[0] in vocabulary.CONDITIONS | vocabulary.PREPOSITIONS,
        is_fragment=_SIGNS_OF_A_CLAUSE.isdisjoint(words),
    )


def _terms(words: list[str]) -> tuple[str, ...]:
    return tuple(wording.stems(" ".join(word for word in words if word not in _NO_TERMS)))
