"""One self-contained page to play along from: the recording, and its chart in bars, which follows it."""

import io
import json
from base64 import b64encode
from html import escape
from itertools import groupby
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from chordnet.theory import charting, transposing
from chordnet.theory.annotation import Annotation
from chordnet.theory.chord import Chord
from chordnet.theory.form_finding import sections_in
from chordnet.theory.key import Key

_WIDEST = 4000  # The pixels in the picture of the features.


def _picture(features: np.ndarray) -> bytes:
    from matplotlib.image import imsave

    thinned = features[:: 1 + len(features) // _WIDEST]
    # Long-window bands where there are any, and otherwise each stream's twelve pitch classes.
    is_bands = thinned.ndim > 2 and thinned.shape[-1] > 12
    rows = np.log1p(60 * thinned[:, 0].clip(0)) if is_bands else thinned.reshape(len(thinned), -1)
    buffer = io.BytesIO()
    imsave(buffer, rows.T, cmap="magma", origin="lower", format="jpeg")
    return buffer.getvalue()


def _in_every_key(chord: Chord, keys: list[Key]) -> list[str]:
    """Return the chord's name in each key. The first is its own."""
    if not chord:
        return ["N.C."] * len(keys)
    own, *others = keys
    return [str(chord), *(str(other.spell(chord.transposed(other.tonic - own.tonic))) for other in others)]


def _cells(bar: charting.TimedBar, annotation: Annotation, numbers: dict[Chord, int]) -> list[dict[str, Any]]:
    cells = []
    beat = 0
    for chord, run in groupby(bar.chords):
        beats = len(list(run))
        start, end = bar.times[beat], bar.times[beat + beats]
        segment = annotation.segments[annotation.indices(np.array([min((start + end) / 2, annotation.end - 1e-6)]))[0]]
        sureness = 1 if segment.confidence is None else round(segment.confidence, 2)
        number = numbers.setdefault(chord, len(numbers))
        cells.append(
            {"start": round(start, 3), "end": round(end, 3), "beats": beats, "chord": number, "sure": sureness}
        )
        beat += beats
    return cells


def _song(annotation: Annotation) -> dict[str, Any]:
    bars = charting.whole_bars(annotation)
    if any(any(bar.chords) for bar in bars):
        bars = charting.timed_bars(annotation)
    sheet = charting.as_played(bars, annotation)
    key = annotation.key or Key()
    numbers: dict[Chord, int] = {}
    keys = [key, *(transposing.key_above(key, semitones) for semitones in range(1, 12))]
    return {
        "length": annotation.end,
        "bars": [_cells(bar, annotation, numbers) for bar in bars],
        "beats": [round(time, 3) for bar in bars for time in bar.times[:-1]],
        "hasPickup": sheet.has_pickup,
        "sections": {section.first: section.name for section in sections_in(sheet.measures, sheet.has_pickup)},
        "names": [_in_every_key(chord, keys) for chord in numbers],
        "keys": [str(other) if annotation.key else "no key" for other in keys],
    }


def page(annotation: Annotation, mp3: bytes, features: np.ndarray) -> str:
    """The annotation must have its beats."""

    def part(name: str) -> str:
        return Path(__file__).with_name(name).read_text("utf-8")

    facts = [f"{annotation.metre}", f"{annotation.tempo:.0f} beats a minute"]
    facts += [f"A = {annotation.tuning:.0f} Hz"] if annotation.tuning else []
    return Template(part("report.html")).substitute(
        title=escape(annotation.title),
        facts=" · ".join(facts),
        style=part("report.css"),
        script=part("report.js"),
        song=json.dumps(_song(annotation), separators=(",", ":")),
        audio=b64encode(mp3).decode(),
        features=b64encode(_picture(features)).decode(),
    )
