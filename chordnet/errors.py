"""The error that bad input raises, and the warning that doubtful input does."""

import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_LINE = 900


def _shortened(message: str) -> str:
    """A message that quotes a whole file still begins with the place, and ends with the cause."""
    return message if len(message) <= _LONGEST_LINE else f"{message[:300]} ... {message[-200:]}"


class ChordnetError(ValueError):
    """Something that the user can put right. The message is one line, and names the cause."""

    def __str__(self) -> str:
        return _shortened(super().__str__())


class Unsupported(ChordnetError):
    """A request that this kind of model cannot meet exactly."""


class Stopped(KeyboardInterrupt):
    """Ctrl-C, or a SIGTERM, ended a run."""

    def __init__(self, signal_number: int, advice: str = "") -> None:
        super().__init__(signal_number, advice)
        self.signal_number = signal_number
        self.advice = advice

    def __str__(self) -> str:
        cause = "Ctrl-C" if self.signal_number == signal.SIGINT else "SIGTERM"
        return "; ".join(filter(None, [f"stopped by {cause}", self.advice]))


class ChordnetWarning(UserWarning):
    """Something that the user should know about how their input was read."""


def remark(message: str) -> None:
    warnings.warn(_shortened(message), ChordnetWarning, stacklevel=3)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put ``place``, such as a file or a line, before the message of a ChordnetError raised inside."""
    try:
        yield
    except ChordnetError as error:
        if place is None:
            raise
        raise ChordnetError(f"{place}: {error}") from error
