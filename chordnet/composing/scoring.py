"""How likely a chart is, and how surprising each of its chords."""

from typing import NamedTuple

from chordnet.composing.slots import Slotted, composing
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
    ranges = {(slotted.context_start(span.start), end) for span in spans for end in (span.start, span.stop) if end}
    ordered = sorted(ranges)
    log_probs = dict(zip(ordered, slotted.model.log_prob([slots[first:end] for first, end in ordered]).tolist()))
    log_probs[0, 0] = 0.0
    total = log_probs.get((0, len(slots)))
    if total is None:
        total = slotted.model.log_prob([slots]).item()
    surprises = []
    for owner, start, stop in spans:
        first = slotted.context_start(start)
        nats = log_probs[first, start] - log_probs[first, stop]
        surprises.append(Surprise(slotted.bar_of[owner], slotted.chords[owner].chord, nats))
    return Scored(slotted.chart, total, -total / len(slots), surprises)
