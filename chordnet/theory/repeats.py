"""Playing out repeat signs, endings and jumps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from chordnet.errors import ChordnetError
from chordnet.theory.progression import MAX_BARS


@dataclass
class Signs:
    """The signs on one written bar. ``times`` is set by a closing repeat; ``jump`` is "capo" or "segno"."""

    opens: bool = False
    times: int = 0
    endings: frozenset[int] = frozenset()
    segno: bool = False
    coda: bool = False
    to_coda: bool = False
    fine: bool = False
    jump: str = ""

    def read_words(self, text: str) -> None:
        """Take any direction, such as "D.S. al Coda", from a text over the bar."""
        if jump := re.search(r"(?i)\b(?:D\.\s?([CS])\b|D([CS]) al\b|da (c)apo|dal (s)egno)", text):
            self.jump = "capo" if jump[jump.lastindex or 0].lower() == "c" else "segno"
        elif re.search(r"(?i)\b(to|al|da)\s?coda", text):
            self.to_coda = True
        else:
            word = text.strip(" .!").lower()
            self.fine |= word == "fine"
            self.segno |= word == "segno"
            self.coda |= word == "coda"


def _final_endings(bars: Sequence[Signs]) -> list[int]:
    """For each bar under an ending, return the highest number in its set of endings."""
    finals: list[int] = []
    for _, run in groupby(bars, lambda bar: bool(bar.endings)):
        neighbours = list(run)
        # A first ending often stands alone, and then the second pass just skips it.
        finals += [max(max(bar.endings, default=0) + bool(bar.times) for bar in neighbours)] * len(neighbours)
    return finals


def playing_order(bars: Sequence[Signs]) -> list[int]:
    """Return the index of each bar as it is played. After a D.C. or D.S., repeats are not taken again."""
    finals = _final_endings(bars)
    order: list[int] = []
    at = 0
    start = 0
    turn = 1
    jumped = False
    done = False
    while at < len(bars):
        bar = bars[at]
        after_endings = at > 0 and bars[at - 1].endings and not bar.endings
        if (bar.opens or after_endings) and at != start:
            start = at
            turn = 1
        if bar.endings and (finals[at] if jumped else turn) not in bar.endings:
            at += 1
            continue
        order.append(at)
        if len(order) > MAX_BARS:
            raise ChordnetError(f"the repeats come to more than {MAX_BARS:,} bars")
        codas = [i for i in range(at + 1, len(bars)) if bars[i].coda] if jumped and (bar.to_coda or bar.coda) else []
        if jumped and bar.fine:
            break
        if codas:
            at = codas[-1]
            start = codas[-1]
            turn = 1
            jumped = False
            done = True
        elif bar.times and not jumped and (bar.endings or turn < bar.times):
            at = start
            turn = turn + 1
        elif bar.jump and not jumped and not done:
            at = next((i for i, other in enumerate(bars) if other.segno), 0) if bar.jump == "segno" else 0
            jumped = True
        else:
            at += 1
            start, turn = (at, 1) if bar.times else (start, turn)
    return order
