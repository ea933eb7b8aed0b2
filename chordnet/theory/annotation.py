"""Chords in time, as label files and recognisers give them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from chordnet.errors import ChordnetError
from chordnet.theory.beat_grid import BeatGrid
from chordnet.theory.chord import NO_CHORD, Chord
from chordnet.theory.harte import write_harte
from chordnet.theory.key import Key
from chordnet.theory.progression import Metre

if TYPE_CHECKING:  # Converting between notations starts faster without it.
    import numpy as np

ROUNDING = 0.011  # Seconds: label files are often written to two decimals.


class Segment(NamedTuple):
    """``chord`` is None for a chord that has no name, Harte's ``X``."""

    start: float
    end: float
    chord: Chord | None
    confidence: float | None = None

    @property
    def label(self) -> str:
        return "X" if self.chord is None else write_harte(self.chord)


@dataclass(frozen=True)
class Annotation:
    """Chords in time. Iterating gives segments, each with a ``start``, an ``end``, a ``chord`` and a ``confidence``.

    They follow one another without gaps or overlaps. A segment's ``label`` is its chord in Harte's notation.
    """

    segments: tuple[Segment, ...]
    key: Key | None = None
    title: str = ""
    grid: BeatGrid | None = None
    tuning: float | None = None  # The pitch of A, in hertz.
    songs: tuple["Annotation", ...] = ()  # Where pauses part a recording, each song in it, at the recording's times.

    @classmethod
    def tidied(cls, segments: Iterable[Segment], key: Key | None = None, title: str = "") -> "Annotation":
        """Sort segments, close the gaps and overlaps that rounding leaves, and fill longer gaps with ``N``."""
        kept: list[Segment] = []
        for segment in sorted(segments, key=lambda segment: segment[:2]):
            if not -ROUNDING <= segment.start <= segment.end + ROUNDING < 1e7:
                raise ChordnetError(f"{segment.label} cannot run from {segment.start:g} to {segment.end:g} s")
            if segment.end <= max(segment.start, 0):
                continue
            gap = segment.start - kept[-1].end if kept else 0
            if gap < -10 * ROUNDING:
                raise ChordnetError(f"{kept[-1].label} and {segment.label} overlap at {segment.start:g} s")
            if gap > ROUNDING:
                kept.append(Segment(kept[-1].end, segment.start, NO_CHORD))
            elif kept:
                kept[-1] = kept[-1]._replace(end=segment.start)
            kept.append(segment._replace(start=max(segment.start, 0.0)))
        return cls(tuple(segment for segment in kept if segment.end > segment.start), key, title)

    def delayed(self, seconds: float) -> "Annotation":
        """Return the chords and beats as they would be so much later."""
        segments = (segment._replace(start=segment.start + seconds, end=segment.end + seconds) for segment in self)
        return replace(self, segments=tuple(segments), grid=self.grid and self.grid.delayed(seconds))

    def after_silence(self, seconds: float) -> "Annotation":
        """Return it delayed, with no chord until it starts."""
        later = self.delayed(seconds)
        return replace(later, segments=(Segment(0.0, seconds, NO_CHORD, 1.0), *later.segments)) if seconds else self

    def covering(self, start: float, end: float) -> "Annotation":
        """Return it with the first chord starting, and the last one ending, at just these times."""
        segments = list(self.segments)
        segments[0] = segments[0]._replace(start=start)
        segments[-1] = segments[-1]._replace(end=end)
        return replace(self, segments=tuple(segments))

    def __iter__(self) -> Iterator[Segment]:
        return iter(self.segments)

    def __len__(self) -> int:
        return len(self.segments)

    @property
    def end(self) -> float:
        """The second at which the last segment ends."""
        return self.segments[-1].end if self.segments else 0.0

    @property
    def beats(self) -> tuple[float, ...]:
        """The second of each beat, if they are known."""
        return self.grid.beats if self.grid else ()

    @property
    def downbeats(self) -> tuple[float, ...]:
        """The second at which each bar starts."""
        return self.grid.downbeats if self.grid else ()

    @property
    def metre(self) -> Metre | None:
        """The metre of the usual bar."""
        return self.grid.metre if self.grid else None

    @property
    def tempo(self) -> float | None:
        """Beats a minute."""
        return self.grid.tempo if self.grid else None

    @property
    def intervals(self) -> "np.ndarray":
        """The start and the end of each segment, as mir_eval takes them."""
        import numpy as np

        return np.array([segment[:2] for segment in self.segments]).reshape(-1, 2)

    def indices(self, times: "np.ndarray") -> "np.ndarray":
        """Return the segment that sounds at each time, or -1 outside them all."""
        import numpy as np

        index = np.searchsorted(self.intervals[:, 0], times, "right") - 1
        return np.where(times < self.end, index, -1)
