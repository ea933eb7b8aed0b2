"""The paper's measure of generalisation: the likelihood of 8-slot blocks, given the rest."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.corpora.corpus import Corpus, Tune
from chordnet.errors import ChordnetError
from chordnet.progression.model import ProgressionModel
from chordnet.progression.vocabulary import Encoded, Slot

WINDOW, BLOCK = 32, 8


class Scores(NamedTuple):
    """For each row, in nats: the mean of -ln P(block | the rest), and -ln P(row) over its length."""

    infill_nll: Float[Tensor, "batch"]
    nll_per_slot: Float[Tensor, "batch"]


def standard_error(values: Tensor) -> float | None:
    return float(values.std() / math.sqrt(len(values))) if len(values) > 1 else None


@torch.no_grad()
def score(model: ProgressionModel, rows: Encoded) -> Scores:
    starts = range(0, rows.ids.shape[1], BLOCK)
    # A row's queries sit side by side, so that the tree computes the spans that they share only once.
    ids = torch.stack([rows.ids, *(rows.without(start, start + BLOCK).ids for start in starts)], 1)
    queries = Encoded(ids.flatten(0, 1), rows.lengths.repeat_interleave(ids.shape[1]), rows.sets, rows.outside)
    found = model(queries).cpu().double().view(len(rows), -1)
    blocks = rows.lengths.clamp_min(BLOCK) / BLOCK
    return Scores((found[:, 1:] - found[:, :1]).sum(1) / blocks, -found[:, 0] / rows.lengths)


def last_slots(model: ProgressionModel, tunes: Sequence[Tune], families: bool = False) -> Encoded:
    """Encode each tune's last 32 slots. With ``families``, a label counts as all the model's chords of its family."""
    size = model.slots_per_bar
    rows: Sequence[Sequence[Slot]] = [tune.excerpts(max(1, WINDOW // size), None, size)[0] for tune in tunes]
    if families:
        members: dict[object, list] = {}
        for chord in model.vocabulary:
            members.setdefault(chord.simplified().sound, []).append(chord)
        rows = [[members.get(chord.sound, chord) for chord in row] for row in rows]  # type: ignore[union-attr]
    return model.vocabulary.encode(rows)


def evaluate(model: ProgressionModel, corpus: Corpus, split: str | None = None) -> dict[str, object]:
    """Score one split: by default the test tunes, or all of them where the corpus has no splits."""
    split = split or ("test" if any(tune.split for tune in corpus.tunes) else "all")
    chosen = [tune for tune in corpus.tunes if split in ("all", tune.split)]
    tunes = [tune for tune in chosen if tune.progression.metre.slots == model.metre.slots]
    if not tunes:
        raise ChordnetError(f"there are no {split} tunes in a metre like the model's {model.metre}")
    scores = score(model, last_slots(model, tunes, corpus.families))
    return {
        "infill_nll": float(scores.infill_nll.mean()),
        "infill_nll_standard_error": standard_error(scores.infill_nll),
        "nll_per_slot": float(scores.nll_per_slot.mean()),
        "split": split,
        "tunes": len(tunes),
        "tunes_in_other_metres": len(chosen) - len(tunes),
    }
