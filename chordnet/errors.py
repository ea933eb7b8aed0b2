"""The error that bad input raises, and the warning that doubtful input does."""

from collections.abc import Iterator
from contextlib import contextmanager


class ChordnetError(ValueError):
    """Something that the user can put right. The message is one line, and names the cause."""


class ChordnetWarning(UserWarning):
    """Something that the user should know about how their input was read."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put ``place``, such as a file or a line, before the message of a ChordnetError raised inside."""
    try:
        yield
    except ChordnetError as error:
        if place is None:
            raise
        raise ChordnetError(f"{place}: {error}") from error
