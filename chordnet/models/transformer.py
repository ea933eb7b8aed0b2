"""A Transformer over whole tunes. It is the benchmark's baseline, and the teacher of the jazz model.

It learns to predict a row in several orders, each of which leaves one block of 8 slots for last, so its infill
scores are properly normalised. Scores of whole rows, and samples, go from left to right. It is told a row's length.
"""

import math
from collections.abc import Iterator, Sequence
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
from chordnet.theory.chord import FAMILIES, Chord
from chordnet.theory.styles import METRES, STYLES, metre_number

BLOCK = 8
_REACH = 96  # Places and distances beyond this many slots are not told apart.
_PADDED_TO = 32  # Rows that round up to one multiple of this share their orders.
_FROM_LEFT = 0.3  # The share of batches that leave no block for last.
_ROOTS = 12
_UNKNOWN_MODE, _MAJOR = 0, 1
Cache = Float[Tensor, "key_or_value batch head slot size"]


class Context(NamedTuple):
    """What the network is told of each row. The tonic is in semitones, and the rest are as in ``Excerpts``."""

    length: Int[Tensor, "batch"]
    tonic: Int[Tensor, "batch"]
    mode: Int[Tensor, "batch"]
    whole: Int[Tensor, "batch"]
    style: Int[Tensor, "batch"]
    metre: Int[Tensor, "batch"]

    def of_rows(self, chosen: Tensor) -> "Context":
        return Context(*(values[chosen] for values in self))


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
        self.by_distance = nn.Parameter(torch.zeros(2 * _REACH + 1, heads))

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

    learns_whole_tunes = True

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
        self.period = _PADDED_TO
        self.qualities = len(qualities)
        self.no_chord = len(self.vocabulary) - 1
        self.nothing = len(self.vocabulary)  # What stands before the first slot, and after the last.
        self.heads = heads
        self.chord = nn.Embedding(self.nothing + 1, width)
        self.root = nn.Embedding(self.nothing // self.qualities + 1, width)
        self.quality = nn.Embedding(self.qualities, width)
        self.source = nn.Embedding(_REACH + 1, width)
        self.target = nn.Embedding(_REACH + 1, width)
        self.in_phrase = nn.Embedding(2 * BLOCK, width)
        self.remaining = nn.Embedding(_REACH + 1, width)
        self.key = nn.Embedding(3 * _ROOTS, width)
        self.kind_of_row = nn.Embedding(2 + len(STYLES) + len(METRES), width)
        for embedding in self.parameters():
            nn.init.normal_(embedding, std=0.1)
        self.layers = nn.ModuleList(Layer(width, heads, dropout) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(self.vocabulary)))

    @classmethod
    def from_config(cls, vocabulary: Any = None, **config: Any) -> Self:
        return cls(**config)

    def _context(self, lengths: Tensor) -> Context:
        lengths = to_device(lengths, self.device)
        mode = _UNKNOWN_MODE if self.minor is None else _MAJOR + self.minor
        known = (0, mode, int(self.whole), STYLES.index(self.style), metre_number(self.metre))
        return Context(lengths, *(torch.full_like(lengths, value) for value in known))

    def _of_rows(self, context: Context) -> Float[Tensor, "batch width"]:
        kinds = torch.stack([context.whole, 2 + context.style, 2 + len(STYLES) + context.metre])
        return self.key(context.tonic + _ROOTS * context.mode) + self.kind_of_row(kinds).sum(0)

    def _network(self, previous: Tensor, order: Tensor, context: Context, caches: Tensor | None = None) -> Tensor:
        """Predict the last slots of ``order``, given for each the chord that came before it in that order."""
        order = to_device(order, self.device)
        sources = functional.pad(order[:-1] + 1, (1, 0))
        new = slice(-previous.shape[1], None)
        targets = order[new]
        hidden = self.chord(previous) + self.root(previous // self.qualities) + self.quality(previous % self.qualities)
        places = self.source(sources[new].clamp_max(_REACH)) + self.target(targets.clamp_max(_REACH))
        hidden = hidden + places + self.in_phrase(targets % (2 * BLOCK))
        hidden = hidden + self.remaining((context.length[:, None] - targets).clamp(0, _REACH))
        hidden = hidden + self._of_rows(context)[:, None]
        distances = (targets[:, None] - sources).clamp(-_REACH, _REACH) + _REACH
        for number, layer in enumerate(self.layers):
            hidden = layer(hidden, distances, None if caches is None else caches[number])
        logits = self.head(hidden)
        return logits.log_softmax(-1, dtype=working_type(logits))

    def _in_order(self, chords: Tensor, order: Tensor, context: Context) -> Float[Tensor, "batch time chord"]:
        previous = functional.pad(chords[:, order[:-1]], (1, 0), value=self.nothing)
        return self._network(previous, order, context)

    def _scores(self, chords: Tensor, order: Tensor, context: Context) -> Float[Tensor, "batch time"]:
        """Return the log-probability of each slot, in that order, and 0 where there is nothing."""
        log_probs = self.at_temperature(self._in_order(chords, order, context))
        return functional.pad(log_probs, (0, 1)).gather(2, chords[:, order, None])[..., 0]

    def _by_length(self, chords: Tensor, lengths: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield which rows have about one length, and their chords, padded to it."""
        padded_lengths = (lengths + _PADDED_TO - 1) // _PADDED_TO * _PADDED_TO
        padded = functional.pad(chords, (0, _PADDED_TO), value=self.nothing)
        for time in padded_lengths.unique().tolist():
            chosen = to_device((padded_lengths == time).nonzero()[:, 0], self.device)
            yield chosen, padded[chosen, :time]

    def predict(self, chords: Tensor) -> Tensor:
        batch, time = chords.shape
        return self._in_order(chords, torch.arange(time), self._context(torch.full((batch,), time)))

    def forward(self, rows: Encoded) -> Float[Tensor, "batch"]:
        chords, known = self.known_chords(rows)
        in_turn = torch.arange(chords.shape[1])
        return self._scores(chords.where(known, self.nothing), in_turn, self._context(rows.lengths)).sum(1)

    def running_log_probs(self, slots: Sequence[Chord], stops: Sequence[int]) -> list[float]:
        rows = self.vocabulary.encode([slots])
        by_slot = self._scores(self.known_chords(rows)[0], torch.arange(len(slots)), self._context(rows.lengths))
        return by_slot[0].cumsum(0).cpu()[torch.tensor(stops) - 1].tolist()

    def first_memory(self, batch: int, time: int) -> tuple[Context, Tensor]:
        size = self.chord.embedding_dim // self.heads
        caches = self.chord.weight.new_empty(len(self.layers), 2, batch, self.heads, time, size)
        return self._context(torch.full((batch,), time)), caches

    def step(self, before: Tensor, memory: Any) -> tuple[Tensor, Any]:
        previous = functional.pad(before, (1, 0), value=self.nothing)[:, -1:]
        return self._network(previous, torch.arange(before.shape[1] + 1), *memory)[:, -1], memory

    def block_log_probs(self, rows: Encoded, size: int) -> Float[Tensor, "batch block"]:
        chords, known = self.known_chords(rows)
        if size != BLOCK or (known.sum(1).cpu() != rows.lengths).any():
            self.refuse(f"score other blocks than those of {BLOCK} slots, among known ones,")
        blocks = math.ceil(chords.shape[1] / BLOCK)
        scores = torch.zeros(len(rows), blocks, device=self.device)
        context = self._context(rows.lengths)
        for chosen, alike in self._by_length(chords.where(known, self.nothing), rows.lengths):
            time = alike.shape[1]
            for block in range(min(blocks, time // BLOCK)):
                by_slot = self._scores(alike, _order(time, BLOCK * block), context.of_rows(chosen))
                scores[chosen, block] = by_slot[:, -BLOCK:].sum(1).to(scores)
        return scores

    def loss(self, batch: Excerpts) -> Tensor:
        """Each row goes to a random key. Its mode, its style and whether it is whole are each told half the time."""
        chords, known = self.known_chords(batch.rows)
        tonic = torch.randint(_ROOTS, (len(batch),))
        told = torch.stack([_MAJOR + batch.minor, batch.whole, batch.style]) * torch.randint(2, (3, len(batch)))
        context = Context(*(to_device(values, self.device) for values in (batch.lengths, tonic, *told, batch.metre)))
        moved = (chords + self.qualities * context.tonic[:, None]) % self.no_chord
        chords = torch.where(chords == self.no_chord, chords, moved).where(known, self.nothing)

        losses = []
        for chosen, alike in self._by_length(chords, batch.lengths):
            time = alike.shape[1]
            is_from_left = bool(torch.rand(()) < _FROM_LEFT)
            last_block = time if is_from_left else BLOCK * int(torch.randint(time // BLOCK, ()))
            losses.append(-self._scores(alike, _order(time, last_block), context.of_rows(chosen)).sum())
        return torch.stack(losses).sum()
