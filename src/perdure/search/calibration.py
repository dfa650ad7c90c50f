"""Finds out what a model's similarities mean, by showing it a few sentences. Each model has a scale of its own."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from perdure.search.vectors import Vector, centred, cosine, mean

# Stored vectors depend on the sentences. Raise this with any change to them, and all is indexed anew.
VERSION = 1
# Each pair says one thing twice, and has nothing to do with any other.
_PAIRS = [
    ("Keeps two beehives behind the house", "The user has a couple of hives of bees in the back yard"),
    ("Rotate the signing certificate before it expires", "Renew the certificate used for signing ahead of its expiry"),
    ("What time does the ferry leave on Sundays?", "When is the Sunday departure of the ferry?"),
    ("Prefers to be paid by bank transfer", "Wants payments wired to a bank account"),
    ("Could you make this paragraph sound friendlier?", "Please reword the passage in a warmer tone"),
    ("The build fails because a header file is missing", "Compilation breaks on a header that cannot be found"),
    ("Her brother is studying to be a vet", "She has a brother at veterinary school"),
    ("Convert scanned pages to searchable text", "Run text recognition on scans so that they can be searched"),
    ("I finally finished knitting that scarf last night!", "Yesterday evening I got the scarf I was knitting done."),
    ("How many moons does Neptune have?", "What is the number of Neptune's satellites?"),
    ("Never force-push to a shared branch", "Do not overwrite the history of branches that others use"),
    ("Find me a quiet place to stay near the lake", "Look for peaceful lodging by the lakeside"),
    ("The boiler is serviced every October", "Annual maintenance of the boiler takes place in October"),
    ("Thanks, that was really helpful.", "Thank you, this helped a lot."),
    ("Sort the table by its second column", "Order the rows according to column two"),
    ("Is learning to play the oboe", "Takes oboe lessons as a beginner"),
    ("Why did the Roman republic fall?", "What caused the collapse of republican Rome?"),
    ("We should postpone the launch until the audit is over", "Let's delay going live until after the audit"),
    ("Soak the lentils for an hour before cooking", "Leave the lentils in water for an hour, then cook them"),
    ("Count the visitors of each page per week", "Report weekly visitor numbers for every page"),
    ("Der Schlüssel liegt beim Nachbarn", "Den Schlüssel hat der Nachbar"),
    ("¿Cuánto cuesta arreglar la bicicleta?", "¿Qué precio tiene la reparación de la bici?"),
    ("明天会下雪吗？", "明天有没有雪？"),
    ("Il collectionne les timbres anciens", "Il a une collection de vieux timbres"),
]
SENTENCES = [sentence for pair in _PAIRS for sentence in pair]
_DEVIATIONS = 3.5
_LOWEST_RELATED = 0.15
_HIGHEST_RELATED = 0.6


@dataclass(frozen=True)
class Thresholds:
    """Cosines, for one model."""

    related: float = 0.3  # from here on, two texts are hardly ever about different things
    nearly_same: float = 0.75  # they say much the same. A statement and its denial can be this close, too


@dataclass(frozen=True)
class Calibration:
    centre: Sequence[float]
    thresholds: Thresholds


def calibrate(raw: Sequence[Vector]) -> Calibration:
    """From the model's vectors of SENTENCES."""
    centre = mean(raw)
    firsts = [centred(vector, centre) for vector in raw[::2]]
    seconds = [centred(vector, centre) for vector in raw[1::2]]
    same = list(map(cosine, firsts, seconds))
    unrelated = [cosine(first, second) for n, first in enumerate(firsts) for second in seconds[:n]]
    related = min(_HIGHEST_RELATED, max(_LOWEST_RELATED, _DEVIATIONS * statistics.pstdev(unrelated)))
    lower_quartile = statistics.quantiles(same)[0]
    nearly_same = min(0.95, max(lower_quartile, related + (1 - related) / 2))
    return Calibration(centre, Thresholds(related, nearly_same))
