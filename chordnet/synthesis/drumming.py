"""A drummer with several styles, and kits of recorded drums for any General MIDI drum part."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator

from chordnet.synthesis import tones
from chordnet.synthesis.players import rhythm
from chordnet.synthesis.repertoire import by_share
from chordnet.synthesis.tones import Played

KICK, STICK, SNARE, CLAP, HAT, PEDAL, OPEN_HAT, CRASH, RIDE, SHAKER = 36, 37, 38, 39, 42, 44, 46, 49, 51, 70
TOMS = (41, 43, 45, 47, 48, 50)
# Each kind of drum: what its recordings are called, its General MIDI keys, and its level.
_DRUMS = {
    "kick": (r"kick|bass_?drum|^bd|drum_bass", (35, KICK), 1.0),
    "stick": (r"stick|rim|clave", (STICK, 75), 0.5),
    "snare": (r"snare|^sn_", (SNARE, 40), 0.9),
    "clap": (r"clap|snap", (CLAP,), 0.6),
    "open hat": (r"open|hat.*op", (OPEN_HAT,), 0.3),
    "hat": (r"hat|hh|closed|pedal", (HAT, PEDAL), 0.3),
    "ride": (r"ride", (RIDE, 53, 59), 0.25),
    "crash": (r"crash|splash|china", (CRASH, 52, 55, 57), 0.45),
    "tom": (r"tom", TOMS, 0.7),
    "shaker": (r"shak|maraca|tamb", (54, 69, SHAKER, 82), 0.3),
    "hand drum": (r"bongo|conga|djembe|cajon|tabla|cowbell|wood", (), 0.4),
}
_STYLES = {
    "backbeat": 0.36,
    "funk": 0.18,
    "dance": 0.16,
    "two-step": 0.1,
    "one drop": 0.05,
    "jazz": 0.08,
    "metal": 0.07,
}
Drums = Mapping[str, Sequence[np.ndarray]]


def kind_of(file_name: str) -> str | None:
    """Return the drum that a sample's name suggests. Rolls are not single strokes."""
    name = file_name.lower()
    return next((kind for kind, (words, *_) in _DRUMS.items() if re.search(words, name) and "roll" not in name), None)


def on_kit(notes: Sequence[Played], drums: Drums, seconds: float, rate: int, rng: Generator) -> np.ndarray:
    """Play a drum part on a kit that is put together at random."""

    def stroke(key: int) -> np.ndarray:
        kind = next((kind for kind, (_, keys, _) in _DRUMS.items() if key in keys), "hand drum")
        return drums[kind][int(rng.integers(len(drums[kind])))] * np.float32(_DRUMS[kind][2] * rng.uniform(0.5, 1.4))

    return tones.mix([note._replace(end=note.start + 1.5) for note in notes], stroke, seconds, rate)


def _pattern(bar: int, rng: Generator) -> list[tuple[float, int, int]]:
    """Return one bar: each stroke's beat, drum and force."""
    style = by_share(_STYLES, rng)
    backbeats = [1, 3] if bar == 4 else [[1, 2], [2], [1]][rng.integers(3)]
    snare = int(rng.choice([SNARE, SNARE, SNARE, 40, STICK, CLAP]))
    cymbal = int(rng.choice([HAT, HAT, HAT, OPEN_HAT, RIDE, SHAKER, 54]))
    timekeeping = rhythm(rng, float(rng.choice([0.5, 0.5, 0.5, 0.25, 1])), 1.2, bar)
    kicks: Sequence[float] = [at for at in rhythm(rng, 0.5, 0.35, bar) if at not in backbeats]
    if style == "funk":
        kicks = [at for at in rhythm(rng, 0.25, 0.28, bar) if at not in backbeats]
    elif style == "dance":
        kicks = list(range(bar))
        timekeeping = [beat + 0.5 for beat in range(bar)] if rng.random() < 0.5 else timekeeping
    elif style == "two-step":
        kicks = list(range(0, bar, 2 if bar == 4 else 3))
    elif style == "one drop":
        kicks = backbeats
    elif style == "jazz":
        snare, cymbal = PEDAL, RIDE
        kicks = kicks[: int(rng.integers(2))]
        timekeeping = [*range(bar), *(beat + 2 / 3 for beat in backbeats)]
    elif style == "metal":
        kicks = rhythm(rng, float(rng.choice([0.25, 0.5])), 1.1, bar)
        cymbal = int(rng.choice([OPEN_HAT, RIDE, 52]))
    ghosts = [at for at in rhythm(rng, 0.25, 0.2, bar)[1:] if style in ("funk", "jazz")]
    hands = rhythm(rng, 0.25, 0.45, bar) if rng.random() < 0.2 else []
    return [
        *((at, KICK, 105) for at in kicks),
        *((at, snare, 110) for at in backbeats),
        *((at, cymbal, 70 if at % 1 else 90) for at in timekeeping),
        *((at, SNARE, 45) for at in ghosts),
        *((at, int(rng.integers(60, 65)), 80) for at in hands),
    ]


def drum_part(beats: int, bar: int, rng: Generator) -> list[Played]:
    """Return a pattern that changes now and then, with fills and crashes at the joins of phrases."""
    strokes: list[tuple[float, int, int]] = []
    pattern = _pattern(bar, rng)
    for count, start in enumerate(range(0, beats, bar)):
        if count % 8 == 0 and rng.random() < 0.25:
            pattern = _pattern(bar, rng)
        played = [stroke for stroke in pattern if rng.random() < 0.96]
        if count % 4 == 3 and rng.random() < 0.5:
            fill_from = bar - int(rng.integers(1, 3))
            played = [stroke for stroke in played if stroke[0] < fill_from]
            fill = [at for at in rhythm(rng, 0.25, 0.8, bar) if at >= fill_from]
            played += [(at, int(rng.choice([SNARE, SNARE, *TOMS])), 95) for at in fill]
        if count % 4 == 0 and rng.random() < 0.4:
            played.append((0, CRASH, 100))
        strokes += [(start + at + rng.normal(0, 0.012), key, force) for at, key, force in played]
    return [Played(at, at + 0.2, key, int(np.clip(rng.normal(force, 9), 20, 127))) for at, key, force in strokes]
