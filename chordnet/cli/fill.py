"""Fill the gaps in a chart: ? is any chord, D? any on D, ?m7 any m7, ?/B any over B, {Dm7,F6} one of a list."""

import argparse

from chordnet.cli import common
from chordnet.errors import ChordnetError


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("chart", help='a file, or text such as "Dm7 G7 | ? | ? A7 | Cmaj7"')
    common.tune_option(parser)
    common.model_options(parser)
    parser.add_argument(
        "--top", type=int, nargs="?", const=5, help="list so many likeliest chords, in place of samples"
    )
    parser.add_argument("--temperature", type=float, default=1.0, help="below 1 is plainer, above 1 is stranger")
    common.drawing_options(parser)


def run(options: argparse.Namespace) -> None:
    from chordnet import api
    from chordnet.display import terminal

    chart = api.read(options.chart, options.tune)
    model = common.load(options)
    asked = {"key": options.key, "temperature": options.temperature}
    if options.top is None:
        common.emit(options, api.fill(chart, model, options.n, seed=options.seed, **asked), options.chart)
        return
    if options.output:
        raise ChordnetError("--top lists chords, and has no progression to write with -o")
    choices = api.likeliest(chart, model, options.top, **asked)
    key = str(api.Key.parse(options.key or chart.tonality))
    slots = []
    for bar, beat, candidates in choices:
        listed = [common.named(chord) | {"probability": probability} for chord, probability in candidates]
        slots.append({"bar": bar, "beat": beat, "candidates": listed})
    common.report(options, lambda: {"key": key, "slots": slots}, lambda: f"key: {key}\n{terminal.choices(choices)}")
