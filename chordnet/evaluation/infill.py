"""The paper's measure of generalisation: the likelihood of 8-slot blocks, given the rest."""

import math
from collections.abc import Sequence
from itertools import batched, groupby
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.display.progress import progress
from chordnet.errors import ChordnetError, Unsupported
from chordnet.models.protocol import ProgressionModel
from chordnet.models.vocabulary import Encoded
from chordnet.theory.chord import Chord
from chordnet.theory.corpus import Corpus, Tune
from chordnet.theory.progression import Metre

WINDOW, BLOCK = 32, 8
_WHOLE_TUNES_AT_ONCE = 8
_ENDINGS_AT_ONCE = 64
Figures = dict[str, Any]


class Scores(NamedTuple):
    """For each row, in nats: the mean of -ln P(block | the rest), and -ln P(row) over its length.

    The first is NaN for a model that cannot give it exactly.
    """

    infill_nll: Float[Tensor, "batch"]
    nll_per_slot: Float[Tensor, "batch"]

    def means(self) -> dict[str, float | None]:
        infill = None if self.infill_nll.isnan().all() else float(self.infill_nll.mean())
        return {"infill_nll": infill, "nll_per_slot": float(self.nll_per_slot.mean())}


def standard_error(values: Tensor) -> float | None:
    if len(values) < 2 or values.isnan().any():
        return None
    return float(values.std() / math.sqrt(len(values)))


@torch.no_grad()
def score(model: ProgressionModel, rows: Encoded) -> Scores:
    nll_per_slot = -model(rows).cpu().double() / rows.lengths
    try:
        by_block = model.block_log_probs(rows, BLOCK).cpu().double()
    except Unsupported:
        return Scores(torch.full_like(nll_per_slot, math.nan), nll_per_slot)
    blocks = rows.lengths.clamp_min(BLOCK) / BLOCK
    return Scores(-by_block.sum(1) / blocks, nll_per_slot)


def _encoded(model: ProgressionModel, rows: Sequence[Sequence[Chord]], families: bool) -> Encoded:
    """With ``families``, a label counts as all the model's chords of its family."""
    if not families:
        return model.vocabulary.encode(rows)
    members: dict[object, list] = {}
    for chord in model.vocabulary:
        members.setdefault(chord.simplified().sound, []).append(chord)
    return model.vocabulary.encode([[members.get(chord.simplified().sound, chord) for chord in row] for row in rows])


def last_slots(model: ProgressionModel, tunes: Sequence[Tune], families: bool = False) -> Encoded:
    """Encode each tune's last 32 slots."""
    size = model.slots_per_bar
    return _encoded(model, [tune.excerpts(max(1, WINDOW // size), None, size)[0] for tune in tunes], families)


def whole_tunes(model: ProgressionModel, tunes: Sequence[Tune], families: bool = False) -> Encoded:
    return _encoded(model, [tune.progression.slots(model.slots_per_bar) for tune in tunes], families)


def _takes(model: ProgressionModel, metre: Metre) -> bool:
    return model.learns_whole_tunes or metre.slots == model.metre.slots


def _in_metre(model: ProgressionModel, metre: Metre) -> ProgressionModel:
    return model.for_metre(metre) if model.learns_whole_tunes else model


def _metre_of(tune: Tune) -> Metre:
    return tune.progression.metre


def _chosen(models: Sequence[ProgressionModel], corpus: Corpus, split: str | None) -> tuple[list[Tune], Figures]:
    """Return the tunes of a split that all the models take, in order of metre and length, and what they are."""
    split = split or ("test" if any(tune.split for tune in corpus.tunes) else "all")
    in_split = [tune for tune in corpus.tunes if split in ("all", tune.split)]
    tunes = [tune for tune in in_split if all(_takes(model, _metre_of(tune)) for model in models)]
    if not tunes:
        metres = " and ".join(sorted({str(model.metre) for model in models if not model.learns_whole_tunes}))
        raise ChordnetError(
            f"there are no {split} tunes" + (f" in a metre like the model's {metres}" if metres else "")
        )
    tunes.sort(key=lambda tune: (_metre_of(tune), len(tune.progression.bars)))
    return tunes, {"split": split, "tunes": len(tunes), "tunes_in_other_metres": len(in_split) - len(tunes)}


def _scores(model: ProgressionModel, tunes: Sequence[Tune], families: bool, whole: bool) -> Scores:
    encode = whole_tunes if whole else last_slots
    size = _WHOLE_TUNES_AT_ONCE if whole else _ENDINGS_AT_ONCE
    batches = [batch for _, alike in groupby(tunes, _metre_of) for batch in batched(alike, size, strict=False)]
    by_batch = []
    for batch in progress(batches, "Scoring whole tunes" if whole else "Scoring endings"):
        view = _in_metre(model, _metre_of(batch[0]))
        by_batch.append(score(view, encode(view, batch, families)))
    return Scores(*map(torch.cat, zip(*by_batch)))


def _by_extent(model: ProgressionModel, tunes: Sequence[Tune], families: bool, endings_only: bool) -> dict[str, Scores]:
    """Return the scores under the prefix that their figures have."""
    extents = {"": False} if endings_only else {"whole_": True, "": False}
    return {prefix: _scores(model, tunes, families, whole) for prefix, whole in extents.items()}


def _figures(by_extent: dict[str, Scores]) -> Figures:
    figures: Figures = {}
    for prefix, scores in by_extent.items():
        figures |= {prefix + name: mean for name, mean in scores.means().items()}
        figures[f"{prefix}infill_nll_standard_error"] = standard_error(scores.infill_nll)
    return figures


def evaluate(model: ProgressionModel, corpus: Corpus, split: str | None = None, endings_only: bool = False) -> Figures:
    """Score one split: by default the test tunes, or all of them where the corpus has no splits.

    ``chordnet.reading.read_corpus(path)`` gives a corpus.
    """
    (figures,) = compare([model], corpus, split, endings_only)
    return figures


def _differences(own: dict[str, Scores], first: dict[str, Scores]) -> Figures:
    """Tunes differ far more than models do, so the differences are taken tune by tune."""
    figures: Figures = {}
    for prefix, scores in own.items():
        differences = Scores(*(values - others for values, others in zip(scores, first[prefix])))
        for name, mean in differences.means().items():
            figures[f"{prefix}{name}_difference"] = mean
            figures[f"{prefix}{name}_difference_standard_error"] = standard_error(getattr(differences, name))
    return figures


def compare(
    models: Sequence[ProgressionModel], corpus: Corpus, split: str | None = None, endings_only: bool = False
) -> list[Figures]:
    """Return each model's figures on the same tunes, and for all but the first their differences from its.

    A model with more chords to choose from would pay for that, so unless all have the same, they name families.
    """
    tunes, facts = _chosen(models, corpus, split)
    for metre in set(map(_metre_of, tunes)):
        if len({_in_metre(model, metre).slots_per_bar for model in models}) > 1:
            raise ChordnetError(f"the models cut a bar of {metre} into different slots, so they cannot be compared")
    vocabularies = {frozenset(chord.sound for chord in model.vocabulary) for model in models}
    families = corpus.families or len(vocabularies) > 1
    first, *others = (_by_extent(model, tunes, families, endings_only) for model in models)
    return [_figures(first) | facts, *(_figures(own) | _differences(own, first) | facts for own in others)]
