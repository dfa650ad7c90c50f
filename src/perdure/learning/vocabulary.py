"""The words by which a statement is taken apart. They are in lower case and without accents, as `wording.plain` gives.

English is covered best. For other languages there are only the commonest negations, likes and conjunctions.
"""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _verbs(text: str) -> frozenset[str]:
    """Verbs with their regular inflections, and a few non-words that do no harm."""
    forms = set(text.split())
    for verb in text.split():
        for ending in ("s", "es", "ed", "ing"):
            forms.add(verb + ending)
            forms.add(verb.removesuffix("e") + ending)
    return frozenset(forms)


# These negate their whole clause: "Coffee is not for me".
NEGATIONS = _words(
    """not never nor hardly rarely seldom barely scarcely none nobody nothing nope nah formerly previously
    nicht nie niemals pas jamais nunca jamas nao mai niet nooit inte ikke не нет никогда"""
)
# These negate what follows them: "Coffee without sugar".
EXCLUSIONS = _words(
    "no non neither without except zero kein keine keinen keinem keiner ohne sans sin senza geen zonder без"
)
AVERSIONS = _verbs(
    """dislike hate detest loathe despise abhor avoid refuse reject oppose stop quit skip omit exclude ban forbid
    disable distrust disagree disapprove annoy disgust"""
) | _words(
    """stopped stopping skipped skipping omitted banned forbidden allergic allergy allergies intolerant intolerance
    averse aversion against anti off bad awful terrible horrible gross worst unable unhappy unwilling unwanted
    uninterested uncomfortable unfamiliar unacceptable hasse hasst deteste odio odia ненавижу ненавидит"""
)
LIKINGS = _verbs("like love enjoy prefer want adore favour favor fancy appreciate wish") | _words(
    "preferred fond fan keen favourite favorite mag liebe liebt aime gusta gosto gosta piace люблю любит"
)
# Verbs that go with too many things to say what a statement is about.
COMMON_VERBS = _verbs("use eat drink live work need take keep add put write run drive play speak own call send")
AUXILIARIES = _words("am is are was were be been do does did have has had will would can could should must may")
PRONOUNS = _words("i we you he she they it ich je yo eu я")
FILLERS = _words(
    """m re ve ll d all any anymore ever always usually often much lot quite honestly actually now still even more most
    these days nowadays currently either too only well yes ok okay way stand bear think say said remember note stuff
    thing things one big absolutely definitely certainly particularly especially generally anything something get
    sorry kidding there here about into up longer no true ne"""
)

# A clause ends before each of these.
CONTRASTS = _words("but however though although yet whereas so aber sondern mais pero но")
CONDITIONS = _words("if when whenever while because since unless until after before which who where")
PREPOSITIONS = _words("in on at for with during")
# After one of these, a few words without a verb are further items of a list.
JOINTS = _words("and or und oder et ou и")
