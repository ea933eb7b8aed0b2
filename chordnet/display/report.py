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


def _cells(
    bar: charting.TimedBar, annotation: Annotation, intervals: np.ndarray, numbers: dict[Chord, int]
) -> list[dict[str, Any]]:
    cells = []
    beat = 0
    for chord, run in groupby(bar.chords):
        beats = len(list(run))
        start, end = bar.times[beat], bar.times[beat + beats]
        segment = annotation.segments[max(0, int(np.searchsorted(intervals[:, 0], (start + end) / 2, "right")) - 1)]
        sureness = 1 if segment.confidence is None else round(segment.confidence, 2)
        number = numbers.setdefault(chord, len(numbers))
        cells.append(
            {"start": round(start, 3), "end": round(end, 3), "beats": beats, "chord": number, "sure": sureness}
        )
        beat += beats
    return cells


def _bars_of(song: Annotation) -> list[charting.TimedBar]:
    bars = charting.whole_bars(song)
    return charting.timed_bars(song) if any(any(bar.chords) for bar in bars) else bars


def _sections(bars: list[charting.TimedBar], song: Annotation, heading: str) -> dict[int, str]:
    """Return the names by their first bars. Where there are several songs, the first name has the song's heading."""
    sheet = charting.as_played(bars, song)
    names = {section.first: section.name for section in sections_in(sheet.measures, sheet.has_pickup)}
    return names | {0: f"{heading} {names.get(0, '')}".strip()} if heading else names


def _song(annotation: Annotation) -> dict[str, Any]:
    songs = annotation.songs or (annotation,)
    by_song = [_bars_of(song) for song in songs]
    bars: list[charting.TimedBar] = []
    sections: dict[int, str] = {}
    for number, (song, its_bars) in enumerate(zip(songs, by_song), 1):
        heading = f"Song {number}:" if len(songs) > 1 else ""
        sections |= {len(bars) + first: name for first, name in _sections(its_bars, song, heading).items()}
        bars += its_bars
    key = annotation.key or Key()
    numbers: dict[Chord, int] = {}
    keys = [key, *(transposing.key_above(key, semitones) for semitones in range(1, 12))]
    intervals = annotation.intervals
    return {
        "length": annotation.end,
        "bars": [_cells(bar, annotation, intervals, numbers) for bar in bars],
        "beats": [round(time, 3) for bar in bars for time in bar.times[:-1]],
        "hasPickup": charting.as_played(by_song[0], songs[0]).has_pickup,
        "sections": sections,
        "names": [_in_every_key(chord, keys) for chord in numbers],
        "keys": [str(other) if annotation.key else "no key" for other in keys],
    }


def _facts(annotation: Annotation) -> str:
    if len(annotation.songs) > 1:
        facts = [f"in the longest of {len(annotation.songs)} songs"]
    else:
        (song,) = annotation.songs or (annotation,)
        facts = [f"{song.metre}", f"{song.tempo:.0f} beats a minute"]
    return " · ".join([*facts, f"A = {annotation.tuning:.0f} Hz"] if annotation.tuning else facts)


def page(annotation: Annotation, mp3: bytes, features: np.ndarray) -> str:
    """The annotation must have its beats."""

    def part(name: str) -> str:
        return Path(__file__).with_name(name).read_text("utf-8")

    return Template(part("report.html")).substitute(
        title=escape(annotation.title),
        facts=_facts(annotation),
        style=part("report.css"),
        script=part("report.js"),
        song=json.dumps(_song(annotation), separators=(",", ":")),
        audio=b64encode(mp3).decode(),
        features=b64encode(_picture(features)).decode(),
    )
