"""Melodies with their chords, in their splits: OpenEWLD's standards, and the Nottingham Music Database's folk tunes."""

import re
import zlib
from pathlib import Path

from chordnet.corpora.folder import member
from chordnet.corpora.splits import duplicate_groups
from chordnet.reading import read_sheets
from chordnet.theory.corpus import Tune
from chordnet.theory.lead_sheet import LeadSheet

Splits = dict[str, list[LeadSheet]]


def standards(folder: str | Path | None) -> Splits:
    """They are split by their titles."""
    splits: Splits = {"train": [], "validation": [], "test": []}
    for name, sheet in read_sheets(member(folder, "lead-sheets/openewld*")).sheets:
        number = zlib.crc32(re.sub(r"\(.*?\)|^the_|^a_|[^a-z0-9]", "", name.rpartition("/")[2].lower()).encode())
        splits[{0: "validation", 1: "test", 3: "test"}.get(number % 10, "train")].append(sheet)
    return splits


def folk_tunes(folder: str | Path | None) -> Splits:
    """Tunes that are alike stay in one split."""
    sheets = [sheet for _, sheet in read_sheets(member(folder, "nottingham")).sheets if sheet.has_chords]
    groups = duplicate_groups([Tune(sheet.title, sheet.progression) for sheet in sheets]).tolist()
    splits: Splits = {"train": [], "validation": [], "test": []}
    for sheet, group in zip(sheets, groups):
        number = zlib.crc32(sheets[groups.index(group)].title.encode()) % 10
        splits[{0: "test", 1: "validation"}.get(number, "train")].append(sheet)
    return splits
