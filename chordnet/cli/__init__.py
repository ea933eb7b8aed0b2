"""The ``chordnet`` command. Each module here declares one command, and imports the heavy parts only to run it."""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from chordnet import __version__
from chordnet.errors import ChordnetError, ChordnetWarning, Stopped

COMMANDS = ("sample", "fill", "score", "substitutes", "harmonize", "recognize", "convert", "train", "evaluate")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def say(message: object) -> None:
    """Put one line on standard error."""
    print(f"chordnet: {' '.join(str(message).splitlines())}", file=sys.stderr)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="chordnet", description="Sample, complete and score chord progressions, and name the chords in audio."
    )
    parser.add_argument("--version", action="version", version=f"chordnet {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"chordnet.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.declare(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        command.set_defaults(run=module.run)
        if arguments and arguments[0] == name:  # Only a command's own parser lets options and overrides mix.
            return command.parse_intermixed_args(arguments[1:])
    return parser.parse_args(arguments)


def _skip_last_collection() -> None:
    """Collecting torch's objects takes longer than most commands do. But Triton, and a run's loggers, count on it."""
    if "triton" not in sys.modules and "lightning" not in sys.modules:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    options = _parse(sys.argv[1:] if arguments is None else arguments)
    # By default torch's threads spin as they wait, which doubles a run's time if another program has a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    atexit.register(_skip_last_collection)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ChordnetWarning)
            warnings.showwarning = lambda message, *_, **__: say(message)
            status = options.run(options) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Stopped as stop:
        say(stop)
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except ChordnetError as error:
        say(error)
    except OSError as error:
        say(f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError:
        say("out of memory")
    return 1
