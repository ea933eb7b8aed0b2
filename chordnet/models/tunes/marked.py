"""The forms that agree with marked sections: a section repeats its namesake, perhaps with another ending."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from chordnet.models.protocol import Passage
from chordnet.models.tunes.forms import Copy, Form, Forms, delayed
from chordnet.models.tunes.library import ENDING_BARS, Library, likeliest

_INNER_FORMS = 6
_LOOPING = 4  # The library's short rows may straddle two parts of a song, and so loop less often than a part does.
_BEAM = 128


def _as_new(library: Library, section: Passage, per_bar: int) -> dict[Form, float]:
    """Return the ways in which a section may repeat itself, as a loop does."""
    inner = library.weights(section.stop - section.start, None, per_bar).most_common(_INNER_FORMS)
    for_a_loop = _LOOPING if section.part else 1
    return {delayed(form, section.start): weight * (for_a_loop if form else 1) for form, weight in inner}


def _as_repeat(library: Library, section: Passage, earlier: Sequence[Passage], per_bar: int) -> dict[Form, float]:
    """It follows the first section of its name, or the latest. No ending takes more than a quarter of it."""
    ways: Any = Counter()
    for original in dict.fromkeys([earlier[0], earlier[-1]]):
        shared = min(section.stop - section.start, original.stop - original.start)
        for bars, weight in zip(ENDING_BARS, library.endings.tolist()):
            if 4 * bars * per_bar <= shared:
                stop = section.start + shared - bars * per_bar
                ways[(Copy(section.start, stop, section.start - original.start),)] += weight
    return ways


def marked_forms(library: Library, sections: Sequence[Passage], time: int, per_bar: int, loops: bool) -> Forms:
    """Without ``loops``, no section repeats itself within."""
    weights: Any = Counter({(): 1.0})
    for number, section in enumerate(sections):
        earlier = [other for other in sections[:number] if other.material == section.material]
        if not earlier and not loops:
            continue
        ways = _as_repeat(library, section, earlier, per_bar) if earlier else _as_new(library, section, per_bar)
        best = max(ways.values())
        so_far = weights.most_common(_BEAM)
        weights = Counter({form + way: weight * ways[way] / best for form, weight in so_far for way in ways})
    return Forms.of(likeliest(Counter(dict(weights.most_common(_BEAM))), time), time)
