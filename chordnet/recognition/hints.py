"""What a user may know of a recording, and so need not be guessed."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from chordnet.errors import ChordnetError
from chordnet.theory.key import Key
from chordnet.theory.progression import Metre
from chordnet.theory.timing import check_bpm


@dataclass(frozen=True)
class Hints:
    key: Key | None = None
    tuning: float | None = None  # The pitch of A, in hertz.
    downbeat: float | None = None  # The second at which the first bar starts.
    bpm: float | None = None
    metre: Metre | None = None
    start: float | None = None  # The seconds between which there is one song, and all else is to be left out.
    end: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= (self.start or 0) < (math.inf if self.end is None else self.end):
            raise ChordnetError("the start is a time in seconds from 0, and comes before the end")
        if self.tuning is not None and not 370 <= self.tuning <= 500:
            raise ChordnetError(f"a tuning is the pitch of A, from 370 to 500 Hz, not {self.tuning:g}")
        if self.downbeat is not None and not 0 <= self.downbeat < math.inf:
            raise ChordnetError(f"the first downbeat is a time in seconds from 0, not {self.downbeat:g}")
        if self.bpm is not None:
            check_bpm(self.bpm)

    @classmethod
    def parse(
        cls,
        key: Key | str | None = None,
        tuning: float | None = None,
        downbeat: float | None = None,
        bpm: float | None = None,
        metre: Metre | str | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> Self:
        parsed_key = Key.parse(key) if key else None
        parsed_metre = Metre.parse(metre) if metre else None
        return cls(parsed_key, tuning, downbeat, bpm, parsed_metre, start, end)

    @property
    def has_extent(self) -> bool:
        return self.start is not None or self.end is not None

    def check_inside(self, seconds: float) -> None:
        """Refuse a start or a first downbeat that a recording of this length does not reach."""
        if self.start and self.start >= seconds:
            raise ChordnetError(f"the start is at {self.start:g} s, but the recording ends at {seconds:.1f} s")
        if self.downbeat is not None and self.downbeat >= seconds:
            raise ChordnetError(
                f"the first downbeat is at {self.downbeat:g} s, but the recording ends at {seconds:.1f} s"
            )

    def frames(self, edges: np.ndarray) -> range:
        """Return the frames from the start to the end, and at least one."""
        self.check_inside(edges[-1])
        start = self.start or 0
        end = math.inf if self.end is None else self.end
        if self.downbeat is not None and not start <= self.downbeat < end:
            raise ChordnetError("the first downbeat must be between the start and the end")
        first = max(0, int(np.searchsorted(edges[:-1], start, "right")) - 1)
        return range(first, max(first + 1, int(np.searchsorted(edges[:-1], end))))

    def within(self, start: float, end: float) -> Self:
        """Return what is known of a stretch, in its own time."""
        if self.downbeat is None or not start <= self.downbeat < end:
            return replace(self, downbeat=None, start=None, end=None)
        return replace(self, downbeat=self.downbeat - start, start=None, end=None)


NO_HINTS = Hints()
