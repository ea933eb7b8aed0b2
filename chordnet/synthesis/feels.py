"""Accompaniments whose strokes are mostly off the beat, so that a listener must find the beat from other signs."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from chordnet.synthesis import players
from chordnet.synthesis.players import Span
from chordnet.synthesis.tones import Played


class Feel(NamedTuple):
    """A figure is a string of steps, each so many to a beat: x strikes the chord, a digit picks a note, and . holds."""

    tempos: tuple[int, int]
    steps: int
    figures: str
    bass: str  # Its figures, in the same steps.
    swings: bool = False
    bar: int = 4


FEELS = {
    "bossa": Feel(
        (105, 190),
        2,
        "x.x..x.x.x..x.x. x..x..x...x..x.. .x.x.x..x.x..x.x x.x..x.x .x..x.x..x.x.x.x ..x..x..x..x.x.x .x.x..x.",
        "x...x... x...x... x..xx..x x....... ...x..x.",
    ),
    # Strokes a beat and a half apart run across the bar lines, and suggest a slower tempo.
    "cross": Feel(
        (105, 170),
        2,
        "x..x..x..x..x... x..x..x..x..x.x. .x..x..x..x..x.x x..x..x..x..x..x..x..x.. 0.x0.x0.x0.x0.x. .x.x.x.x",
        "........ ........ x....... x...x...",
    ),
    "swing": Feel(
        (90, 215),
        2,
        "x..x.... .x..x... ...x...x x....x.. ..x..x.. .x...x.. x..x...x x.x.x.x. x.x.x.xx ..x...x. x.....x. ...x....",
        "........ ........ x.x.x.x. x...x... x.......",
        swings=True,
    ),
    "strum": Feel(
        (85, 175), 2, "x.xx.xxx x..x..x. x.xx.xx. xxxxxxxx .x.x.x.x x.x.xxxx x..xxx.x", "........ x....... x...x..."
    ),
    "funk": Feel(
        (60, 120),
        4,
        "x..x..x...x.x.x. x...x..xxx.xx.xx x..x..x.x..x..x. ..xx..x..x..x... x.xxx.xx.xxxx.xx ..x...x...x...x.",
        "................ x.......x....... x.....x.x.......",
    ),
    "picked": Feel(
        (56, 110), 4, "0123432101234321 0.3.1.42 03140314 0231231201231231 0123", "................ x.......x......."
    ),
    # Without these, three strokes to a bar would always be taken for a slow 6/8.
    "waltz": Feel((76, 180), 2, "..x.x. ..x.x. ..x.x. ..xxx. x.x.x. x.xxx. 0.2.3. ..x...", "x..... x.....", bar=3),
    "twelve-eight": Feel(
        (48, 88),
        3,
        "012321 012343 013432 023123 024134 012123234321 0.23.1 xxxxxx x.xxxx x.xx.x 0xx1xx 01234. 0.1234",
        "............ x........... x.....x.....",
    ),
}


def _strokes(figures: str, feel: Feel, beats: int, restlessness: float, rng: Generator) -> list[tuple[float, str]]:
    """Play one figure after another. ``restlessness`` is the chance that the next is another."""
    options = figures.split()
    figure = str(rng.choice(options))
    steps = ""
    while len(steps) < beats * feel.steps:
        steps += figure * max(1, feel.bar * feel.steps // len(figure))
        figure = str(rng.choice(options)) if rng.random() < restlessness else figure
    return [(step / feel.steps, stroke) for step, stroke in enumerate(steps[: beats * feel.steps]) if stroke != "."]


def in_feel(spans: Sequence[Span], feel: Feel, guitar: bool, rng: Generator) -> list[Played]:
    """Play the chords. A stroke just before a change may already be the next chord."""
    voice = players.grip(rng) if guitar else players.hands(rng)
    voicings = [voice(span.chord) if span.chord else () for span in spans]
    starts = [span.start for span in spans]
    beats = int(spans[-1].end)
    ahead = float(rng.choice([0, 1.01 / feel.steps])) if feel.steps != 3 and feel.bar == 4 else 0
    gate = float(rng.choice([0.4, 0.8, 1, 1]))
    spread = rng.uniform(0, 0.02)
    backbeat = float(rng.choice([0, 0, 12])) * (feel.bar == 4)
    bass = _strokes(feel.bass, feel, beats, 0.05, rng)
    strokes = _strokes(feel.figures, feel, beats, float(rng.choice([0.05, 0.3, 0.8])), rng)
    notes = []
    for (at, stroke), (following, _) in zip(strokes, [*strokes[1:], (beats, "")]):
        place = bisect_right(starts, at + ahead) - 1
        chord = voicings[place]
        if not chord or rng.random() < 0.05:
            continue
        pitches = chord[bool(bass) :] if stroke == "x" else [chord[min(int(stroke), len(chord) - 1)]]
        until = at + gate * (following - at) if stroke == "x" else min(at + 2, spans[place].end)
        force = rng.normal(78 + backbeat * (at % 2 == 1), 9)
        start = at + rng.normal(0, 0.02)
        for order, pitch in enumerate(pitches):
            velocity = int(np.clip(rng.normal(force, 6), 30, 127))
            notes.append(Played(start + order * spread, max(until, start + 0.2), pitch, velocity))
    for (at, _), (following, _) in zip(bass, [*bass[1:], (beats, "")]):
        if chord := voicings[bisect_right(starts, at) - 1]:
            pitch = chord[0] if at % feel.bar < 2 or rng.random() < 0.4 else chord[0] + (7 if chord[0] < 45 else -5)
            notes.append(Played(at + rng.normal(0, 0.015), min(following, at + 2), pitch, int(rng.integers(50, 95))))
    return notes
