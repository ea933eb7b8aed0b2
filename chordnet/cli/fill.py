"""Fill the gaps in a chart: ? is any chord, D? any on D, ?m7 any minor seventh, {Dm7,F6} one of a list."""

import argparse

from chordnet.cli import common
from chordnet.errors import ChordnetError


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("chart", help='a file, or text such as "Dm7 G7 | ? | ? A7 | Cmaj7"')
    common.model_options(parser)
    parser.add_argument(
        "--top", type=int, nargs="?", const=5, help="list so many likeliest chords, in place of samples"
    )
    parser.add_argument("--temperature", type=float, default=1.0, help="below 1 is plainer, above 1 is stranger")
    common.drawing_options(parser)


def run(options: argparse.Namespace) -> None:
    from chordnet import api
    from chordnet.display import terminal

    chart, model, asked = (
        api.read(options.chart),
        common.load(options),
        {"key": options.key, "temperature": options.temperature},
    )
    if options.top is None:
        return common.emit(options, api.fill(chart, model, options.n, seed=options.seed, **asked), options.chart)
    if options.output:
        raise ChordnetError("--top lists chords, and has no progression to write with -o")
    found, key = api.likeliest(chart, model, options.top, **asked), str(api.Key.parse(options.key or chart.tonality))
    slots = [
        one._asdict() | {"candidates": [common.named(c) | {"probability": p} for c, p in one.candidates]}
        for one in found
    ]
    return common.report(
        options, lambda: {"key": key, "slots": slots}, lambda: f"key: {key}\n{terminal.choices(found)}"
    )
