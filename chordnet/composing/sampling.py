"""New tunes: in a key, a metre and a style, with an ending, and in a form."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from chordnet.composing import taste
from chordnet.composing.arranging import bars_of_rows, make_repeats_alike
from chordnet.composing.blueprints import SHORTEST_TUNE, Blueprint
from chordnet.composing.charting import Charter, sections_heard
from chordnet.composing.detailing import Detailer
from chordnet.composing.slots import check_bars, check_draws, composing, generator_for, sounding
from chordnet.errors import ChordnetError
from chordnet.inference.precision import to_device
from chordnet.models.protocol import Outline, Passage, ProgressionModel
from chordnet.theory.chord import Chord
from chordnet.theory.key import Key
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.progression import Metre

_FEWEST_TRIES = 200
_PATIENCE = 500  # Tries for each tune that is kept.
Drawn = Int[Tensor, "row time"]
Weights = Float[Tensor, "time chord"]


class _Feel(NamedTuple):
    """What a style is called on a chart, how fast it goes, and what the model is told of it."""

    name: str
    tempo: float | None = None
    learnt: str = ""


FEELS = {
    "swing": _Feel("Medium Swing", 140, "swing"),
    "bossa": _Feel("Bossa Nova", 132, "bossa"),
    "ballad": _Feel("Ballad", 66, "ballad"),
    "waltz": _Feel("Waltz", 144),
}
_BLUES = _Feel("Medium Blues", learnt="blues")
_WALTZ_TIME = Metre(3, 4)


def _usual_chords(model: ProgressionModel, detailer: Detailer | None) -> Sequence[Chord]:
    """Return the vocabulary as it is mostly played, so that pop's G, which is of the family maj7, is a dominant."""
    if detailer is None:
        return model.vocabulary
    return [
        detailer.usual(family) if chord.family == "maj7" else chord for family, chord in enumerate(model.vocabulary)
    ]


def _weights(model: ProgressionModel, detailer: Detailer | None, blueprint: Blueprint, ending: str) -> Weights:
    weights = sounding(model) + model.phrasing(blueprint.bars * model.slots_per_bar)
    by_bar = weights.unflatten(0, (blueprint.bars, -1))
    chords = _usual_chords(model, detailer)
    for bar, slots, test, purpose in blueprint.demands(bool(model.minor), ending):
        fits = [bool(chord) and test(chord) for chord in chords]
        if not any(fits):
            raise ChordnetError(f"bar {bar + 1}: this model knows no chord to make a {purpose}")
        by_bar[bar, slots] = by_bar[bar, slots].masked_fill(~to_device(torch.tensor(fits), model.device), -math.inf)
    return weights


def _lead_in(model: ProgressionModel, slots: int) -> int:
    """A model that learnt from the ends of tunes has a piece placed at the end of its period, on a 4-bar line."""
    phrase = 4 * model.slots_per_bar
    padded = math.ceil(slots / phrase) * phrase
    return 0 if model.learns_whole_tunes else -padded % model.period


def _written_once(passages: Sequence[Passage], slots: int) -> Int[Tensor, "time"]:
    """Return where each slot is in a row that has each section just once."""
    if not passages:
        return torch.arange(slots)
    materials = list(dict.fromkeys(passage.material for passage in passages))
    length = slots // len(passages)
    return torch.cat([torch.arange(length) + length * materials.index(passage.material) for passage in passages])


def _drawer(
    model: ProgressionModel, weights: Weights, passages: tuple[Passage, ...], generator: torch.Generator
) -> Callable[[int], Drawn]:
    """Return a function from a number of tunes to so many rows, which are -1 if there are none."""
    if model.knows_form:
        in_form = model.following(Outline(passages, is_binding=model.whole or bool(passages)))
        return lambda count: in_form.draw(weights[None], count, generator)[0]

    places = to_device(_written_once(passages, len(weights)), model.device)
    once = weights.new_zeros(int(places.max()) + 1, weights.shape[1]).index_add(0, places, weights)
    lead = _lead_in(model, len(once))
    padded = torch.nn.functional.pad(once, (0, 0, lead, 0))
    return lambda count: model.draw(padded[None], count, generator)[0, :, lead + places]


def _kept(draw: Callable[[int], Drawn], is_good: Callable[[Drawn], Bool[Tensor, "row"]], n: int, most: int) -> Drawn:
    """Return exact samples given that they are good, by rejection. Where hardly any are, others make up the number."""
    kept = []
    good = tried = 0
    while good < n:
        is_hopeless = tried > _PATIENCE * (good + 1)
        likely_needed = math.ceil(1.1 * (n - good) * (tried + 2) / (good + 1))
        drawn = draw(n - good if is_hopeless else min(most, max(likely_needed, _FEWEST_TRIES))).cpu()
        if (drawn < 0).any():
            return drawn
        kept.append(drawn if is_hopeless else drawn[is_good(drawn)])
        good += len(kept[-1])
        tried += len(drawn)
    return torch.cat(kept)[:n]


def _feel(model: ProgressionModel, style: str | None, blueprint: Blueprint, metre: Metre) -> _Feel:
    if style is None:
        return _BLUES if blueprint.is_blues else _Feel("Waltz" if model.genre and metre == _WALTZ_TIME else model.genre)
    if style not in FEELS:
        raise ChordnetError(f"the style must be one of {', '.join(FEELS)}, not {style!r}")
    if style == "waltz" and metre.top % 3:
        raise ChordnetError(f"a waltz cannot be in {metre}")
    return FEELS[style]._replace(learnt=_BLUES.learnt) if blueprint.is_blues else FEELS[style]


@composing()
def sample(
    model: ProgressionModel,
    n: int = 1,
    bars: int | None = None,
    key: Key | None = None,
    metre: Metre | None = None,
    form: str | None = None,
    ending: str = "tonic",
    temperature: float = 1.0,
    seed: int | None = None,
    style: str | None = None,
) -> list[LeadSheet]:
    key = key or Key()
    metre = metre or (_WALTZ_TIME if style == "waltz" else model.metre)
    if bars is not None:
        check_bars(bars)
    blueprint = Blueprint.of(form, bars, model.usual_bars)
    feel = _feel(model, style, blueprint, metre)
    generator = generator_for(seed)
    model = model.tempered(temperature).conditioned(key.minor, metre)
    model = model.for_tunes(feel.learnt, whole=blueprint.bars >= SHORTEST_TUNE).composing_in(key)
    per_bar = model.slots_per_bar
    most = check_draws(n, blueprint.bars * per_bar)

    passages = tuple(Passage(s.material, s.first * per_bar, s.stop * per_bar, s.part) for s in blueprint.sections)
    detailer = Detailer(model.details, key.minor, metre, per_bar) if model.details else None
    draw = _drawer(model, _weights(model, detailer, blueprint, ending), passages, generator)
    is_good = taste.judge(model, blueprint, ending)
    drawn = _kept(draw, is_good, n, most) if is_good else draw(n).cpu()
    if (drawn < 0).any():
        wanted = f"a {ending} ending" + (f" in the form {form}" if form else "; raise the temperature")
        raise ChordnetError(f"bar {blueprint.bars}: the model has no way to reach {wanted}")

    charter = Charter(metre)
    sheets = []
    arranged = bars_of_rows(model, detailer, drawn, key, metre, blueprint.sections, generator)
    for played, row in zip(arranged, drawn.tolist()):
        slots_by_bar = list(zip(*(row[half::per_bar] for half in range(per_bar))))
        sections = blueprint.sections or (sections_heard(slots_by_bar) if model.knows_form else ())
        make_repeats_alike(played, slots_by_bar, sections)
        sheets.append(LeadSheet(charter(played, sections), key, tempo=feel.tempo, style=feel.name))
    return sheets
