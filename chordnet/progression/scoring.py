"""How likely a chart is, and how surprising each of its chords."""

from typing import NamedTuple

from chordnet.progression.slots import Slotted, composing
from chordnet.theory.chord import Chord
from chordnet.theory.progression import Progression


class Surprise(NamedTuple):
    """``nats`` is -ln P(the chord, held as long as it is | the chords before it)."""

    bar: int
    chord: Chord
    nats: float


class Scored(NamedTuple):
    """``log_prob`` is given the chart's key. Up to 32 bars of 4/4, the surprises add up to minus that."""

    chart: Progression
    log_prob: float
    nll_per_slot: float
    surprises: list[Surprise]


@composing()
def score(slotted: Slotted) -> Scored:
    slots, spans = slotted.slots, slotted.spans
    ranges = {(slotted.context_start(start), end) for _, start, stop in spans for end in (start, stop) if end}
    ordered = sorted(ranges)
    known = dict(zip(ordered, slotted.model.log_prob([slots[a:b] for a, b in ordered]).tolist())) | {(0, 0): 0.0}
    total = known[0, len(slots)] if (0, len(slots)) in known else slotted.model.log_prob([slots]).item()
    surprises = []
    for owner, start, stop in spans:
        first = slotted.context_start(start)
        surprises.append(
            Surprise(slotted.bar_of[owner], slotted.chords[owner].chord, known[first, start] - known[first, stop])
        )
    return Scored(slotted.chart, total, -total / len(slots), surprises)
