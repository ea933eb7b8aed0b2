"""What a player would turn down in a new tune, and no weight on single slots can rule out."""

from collections.abc import Callable, Sequence

from jaxtyping import Bool, Int
from torch import Tensor

from chordnet.composing.blueprints import Blueprint
from chordnet.models.protocol import ProgressionModel, Passage

Judge = Callable[[Int[Tensor, "row time"]], Bool[Tensor, "row"]]


def judge(model: ProgressionModel, blueprint: Blueprint, spans: Sequence[Passage], ending: str) -> Judge | None:
    return None
