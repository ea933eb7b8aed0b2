"""Turn a chart, a lead sheet, a MIDI performance or a label file into another format."""

import argparse

from chordnet.cli import common, say


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="a file, a folder, an archive, or a chart as text")
    parser.add_argument("--key", help="transpose to this tonic")
    common.output_options(parser)


def run(options: argparse.Namespace) -> int:
    from pathlib import Path

    from chordnet import writing
    from chordnet.corpora import reading
    from chordnet.display import terminal
    from chordnet.formats.progression_json import to_plain
    from chordnet.theory.key import Key
    from chordnet.theory.timing import barred

    skipped: tuple = ()
    source, suffixes = options.source, {Path(path).suffix.lower() for path in options.output}
    if Path(source).suffix.lower() in writing.TIMED and suffixes and suffixes <= set(writing.TIMED) and not options.key:
        annotation = reading.read_annotation(source)  # Times stay exact, as they need not go through bars.
        for target in [writing.check_target(path, [source]) for path in options.output]:
            writing.files.write(target, writing.timed_text(annotation, target.suffix.lower()))
        return 0
    if Path(source).suffix.lower() in writing.TIMED and options.tempo is not None:
        found = [barred(reading.read_annotation(source), options.tempo)]
    elif reading.names_a_file(source):
        corpus = reading.read_corpus(source, gaps=True)
        found, skipped = [tune.progression for tune in corpus.tunes], corpus.skipped
    else:
        found = reading.chart.read(source)
    for name, reason in skipped:
        say(f"skipped {name}: {reason}")
    found = [progression.in_key(Key.parse(options.key)) for progression in found] if options.key else found
    saved = common.save(options, found if len(found) > 1 else found[0], source)
    every = saved if isinstance(saved, list) else [saved]
    if options.json or not options.output:
        common.report(
            options,
            lambda: [to_plain(one.complete()) for one in every] if len(every) > 1 else to_plain(saved.complete()),
            lambda: terminal.charts(every, options.numerals),
        )
    return int(bool(skipped))
