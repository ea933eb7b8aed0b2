"""A transcript as a file: timed labels, MIDI in time with the recording, a chart, or the page to play along from."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from threading import Lock

import numpy as np

from chordnet import writing
from chordnet.errors import ChordnetError, located
from chordnet.formats import audio, jams, lab, midi, table
from chordnet.theory import charting, timing
from chordnet.theory.annotation import Annotation
from chordnet.theory.chord import NO_CHORD
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.notes import DEFAULT_TEMPO, TICKS
from chordnet.theory.progression import Metre, Progression, into_bars
from chordnet.transcribing import Transcript

_ONE_AT_A_TIME = Lock()  # The engraver cannot be shared among threads.


def _gridded(annotation: Annotation) -> Annotation:
    """Where there is no beat, any steady one serves to keep time."""
    return replace(annotation, grid=annotation.grid or timing.steady_grid(annotation, DEFAULT_TEMPO, Metre(), 0))


def _midi(annotation: Annotation) -> bytes:
    """Return block chords. Each beat has its own tempo, so the file's beats and bars are the recording's."""
    from chordnet.synthesis.performance import perform

    metre = annotation.metre or Metre()
    bars = charting.whole_bars(annotation)
    times = np.array([0, *(time for bar in bars for time in bar.times[1:])])
    places = np.arange(len(times)) * float(metre.pulse)
    ticks = np.rint(TICKS * np.interp(annotation.intervals[:, 0], times, places)).astype(int).tolist()
    changes = [(Fraction(tick, TICKS), segment.chord or NO_CHORD) for tick, segment in zip(ticks, annotation)]
    lengths = [len(bar.chords) * metre.pulse for bar in bars]
    sheet = LeadSheet.of(Progression(into_bars(changes, lengths), annotation.key, metre, annotation.title))
    tempos = 60 * np.diff(places) / np.diff(times).clip(1e-3)
    return midi.write(replace(perform(sheet, "block"), tempos=tuple(zip(places.tolist(), tempos.clip(4).tolist()))))


def _page(transcript: Transcript) -> str:
    from chordnet.display import report

    if transcript.notes or transcript.model.front_end.takes != "audio":
        raise ChordnetError(f"{transcript.source}: a page to play along from needs audio")
    sound = audio.as_mp3(transcript.source, 32_000, 64_000)
    return report.page(_gridded(transcript.with_beats()), sound, transcript.heard.features.cpu().numpy())


def _charts(transcript: Transcript, ending: str) -> list[bytes | str]:
    sheets = transcript.charts()
    by_file = [sheets] if table.holds_several(ending) else [[sheet] for sheet in sheets]
    with located(transcript.source), _ONE_AT_A_TIME:
        return [writing.content(in_file, ending, writing.Options()) for in_file in by_file]


_TIMED: dict[str, Callable[[Transcript], bytes | str]] = {
    "lab": lambda transcript: lab.write(transcript.annotation),
    "csv": lambda transcript: lab.write_csv(transcript.annotation),
    "json": lambda transcript: lab.write_json(transcript.with_beats()),
    "jams": lambda transcript: jams.write(transcript.with_beats()),
    "midi": lambda transcript: _midi(_gridded(transcript.with_beats())),
    "html": _page,
}


def contents(transcript: Transcript, form: str, chart_ending: str) -> list[bytes | str]:
    """Return one file or, for charts in a format that holds only one, a file for each song.

    ``form`` is lab, csv, json, jams, midi or html, or else chart, which is written as a file of this ending is.
    """
    if form in _TIMED:
        return [_TIMED[form](transcript)]
    return _charts(transcript, ".chart" if chart_ending == ".txt" else chart_ending)
