"""The paper's measure of generalisation: the likelihood of 8-slot blocks, given the rest."""

import math
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.display.progress import progress
from chordnet.errors import ChordnetError, Unsupported
from chordnet.models.protocol import ProgressionModel
from chordnet.models.vocabulary import Encoded
from chordnet.theory.chord import Chord
from chordnet.theory.corpus import Corpus, Tune

WINDOW, BLOCK = 32, 8
_TUNES_AT_ONCE = 8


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
    members: dict[object, list] = {}
    for chord in model.vocabulary if families else ():
        members.setdefault(chord.simplified().sound, []).append(chord)
    return model.vocabulary.encode([[members.get(chord.sound, chord) for chord in row] for row in rows])


def last_slots(model: ProgressionModel, tunes: Sequence[Tune], families: bool = False) -> Encoded:
    """Encode each tune's last 32 slots."""
    size = model.slots_per_bar
    return _encoded(model, [tune.excerpts(max(1, WINDOW // size), None, size)[0] for tune in tunes], families)


def whole_tunes(model: ProgressionModel, tunes: Sequence[Tune], families: bool = False) -> Encoded:
    return _encoded(model, [tune.progression.slots(model.slots_per_bar) for tune in tunes], families)


def _whole_figures(model: ProgressionModel, tunes: Sequence[Tune], families: bool) -> dict[str, float | None]:
    by_length = sorted(tunes, key=lambda tune: len(tune.progression.bars))
    batches = progress(list(batched(by_length, _TUNES_AT_ONCE, strict=False)), "Scoring")
    by_batch = [score(model, whole_tunes(model, batch, families)) for batch in batches]
    scores = Scores(*map(torch.cat, zip(*by_batch)))
    figures = scores.means() | {"infill_nll_standard_error": standard_error(scores.infill_nll)}
    return {f"whole_{name}": figure for name, figure in figures.items()}


def evaluate(
    model: ProgressionModel, corpus: Corpus, split: str | None = None, endings_only: bool = False
) -> dict[str, object]:
    """Score one split: by default the test tunes, or all of them where the corpus has no splits."""
    split = split or ("test" if any(tune.split for tune in corpus.tunes) else "all")
    chosen = [tune for tune in corpus.tunes if split in ("all", tune.split)]
    tunes = [tune for tune in chosen if tune.progression.metre.slots == model.metre.slots]
    if not tunes:
        raise ChordnetError(f"there are no {split} tunes in a metre like the model's {model.metre}")
    endings = score(model, last_slots(model, tunes, corpus.families))
    return {
        **({} if endings_only else _whole_figures(model, tunes, corpus.families)),
        **endings.means(),
        "infill_nll_standard_error": standard_error(endings.infill_nll),
        "split": split,
        "tunes": len(tunes),
        "tunes_in_other_metres": len(chosen) - len(tunes),
    }
