"""Rank replacements for the chords of a chart, or reharmonise it."""

import argparse

from chordnet.cli import common
from chordnet.errors import ChordnetError


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("chart", help=common.CHART_HELP)
    common.tune_option(parser)
    common.model_options(parser)
    parser.add_argument("--bar", "--bars", type=_bars, help="only this bar, or bars such as 17-24, counted as played")
    parser.add_argument("--section", metavar="NAME", help="only this section, such as B, bridge or Chorus")
    parser.add_argument("--top", type=int, default=5, help="how many replacements for each chord (default: 5)")
    parser.add_argument("--amount", type=float, help="reharmonise the chart, changing this share of it, from 0 to 1")
    common.drawing_options(parser)


def _bars(text: str) -> range:
    first, _, last = text.replace("–", "-").partition("-")
    try:
        return range(int(first), int(last or first) + 1)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no bar or range of bars; write it like 5 or 17-24") from None


def run(options: argparse.Namespace) -> None:
    from chordnet import api
    from chordnet.display import terminal

    chart = api.read(options.chart, options.tune)
    model = common.load(options)
    asked = {"bar": options.bar, "section": options.section, "key": options.key}
    if options.amount is not None:
        versions = api.reharmonize(chart, model, options.n, amount=options.amount, seed=options.seed, **asked)
        return common.emit(options, versions, options.chart)
    if options.output:
        raise ChordnetError("-o writes a reharmonised chart, so it needs --amount")
    by_chord = api.substitutes(chart, model, options.top, **asked)
    key = str(api.Key.parse(options.key or chart.tonality))
    chords = [
        {
            "bar": bar,
            **common.named(chord),
            "substitutes": [other._asdict() | common.named(other.chord) for other in ranked],
        }
        for bar, chord, ranked in by_chord
    ]
    return common.report(
        options, lambda: {"key": key, "chords": chords}, lambda: f"key: {key}\n{terminal.substitutes(by_chord)}"
    )
