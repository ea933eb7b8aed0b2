"""The beats and bar lines of a recording, in seconds."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, median

from chordnet.errors import ChordnetError
from chordnet.theory.progression import Metre


def beats_in_bar(metre: Metre) -> int:
    """Count the beats that one would tap: two in 6/8."""
    return max(1, round(metre.beats / metre.pulse))


@dataclass(frozen=True)
class BeatGrid:
    """Each downbeat is also a beat. Where only the beats are known, there are no downbeats."""

    beats: tuple[float, ...]
    downbeats: tuple[float, ...] = ()
    metre: Metre = field(default_factory=Metre)

    @classmethod
    def tidied(cls, beats: Sequence[float], downbeats: Sequence[float], metre: Metre | None = None) -> "BeatGrid":
        """Sort the times, and move each downbeat onto its beat. With no metre, take the usual bar's length."""
        times = sorted(set(beats))
        if len(times) < 2 or not all(0 <= time < 1e7 for time in (*times, *downbeats)):
            raise ChordnetError("beats must be two or more times, in seconds from 0")
        middles = [(before + after) / 2 for before, after in pairwise(times)]
        firsts = sorted({bisect_left(middles, downbeat) for downbeat in downbeats})
        lengths = [following - first for first, following in pairwise(firsts)]
        usual = Metre(min(99, round(median(lengths))), 4) if lengths else Metre()
        return cls(tuple(times), tuple(times[first] for first in firsts), metre or usual)

    def delayed(self, seconds: float) -> "BeatGrid":
        beats, downbeats = (tuple(time + seconds for time in times) for times in (self.beats, self.downbeats))
        return BeatGrid(beats, downbeats, self.metre)

    @property
    def tempo(self) -> float:
        """Beats a minute, leaving out pauses and passages at another speed."""
        gaps = sorted(after - before for before, after in pairwise(self.beats))
        usual = gaps[len(gaps) // 2]
        return round(60 / fmean(gap for gap in gaps if 0.85 * usual < gap < 1.15 * usual), 1)

    @property
    def bar_starts(self) -> list[int]:
        """The index of each downbeat among the beats."""
        return [bisect_left(self.beats, downbeat) for downbeat in self.downbeats]

    @property
    def places(self) -> list[int]:
        """Each beat's place in its bar, from 1. Those before the first downbeat are counted back from it."""
        starts = self.bar_starts or [0]
        length = beats_in_bar(self.metre)
        places = [(beat - starts[0]) % length + 1 for beat in range(starts[0])]
        for start, stop in pairwise([*starts, len(self.beats)]):
            places += range(1, stop - start + 1)
        return places
