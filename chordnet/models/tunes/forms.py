"""A form says, for each slot of a tune, that it is new or that it copies an earlier one."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

NEW = -1
# How faithful a copy is. The model learns how often the first two depart from their originals. The last never does.
CLOSE, LOOSE, LITERAL = range(3)
LAST_SLOTS = 4  # A copy is likeliest to depart near its end, so these are told apart.
SHORTEST_COPY = 4
BySlot = Int[np.ndarray, "form time"]


class Copy(NamedTuple):
    """These slots repeat those ``distance`` before them, ``shift`` semitones higher."""

    start: int
    stop: int
    distance: int
    shift: int = 0
    fidelity: int = CLOSE


Form = tuple[Copy, ...]


def cut_to(form: Form, time: int) -> Form:
    if not form or form[-1].stop <= time:
        return form
    return tuple(copy._replace(stop=min(copy.stop, time)) for copy in form if copy.start + SHORTEST_COPY <= time)


def delayed(form: Form, slots: int) -> Form:
    """Put new slots before a form, or with a negative number drop its first. What they were copied to is then new."""
    copies = (
        Copy(max(start + slots, distance), stop + slots, distance, *rest) for start, stop, distance, *rest in form
    )
    return tuple(copy for copy in copies if copy.stop - copy.start >= SHORTEST_COPY)


def stretched(form: Form, factor: Fraction) -> Form | None:
    """Return the form with every section so many times as long, unless that would put a copy off the bar lines."""
    if any(slots * factor % 2 for copy in form for slots in copy[:3]):
        return None
    return tuple(
        Copy(int(start * factor), int(stop * factor), int(distance * factor), shift, fidelity)
        for start, stop, distance, shift, fidelity in form
    )


def with_longer_bridge(form: Form, slots: int) -> Form | None:
    """Put more new slots before the last copy, or with a negative number fewer, if there is a bridge to take that."""
    *earlier, last = form
    bridge_start = earlier[-1].stop if earlier else 0
    has_bridge = min(last.start, last.start + slots + SHORTEST_COPY) - bridge_start >= 2 * SHORTEST_COPY
    if not has_bridge or last.stop - last.distance > min(last.start, last.start + slots):
        return None
    return (*earlier, last._replace(start=last.start + slots, stop=last.stop + slots, distance=last.distance + slots))


class Forms(NamedTuple):
    """Forms of one length, slot by slot. ``source`` is NEW or an earlier slot, and ``left`` counts to a copy's end."""

    log_prior: Float[np.ndarray, "form"]
    source: BySlot
    shift: BySlot
    fidelity: BySlot
    left: BySlot

    @classmethod
    def of(cls, weights: Mapping[Form, float], time: int) -> "Forms":
        source, shift, fidelity, left = np.zeros((4, len(weights), time), np.int16)
        source[:] = NEW
        slots = np.arange(time)
        for number, form in enumerate(weights):
            for copy in form:
                span = slice(copy.start, copy.stop)
                source[number, span] = slots[span] - copy.distance
                shift[number, span] = copy.shift
                fidelity[number, span] = copy.fidelity
                left[number, span] = copy.stop - 1 - slots[span]
        prior = np.array(list(weights.values()))
        return cls(np.log(prior / prior.sum()), source, shift, fidelity, left.clip(max=LAST_SLOTS))

    @classmethod
    def plain(cls, time: int) -> "Forms":
        return cls.of({(): 1.0}, time)

    @classmethod
    def joined(cls, parts: Sequence["Forms"]) -> "Forms":
        """Put sets of forms one after another. The shorter are padded with new slots."""
        time = max(part.source.shape[1] for part in parts)
        tables = np.zeros((4, sum(part.count for part in parts), time), int)
        tables[0] = NEW
        first = 0
        for part in parts:
            tables[:, first : first + part.count, : part.source.shape[1]] = part[1:]
            first += part.count
        return cls(np.concatenate([part.log_prior for part in parts]), *tables)

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.log_prior)

    def chosen(self, numbers: np.ndarray) -> "Forms":
        return Forms(*(table[numbers] for table in self))

    def weighed(self, share: float) -> "Forms":
        return self._replace(log_prior=self.log_prior + np.log(share))

    def literal(self) -> "Forms":
        return self._replace(fidelity=np.full_like(self.fidelity, LITERAL))

    def tied(self, ties: Sequence[int]) -> "Forms":
        """Return the forms in which each slot that is tied to an earlier one is a literal copy of it."""
        is_tied = np.array(ties) != NEW
        return self._replace(
            source=np.where(is_tied, ties, self.source),
            shift=np.where(is_tied, 0, self.shift),
            fidelity=np.where(is_tied, LITERAL, self.fidelity),
        )
