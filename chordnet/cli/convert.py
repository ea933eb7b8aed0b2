"""Turn a chart, a lead sheet, a MIDI performance or a label file into another format."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chordnet.cli import common, say


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="a file, a folder, an archive, or a chart as text")
    parser.add_argument("--key", help="transpose to this tonic")
    common.output_options(parser)


def _relabel(options: argparse.Namespace) -> bool:
    """Convert one kind of label file to another, if that is what is asked. Times then stay exact."""
    from chordnet import files, reading, writing

    suffixes = {Path(path).suffix.lower() for path in [options.source, *options.output]}
    if not options.output or options.key or not suffixes <= set(writing.TIMED):
        return False
    annotation = reading.read_annotation(options.source)
    for target in [writing.check_target(path, [options.source]) for path in options.output]:
        files.write(target, writing.timed_text(annotation, target.suffix.lower()))
    return True


def _read(source: str, tempo: float | None) -> tuple[list[Any], Sequence[tuple[str, str]]]:
    """Return the progressions, and the files that were skipped."""
    from chordnet import reading, writing
    from chordnet.formats import chart
    from chordnet.theory.timing import barred

    if Path(source).suffix.lower() in writing.TIMED and tempo is not None:
        return [barred(reading.read_annotation(source), tempo)], ()
    if not reading.names_a_file(source):
        return chart.read(source), ()
    corpus = reading.read_corpus(source, gaps=True)
    return [tune.progression for tune in corpus.tunes], corpus.skipped


def run(options: argparse.Namespace) -> int:
    from chordnet.display import terminal
    from chordnet.formats.progression_json import to_plain
    from chordnet.theory.key import Key

    if _relabel(options):
        return 0
    progressions, skipped = _read(options.source, options.tempo)
    for name, reason in skipped:
        say(f"skipped {name}: {reason}")
    if options.key:
        progressions = [progression.in_key(Key.parse(options.key)) for progression in progressions]
    several = len(progressions) > 1
    saved = common.save(options, progressions if several else progressions[0], options.source)
    if options.json or not options.output:
        common.report(
            options,
            lambda: (
                [to_plain(progression.complete()) for progression in saved] if several else to_plain(saved.complete())
            ),
            lambda: terminal.charts(saved if several else [saved], options.numerals),
        )
    return int(bool(skipped))
