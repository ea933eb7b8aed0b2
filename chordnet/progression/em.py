"""Expectation-maximisation of the tables, for one model or for several of one shape at once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.progression.model import ProgressionModel
from chordnet.progression.vocabulary import Encoded


def expectation(models: Sequence[ProgressionModel], rows: Sequence[Encoded]) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Return each model's total log-likelihood, and the expected counts of all the models' tables in turn.

    The counts of level 3 come out through the substitution table, unfolded by the chain rule.
    """
    tables = [table for model in models for table in model.tables()]
    if not tables:
        raise ChordnetError(f"model={models[0].kind} has no M-step; use optimizer=gradient")
    try:
        for table in tables:
            table.counting = True
        with torch.enable_grad():
            totals = torch.stack([scores.sum() for scores in type(models[0]).together(models, rows)])
            counts = torch.autograd.grad(totals.sum(), [table.logits for table in tables])
    finally:
        for table in tables:
            table.counting = False
    return totals.detach(), counts


def maximisation(models: Sequence[ProgressionModel], counts: Sequence[Tensor]) -> None:
    for table, own in zip((table for model in models for table in model.tables()), counts, strict=True):
        table.maximise(own)


def fit(models: Sequence[ProgressionModel], rows: Sequence[Encoded], iterations: int) -> None:
    """Run EM at fixed λ and ρ."""
    for _ in range(iterations):
        maximisation(models, expectation(models, rows)[1])
