"""Rebuild the jazz model: distil two Transformers into a key-sharing HMM, and add 3/4 and colours.

    python scripts/train_jazz.py iRb_v1-0.zip benchmark.jsonl WORK

It goes on where it stopped, and leaves WORK/jazz.ckpt. No stage sees a test tune, and validation tunes serve
only to stop training and to fit λ and ρ.
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import torch
import transformer

from chordnet import checkpoint
from chordnet.corpora.corpus import Corpus, Tune
from chordnet.corpora.reading import read_corpus
from chordnet.corpora.sources import open_corpus
from chordnet.progression.colours import Colours, describe
from chordnet.progression.key_sharing import KeySharingHmm
from chordnet.theory.chord import Chord
from chordnet.theory.harte import write_harte
from chordnet.training import launch
from chordnet.training.progression import ProgressionTask
from chordnet.training.run import Run
from chordnet.training.tunes import started

TEACHERS = [
    {"seed": 0, "steps": 6000, "dropout": 0.15, "decay": 0.2},
    {"seed": 1, "steps": 3500, "dropout": 0.1, "decay": 0.3},
]
SAMPLES, MINOR_SHARE = 100_000, 0.17
STUDENT = ["model=key_sharing", "optimizer.lr=0.1", "optimizer.weight_decay=0.03", "optimizer.epochs=2", "resume=true"]


def teacher_samples(benchmark: Corpus, work: Path, options: dict) -> list[torch.Tensor]:
    """Return windows that end a tune, and whether each is in minor."""
    weights, drawn = (work / f"{name}-{options['seed']}.pt" for name in ("teacher", "samples"))
    if not weights.exists():
        torch.save(transformer.train(transformer.windows(benchmark.split("train"), 4), **options).state_dict(), weights)
    if not drawn.exists():
        teacher, minor = transformer.load(weights), (torch.rand(SAMPLES) < MINOR_SHARE).long()
        chords = [teacher.sample(12 + 12 * part, torch.ones_like(part)).byte() for part in minor.split(500)]
        torch.save([torch.cat(chords), minor], drawn)
    return torch.load(drawn, weights_only=True)


def distilled(benchmark: Corpus, work: Path, functions: int) -> KeySharingHmm:
    chords, minor = (
        torch.cat(parts) for parts in zip(*(teacher_samples(benchmark, work, options) for options in TEACHERS))
    )
    run = Run(launch.compose(STUDENT, output=work), work / "student")
    model = KeySharingHmm(functions, substitution={"lam": 4.0})
    validation = model.vocabulary.encode([tune.slots[-32:] for tune in benchmark.split("validation")])
    rows = replace(validation, ids=chords.long(), lengths=torch.full((len(chords),), 32))
    return run.fit(ProgressionTask(started(model, rows), rows, validation, minor, run.config))


def waltz_of(model: KeySharingHmm, tunes: list[Tune], work: Path) -> KeySharingHmm:
    """Go on from the 4/4 model, with a bar to a slot. No split has tunes in 3/4, so every seventh is held out."""
    waltzes = [tune for tune in tunes if str(tune.progression.metre) == "3/4"]
    train, held_out = [tune for n, tune in enumerate(waltzes) if n % 7], waltzes[::7]
    run = Run(
        launch.compose([*STUDENT, "optimizer.lr=0.01", "optimizer.epochs=4", "optimizer.batch_size=16"], output=work),
        work / "waltz",
    )
    twin = KeySharingHmm(**model.settings | {"metre": "3/4"})
    twin.load_state_dict(model.state_dict())
    rows, validation = (
        twin.vocabulary.encode([row for tune in own for row in tune.excerpts(32, 16)]) for own in (train, held_out)
    )
    minor = torch.tensor([tune.progression.tonality.minor for tune in train for _ in tune.excerpts(32, 16)])
    return run.fit(ProgressionTask(twin, rows, validation, minor, run.config))


def colours_of(tunes: list[Tune]) -> tuple[list[str], Colours]:
    """Fit the colours that occur 15 times or more. A slash chord is left out, as its bass would be lost."""
    examples = []
    for tune in tunes:
        runs = [next(run) for _, run in groupby(tune.slots, lambda chord: chord.simplified().sound)]
        minor = int(tune.progression.tonality.minor)
        examples += [
            (own, following, minor) for own, following in zip(runs, runs[1:] + runs[-1:]) if own and own.bass == "1"
        ]
    names = [write_harte(Chord(0, own.degrees))[2:] for own, _, _ in examples]
    kept = [name for name, count in Counter(names).most_common() if count >= 15]
    own, following, minor, targets = zip(
        *((*example, kept.index(name)) for example, name in zip(examples, names) if name in kept)
    )
    colours, inputs = Colours(kept), (describe(own), describe(following), torch.tensor(minor))
    optimizer = torch.optim.Adam(colours.parameters(), 0.2)
    for _ in range(150):
        penalty = colours.by_root.square().sum() + colours.by_next.square().sum()
        optimizer.zero_grad()
        (torch.nn.functional.nll_loss(colours(*inputs), torch.tensor(targets), reduction="sum") + penalty).backward()
        optimizer.step()
    return kept, colours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("irb", "benchmark", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--functions", type=int, default=128)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    torch.set_flush_denormal(True)
    student, tunes = (
        distilled(read_corpus(options.benchmark), options.work, options.functions),
        open_corpus("irb", options.irb).split("train"),
    )
    waltz, (names, colours) = waltz_of(student, tunes, options.work), colours_of(tunes)
    jazz = KeySharingHmm(**student.settings | {"colours": names, "waltz": True})
    for whole, part in ((jazz, student), (jazz.waltz, waltz)):
        whole.load_state_dict(part.state_dict(), strict=False)
        whole.colours.load_state_dict(colours.state_dict())
    checkpoint.save(jazz, options.work / "jazz.ckpt")


if __name__ == "__main__":
    main()
