"""How a run shows that it is getting on: a bar on a terminal of its own, and a line now and then in a log."""

import multiprocessing
import sys
import time
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Callback, RichProgressBar

from chordnet.training.processes import say

_SECONDS_BETWEEN_LINES = 30


class _Bar(RichProgressBar):
    def get_metrics(self, trainer: Trainer, pl_module: Any) -> dict[str, Any]:
        """Leave out the logger's version, which would push the losses onto more lines."""
        return {name.removesuffix("_loss"): loss for name, loss in trainer.progress_bar_metrics.items()}


class _Lines(Callback):
    def __init__(self, name: str) -> None:
        self.name = name
        self.last_line = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if time.monotonic() - self.last_line < _SECONDS_BETWEEN_LINES:
            return
        self.last_line = time.monotonic()
        losses = "".join(f", {name} {loss:.3f}" for name, loss in trainer.progress_bar_metrics.items())
        say(f"{self.name}: epoch {trainer.current_epoch + 1} of {trainer.max_epochs}{losses}")


def reporter(name: str) -> Callback:
    """The processes of a sweep share one terminal, where their bars would be drawn over each other."""
    has_terminal = sys.stderr.isatty() and multiprocessing.parent_process() is None
    return _Bar(console_kwargs={"stderr": True}) if has_terminal else _Lines(name)
