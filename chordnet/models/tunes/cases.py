"""The terms of the mixture, as arrays: each is a row in one mode and one form."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from chordnet.models.tunes.forms import Forms

ByCase = Int[np.ndarray, "case"]


class Reading(NamedTuple):
    """One row in one mode, and the forms that it may have. The numbers are as in ``Excerpts``."""

    row: int
    length: int
    minor: int
    whole: int
    style: int
    metre: int
    parts: Int[np.ndarray, "time"]
    forms: Forms


class Cases(NamedTuple):
    row: ByCase
    length: ByCase
    minor: ByCase
    whole: ByCase
    style: ByCase
    metre: ByCase
    parts: Int[np.ndarray, "case time"]
    forms: Forms

    @classmethod
    def of(cls, readings: Sequence[Reading]) -> "Cases":
        forms = Forms.joined([reading.forms for reading in readings])
        counts = [reading.forms.count for reading in readings]
        parts = np.zeros((len(readings), forms.source.shape[1]), int)
        for padded, reading in zip(parts, readings):
            padded[: reading.length] = reading.parts
        numbers = np.array([numbers for *numbers, _, _ in readings])
        return cls._make([*numbers.repeat(counts, 0).T, parts.repeat(counts, 0), forms])

    @property
    def is_sounded(self) -> Bool[np.ndarray, "case time"]:
        return np.arange(self.parts.shape[1]) < self.length[:, None]
