"""Put chords under a melody: the most probable ones or, with -n or --seed, samples."""

import argparse

from chordnet.cli import common


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("melody", help="a MIDI, MusicXML or ABC file")
    common.model_options(parser)
    common.drawing_options(parser, n=None)


def run(options: argparse.Namespace) -> None:
    from chordnet import api

    melody = api.read_melody(options.melody)
    versions = api.harmonize(melody, common.load(options), options.n, key=options.key, seed=options.seed)
    common.emit(options, versions, options.melody, melody)
