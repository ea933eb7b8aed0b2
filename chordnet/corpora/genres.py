"""All the jazz, pop or folk tunes in the folder of public sets, with none in training that is like a test tune."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from chordnet.corpora import likeness, melodies
from chordnet.corpora.folder import member
from chordnet.reading import read_sheets
from chordnet.theory.corpus import Corpus, Tune
from chordnet.theory.lead_sheet import LeadSheet

_TOO_ALIKE = 22  # Slots in a window of 32.
_SAME_CHART = 0.9  # The share of slots in which two charts of one title agree, if they are one chart.


def _title(tune: Tune) -> str:
    return re.sub(r"\(.*?\)|^(the|an?) |, (the|an?)$|[\W_]", "", tune.progression.title.casefold())


def _tunes(sheets: Iterable[LeadSheet], split: str = "train") -> list[Tune]:
    return [Tune.of(sheet.title, sheet, split) for sheet in sheets if sheet.has_chords and not sheet.gaps]


def _playlists(folder: str | Path, *names: str) -> list[Tune]:
    return _tunes(sheet for name in names for _, sheet in read_sheets(member(folder, f"ireal/{name}*.txt")).sheets)


def _is_same_chart(first: Tune, second: Tune) -> bool:
    agreeing = sum(a.simplified().sound == b.simplified().sound for a, b in zip(first.slots, second.slots))
    return agreeing >= _SAME_CHART * max(len(first.slots), len(second.slots))


def _joined(corpus: Corpus, more: Sequence[Tune]) -> Corpus:
    """Add training tunes. One whose title is there already lends its style, and is added if it is another chart."""
    by_title = {_title(tune): tune for tune in corpus.tunes}
    styles = {_title(tune): tune.style for tune in more if tune.style}
    tunes = [replace(tune, style=tune.style or styles.get(_title(tune), "")) for tune in corpus.tunes]
    for tune in more:
        namesake = by_title.get(_title(tune))
        if not namesake or (namesake.split == "train" and not _is_same_chart(tune, namesake)):
            tunes.append(tune)
    return replace(corpus, tunes=tuple(tunes))


def without_leaks(corpus: Corpus) -> Corpus:
    """Drop each training tune that shares 22 of 32 slots with any part of a test tune, in any key."""
    tested = [likeness.windows(tune.slots, 8) for tune in corpus.split("test")]
    train = corpus.split("train")
    if not tested or not train:
        return corpus
    shared = likeness.most_shared([likeness.windows(tune.slots, 2) for tune in train], tested)
    kept = [tune for tune, slots in zip(train, shared) if slots < _TOO_ALIKE]
    return replace(corpus, tunes=(*kept, *(tune for tune in corpus.tunes if tune.split != "train")))


def jazz(irb: Corpus, folder: str | Path) -> Corpus:
    standards = _tunes(melodies.standards(folder)["train"])
    return _joined(irb, [*_playlists(folder, "jazz", "blues"), *standards])


def pop(billboard: Corpus, folder: str | Path) -> Corpus:
    return _joined(billboard, _playlists(folder, "pop", "country", "blues"))


def folk(folder: str | Path | None) -> Corpus:
    splits = melodies.folk_tunes(folder)
    return Corpus(tuple(tune for split, sheets in splits.items() for tune in _tunes(sheets, split)))
