"""A Transformer baseline for the progression benchmark, which is also the teacher of the jazz model.

It predicts slots in any of four orders, each of which ends with one 8-slot block, so its infill scores are
properly normalised. The last order is left to right, and serves for sampling.

    python scripts/transformer.py benchmark.jsonl teacher.pt
"""

import argparse
import json
import math
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from chordnet.corpora.corpus import Tune
from chordnet.corpora.reading import read_corpus
from chordnet.progression.vocabulary import Vocabulary
from chordnet.theory.chord import FAMILY_CHORDS

SLOTS, BLOCK, NO_CHORD, BEGIN = 32, 8, 96, 97
ORDERS = [
    torch.tensor([*range(at), *range(at + BLOCK, SLOTS), *range(at, at + BLOCK)]) for at in range(0, SLOTS, BLOCK)
]


class Windows(NamedTuple):
    chords: Tensor
    minor: Tensor
    final: Tensor  # Whether the window ends its tune.


def windows(tunes: list[Tune], hop: int | None = None) -> Windows:
    found = [
        (row, tune.progression.tonality.minor, not n) for tune in tunes for n, row in enumerate(tune.excerpts(16, hop))
    ]
    rows, minor, final = zip(*found)
    return Windows(Vocabulary(FAMILY_CHORDS).encode(rows).ids, torch.tensor(minor).long(), torch.tensor(final).long())


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))
        self.feed = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 3 * width),
            nn.GELU(),
            nn.Linear(3 * width, width),
            nn.Dropout(dropout),
        )
        self.by_distance = nn.Parameter(torch.zeros(2 * SLOTS + 1, heads))

    def forward(self, x: Tensor, distance: Tensor, cache: Tensor | None) -> Tensor:
        """``distance`` is [new slots, all slots so far]; ``cache`` holds the keys and values of the earlier ones."""
        new, seen = distance.shape
        query, key, value = self.attend(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if cache is not None:
            cache[0, :, :, seen - new : seen], cache[1, :, :, seen - new : seen] = key, value
            key, value = cache[:, :, :, :seen]
        bias = 8 * self.by_distance[distance].permute(2, 0, 1) + torch.full((new, seen), -math.inf).triu(1 + seen - new)
        x = x + self.merge(
            functional.scaled_dot_product_attention(query, key, value, bias[None]).transpose(1, 2).flatten(2)
        )
        return x + self.feed(x)


class Transformer(nn.Module):
    def __init__(self, width: int = 128, layers: int = 4, heads: int = 4, dropout: float = 0.1) -> None:
        super().__init__()
        self.chord, self.root, self.family = nn.Embedding(98, width), nn.Embedding(13, width), nn.Embedding(8, width)
        self.source, self.target = nn.Embedding(SLOTS + 1, width), nn.Embedding(SLOTS, width)
        self.tonic, self.final = nn.Embedding(12 * 3, width), nn.Embedding(2, width)
        for embedding in self.children():
            nn.init.normal_(embedding.weight, std=0.1)
        self.blocks = nn.ModuleList(Block(width, heads, dropout) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 97))
        self.cache_shape = (layers, 2, heads, width // heads)

    def forward(self, before: Tensor, order: Tensor, key: Tensor, final: Tensor, cache: Tensor | None = None) -> Tensor:
        """Predict the last slots of ``order``. ``key`` is the tonic, plus 12 if known to be major or 24 if minor."""
        source, new = functional.pad(order[:-1] + 1, (1, 0)), slice(-before.shape[1], None)
        x = self.chord(before) + self.root(before // 8) + self.family(before % 8)
        x = x + self.source(source[new]) + self.target(order[new]) + (self.tonic(key) + self.final(final))[:, None]
        for layer, block in enumerate(self.blocks):
            x = block(x, order[new, None] - source + SLOTS, None if cache is None else cache[layer])
        return self.head(x)

    def losses(self, chords: Tensor, order: Tensor, key: Tensor, final: Tensor) -> Tensor:
        before = functional.pad(chords[:, order[:-1]], (1, 0), value=BEGIN)
        return functional.cross_entropy(self(before, order, key, final).mT, chords[:, order], reduction="none")

    @torch.no_grad()
    def sample(self, key: Tensor, final: Tensor) -> Tensor:
        layers, _, heads, size = self.cache_shape
        cache, chords = torch.empty(layers, 2, len(key), heads, SLOTS, size), [torch.full((len(key), 1), BEGIN)]
        for slot in range(SLOTS):
            logits = self(chords[-1], ORDERS[-1][: slot + 1], key, final, cache)[:, 0]
            chords.append((logits.softmax(-1).cumsum(-1)[:, :-1] < torch.rand(len(key), 1)).sum(-1, keepdim=True))
        return torch.cat(chords[1:], 1)


def train(data: Windows, seed: int, steps: int, dropout: float, decay: float, batch: int = 48) -> Transformer:
    torch.manual_seed(seed)
    model = Transformer(dropout=dropout)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=steps, pct_start=0.05)
    for step in range(1, steps + 1):
        rows, tonic = torch.randint(len(data.chords), (batch,)), torch.randint(12, (batch,))
        chords = torch.where(data.chords[rows] == NO_CHORD, NO_CHORD, (data.chords[rows] + 8 * tonic[:, None]) % 96)
        mode = (1 + data.minor[rows]) * torch.randint(2, (batch,))
        optimizer.zero_grad()
        model.losses(chords, ORDERS[min(3, step % 5)], tonic + 12 * mode, data.final[rows]).mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    return model.eval()


def load(path: Path) -> Transformer:
    model = Transformer()
    model.load_state_dict(torch.load(path, weights_only=True))
    return model.eval()


@torch.no_grad()
def evaluate(model: Transformer, data: Windows) -> dict[str, float]:
    """Score the last windows of tunes, without being told their modes."""
    losses = torch.stack([model.losses(data.chords, order, 0 * data.minor, data.final) for order in ORDERS])
    return {"infill_nll": losses[..., -BLOCK:].sum(-1).mean().item(), "nll_per_slot": losses[-1].mean().item()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", type=Path)
    parser.add_argument("weights", type=Path, help="trained if absent, and otherwise only scored")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--steps", type=int, default=3500)
    parser.add_argument("--dropout", type=float, default=0.1)
    parser.add_argument("--decay", type=float, default=0.3)
    options = parser.parse_args()
    corpus = read_corpus(options.benchmark)
    if not options.weights.exists():
        model = train(windows(corpus.split("train"), 4), options.seed, options.steps, options.dropout, options.decay)
        torch.save(model.state_dict(), options.weights)
    print(
        json.dumps(
            {split: evaluate(load(options.weights), windows(corpus.split(split))) for split in ("validation", "test")}
        )
    )


if __name__ == "__main__":
    main()
