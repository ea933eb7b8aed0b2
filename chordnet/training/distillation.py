"""Teaching one progression model with the samples of others."""

import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch

from chordnet import files
from chordnet.errors import ChordnetError
from chordnet.models import Encoded, Excerpts, ProgressionModel, Vocabulary
from chordnet.theory.styles import METRES, STYLES

LONGEST = 80  # In slots. A batch takes as many steps as its longest row has.


def write_samples(teacher: ProgressionModel, like: Excerpts, count: int, seed: int, path: Path) -> None:
    """Draw rows of the same lengths, modes, styles and metres as these, and as often whole."""
    generator = torch.Generator().manual_seed(seed)
    known = torch.stack([like.lengths, like.minor, like.whole, like.style, like.metre], 1)[like.lengths <= LONGEST]
    chosen = known[torch.randint(len(known), (count,), generator=generator)]
    kinds = Counter(map(tuple, chosen.tolist()))
    rows = []
    for (slots, minor, whole, style, metre), draws in kinds.items():
        view = teacher.conditioned(bool(minor), METRES[metre]).for_tunes(STYLES[style], bool(whole))
        drawn = view.draw(view.weights([[None] * slots]), draws, generator)[0]
        rows.append(torch.nn.functional.pad(drawn.short().cpu(), (0, LONGEST - slots)))
    stored = {
        "vocabulary": teacher.vocabulary.to_plain(),
        "chords": torch.cat(rows),
        "known": torch.tensor(list(kinds.elements())),
    }
    buffer = io.BytesIO()
    torch.save(stored, buffer)
    files.write(path, buffer.getvalue())


def read_samples(paths: Sequence[Path], vocabulary: Vocabulary) -> Excerpts:
    """Return the teachers' rows in the student's vocabulary."""
    rows = []
    known = []
    for path in paths:
        stored = torch.load(path, weights_only=True)
        matches = [vocabulary.matches(chord) for chord in Vocabulary.from_plain(stored["vocabulary"])]
        if any(len(entries) != 1 for entries in matches):
            raise ChordnetError("the student needs one entry in its vocabulary for each of the teacher's chords")
        rows.append(torch.tensor(matches)[stored["chords"].long(), 0])
        known.append(stored["known"])
    lengths, minor, whole, style, metre = torch.cat(known).T
    ids = torch.cat(rows).masked_fill(torch.arange(LONGEST) >= lengths[:, None], len(vocabulary))
    encoded = Encoded(ids, lengths, torch.ones(1, len(vocabulary)), ())
    return Excerpts(encoded, minor.bool(), final=whole.bool(), whole=whole.bool(), style=style, metre=metre)
