"""Playing out repeat signs, endings and jumps."""

from collections.abc import Sequence
from dataclasses import dataclass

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


def _final_endings(bars: Sequence[Signs]) -> list[int]:
    """For each bar under an ending, return the highest number in its set of endings."""
    finals, first = [0] * len(bars), 0
    for index, bar in enumerate(bars):
        before = bars[index - 1].endings if index else frozenset()
        if not bar.endings or not before or min(bar.endings) < min(before):
            first = index
        if bar.endings:
            # A first ending often stands alone, and then the second pass just skips it.
            highest = max(max(bar.endings) + bool(bar.times), finals[index - 1] * (index > first))
            finals[first : index + 1] = [highest] * (index + 1 - first)
    return finals


def playing_order(bars: Sequence[Signs]) -> list[int]:
    """Return the index of each bar as it is played. After a D.C. or D.S., repeats are not taken again."""
    finals, order = _final_endings(bars), list[int]()
    at, start, turn, jumped = 0, 0, 1, False
    while at < len(bars):
        bar = bars[at]
        after_endings = at > 0 and bars[at - 1].endings and not bar.endings
        if (bar.opens or after_endings) and at != start:
            start, turn = at, 1
        if bar.endings and (finals[at] if jumped else turn) not in bar.endings:
            at += 1
            continue
        order.append(at)
        if len(order) > MAX_BARS:
            raise ChordnetError(f"the repeats come to more than {MAX_BARS:,} bars")
        codas = [i for i in range(at + 1, len(bars)) if bars[i].coda] if jumped and bar.to_coda else []
        if jumped and bar.fine:
            break
        if codas:
            at, start, turn, jumped = codas[0], codas[0], 1, False
        elif bar.times and not jumped and (bar.endings or turn < bar.times):
            at, turn = start, turn + 1
        elif bar.jump and not jumped and order.count(at) <= max(bar.times, 1):
            at = next((i for i, other in enumerate(bars) if other.segno), 0) if bar.jump == "segno" else 0
            jumped = True
        else:
            at += 1
            start, turn = (at, 1) if bar.times else (start, turn)
    return order
