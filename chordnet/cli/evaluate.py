"""Score a progression model on charts, a recogniser on labelled audio, or label files against a reference."""

import argparse
from typing import Any

from chordnet.cli import common, say
from chordnet.errors import ChordnetError


def declare(parser: argparse.ArgumentParser) -> None:
    scored = parser.add_mutually_exclusive_group(required=True)
    scored.add_argument("--model", action="append", help="a shipped model, a run or a checkpoint; repeat it to compare")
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


def _progressions(options: argparse.Namespace, models: list[Any]) -> list[dict[str, Any]]:
    from chordnet.corpora.sources import open_corpus
    from chordnet.evaluation import infill

    if options.plot:
        raise ChordnetError("--plot is for recognisers")
    if not options.data and not options.corpus:
        say("no --data was given, so this scores the built-in starter set")
    corpus = open_corpus(options.corpus or "starter", options.data)
    for name, reason in corpus.skipped:
        say(f"skipped {name}: {reason}")
    by_model = infill.compare(models, corpus, options.split, options.endings)
    for model, metrics in zip(models, by_model):
        if metrics["infill_nll"] is None:
            say(f"a model of kind {model.kind} cannot score a block given the chords after it, so it has no infill_nll")
    return by_model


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
    picture = options.plot and common.outputs(options, options.data, *(options.model or ())).check(
        options.plot, plots.SUFFIXES
    )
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
    from chordnet import checkpoint
    from chordnet.display import terminal
    from chordnet.models.protocol import ProgressionModel

    models = [checkpoint.load(name, options.device) for name in options.model or ()]
    are_progression_models = {isinstance(model, ProgressionModel) for model in models}
    if len(are_progression_models) > 1:
        raise ChordnetError("a progression model cannot be compared with a recogniser")
    if options.plot and len(models) > 1:
        raise ChordnetError("--plot draws one model's confusion")
    if any(are_progression_models):
        by_model = _progressions(options, models)
    else:
        by_model = [_chords(options, model) for model in models or [None]]
    if len(by_model) == 1:
        common.report(options, lambda: by_model[0], lambda: terminal.figures(by_model[0]))
    else:
        named = [{"model": name} | metrics for name, metrics in zip(options.model, by_model)]
        common.report(options, lambda: named, lambda: terminal.comparison(named))
