"""Whether a claim affirms what the user denied, or denies what they affirmed."""

from collections.abc import Sequence
from itertools import pairwise

from perdure.learning import clauses
from perdure.learning.clauses import Clause


def contradicts(claim: str, passage: str, later: Sequence[str] = ()) -> bool:
    """Whether a clause of the claim opposes the user's clause that it is most like.

    `passage` is what the claim rests on. Of what the user said `later`, only a clause on the very same subject counts.
    """
    claimed = clauses.parse(claim)
    said = clauses.parse(passage)
    since = [clause for text in later for clause in clauses.parse(text)]
    for clause in claimed:
        if clause.is_setting and not clause.negative and len(claimed) > 1:
            continue
        if any(other.subject == clause.subject and other.negative != clause.negative for other in claimed):
            continue  # it gives both sides: "Likes coffee, but not always"
        candidates = [each for each in said if _shared(clause, each)]
        candidates += [each for each in since if each.subject == clause.subject]
        if not candidates:
            continue
        # Of equally near ones, the last holds.
        nearest = max(reversed(candidates), key=lambda each: _nearness(clause, each))
        if _opposes(clause, nearest):
            return True
    return False


def _shared(claimed: Clause, said: Clause) -> frozenset[str]:
    if claimed.terms:
        return claimed.subject & said.subject
    return claimed.subject & said.verbs


def _nearness(claimed: Clause, said: Clause) -> tuple[float, int, bool]:
    shared = len(_shared(claimed, said))
    same_verb = bool(claimed.verbs & said.verbs) or (claimed.is_attitude and said.is_attitude)
    return shared / len(said.subject), shared, same_verb


def _opposes(claimed: Clause, said: Clause) -> bool:
    if claimed.negative == said.negative or _are_different_kinds(claimed, said):
        return False
    if said.negative:
        return True
    # A dislike can be told without any negation, "Coffee gives me headaches", so the user's clause must clearly affirm.
    if said.verbs:
        return True
    if claimed.is_attitude:
        return said.subject <= claimed.subject and not said.is_fragment
    return said.subject <= claimed.subject or claimed.verbs <= said.subject


def _are_different_kinds(claimed: Clause, said: Clause) -> bool:
    """As "short answers" and "long answers" are: each has a word of its own, the user's before the shared one."""
    if not claimed.terms or claimed.subject <= said.subject:
        return False
    return any(
        qualifier not in claimed.subject | said.verbs and term in claimed.subject
        for qualifier, term in pairwise(said.terms)
    )
