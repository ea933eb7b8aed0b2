"""The options and the output that several commands share."""

import argparse
import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from chordnet.cli import say

CHART_HELP = 'a file, or text such as "Dm7 G7 | Cmaj7"'
OUTPUT_HELP = "write .mid, .wav, .musicxml, .txt, .json, .abc, .cho, .lab or a .png piano roll; may be repeated"


def device_option(parser: argparse.ArgumentParser) -> None:
    default = os.environ.get("CHORDNET_DEVICE", "cpu")
    parser.add_argument("--device", default=default, help="cpu, cuda, cuda:1, or auto (default: %(default)s)")


def model_options(
    parser: argparse.ArgumentParser, key: str = "the key, like Bb or F#m (default: as written, or inferred)"
) -> None:
    parser.add_argument("--model", default="jazz", help="jazz (default), pop, chorale, or a checkpoint")
    device_option(parser)
    parser.add_argument("--key", help=key)


def output_options(parser: argparse.ArgumentParser, required: bool = False) -> None:
    parser.add_argument(
        "-o", "--output", action="append", default=[], required=required, metavar="FILE", help=OUTPUT_HELP
    )
    parser.add_argument("--tempo", type=float, help="quarter notes a minute (default: as written, or 120)")
    parser.add_argument("--style", choices=["comping", "block"], help="how MIDI and WAV are played (default: comping)")
    parser.add_argument("--numerals", action="store_true", help="print Roman numerals")


def drawing_options(parser: argparse.ArgumentParser, n: int | None = 1) -> None:
    parser.add_argument("-n", type=int, default=n, help="how many samples")
    parser.add_argument("--seed", type=int, help="the same seed gives the same samples")
    output_options(parser)


def load(options: argparse.Namespace) -> Any:
    from chordnet import checkpoint

    return checkpoint.load(options.model, options.device)


def report(options: argparse.Namespace, plain: Callable[[], Any], text: Callable[[], str]) -> None:
    print(json.dumps(plain()) if options.json else text())


def named(chord: Any) -> dict[str, str]:
    from chordnet.theory.harte import write_harte

    return {"chord": write_harte(chord), "symbol": str(chord)}


def save(options: argparse.Namespace, result: Any, source: object = None, melody: Any = None) -> Any:
    """Write a progression, or a list of them, to each ``-o``, and return it with the tempo that was asked for."""
    from dataclasses import replace

    from chordnet import writing

    if options.tempo is not None:
        result = (
            [replace(p, tempo=options.tempo) for p in result]
            if isinstance(result, list)
            else replace(result, tempo=options.tempo)
        )
    for target in [writing.check_target(path, [source]) for path in options.output]:
        first, *rest = writing.write(result, target, options.style, melody, [source])
        say(f"wrote {first}" + (f" to {rest[-1]}" if rest else ""))
    return result


def emit(options: argparse.Namespace, progressions: Sequence[Any], source: object = None, melody: Any = None) -> None:
    from chordnet.display import terminal
    from chordnet.formats.progression_json import to_plain

    saved = save(options, list(progressions), source, melody)
    report(options, lambda: list(map(to_plain, saved)), lambda: terminal.charts(saved, options.numerals))
