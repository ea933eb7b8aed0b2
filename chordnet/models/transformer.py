"""A Transformer over windows of 32 slots. It is the benchmark's baseline, and the teacher of the jazz model.

It learns to predict a window in several orders, each of which leaves one block of 8 slots for last, so its infill
scores are properly normalised. Scores of whole rows, and samples, go from left to right.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from chordnet.components import check_sizes
from chordnet.errors import ChordnetError
from chordnet.inference.precision import to_device, working_type
from chordnet.models.autoregressive import Autoregressive
from chordnet.models.protocol import Excerpts
from chordnet.models.vocabulary import Encoded, Vocabulary
from chordnet.theory.chord import FAMILIES

WINDOW, BLOCK = 32, 8
_HOP = WINDOW // 2  # A longer row is predicted in the second halves of overlapping windows.
_ROOTS = 12
_UNKNOWN_MODE, _MAJOR = 0, 1
Cache = Float[Tensor, "key_or_value batch head slot size"]


class Context(NamedTuple):
    """What the network is told of each row: its tonic in semitones, its mode, and whether it ends its tune."""

    tonic: Int[Tensor, "batch"]
    mode: Int[Tensor, "batch"]
    final: Int[Tensor, "batch"]


def _order(time: int, last_block: int) -> Int[Tensor, "time"]:
    """Return the slots from left to right, but with the block that begins at ``last_block`` at the end."""
    slots = torch.arange(time)
    in_block = (slots >= last_block) & (slots < last_block + BLOCK)
    return torch.cat([slots[~in_block], slots[in_block]])


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))
        widened = [nn.Linear(width, 3 * width), nn.GELU(), nn.Linear(3 * width, width)]
        self.feed = nn.Sequential(nn.LayerNorm(width), *widened, nn.Dropout(dropout))
        self.by_distance = nn.Parameter(torch.zeros(2 * WINDOW + 1, heads))

    def forward(self, hidden: Tensor, distances: Int[Tensor, "new seen"], cache: Cache | None) -> Tensor:
        """``cache`` holds the keys and values of the slots that came before the new ones."""
        new, seen = distances.shape
        query, key, value = self.attend(hidden).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if cache is not None:
            cache[0, :, :, seen - new : seen] = key
            cache[1, :, :, seen - new : seen] = value
            key, value = cache[:, :, :, :seen].to(query.dtype)
        future = hidden.new_full((new, seen), -math.inf).triu(1 + seen - new)
        bias = 8 * self.by_distance[distances].permute(2, 0, 1) + future
        heard = functional.scaled_dot_product_attention(query, key, value, bias[None].to(query.dtype))
        hidden = hidden + self.merge(heard.transpose(1, 2).flatten(2))
        return hidden + self.feed(hidden)


class Transformer(Autoregressive):
    """The vocabulary is always the ``qualities`` on all roots, because training moves each row to a random key."""

    def __init__(
        self,
        width: int = 128,
        layers: int = 4,
        heads: int = 4,
        dropout: float = 0.1,
        qualities: Sequence[str] = FAMILIES,
        metre: str = "4/4",
        slots_per_bar: int | None = None,
    ) -> None:
        super().__init__(Vocabulary.on_all_roots(qualities), metre, slots_per_bar)
        check_sizes(width=width, layers=layers, heads=heads)
        if width % heads or not 0 <= dropout < 1:
            raise ChordnetError("the width must be a multiple of the heads, and dropout from 0 to under 1")
        self.period = WINDOW
        self.qualities = len(qualities)
        self.no_chord = len(self.vocabulary) - 1
        self.beginning = len(self.vocabulary)  # What the first slot is told of the chord before it.
        self.cache_shape = (heads, WINDOW, width // heads)
        self.chord = nn.Embedding(self.beginning + 1, width)
        self.root = nn.Embedding(self.beginning // self.qualities + 1, width)
        self.quality = nn.Embedding(self.qualities, width)
        self.source = nn.Embedding(WINDOW + 1, width)
        self.target = nn.Embedding(WINDOW, width)
        self.key = nn.Embedding(3 * _ROOTS, width)
        self.final = nn.Embedding(2, width)
        for embedding in self.parameters():
            nn.init.normal_(embedding, std=0.1)
        self.layers = nn.ModuleList(Layer(width, heads, dropout) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(self.vocabulary)))

    @classmethod
    def from_config(cls, vocabulary: Any = None, **config: Any) -> Self:
        return cls(**config)

    def _context(self, batch: int) -> Context:
        zeros = torch.zeros(batch, dtype=torch.long, device=self.device)
        mode = _UNKNOWN_MODE if self.minor is None else _MAJOR + self.minor
        return Context(zeros, zeros + mode, zeros + 1)

    def _network(self, previous: Tensor, order: Tensor, context: Context, caches: Tensor | None = None) -> Tensor:
        """Predict the last slots of ``order``, given for each the chord that came before it in that order."""
        order = to_device(order, self.device)
        sources = functional.pad(order[:-1] + 1, (1, 0))
        new = slice(-previous.shape[1], None)
        hidden = self.chord(previous) + self.root(previous // self.qualities) + self.quality(previous % self.qualities)
        hidden = hidden + self.source(sources[new]) + self.target(order[new])
        of_row = self.key(context.tonic + _ROOTS * context.mode) + self.final(context.final)
        hidden = hidden + of_row[:, None]
        distances = order[new, None] - sources + WINDOW
        for number, layer in enumerate(self.layers):
            hidden = layer(hidden, distances, None if caches is None else caches[number])
        logits = self.head(hidden)
        return logits.log_softmax(-1, dtype=working_type(logits))

    def _in_order(self, chords: Tensor, order: Tensor, context: Context) -> Float[Tensor, "batch time chord"]:
        previous = functional.pad(chords[:, order[:-1]], (1, 0), value=self.beginning)
        return self._network(previous, order, context)

    def _from_left(self, chords: Tensor, context: Context) -> Float[Tensor, "batch time chord"]:
        parts = []
        for start in range(0, max(1, chords.shape[1] - _HOP), _HOP):
            window = chords[:, start : start + WINDOW]
            log_probs = self._in_order(window, torch.arange(window.shape[1]), context)
            parts.append(log_probs[:, _HOP:] if start else log_probs)
        return torch.cat(parts, 1)

    def predict(self, chords: Tensor) -> Tensor:
        return self._from_left(chords, self._context(len(chords)))

    def step(self, before: Tensor, memory: Any) -> tuple[Tensor, Any]:
        batch, slot = before.shape
        start = max(0, slot // _HOP - 1) * _HOP
        previous = functional.pad(before[:, start:], (1, 0), value=self.beginning)
        if memory is None:
            memory = self.chord.weight.new_empty(len(self.layers), 2, batch, *self.cache_shape)
        elif not start or slot % _HOP:  # The window has not moved, so its cache holds.
            previous = previous[:, -1:]
        order = torch.arange(slot - start + 1)
        return self._network(previous, order, self._context(batch), memory)[:, -1], memory

    def block_log_probs(self, rows: Encoded, size: int) -> Float[Tensor, "batch block"]:
        chords, known = self.known_chords(rows)
        if size != BLOCK or chords.shape[1] > WINDOW or (known.sum(1).cpu() != rows.lengths).any():
            self.refuse(f"score other blocks than those of {BLOCK} slots, in up to {WINDOW} known ones,")
        scores = torch.zeros(len(rows), math.ceil(chords.shape[1] / BLOCK), device=self.device)
        for time in rows.lengths.unique().tolist():
            chosen = to_device(rows.lengths == time, self.device)
            for start in range(0, time, BLOCK):
                order = _order(time, start)
                log_probs = self._in_order(chords[chosen], order, self._context(int(chosen.sum())))
                of_chords = self.at_temperature(log_probs).gather(2, chords[chosen][:, order, None])
                scores[chosen, start // BLOCK] = of_chords[:, -min(BLOCK, time - start) :].sum((1, 2)).to(scores)
        return scores

    def loss(self, batch: Excerpts) -> Tensor:
        """Each row goes to a random key and is told its mode half the time. The batch takes a random order."""
        chords, known = self.known_chords(batch.rows)
        size, time = chords.shape
        tonic = torch.randint(_ROOTS, (size,))
        mode = (_MAJOR + batch.minor.long()) * torch.randint(2, (size,))
        context = Context(*(to_device(values, self.device) for values in (tonic, mode, batch.final.long())))
        moved = (chords + self.qualities * context.tonic[:, None]) % self.no_chord
        chords = torch.where(chords == self.no_chord, chords, moved)

        last_block = BLOCK * int(torch.randint(WINDOW // BLOCK + 1, ()))  # Two in five are from left to right.
        if time <= WINDOW and (batch.lengths == time).all():
            order = _order(time, last_block)
            log_probs = self._in_order(chords, order, context)
            chords = chords[:, order]
        else:
            log_probs = self._from_left(chords, context)
        return -log_probs.gather(2, chords[..., None])[..., 0].where(known, 0).sum()
