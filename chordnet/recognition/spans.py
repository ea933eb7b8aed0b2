"""A recording cut at its beats, with what was heard between each beat and the next."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.recognition.decoders.crf import groups_of


@cache
def _membership(vocabulary: str) -> Float[Tensor, "chord group"]:
    return torch.nn.functional.one_hot(groups_of("full", vocabulary)).float()


def grouped(probabilities: Float[Tensor, "*span chord"], vocabulary: str) -> Float[Tensor, "*span group"]:
    """Add up the probabilities of the full vocabulary's chords, by what a smaller vocabulary calls them."""
    if vocabulary == "full":
        return probabilities
    return probabilities @ _membership(vocabulary).to(probabilities)


def averaged(frames: Float[Tensor, "time value"], edges: np.ndarray, cuts: np.ndarray) -> Float[Tensor, "span value"]:
    """Return the mean between each two cuts. A frame that a cut falls in is shared."""
    corners = np.union1d(edges, cuts)
    frame, span = (torch.from_numpy(np.searchsorted(times, corners[:-1], "right") - 1) for times in (edges, cuts))
    shares = torch.from_numpy(np.diff(corners) / np.diff(cuts)[span.numpy()]).to(frames.dtype)
    pieces = frames.index_select(0, frame).mul_(shares[:, None])
    return frames.new_zeros(len(cuts) - 1, frames.shape[1]).index_add_(0, span, pieces)


class Spans(NamedTuple):
    """Span i runs from ``edges[i]`` to ``edges[i + 1]``. Each but the first starts on a beat."""

    edges: np.ndarray
    chords: Float[Tensor, "span chord"]
    chroma: Float[Tensor, "span 2 12"]
    silence: Float[Tensor, "span"]  # The share of it that is silent.
    downbeat_odds: Float[Tensor, "span"]  # As the network heard them, in logarithms.

    @property
    def seconds(self) -> Float[Tensor, "span"]:
        return torch.from_numpy(np.diff(self.edges)).to(self.chords.dtype)

    def transposed(self, semitones: int) -> "Spans":
        on_roots = self.chords[:, :-1].unflatten(1, (-1, 12)).roll(semitones, -1).flatten(1)
        return self._replace(
            chords=torch.cat([on_roots, self.chords[:, -1:]], 1), chroma=self.chroma.roll(semitones, -1)
        )

    def part(self, first: int, stop: int) -> "Spans":
        return Spans(self.edges[first : stop + 1], *(values[first:stop] for values in self[1:]))
