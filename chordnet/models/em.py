"""Expectation-maximisation of the tables, for one model or for several of one shape at once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from chordnet.components import Model
from chordnet.errors import ChordnetError
from chordnet.inference.precision import full_precision
from chordnet.models.substitution import smoothing_parameters
from chordnet.models.table import Table
from chordnet.models.vocabulary import Encoded

if TYPE_CHECKING:
    from chordnet.models.latent import LatentModel


def check_trainable(model: Model) -> None:
    """Refuse a model with parameters that EM would leave as they are. λ and ρ have a fit of their own."""
    fitted = {*model.em_parameters()}
    if not fitted:
        raise ChordnetError(f"model={model.kind} has no M-step; use optimizer=gradient")
    fitted.update(smoothing_parameters(model).values())
    for name, parameter in model.named_parameters():
        if parameter.requires_grad and parameter not in fitted:
            raise ChordnetError(
                f"EM would leave {name} of {model.kind} untrained; use optimizer=gradient, or freeze it"
            )


def tables_of(models: Sequence[nn.Module]) -> list[Table]:
    """Return the tables that are not frozen."""
    modules = (module for model in models for module in model.modules())
    return [module for module in modules if isinstance(module, Table) and module.logits.requires_grad]


def expectation(models: Sequence["LatentModel"], rows: Sequence[Encoded]) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Return each model's total log-likelihood, and the expected counts of all the models' tables in turn.

    The counts of level 3 come out through the substitution table, unfolded by the chain rule.
    """
    tables = tables_of(models)
    try:
        for table in tables:
            table.counting = True
        with torch.enable_grad(), full_precision(models[0].device):
            scores = type(models[0]).together(models, rows)
            totals = torch.stack([row_scores.sum() for row_scores in scores])
            counts = torch.autograd.grad(totals.sum(), [table.logits for table in tables])
    finally:
        for table in tables:
            table.counting = False
    return totals.detach(), counts


def maximisation(models: Sequence["LatentModel"], counts: Sequence[Tensor]) -> None:
    for table, table_counts in zip(tables_of(models), counts, strict=True):
        table.maximise(table_counts)


def fit(models: Sequence["LatentModel"], rows: Sequence[Encoded], iterations: int) -> None:
    """Run EM at fixed λ and ρ."""
    for model in models:
        check_trainable(model)
    for _ in range(iterations):
        _, counts = expectation(models, rows)
        maximisation(models, counts)
