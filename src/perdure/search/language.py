"""Whether a text is English, which decides the embedding model that reads it. In doubt, it is."""

import re

from perdure.search.terms import STOP_WORDS

_READ_CHARACTERS = 500
_WORD = re.compile(r"(?<![\w./@$-])[^\W\d_]+(?![\w/@=]|\.\w)")  # not a part of a path, a flag or an identifier
_OTHER_SCRIPTS = re.compile(r"[^\W\d_A-Za-z\u00aa-\u024f\u1e00-\u1eff]")
# The commonest words of other languages in Latin letters, less those that English or a shell also uses.
_FOREIGN_WORDS = frozenset(
    """aber auch auf aus bei bitte das dass dem der dich ein eine einem einen einer es etwas habe haben ich im ist
    kann kein keine keinen mein meine meinem meinen mich mir nach nicht noch oder sich sind soll und uns vom von warum
    unter welche welcher wenn wie wir wird wo zu zum zur
    au aux avec ce cette dans de des elle est et il je la le les mes moi mon ne nous pas peux pourquoi quel quelle qui
    sont suis sur une vous
    como con cual donde el ella en esta este hay las los mi mis muy para pero por puedo que quiero se si su tengo tiene
    un una yo
    che della di dove gli ho mio non posso questo sono
    ao da dos ela eu meu minha nao os quero tem um uma
    een heb heeft het ik mijn naar niet voor wat zijn
    att det har hvad hvordan ikke inte jag jeg och og som til
    czy jak jest jestem jsem na nie
    bir bu ile ve
    ada dan dengan ini itu saya tidak untuk yang""".split()  # noqa: SIM905
)


def is_english(text: str) -> bool:
    start = text[:_READ_CHARACTERS]
    english = 0
    foreign = len(_OTHER_SCRIPTS.findall(start)) // 2  # by letters, since several have no spaces
    for word in _WORD.findall(start):
        lower = word.lower()
        if lower in STOP_WORDS:
            english += len(word) > 1 or word == "I"
        elif lower in _FOREIGN_WORDS:
            foreign += not word.isupper() and (word.islower() or start.lstrip("¿¡ ").startswith(word))
        elif not word.isascii():
            foreign += word.islower() or start.startswith(word)  # a name says nothing
    return foreign <= english
