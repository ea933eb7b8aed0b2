"""Ctrl-C and SIGTERM. During training they wait for the step to end, so that it can be saved."""

import multiprocessing
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from chordnet.errors import Stopped

Handler = Callable[[int, object], None]
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
received: list[int] = []


class Halt(Exception):
    """Leaves Lightning's loop. It would turn a KeyboardInterrupt into an exit."""


def _install(handler: Handler) -> dict:
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {number: signal.signal(number, handler) for number in _SIGNALS}


@contextmanager
def _handling(handler: Handler) -> Iterator[None]:
    earlier = _install(handler)
    try:
        yield
    finally:
        for number, earlier_handler in earlier.items():
            signal.signal(number, earlier_handler)


def _stop(number: int, frame: object) -> None:
    raise Stopped(number)


def _note(number: int, frame: object) -> None:
    """A second Ctrl-C does not wait."""
    if number == signal.SIGINT and number in received:
        raise Stopped(number)
    received.append(number)


def _note_and_pass_on(number: int, frame: object) -> None:
    _note(number, frame)
    for rank in multiprocessing.active_children():
        rank.terminate()


def at_once() -> AbstractContextManager[None]:
    return _handling(_stop)


def note_signals() -> None:
    """Take the signals back from Lightning, whose handler exits with status 0 and saves nothing."""
    _install(_note)


@contextmanager
def between_steps(spawns_ranks: bool) -> Iterator[None]:
    """Only note a signal inside, and raise Stopped afterwards, whatever else the signal has caused by then."""
    received.clear()
    try:
        with _handling(_note_and_pass_on if spawns_ranks else _note):
            yield
    except Halt:  # Perhaps another process had the signal.
        received.append(signal.SIGTERM)
    except Exception, SystemExit:
        if not received:
            raise
    if received:
        raise Stopped(received[0])
