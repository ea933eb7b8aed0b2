"""What the chain is told of each new slot: where it stands in the tune and in its form, and what kind of tune it is."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from chordnet.models.tunes.cases import Cases
from chordnet.models.tunes.forms import NEW, BySlot
from chordnet.theory.sections import PARTS
from chordnet.theory.styles import METRES, STYLES

PERIOD = 32
_OPENING = 64  # Slots of a whole tune that have a place of their own.
_BEFORE_A_REPEAT = 4
_CLOSING = 8
# A row that is not known to be whole probably is if it is long. If it is short, it may come from anywhere in a tune.
_WHOLE, _LONG, _ENDING, _STRETCH = range(4)
_SIZES = {
    "mode": 2,
    "style": len(STYLES),
    "metre": len(METRES),
    "extent": 4,
    "in_period": PERIOD,
    "from_start": _OPENING + 3,
    "to_end": PERIOD + 1,
    "before_repeat": 2 * _BEFORE_A_REPEAT + 1,
    "closing": _CLOSING + 1,
    "part": len(PARTS),
    "in_part": 5,
}
FEATURES = sum(_SIZES.values())
_OFFSETS = np.cumsum([0, *_SIZES.values()])[:-1]


class Places(NamedTuple):
    """The distinct places, each with its features and its slot, and the number of each new slot's place."""

    features: Int[np.ndarray, "place feature"]
    slot: Int[np.ndarray, "place"]
    numbers: BySlot


def _before_repeat(source: BySlot) -> BySlot:
    """Count the slots up to the next copy, which a turnaround leads to. A return to the opening is told apart."""
    result = np.zeros_like(source)
    for ahead in range(_BEFORE_A_REPEAT, 0, -1):
        coming = source[:, ahead:]
        result[:, :-ahead] = np.where(coming == NEW, result[:, :-ahead], ahead + _BEFORE_A_REPEAT * (coming == 0))
    return result


def _closing(cases: Cases) -> BySlot:
    """Count from the end the slots that the tune ends with, which may be copies of earlier ones."""
    source = cases.forms.source
    result = np.zeros_like(source)
    for back in range(_CLOSING, 0, -1):
        case = np.flatnonzero(cases.length >= back)
        slot = cases.length[case] - back
        while len(case):
            result[case, slot] = back
            is_plain_copy = (source[case, slot] != NEW) & (cases.forms.shift[case, slot] == 0)
            slot = source[case, slot][is_plain_copy]
            case = case[is_plain_copy]
    return result


def _in_part(parts: BySlot) -> BySlot:
    """Mark the first two slots of a verse, a chorus or a bridge, and the last two."""
    padded = np.pad(parts, ((0, 0), (2, 2)))
    neighbours = (padded[:, 1:-3], padded[:, :-4], padded[:, 3:-1], padded[:, 4:])
    return np.select([other != parts for other in neighbours], [1, 2, 3, 4]) * (parts > 0)


def places_of(cases: Cases) -> Places:
    is_new = (cases.forms.source == NEW) & cases.is_sounded
    case, slot = np.nonzero(is_new)
    length = cases.length[case]
    extent = np.select([cases.whole[case] > 0, length > PERIOD, length == PERIOD], [_WHOLE, _LONG, _ENDING], _STRETCH)
    features = {
        "mode": cases.minor[case],
        "style": cases.style[case],
        "metre": cases.metre[case],
        "extent": extent,
        "in_period": slot % PERIOD,
        "from_start": np.where(extent <= _LONG, slot.clip(max=_OPENING), _OPENING + 1 + (slot == 0)),
        "to_end": (length - 1 - slot).clip(max=PERIOD),
        "before_repeat": _before_repeat(cases.forms.source)[is_new],
        "closing": _closing(cases)[is_new],
        "part": cases.parts[is_new],
        "in_part": _in_part(cases.parts)[is_new],
    }
    columns = [features[name] for name in _SIZES]
    packed = np.ravel_multi_index(columns, tuple(_SIZES.values()))
    _, firsts, inverse = np.unique(packed, return_index=True, return_inverse=True)
    numbers = np.zeros_like(cases.parts)
    numbers[is_new] = inverse
    return Places(np.stack([column[firsts] for column in columns], 1) + _OFFSETS, slot[firsts], numbers)
