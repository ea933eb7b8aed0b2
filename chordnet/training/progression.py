"""Fitting a progression model: its tables on the training tunes, and λ and ρ on the held-out ones.

Level 3 is a free table that can absorb any substitution, so the training likelihood would drive λ to infinity.
Substitution is smoothing, and only tunes that the tables have not seen can say how much is needed.
"""

from collections.abc import Sequence
from typing import Any

import torch
from omegaconf import DictConfig
from torch import Tensor, nn

from chordnet import checkpoint
from chordnet.errors import ChordnetError
from chordnet.evaluation import infill
from chordnet.progression import em
from chordnet.progression.model import ProgressionModel
from chordnet.progression.vocabulary import Encoded
from chordnet.training.run import MONITORED, Run, plain, say
from chordnet.training.task import Task
from chordnet.training.tunes import Tunes, started


class ProgressionTask(Task):
    def __init__(
        self, model: ProgressionModel, train: Encoded, validation: Encoded, minor: Tensor, config: DictConfig
    ) -> None:
        super().__init__(model, len(train), config)
        self.rows, self.held_out, self.minor = train, validation, minor
        self.slots = float(train.lengths.float().mean())

    def smoothing(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.model.substitution.parameters() if parameter.requires_grad]

    def trained(self) -> list[nn.Parameter]:
        return [value for name, value in self.model.named_parameters() if not name.startswith("substitution.")]

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        outer = torch.optim.Adam(self.model.substitution.parameters(), self.options["substitution_lr"], (0.5, 0.9))
        return [*super().configure_optimizers(), outer]

    def loss(self, indices: Tensor) -> Tensor:
        log_prior = self.model.log_prior() * len(indices) / self.examples
        return -(self.model.joint(self.rows[indices], self.minor[indices]).sum() + log_prior) / self.slots

    def count(self, indices: Tensor) -> Sequence[Tensor]:
        total, counts = em.expectation([self.model], [self.rows[indices]])
        return -total[0] / self.slots, *counts

    def maximise(self, counts: Sequence[Tensor]) -> None:
        em.maximisation([self.model], counts)

    def _held_out_loss(self) -> Tensor:
        return -self.model(self.held_out).sum() / self.held_out.lengths.sum()

    def validate(self) -> dict[str, float]:
        if smoothing := self.smoothing():
            for parameter, gradient in zip(smoothing, torch.autograd.grad(self._held_out_loss(), smoothing)):
                parameter.grad = gradient
            self.trainer.optimizers[1].step()
        with torch.no_grad():
            return {MONITORED: float(self._held_out_loss()), **substitution_figures(self.model)}


def substitution_figures(model: ProgressionModel) -> dict[str, float]:
    return {"lam": model.substitution.lam.item(), "rho": model.substitution.rho.item()}


def _continued(name: str) -> ProgressionModel:
    model = checkpoint.load(name)
    if not isinstance(model, ProgressionModel):
        raise ChordnetError(f"{name} is a recogniser; add model=crf to go on training it")
    for label, parameter in model.named_parameters():
        parameter.requires_grad = not label.startswith("substitution.")
    return model


def main(run: Run) -> dict[str, Any]:
    config = run.config
    tunes = Tunes.select(config.data, config.seed)
    excerpts = tunes.excerpts(tunes.train)
    model = (
        _continued(config.start_from)
        if config.start_from
        else tunes.build(plain(config.model), tunes.vocabulary(excerpts))
    )
    train, validation = model.vocabulary.encode(excerpts), model.vocabulary.encode(tunes.excerpts(tunes.validation))
    minor = torch.tensor([tune.progression.tonality.minor for tune in tunes.train for _ in tunes.excerpts_of(tune)])
    say(f"{len(tunes.train)} tunes to train on, {len(tunes.validation)} held out, {len(model.vocabulary)} chords")
    best = run.fit(
        ProgressionTask(model if config.start_from else started(model, train), train, validation, minor, config)
    )
    scores = infill.score(best, infill.last_slots(best, tunes.validation))
    return {
        "split": "validation",
        "infill_nll": float(scores.infill_nll.mean()),
        "nll_per_slot": float(scores.nll_per_slot.mean()),
        **substitution_figures(best),
        "train_tunes": len(tunes.train),
        "validation_tunes": len(tunes.validation),
    }
