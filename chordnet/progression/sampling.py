"""New progressions: in a key and a metre, with an ending, and in a form."""

import math
import re
from itertools import pairwise

import torch
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference.precision import to_device
from chordnet.progression.model import ProgressionModel
from chordnet.progression.slots import check_size, composing, generator_for, sounding, written
from chordnet.theory.chord import Chord
from chordnet.theory.key import Key
from chordnet.theory.pitch import pitch_class
from chordnet.theory.progression import Metre, Progression

ENDINGS = ("tonic", "turnaround", "free")
_ROWS_AT_ONCE = 128


def _is_dominant(chord: Chord) -> bool:
    return pitch_class(chord.root) == 7 and (chord.family in ("7", "sus4") or chord.intervals == {0, 4, 7})


def _weights(model: ProgressionModel, slots: int, minor: bool, ending: str) -> Tensor:
    weights = sounding(model).repeat(slots, 1)
    if ending != "free":
        home = Key(0, minor)
        fits = [home.is_tonic(c) and c.bass == "1" if ending == "tonic" else _is_dominant(c) for c in model.vocabulary]
        if not any(fits):
            raise ChordnetError(
                f"bar {slots // model.slots_per_bar}: this model knows no chord to make a {ending} ending"
            )
        last = min(2, model.slots_per_bar) if ending == "tonic" else 1
        weights[-last:].masked_fill_(~to_device(torch.tensor(fits), model.device), -math.inf)
    return weights


def _lead_in(model: ProgressionModel, slots: int) -> int:
    """Models learn from the ends of tunes, so a piece is placed at the end of their period, on a 4-bar line."""
    phrase = 4 * model.slots_per_bar
    return -(-slots // phrase * -phrase) % model.period


def _fixed(model: ProgressionModel, chords: Tensor) -> Tensor:
    return torch.nn.functional.one_hot(chords, len(model.vocabulary)).float().log()


def _section(
    model: ProgressionModel,
    own: Tensor,
    lead: int,
    before: Tensor | None,
    after: Tensor | None,
    generator: torch.Generator,
) -> Tensor:
    """Draw once for each row of ``own`` [row, slot, chord], between the chords that are known to be either side."""
    lead = lead or (model.period if before is not None else 0)
    drawn = []
    for first in range(0, len(own), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        parts = [own.new_zeros(len(own[rows]), lead, own.shape[2]), own[rows]]
        if before is not None:
            parts[0][:, -1] = _fixed(model, before[rows, -1])
        parts += [] if after is None else [_fixed(model, after[rows, :1])]
        drawn.append(model.draw(torch.cat(parts, 1), 1, generator)[:, 0, lead : lead + own.shape[1]])
    return torch.cat(drawn)


def _in_form(
    model: ProgressionModel, form: str, slots: int, n: int, minor: bool, ending: str, generator: torch.Generator
) -> Tensor:
    """Draw each section once, given the chords that it must follow and lead to. This is not the exact conditional."""
    sections: dict[str, Tensor] = {}
    for letter in dict.fromkeys(form):
        closes = letter == form[-1]
        own = _weights(model, slots, minor, ending if closes else "free").expand(n, -1, -1)
        # A section that only leads on, such as a bridge, takes the place before the closing one.
        lead = _lead_in(model, slots if closes or letter == form[0] else 2 * slots)
        followers = [b for a, b in pairwise(form) if a == letter]
        before = sections.get(form[form.index(letter) - 1])
        after = next((sections[other] for other in followers if other in sections), None)
        sections[letter] = _section(model, own, lead, before, after, generator)
        if letter in followers and after is None:  # It must lead back to its own first chord.
            own = torch.cat([_fixed(model, sections[letter][:, :1]), own[:, 1:]], 1)
            sections[letter] = _section(model, own, lead, before, sections[letter], generator)
    return torch.stack(list(sections.values()), 1)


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
    key, metre, generator = key or Key(), metre or model.metre, generator_for(seed)
    if ending not in ENDINGS:
        raise ChordnetError(f"the ending must be one of {', '.join(ENDINGS)}, not {ending!r}")
    if form is not None and not re.fullmatch(r"[A-Za-z]{1,64}", form):
        raise ChordnetError(f"{form!r} is not a form; write it in letters, like AABA")
    model = model.tempered(temperature).conditioned(key.minor, metre)
    per_bar, letters = model.slots_per_bar, (form or "A").upper()
    bars = bars if bars is not None else 8 * len(form) if form else model.usual_bars
    check_size(bars, bars * per_bar, n)
    if bars % len(letters):
        raise ChordnetError(f"{bars} bars do not divide into the {len(letters)} sections of {letters}")
    slots = bars // len(letters) * per_bar
    if len(letters) > 1:
        drawn = _in_form(model, letters, slots, n, key.minor, ending, generator)
    else:
        own, lead = _weights(model, slots, key.minor, ending), _lead_in(model, slots)
        drawn = model.draw(torch.cat([own.new_zeros(lead, own.shape[1]), own])[None], n, generator)[0, :, None, lead:]
    drawn = drawn.cpu()
    if (drawn < 0).any():
        raise ChordnetError(f"bar {bars}: the model has no way to reach a {ending} ending; raise the temperature")
    sections, distinct = written(model, drawn.flatten(0, 1), key, generator), list(dict.fromkeys(letters))
    pieces = [[sections[row * len(distinct) + distinct.index(letter)] for letter in letters] for row in range(n)]
    return [
        Progression.from_slots([chord for section in piece for chord in section], key, metre, per_bar)
        for piece in pieces
    ]
