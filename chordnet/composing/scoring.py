"""How likely a chart is, and how surprising each of its chords."""

from itertools import pairwise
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
    """``log_prob`` is given the chart's key and any marked sections, and includes the details that the model knows."""

    chart: Progression
    log_prob: float
    nll_per_slot: float
    surprises: list[Surprise]


@composing()
def score(slotted: Slotted) -> Scored:
    model = slotted.model
    spans = slotted.spans
    running = model.running_log_probs(slotted.slots, [span.stop for span in spans])
    nats = {span.chord: before - after for span, (before, after) in zip(spans, pairwise([0.0, *running]))}
    if model.details:
        for index, for_detail in enumerate(model.details.surprises(slotted.chart, slotted.per_bar)):
            if index in nats or for_detail > 1e-6:
                nats[index] = nats.get(index, 0.0) + for_detail
    surprises = [Surprise(slotted.bar_of[index], slotted.chords[index].chord, nats[index]) for index in sorted(nats)]
    total = sum(nats.values()) if model.details else -model.log_prob([slotted.slots]).item()
    return Scored(slotted.chart, -total, total / len(slotted.slots), surprises)
