"""Put chords under a melody: the most probable ones or, with -n or --seed, samples."""

import argparse

from chordnet.cli import common


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("melody", help="a MIDI, MusicXML or ABC file")
    common.tune_option(parser)
    parser.add_argument("--model", help="jazz, folk, pop, chorale, or a checkpoint (default: the style that suits it)")
    common.device_option(parser)
    parser.add_argument("--key", help="the key, like Bb or F#m (default: as written, or inferred)")
    parser.add_argument("--replace", action="store_true", help="drop the chords that the file has")
    common.drawing_options(parser, n=None)


def run(options: argparse.Namespace) -> None:
    from chordnet import api

    melody = api.read_melody(options.melody, options.tune)
    model = common.load(options) if options.model else None
    asked = {"key": options.key, "seed": options.seed, "replace": options.replace, "device": options.device}
    common.emit(options, api.harmonize(melody, model, options.n, **asked), options.melody)
