"""Compose new tunes."""

import argparse

from chordnet.cli import common


def declare(parser: argparse.ArgumentParser) -> None:
    common.model_options(parser, key="the key, like Bb or F#m (default: C)")
    parser.add_argument("--bars", type=int, help="the length (default: 16, or 8 for each letter of a form)")
    parser.add_argument("--metre", "--meter", help="such as 2/4, 3/4, 4/4 or 6/8 (default: the model's)")
    parser.add_argument("--form", help="blues, song (verse, chorus and bridge), or letters like aaba and abac")
    parser.add_argument("--ending", choices=["tonic", "turnaround", "free"], default="tonic", help="default: tonic")
    parser.add_argument("--temperature", type=float, default=1.0, help="below 1 is plainer, above 1 is stranger")
    common.drawing_options(parser, style="swing, bossa, ballad and waltz shape the chords too; the rest only play them")


def run(options: argparse.Namespace) -> None:
    from chordnet import api
    from chordnet.composing.sampling import FEELS

    asked = {name: getattr(options, name) for name in ("bars", "key", "metre", "form", "ending", "temperature", "seed")}
    style = options.style if options.style in FEELS else None
    common.emit(options, api.sample(common.load(options), options.n, style=style, **asked))
