"""The usual task: fit one model, or fine-tune one, and report on the validation data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch

from chordnet import checkpoint
from chordnet.errors import ChordnetError, Stopped
from chordnet.evaluation import infill
from chordnet.models import ProgressionModel
from chordnet.models.tunes import TuneModel
from chordnet.recognition import Recogniser
from chordnet.recognition.paper import Stacked
from chordnet.theory import labels
from chordnet.training import optimisers, stacking
from chordnet.training.feature_cache import Track
from chordnet.training.freezing import freeze
from chordnet.training.processes import say
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import AudioData, Stacking
from chordnet.training.targets import build_model
from chordnet.training.tracks import TrackData, Tracks
from chordnet.training.tunes import ExcerptData, Tunes


def _announce(before: Metrics) -> None:
    say("before: " + ", ".join(f"{name} {value:.3f}" for name, value in before.items() if value is not None))


def _is_unchanged(run: Run) -> bool:
    start, best = (checkpoint.load(model).state_dict() for model in (run.config.start_from, run.folder.model))
    return all(torch.equal(start[name], best[name]) for name in start)


def _report(run: Run, before: Metrics, after: Metrics) -> Metrics:
    if before and _is_unchanged(run):
        say("no epoch did better than the starting model, which is what the folder holds")
    earlier = {f"{name}_before": value for name, value in before.items()}
    return {"split": "validation", **earlier, **after, "validation_loss": run.best_loss}


def tune_scores(model: ProgressionModel, tunes: Tunes) -> Metrics:
    learner = model.for_metre(tunes.metre)
    in_metre = [tune for tune in tunes.validation if tune.progression.metre.slots == tunes.metre.slots]
    return infill.score(learner, infill.last_slots(learner, in_metre or tunes.validation)).means()


def _continued(run: Run, tunes: Tunes) -> ProgressionModel:
    model = checkpoint.load_trainable(run.config.start_from)
    slots_per_bar = model.for_metre(tunes.metre).slots_per_bar
    if tunes.settings.slots_per_bar not in (None, slots_per_bar):
        raise ChordnetError(
            f"{run.config.start_from} has {slots_per_bar} slots to a bar, and cannot take another number"
        )
    if not model.learns_whole_tunes:
        tunes.settings = replace(tunes.settings, slots_per_bar=slots_per_bar)
    run.refuse_if_given("data.min_count", "the starting model has its vocabulary")
    return model


def fit_progressions(run: Run) -> Metrics:
    config = run.config
    tunes = Tunes.select(config.data, config.seed)
    if tunes.marks_validation:
        run.refuse_if_given("data.validation", "the data marks its validation tunes")
    model = _continued(run, tunes) if config.start_from else tunes.build(config.model, tunes.vocabulary())
    learner = model if model.learns_whole_tunes else model.for_metre(tunes.metre)
    train = tunes.excerpts(tunes.train, learner.vocabulary)
    validation = tunes.excerpts(tunes.validation, learner.vocabulary)
    say(f"{len(tunes.train)} tunes to train on, {len(tunes.validation)} held out, {len(model.vocabulary)} chords")
    before = {}
    if config.start_from:
        before = tune_scores(model.eval(), tunes)
        _announce(before)
    else:
        model.prepare(train, tunes.train)
    freeze(model, config.freeze)
    best = run.fit(model, ExcerptData(train, validation, config), learner)
    if config.start_from and run.leads and isinstance(best, TuneModel) and not _is_unchanged(run):
        best.admit_changes(train)
        checkpoint.write(best, run.folder.model)
    return {
        **_report(run, before, tune_scores(best, tunes)),
        **optimisers.smoothing_figures(best.for_metre(tunes.metre)),
        "train_tunes": len(tunes.train),
        "validation_tunes": len(tunes.validation),
    }


@torch.no_grad()
def _frame_scores(model: Recogniser, tracks: Tracks, held_out: Sequence[Track]) -> Metrics:
    """Return the share of the labelled frames that are named right, in each vocabulary."""
    trained_on = labels.chords(model.vocabularies[-1])
    coarser = {
        vocabulary: torch.tensor([*(labels.index(chord, vocabulary) for chord in trained_on), labels.UNKNOWN])
        for vocabulary in model.vocabularies
    }
    right: Counter[str] = Counter()
    judged: Counter[str] = Counter()
    for track in held_out:
        batch = tracks.whole(track)
        for vocabulary, decoded in zip(coarser, model.decode_each(model.features_of(batch)[0], list(coarser))):
            truth = coarser[vocabulary][batch.labels[0]]
            right[vocabulary] += int((decoded.chords == truth).sum())
            judged[vocabulary] += int((truth != labels.UNKNOWN).sum())
    return {f"{name}_frames": right[name] / judged[name] if judged[name] else None for name in coarser}


def _check_suits(model: Recogniser, data: AudioData) -> None:
    if not data.labelled and not model.em_parameters():
        raise ChordnetError("only model=chroma and model=chm can learn without labels")
    if not data.labelled and isinstance(model, Stacked):
        raise ChordnetError("the decision tree of model=stacked needs labels")
    if data.equaliser and (model.trains_front_end or not model.front_end.can_vary):
        raise ChordnetError(f"data.equaliser would have no effect: {model.front_end.kind} cannot vary its features")


def fit_recogniser(run: Run) -> Metrics:
    config = run.config
    model = checkpoint.load_trainable(config.start_from) if config.start_from else build_model(config.model)
    freeze(model, config.freeze)
    _check_suits(model, config.data)
    checkpoint.check_savable(model)
    tracks = Tracks.select(model, config.data)
    if tracks.marks_validation:
        run.refuse_if_given("data.validation", "the data has a folder named validation")
    train, validation = tracks.divided(config.data.validation)
    say(f"{len(train)} tracks to train on, {len(validation)} held out")
    before = {}
    if config.start_from and run.leads:
        before = _frame_scores(checkpoint.load(config.start_from), tracks, validation)
        _announce(before)
    best = run.fit(model, TrackData(tracks, train, validation, config))
    if not run.leads:
        return {}
    if isinstance(best, Stacked):
        stacking.fit_tree(best, tracks, train, config.stacking or Stacking(), config.seed)
        checkpoint.write(best, run.folder.model)
    after = _frame_scores(best, tracks, validation)
    return {**_report(run, before, after), "train_tracks": len(train), "validation_tracks": len(validation)}


def main(run: Run) -> Metrics:
    try:
        return fit_recogniser(run) if isinstance(run.config.data, AudioData) else fit_progressions(run)
    except Stopped:
        if run.config.start_from and run.leads and not run.folder.model.exists():
            run.begin()
            checkpoint.write(checkpoint.load(run.config.start_from), run.folder.model)
        raise
