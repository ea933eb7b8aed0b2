"""Teaching one progression model with the samples of others."""

import io
from collections.abc import Sequence
from pathlib import Path

import torch

from chordnet import files
from chordnet.errors import ChordnetError
from chordnet.models import Encoded, Excerpts, ProgressionModel, Vocabulary


def write_samples(teacher: ProgressionModel, count: int, slots: int, minor_share: float, seed: int, path: Path) -> None:
    """Draw rows that end a tune, each in a known mode."""
    generator = torch.Generator().manual_seed(seed)
    in_minor = round(count * minor_share)
    rows = []
    for minor, draws in ((False, count - in_minor), (True, in_minor)):
        view = teacher.conditioned(minor, teacher.metre)
        rows.append(view.draw(view.weights([[None] * slots]), draws, generator)[0].short().cpu())
    stored = {
        "vocabulary": teacher.vocabulary.to_plain(),
        "chords": torch.cat(rows),
        "minor": torch.arange(count) >= count - in_minor,
    }
    buffer = io.BytesIO()
    torch.save(stored, buffer)
    files.write(path, buffer.getvalue())


def read_samples(paths: Sequence[Path], vocabulary: Vocabulary) -> Excerpts:
    """Return the teachers' rows in the student's vocabulary."""
    rows, modes = [], []
    for path in paths:
        stored = torch.load(path, weights_only=True)
        matches = [vocabulary.matches(chord) for chord in Vocabulary.from_plain(stored["vocabulary"])]
        if any(len(entries) != 1 for entries in matches):
            raise ChordnetError("the student needs one entry in its vocabulary for each of the teacher's chords")
        rows.append(torch.tensor(matches)[stored["chords"].long(), 0])
        modes.append(stored["minor"])
    ids, minor = torch.cat(rows), torch.cat(modes)
    encoded = Encoded(ids, torch.full((len(ids),), ids.shape[1]), torch.ones(1, len(vocabulary)), ())
    return Excerpts(encoded, minor, final=torch.ones_like(minor))
