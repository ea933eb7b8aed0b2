"""Score a progression model on charts, a recogniser on labelled audio, or label files against a reference."""

import argparse
from typing import Any

from chordnet.cli import common, say
from chordnet.errors import ChordnetError


def declare(parser: argparse.ArgumentParser) -> None:
    scored = parser.add_mutually_exclusive_group(required=True)
    scored.add_argument("--model", help="a shipped model's name, or a checkpoint")
    scored.add_argument("--estimates", metavar="PATH", help="label files to score against those of --data")
    parser.add_argument("--data", metavar="PATH", help="charts, labelled audio or MIDI, or reference label files")
    parser.add_argument(
        "--corpus",
        choices=["starter", "irb", "irb_benchmark", "billboard", "chorales", "jazz", "pop", "folk"],
        help="a named corpus",
    )
    parser.add_argument("--labels", metavar="PATH", help="where the audio's labels are, if not under --data")
    parser.add_argument(
        "--split", choices=["train", "validation", "test", "all"], help="default: test, where there are splits"
    )
    parser.add_argument(
        "--vocabulary", choices=["majmin", "sevenths", "full"], help="default: the recogniser's largest"
    )
    parser.add_argument(
        "--endings", action="store_true", help="score only the last 32 slots of tunes, which is quicker"
    )
    parser.add_argument("--plot", metavar="FILE", help="draw the confusion of chords, as .png, .svg or .pdf")
    common.device_option(parser)


def _progressions(options: argparse.Namespace, model: Any) -> dict[str, Any]:
    from chordnet.corpora.sources import open_corpus
    from chordnet.evaluation import infill

    if options.plot:
        raise ChordnetError("--plot is for recognisers")
    if not options.data and not options.corpus:
        say("no --data was given, so this scores the built-in starter set")
    corpus = open_corpus(options.corpus or "starter", options.data)
    for name, reason in corpus.skipped:
        say(f"skipped {name}: {reason}")
    metrics = infill.evaluate(model, corpus, options.split, options.endings)
    if metrics["infill_nll"] is None:
        say(f"a model of kind {model.kind} cannot score a block given the chords after it, so it has no infill_nll")
    return metrics


def _pair(options: argparse.Namespace, model: Any, recording: Any) -> tuple[Any, Any]:
    """Return the reference and the estimate. With --estimates, the "recording" is a file of reference labels."""
    from chordnet import reading, transcribing

    reference = recording.annotation if model else reading.read_annotation(recording.path)
    if not reference:
        raise ChordnetError("its reference labels nothing")
    if not model:
        return reference, recording.annotation
    return reference, transcribing.recognize(recording.path, model, vocabulary=options.vocabulary)


def _chords(options: argparse.Namespace, model: Any) -> dict[str, Any]:
    from chordnet import transcribing
    from chordnet.corpora import recordings
    from chordnet.display import plots
    from chordnet.display.progress import progress
    from chordnet.evaluation import chords, listening

    if not options.data:
        raise ChordnetError("give the labelled audio or the reference labels with --data")
    picture = options.plot and common.outputs(options, options.data).check(options.plot, plots.SUFFIXES)
    suffixes = transcribing.suffixes_for(model) if model else recordings.LABEL_SUFFIXES
    listed, skipped = recordings.find(options.data, options.estimates or options.labels, suffixes=suffixes)
    split = options.split or ("test" if any(recording.split == "test" for recording in listed) else "all")
    pairs = {}
    for recording in progress([recording for recording in listed if split in ("all", recording.split)], "Scoring"):
        try:
            pairs[recording.name] = _pair(options, model, recording)
        except (ChordnetError, OSError) as error:
            skipped.append(recordings.Skipped(recording.name, str(error)))
    for name, reason in skipped:
        say(f"skipped {name}: {reason}")
    if not pairs:
        raise ChordnetError(f"{options.data} has no {split} tracks that can be scored")
    if picture:
        names = [str(chord) for chord in chords.labels.chords("majmin")]
        plots.save(plots.confusion(chords.confusion(pairs), names), picture)
    return chords.summarise(pairs) | listening.summarise(pairs) | {"skipped": len(skipped)}


def run(options: argparse.Namespace) -> None:
    from chordnet.display import terminal
    from chordnet.models.protocol import ProgressionModel

    model = common.load(options) if options.model else None
    metrics = (_progressions if isinstance(model, ProgressionModel) else _chords)(options, model)
    common.report(options, lambda: metrics, lambda: terminal.figures(metrics))
