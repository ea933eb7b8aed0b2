"""A beat's place in its phrase, for Bach's phrases and for those of a new chorale, which are two bars long."""

from enum import IntEnum

BEATS = 4
_PHRASE = 2 * BEATS
_HELD_BEATS = 2


class Place(IntEnum):
    """Where a move arrives. The first four are the beats of a bar, for music whose phrases are not known."""

    FIRST_BEAT = 0
    SECOND_BEAT = 1
    THIRD_BEAT = 2
    FOURTH_BEAT = 3
    OPENING = 4
    STRONG = 5
    WEAK = 6
    THREE_TO_GO = 7
    TWO_TO_GO = 8
    ONE_TO_GO = 9
    CADENCE = 10
    CLOSE = 11  # The cadence of the last phrase.
    HELD = 12


IN_BAR = slice(Place.FIRST_BEAT, Place.OPENING)
IN_PHRASE = slice(Place.OPENING, None)


def phrase_places(in_bar: list[int], held: int, is_last: bool) -> list[Place]:
    """Return the places of a phrase's beats, given their places in the bar. Its last chord lasts ``held`` beats."""
    moving = in_bar[: len(in_bar) - held]
    approach = {1: Place.ONE_TO_GO, 2: Place.TWO_TO_GO, 3: Place.THREE_TO_GO}
    places = []
    for number, beat in enumerate(moving):
        by_accent = Place.WEAK if beat % 2 else Place.STRONG
        places.append(approach.get(len(moving) - number, by_accent) if number else Place.OPENING)
    return [*places, Place.CLOSE if is_last else Place.CADENCE, *[Place.HELD] * (held - 1)]


def piece_places(slots: int) -> list[Place]:
    """Return the place of each slot of a new piece. Its last phrase takes any slots that are left over."""
    phrases = max(1, slots // _PHRASE)
    lengths = [_PHRASE] * (phrases - 1) + [slots - _PHRASE * (phrases - 1)]
    places = []
    for number, length in enumerate(lengths, 1):
        in_bar = [slot % BEATS for slot in range(length)]
        places += phrase_places(in_bar, min(length, _HELD_BEATS), is_last=number == phrases)
    return places
