"""Dividing tunes so that near-duplicates never fall on two sides."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chordnet.errors import ChordnetError
from chordnet.theory.corpus import Tune

_COMPARED, _SHARED = 32, 22


def duplicate_groups(tunes: Sequence[Tune]) -> np.ndarray:
    """Number the tunes, giving one number to those that share 22 of their last 32 slots, directly or not."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    columns: dict[object, int] = {}
    cells = [
        (row, columns.setdefault((place, chord.simplified().sound), len(columns)))
        for row, tune in enumerate(tunes)
        for place, chord in enumerate(tune.slots[::-1][:_COMPARED])
    ]
    has = csr_array((np.ones(len(cells), np.int16), tuple(np.transpose(cells))))
    sizes = has.sum(1)
    pairs = []
    for start in range(0, len(tunes), 512):
        shared = (has[start : start + 512] @ has.T).toarray()
        near = _COMPARED * shared >= _SHARED * np.maximum(sizes[start : start + 512, None], sizes)
        pairs.append(np.argwhere(near) + np.array([start, 0]))
    edges = np.concatenate(pairs)
    return connected_components(csr_array((np.ones(len(edges)), tuple(edges.T))), directed=False)[1]


def folds(groups: Sequence[object] | np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return a fold for each item, with whole groups in each and the folds near one size."""
    _, group_of, sizes = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
    if not 2 <= count <= len(sizes):
        raise ChordnetError(f"{count} folds cannot be made from {len(sizes)} distinct pieces")
    order = np.random.default_rng(seed).permutation(len(sizes))
    fold_of, loads = np.zeros(len(sizes), int), np.zeros(count, int)
    for group in sorted(order, key=lambda group: -sizes[group]):
        fold_of[group] = loads.argmin()
        loads[fold_of[group]] += sizes[group]
    return fold_of[group_of]


def held_out(groups: Sequence[object] | np.ndarray, share: float) -> np.ndarray:
    """Mark about this share of the items, in whole groups. The choice is the same in every run."""
    distinct = len(set(groups))
    if not 0 < share <= 0.5:
        raise ChordnetError(f"the share held out must be above 0 and at most 0.5, not {share}")
    if distinct < 2:
        raise ChordnetError("training needs at least two distinct pieces, as one is held out")
    count = min(distinct, round(1 / share))
    return folds(groups, count, 0) == count - 1


def training_split(tunes: Sequence[Tune], share: float) -> tuple[list[Tune], list[Tune]]:
    """Return training and validation tunes, never test ones. Where none is marked, some are held out."""
    train = [tune for tune in tunes if tune.split in (None, "train")]
    validation = [tune for tune in tunes if tune.split == "validation"]
    if not train:
        raise ChordnetError("there are no tunes to train on")
    if validation:
        return train, validation
    marked = held_out(duplicate_groups(train), share)
    kept = [tune for tune, is_held_out in zip(train, marked) if not is_held_out]
    return kept, [replace(tune, split="validation") for tune, is_held_out in zip(train, marked) if is_held_out]
