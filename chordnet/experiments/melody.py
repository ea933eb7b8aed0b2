"""The recipe of the model that hears chords in a melody, from OpenEWLD's standards and Nottingham's folk tunes.

At the end, ``harmonize`` is scored with it on the validation and test melodies, given their keys.
"""

import copy
import re
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from chordnet import checkpoint
from chordnet.composing import harmonising
from chordnet.corpora.melodies import folk_tunes, standards
from chordnet.models.melody import MelodyEncoder, class_of, features, heard_metre
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.notating import score_of
from chordnet.theory.progression import Metre
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import NO_TRAINER, Config

_WINDOW = 32
_BATCH = 32
# The tests harmonise these.
_KEPT_OUT = re.compile(r"(?i)amazing grace|green ?sleeves|what child|happy birthday|twinkle")


@dataclass
class Settings(Config):
    unused: ClassVar[tuple[str, ...]] = NO_TRAINER

    steps: int = 1200
    tunes: int | None = None  # Use only so many of each split.


class _Example(NamedTuple):
    slots: Tensor
    classes: Tensor


def _examples(sheets: list[LeadSheet]) -> list[_Example]:
    """Every third tune in 4/4 is also cut into beats, as a chorale is."""
    examples = []
    for number, sheet in enumerate(sheets):
        melody = score_of(sheet).melody()
        for per_bar in [heard_metre(sheet.metre).slots, *([4] if sheet.metre == Metre() and not number % 3 else [])]:
            classes = torch.tensor([class_of(chord) for chord in sheet.slots(per_bar)])
            examples.append(_Example(features(melody, sheet.progression, per_bar), classes))
    return examples


def _window(example: _Example) -> _Example:
    """Return a random stretch. A shorter tune goes round again."""
    start = int(
        torch.randint(-8, max(1, len(example.slots) - _WINDOW) + 8, ()).clamp(0, max(0, len(example.slots) - _WINDOW))
    )
    places = (start + torch.arange(_WINDOW)) % len(example.slots)
    return _Example(example.slots[places], example.classes[places])


def _loss(encoder: MelodyEncoder, slots: Tensor, classes: Tensor) -> Tensor:
    return torch.nn.functional.nll_loss(encoder(slots).flatten(2).flatten(0, 1), classes.flatten(), ignore_index=-1)


def fit(training: list[list[_Example]], validation: list[_Example], steps: int) -> MelodyEncoder:
    """Each kind of music makes up an equal share of a batch. The weights that do best on validation are kept."""
    encoder = MelodyEncoder()
    classes = [torch.cat([example.classes for example in kind]) for kind in training]
    shares = sum(
        (kind[kind >= 0].bincount(minlength=encoder.log_frequencies.numel()) + 1) / len(kind) for kind in classes
    )
    encoder.log_frequencies.copy_(torch.as_tensor(shares).log().log_softmax(0).view(12, -1))
    optimiser = torch.optim.AdamW(encoder.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
    best = (float("inf"), copy.deepcopy(encoder))
    for step in range(1, steps + 1):
        windows = [_window(kind[n]) for kind in training for n in torch.randint(len(kind), (_BATCH // len(training),))]
        optimiser.zero_grad()
        _loss(encoder.train(), *map(torch.stack, zip(*windows))).backward()  # type: ignore[arg-type]
        optimiser.step()
        schedule.step()
        if not step % 100 or step == steps:
            with torch.no_grad():
                loss = fmean(_loss(encoder.eval(), slots[None], classes).item() for slots, classes in validation)
            best = (loss, copy.deepcopy(encoder)) if loss < best[0] else best
    return best[1].requires_grad_(False)


def root_accuracy(encoder: MelodyEncoder, sheets: list[LeadSheet]) -> float:
    """Return the share of slots in which harmonising with ``jazz`` gives the source's root."""
    right = []
    for sheet in sheets:
        (harmonised,) = harmonising.harmonise(
            checkpoint.opened("jazz"), encoder, sheet, sheet.tonality, replaces_chords=True
        )
        right += [source.sound[0] == ours.sound[0] for source, ours in zip(sheet.slots(), harmonised.slots()) if source]
    return fmean(right)


def main(run: Run) -> Metrics:
    config = run.config
    kinds = {
        name: {
            split: [s for s in sheets if not _KEPT_OUT.search(s.title)][: config.tunes]
            for split, sheets in splits.items()
        }
        for name, splits in {"standards": standards(config.data.path), "folk": folk_tunes(config.data.path)}.items()
    }
    run.begin()
    validation = _examples([sheet for splits in kinds.values() for sheet in splits["validation"]])
    encoder = fit([_examples(splits["train"]) for splits in kinds.values()], validation, config.steps)
    if run.leads:
        checkpoint.save(encoder, run.folder.model)
    return {
        f"{split}_{name}_root": root_accuracy(encoder, splits[split])
        for split in ("validation", "test")
        for name, splits in kinds.items()
    }
