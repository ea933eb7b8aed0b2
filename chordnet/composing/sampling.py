"""New progressions: in a key and a metre, with an ending, and in a form."""

import math
import re
from itertools import pairwise

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.composing.slots import check_bars, check_draws, composing, generator_for, sounding, written
from chordnet.errors import ChordnetError
from chordnet.inference.precision import to_device
from chordnet.models.protocol import ChordWeights, ProgressionModel, exact
from chordnet.theory.chord import Chord
from chordnet.theory.key import Key
from chordnet.theory.pitch import pitch_class
from chordnet.theory.progression import Metre, Progression
from chordnet.theory.spelling import by_region

ENDINGS = ("tonic", "turnaround", "free")
_ROWS_AT_ONCE = 128
_SECTION_BARS = 8
Drawn = Int[Tensor, "row time"]


def _is_dominant(chord: Chord) -> bool:
    return pitch_class(chord.root) == 7 and (chord.family in ("7", "sus4") or chord.intervals == {0, 4, 7})


def _weights(model: ProgressionModel, slots: int, ending: str) -> Float[Tensor, "time chord"]:
    weights = sounding(model) + model.phrasing(slots)
    if ending == "free":
        return weights
    if ending == "tonic":
        home = Key(0, bool(model.minor))
        fits = [home.is_tonic(chord) and chord.bass == "1" for chord in model.vocabulary]
        closing_slots = min(2, model.slots_per_bar)
    else:
        fits = [_is_dominant(chord) for chord in model.vocabulary]
        closing_slots = 1
    if not any(fits):
        raise ChordnetError(f"bar {slots // model.slots_per_bar}: this model knows no chord to make a {ending} ending")
    weights[-closing_slots:].masked_fill_(~to_device(torch.tensor(fits), model.device), -math.inf)
    return weights


def _lead_in(model: ProgressionModel, slots: int) -> int:
    """Models learn from the ends of tunes, so a piece is placed at the end of their period, on a 4-bar line."""
    phrase = 4 * model.slots_per_bar
    padded = math.ceil(slots / phrase) * phrase
    return -padded % model.period


def _fixed(model: ProgressionModel, chords: Tensor) -> Tensor:
    return torch.nn.functional.one_hot(chords, len(model.vocabulary)).float().log()


def _section(
    model: ProgressionModel,
    weights: ChordWeights,
    lead: int,
    before: Drawn | None,
    after: Drawn | None,
    generator: torch.Generator,
) -> Drawn:
    """Draw once for each row of weights, between the chords that are known to be either side."""
    if before is not None and not lead:
        lead = model.period
    count, slots, chords = weights.shape
    drawn = []
    for first in range(0, count, _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        lead_in = weights.new_zeros(len(weights[rows]), lead, chords)
        if before is not None:
            lead_in[:, -1] = _fixed(model, before[rows, -1])
        parts = [lead_in, weights[rows]]
        if after is not None:
            parts.append(_fixed(model, after[rows, :1]))
        drawn.append(model.draw(torch.cat(parts, 1), 1, generator)[:, 0, lead : lead + slots])
    return torch.cat(drawn)


def _in_form(
    model: ProgressionModel, form: str, slots: int, n: int, ending: str, generator: torch.Generator
) -> Int[Tensor, "row section time"]:
    """Draw each section once, given the chords that it must follow and lead to. This is not the exact conditional."""
    sections: dict[str, Drawn] = {}
    for letter in dict.fromkeys(form):
        closes = letter == form[-1]
        weights = _weights(model, slots, ending if closes else "free").expand(n, -1, -1)
        # A section that only leads on, such as a bridge, takes the place before the closing one.
        lead = _lead_in(model, slots if closes or letter == form[0] else 2 * slots)
        followers = [second for first, second in pairwise(form) if first == letter]
        before = sections.get(form[form.index(letter) - 1])
        after = next((sections[follower] for follower in followers if follower in sections), None)
        drawn = _section(model, weights, lead, before, after, generator)
        if letter in followers and after is None:  # It must lead back to its first chord.
            weights = torch.cat([_fixed(model, drawn[:, :1]), weights[:, 1:]], 1)
            drawn = _section(model, weights, lead, before, drawn, generator)
        sections[letter] = drawn
    return torch.stack(list(sections.values()), 1)


def _without_form(
    model: ProgressionModel, slots: int, n: int, ending: str, generator: torch.Generator
) -> Int[Tensor, "row 1 time"]:
    lead = _lead_in(model, slots)
    weights = torch.nn.functional.pad(_weights(model, slots, ending), (0, 0, lead, 0))
    return model.draw(weights[None], n, generator)[0, :, None, lead:]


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
) -> list[Progression]:
    if ending not in ENDINGS:
        raise ChordnetError(f"the ending must be one of {', '.join(ENDINGS)}, not {ending!r}")
    if form is not None and not re.fullmatch(r"[A-Za-z]{1,64}", form):
        raise ChordnetError(f"{form!r} is not a form; write it in letters, like AABA")
    key = key or Key()
    metre = metre or model.metre
    generator = generator_for(seed)
    model = model.tempered(temperature).conditioned(key.minor, metre)
    letters = (form or "A").upper()
    if bars is None:
        bars = _SECTION_BARS * len(form) if form else model.usual_bars
    check_bars(bars)
    check_draws(n, bars * model.slots_per_bar)
    if bars % len(letters):
        raise ChordnetError(f"{bars} bars do not divide into the {len(letters)} sections of {letters}")

    slots = bars // len(letters) * model.slots_per_bar
    if len(letters) > 1:
        drawn = _in_form(exact(model, "join the sections of a form"), letters, slots, n, ending, generator).cpu()
    else:
        drawn = _without_form(model, slots, n, ending, generator).cpu()
    if (drawn < 0).any():
        raise ChordnetError(f"bar {bars}: the model has no way to reach a {ending} ending; raise the temperature")

    distinct = list(dict.fromkeys(letters))
    sections = [by_region(row, key) for row in written(model, drawn.flatten(0, 1), key, generator)]
    pieces = []
    for first in range(0, len(sections), len(distinct)):
        chords = [chord for letter in letters for chord in sections[first + distinct.index(letter)]]
        pieces.append(Progression.from_slots(chords, key, metre, model.slots_per_bar))
    return pieces
