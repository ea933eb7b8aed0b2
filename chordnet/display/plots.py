"""Pictures, as matplotlib figures. None needs a screen."""

import io
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from chordnet import files
from chordnet.errors import ChordnetError
from chordnet.theory.notes import END, Score

if TYPE_CHECKING:
    from chordnet.composing.scoring import Scored
    from chordnet.recognition.frontends.chm import Chm

SUFFIXES = (".png", ".svg", ".pdf")
_COLOURS = ("#2b6cb0", "#c05621", "#2f855a")


def render(figure: Figure, suffix: str) -> bytes:
    if suffix.lower() not in SUFFIXES:
        raise ChordnetError(f"a picture must be {', '.join(SUFFIXES)}, not {suffix!r}")
    buffer = io.BytesIO()
    figure.savefig(buffer, format=suffix[1:].lower(), dpi=110)
    return buffer.getvalue()


def save(figure: Figure, path: Path) -> None:
    files.write(path, render(figure, path.suffix))


def piano_roll(score: Score) -> Figure:
    """Draw eight bars to a line, or more in a long piece, with the chord names above."""
    lines = [0.0, *map(float, accumulate(score.bar_lengths(float(score.texts[-1][0]))))]
    per_line = 8 * -(-(len(lines) - 1) // 128)
    firsts = range(0, len(lines) - 1, per_line)
    figure = Figure((12, 0.5 + 2.2 * len(firsts)), layout="constrained")
    pitches = [note.pitch for note in score.notes] or [60]
    for axes, first in zip(figure.subplots(len(firsts), squeeze=False)[:, 0], firsts):
        edges = lines[first : first + per_line + 1]
        notes = [note for note in score.notes if note.end > edges[0] and note.start < edges[-1]]
        if notes:
            starts, ends, heights, _, parts, _ = zip(*notes)
            axes.hlines(
                heights, np.add(starts, 0.04), np.subtract(ends, 0.04), [_COLOURS[part % 3] for part in parts], lw=3.5
            )
        for at, name in score.texts:
            if edges[0] <= at < edges[-1] and name != END:
                axes.text(float(at) + 0.08, max(pitches) + 2.5, name, fontsize=8.5, parse_math=False)
        axes.set_xticks(edges[:-1], [str(first + 1 + bar) for bar in range(len(edges) - 1)])
        axes.set_yticks(range(0, 128, 12), [f"C{octave - 1}" for octave in range(11)])
        axes.set(
            xlim=(edges[0], max(edges[-1], edges[0] + lines[min(per_line, len(lines) - 1)])),
            ylim=(min(pitches) - 2, max(pitches) + 7),
        )
        axes.grid(alpha=0.3)
    figure.suptitle(" - ".join(filter(None, [score.title, str(score.key)])), parse_math=False)
    return figure


def surprise(result: "Scored") -> Figure:
    chords = result.surprises
    figure = Figure((min(40, max(6, 0.3 * len(chords))), 3.8), layout="constrained")
    axes = figure.subplots()
    step = 1 + len(chords) // 200
    axes.bar(range(len(chords)), [chord.nats for chord in chords], color=[_COLOURS[chord.bar % 2] for chord in chords])
    axes.set_xticks(
        range(0, len(chords), step),
        [f"{chord.chord}  {chord.bar}" for chord in chords[::step]],
        rotation=90,
        fontsize=8,
    )
    axes.set(ylabel="surprise (nats)", xlabel="chord and bar", xlim=(-1, len(chords)))
    axes.set_title(f"{result.chart.title} in {result.chart.key}".removeprefix(" in "), parse_math=False)
    return figure


def confusion(seconds: np.ndarray, names: Sequence[str]) -> Figure:
    """Draw the share of each true chord's time that went to each estimate."""
    figure = Figure((8, 7), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(
        axes.imshow(seconds / seconds.sum(1, keepdims=True).clip(1e-9), cmap="Blues", vmin=0, vmax=1),
        label="share of time",
    )
    axes.set_xticks(range(len(names)), names, rotation=90)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="estimate", ylabel="reference")
    return figure


def parts(chm: "Chm", activations: Sequence[np.ndarray], seconds: float) -> Figure:
    """Draw each layer's parts as the partials that they are made of, beside their activations [time, part, bin]."""
    figure = Figure((13, 3 * len(activations)), layout="constrained")
    grid = figure.subplots(len(activations), 2, width_ratios=[1, 2])
    per_semitone = chm.bins_per_octave / 12
    grid[0, 0].axis("off")
    titles = ["A0", *(f"Lr{depth}, strongest part" for depth in range(len(activations) - 1))]
    for axes, title, picture in zip(grid[:, 1], titles, (layer.max(1) for layer in activations)):
        axes.imshow(
            picture.T,
            aspect="auto",
            origin="lower",
            cmap="magma",
            extent=(0, seconds, 0, picture.shape[1] / per_semitone),
        )
        axes.set(title=title, xlabel="seconds", ylabel="semitones above the lowest bin")
    for depth, (axes, layer) in enumerate(zip(grid[1:, 0], chm.partials())):
        for number, offsets in enumerate(layer):
            axes.plot(np.divide(offsets, per_semitone), [number] * len(offsets), "o-", color=_COLOURS[0], lw=0.7)
        axes.set(
            title=f"Lr{depth} parts",
            xlabel="semitones above the part's location",
            ylabel="part",
            yticks=range(0, len(layer), 2),
        )
        axes.grid(alpha=0.3)
    return figure
