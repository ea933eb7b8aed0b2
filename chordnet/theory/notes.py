"""Notes on a grid of quarter-note beats, as MIDI files and melodies hold them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate
from math import ceil
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from chordnet.errors import ChordnetError
from chordnet.theory.beat_grid import BeatGrid
from chordnet.theory.key import Key
from chordnet.theory.progression import MAX_BARS, Metre

if TYPE_CHECKING:
    import numpy as np

DEFAULT_TEMPO = 120.0
END = "end"  # The text that follows the last chord name, so that a silent last bar is not lost.
CHORD_PART, BASS_PART, MELODY_PART = range(3)  # Of the files that we write. Further voices follow the melody.
PIANO, GUITAR, DOUBLE_BASS, FLUTE = 0, 25, 32, 73  # Programs of General MIDI.
TICKS = 480  # To a beat, in the files that we write.
# A swung eighth is this many ticks late, which is nearly a triplet. No written rhythm falls so far behind a line of
# the grid, so a reader can tell the two apart.
SWING_DELAY = 73
SWING_GRID = TICKS // 12
_DIVISIONS = (1, 2, 3, 4, 6)  # Of a beat.
_TOGETHER = 0.06  # Notes that start within so many beats are one stroke.
_FEWEST_STROKES = 24
_LEAST_AGREEMENT = 0.3  # With a click it is mostly above 0.6, and without one near 1 / sqrt(strokes).


class Note(NamedTuple):
    """``end`` is where the key is let go, and ``pedal`` how much longer the sustain pedal holds it."""

    start: float
    end: float
    pitch: int
    velocity: int = 80
    part: int = 0
    pedal: float = 0.0


@dataclass(frozen=True)
class Score:
    """Pitched notes, with changes of metre and tempo and any texts, each at its beat.

    ``programs`` has each part's instrument. Any further parts take the last.
    """

    notes: tuple[Note, ...]
    metres: tuple[tuple[Fraction, Metre], ...] = ()
    tempos: tuple[tuple[float, float], ...] = ()
    texts: tuple[tuple[Fraction, str], ...] = ()
    key: Key | None = None
    title: str = ""
    lyrics: tuple[tuple[float, str], ...] = ()
    key_changes: tuple[tuple[float, Key], ...] = ()
    programs: tuple[int, ...] = (PIANO, DOUBLE_BASS, FLUTE)

    def program_of(self, part: int) -> int:
        return self.programs[min(part, len(self.programs) - 1)]

    @property
    def tempo(self) -> float | None:
        """The tempo as the first note sounds, or None if the file sets none at all."""
        first = min((note.start for note in self.notes), default=0.0)
        earlier = [tempo for beat, tempo in self.tempos if beat <= first + 0.01]
        return earlier[-1] if earlier else DEFAULT_TEMPO if self.tempos else None

    @property
    def end(self) -> float:
        return max((note.end for note in self.notes), default=0.0)

    def bar_lengths(self, end: float) -> list[Fraction]:
        """Return the bars that reach to ``end``. A change of metre starts a new bar."""
        changes = sorted((({Fraction(0): Metre()}) | dict(self.metres)).items())
        lengths: list[Fraction] = []
        for (at, metre), (stop, _) in zip(changes, [*changes[1:], (Fraction(10**9), None)]):
            while at < stop and at < end:
                lengths.append(min(metre.beats, stop - at))
                at += lengths[-1]
                if len(lengths) > MAX_BARS:
                    raise ChordnetError(f"more than {MAX_BARS:,} bars")
        return lengths

    @property
    def metre(self) -> Metre:
        """The metre that lasts longest."""
        changes = sorted(({Fraction(0): Metre()} | dict(self.metres)).items())
        spans: dict[Metre, float] = {}
        for (at, metre), stop in zip(changes, [*(float(at) for at, _ in changes[1:]), self.end]):
            spans[metre] = spans.get(metre, 0) + stop - float(at)
        return max(spans, key=lambda metre: spans[metre])

    def grid(self) -> BeatGrid | None:
        """Return the beats and the bar lines in seconds."""
        lengths = self.bar_lengths(self.end)
        starts = list(accumulate(lengths, initial=Fraction(0)))
        pulse = self.metre.pulse
        beats = [start + pulse * beat for start, length in zip(starts, lengths) for beat in range(ceil(length / pulse))]
        if len(beats) < 2:
            return None
        times, bar_lines = (self.seconds([float(beat) for beat in part]).tolist() for part in (beats, starts[:-1]))
        return BeatGrid(tuple(times), tuple(bar_lines), self.metre)

    def is_played_freely(self) -> bool:
        """Say whether the strokes fall anywhere in the beat, and keep to no division of it."""
        import numpy as np

        starts = np.sort([note.start for note in self.notes])
        strokes = starts[np.diff(starts, prepend=-1) > _TOGETHER]
        if len(strokes) < _FEWEST_STROKES or any(text == END for _, text in self.texts):
            return False
        agreement = np.abs(np.exp(2j * np.pi * np.outer(_DIVISIONS, strokes)).mean(1))
        return bool(agreement.max() < _LEAST_AGREEMENT)

    def melody(self) -> "Score":
        """Return the top voice of the highest part, passing over parts that play only a few notes."""
        parts: dict[int, list[Note]] = {}
        for note in sorted(self.notes, key=lambda note: (note.start, note.pitch)):
            parts.setdefault(note.part, []).append(note)
        tops = [list({round(8 * note.start): note for note in notes}.values()) for notes in parts.values()]
        busy = [notes for notes in tops if 4 * len(notes) >= max(map(len, tops))]
        return replace(self, notes=tuple(max(busy, key=lambda notes: fmean(n.pitch for n in notes), default=())))

    def seconds(self, beats: "Sequence[float] | np.ndarray") -> "np.ndarray":
        import numpy as np

        starts, tempos = np.array(sorted(({0.0: DEFAULT_TEMPO} | dict(self.tempos)).items())).T
        elapsed = np.concatenate([[0], np.cumsum(np.diff(starts) * 60 / tempos[:-1])])
        index = np.maximum(np.searchsorted(starts, beats, "right") - 1, 0)
        return elapsed[index] + (np.asarray(beats) - starts[index]) * 60 / tempos[index]
