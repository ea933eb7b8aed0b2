"""What a user may know of a recording, and so need not be guessed."""

import math
from dataclasses import dataclass
from typing import Self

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

    def __post_init__(self) -> None:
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
    ) -> Self:
        return cls(Key.parse(key) if key else None, tuning, downbeat, bpm, Metre.parse(metre) if metre else None)


NO_HINTS = Hints()
