"""Any path to lead sheets. Every command that takes a chart or a corpus reads it here."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from chordnet.errors import ChordnetError, located, remark
from chordnet.files import decode, printable
from chordnet.formats import benchmark, ireal, midi, table, text
from chordnet.formats.books import Book, book_of
from chordnet.formats.table import Labels, Notation
from chordnet.theory import performed, timing
from chordnet.theory.annotation import Annotation
from chordnet.theory.corpus import Corpus, Skipped, Tune
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.notes import Score
from chordnet.theory.progression import Progression
from chordnet.walking import bounded, existing, is_archive, walk


class Collection(NamedTuple):
    """The sheets that a path holds, each with a name, and the files and tunes that could not be read."""

    sheets: list[tuple[str, LeadSheet]]
    skipped: list[Skipped]


def _on_its_beats(score: Score) -> Score:
    if not score.is_played_freely():
        return score
    from chordnet import checkpoint
    from chordnet.recognition.free_time import in_time

    return in_time(score, checkpoint.opened("crf")).written


def _midi_sheet(content: bytes) -> LeadSheet:
    score = midi.read(content)
    if named := performed.named_sheet(score):
        return named
    from chordnet import checkpoint
    from chordnet.recognition.from_notes import progression_of

    score = _on_its_beats(score)
    return performed.sheet_of(score, progression_of(score, lambda: checkpoint.opened("notes")))


def _contents(name: str, content: bytes) -> Book | list[Annotation]:
    if is_archive(name):
        raise ChordnetError("an archive inside a folder or an archive is not opened; give its own path")
    entry = table.format_of(name)
    if isinstance(entry, Notation):
        return entry.read(content)
    if isinstance(entry, Labels):
        return [entry.read(decode(content))]
    if entry is table.MIDI:
        return book_of([(name, lambda: _midi_sheet(content))])
    raise ChordnetError(f"not a kind of chart that can be read ({' '.join(table.READ)})")


def _in_bars(annotation: Annotation, tempo: float | None) -> LeadSheet:
    """Timed chords go in their own bars if they have beats, and otherwise over bars at this tempo."""
    if annotation.grid is None:
        return LeadSheet.of(timing.barred(annotation, tempo))
    from chordnet.theory.charting import chart

    return chart(annotation)


def _book(name: str, content: bytes, tempo: float | None = None) -> Book:
    book: Book = []
    for item in _contents(name, content):
        book += [_in_bars(song, tempo) for song in item.songs or [item]] if isinstance(item, Annotation) else [item]
    return book


def _files(source: Path) -> Iterator[tuple[str, bytes | Exception]]:
    for name, content in walk(source, lambda name: name.lower().endswith(table.READ) or is_archive(name)):
        try:
            yield printable(name), content()
        except (ChordnetError, OSError) as error:
            yield printable(name), error


def _add_file(collection: Collection, name: str, content: bytes | Exception, tempo: float | None, alone: bool) -> None:
    try:
        if isinstance(content, Exception):
            raise content
        # A folder may have web pages that have nothing to do with music.
        if not alone and name.lower().endswith((".html", ".htm")) and not ireal.has_links(content.decode("latin1")):
            return
        book = _book(name, content, tempo)
    except (ChordnetError, OSError) as error:
        if alone:
            raise ChordnetError(str(error)) from error
        collection.skipped.append(Skipped(name, str(error)))
        return
    stem = PurePosixPath(name).with_suffix("").as_posix()
    for number, tune in enumerate(book, 1):
        if isinstance(tune, Skipped):
            collection.skipped.append(Skipped(f"{name}: {tune.name}", tune.reason))
        else:
            collection.sheets.append((stem if len(book) == 1 else f"{stem}-{number}", tune))


def _is_one_file(source: Path) -> bool:
    return not source.is_dir() and not is_archive(source.name)


def _nothing_in(path: str | Path, skipped: list[Skipped]) -> ChordnetError:
    return ChordnetError(f"{path} holds no progressions" + (" ({}: {})".format(*skipped[0]) if skipped else ""))


def read_sheets(path: str | Path, tempo: float | None = None) -> Collection:
    """Read a file, a folder or an archive. A bad file or tune among others is skipped, by name and with the reason."""
    source = existing(path)
    collection = Collection([], [])
    for name, content in _files(source):
        with located(path):
            _add_file(collection, name, content, tempo, _is_one_file(source))
    if not collection.sheets:
        raise _nothing_in(path, collection.skipped)
    if is_archive(source.name):
        collection.sheets.sort(key=lambda named: named[0])
    return collection


def _tunes(name: str, content: bytes | Exception, skipped: list[Skipped], alone: bool) -> list[Tune]:
    """Return the tunes of a file that have all their chords."""
    if table.format_of(name) is table.BENCHMARK and isinstance(content, bytes):
        return benchmark.read(decode(content))  # Its tunes have their own names, and splits.
    in_file = Collection([], skipped)
    _add_file(in_file, name, content, None, alone)
    accompanied = [named for named in in_file.sheets if named[1].has_chords]
    return [Tune.of(tune_name, sheet) for tune_name, sheet in accompanied or in_file.sheets]


def read_corpus(path: str | Path) -> Corpus:
    """Return the progressions of a file, a folder or an archive, for a model to learn from or be scored on."""
    source = existing(path)
    tunes: list[Tune] = []
    skipped: list[Skipped] = []
    formats = set()
    for name, content in _files(source):
        try:
            tunes += _tunes(name, content, skipped, _is_one_file(source))
            formats.add(table.format_of(name))
        except ChordnetError as error:
            if _is_one_file(source):
                raise ChordnetError(f"{path}: {error}") from error
            skipped.append(Skipped(name, str(error)))
    if not tunes:
        raise _nothing_in(path, skipped)
    if is_archive(source.name):
        tunes.sort(key=lambda tune: tune.name)
    return Corpus(tuple(tunes), tuple(skipped), formats == {table.BENCHMARK} and benchmark.in_families(tunes))


def names_a_file(text: str) -> bool:
    """Tell a path from a chart or a link that was typed in."""
    if not text.strip() or ireal.has_links(text):
        return False
    if "\n" in text or len(text.encode(errors="replace")) > 255:
        return "\n" not in text and "|" not in text and text.lower().endswith(table.READ)
    return Path(text).exists() or ("|" not in text and len(Path(text).suffix) > 2 and Path(text).suffix[1:].isalpha())


def read_all(source: str | Path, tempo: float | None = None) -> Collection:
    """Return every tune at a path, or in text that was typed in."""
    if not isinstance(source, str) or names_a_file(source):
        return read_sheets(source, tempo)
    book = text.read(printable(source))
    sheets = [(tune.title, tune) for tune in book if isinstance(tune, LeadSheet)]
    return Collection(sheets, [tune for tune in book if isinstance(tune, Skipped)])


def chosen(sheets: list[LeadSheet], tune: str | int) -> LeadSheet:
    """Return the tune with this title, with this in its title, or else at this place, counting from 1."""
    wanted = str(tune).casefold()
    named = [sheet for sheet in sheets if sheet.title.casefold() == wanted]
    if not named and wanted.isdecimal() and 0 < int(wanted) <= len(sheets):
        return sheets[int(wanted) - 1]
    named = named[:1] or [sheet for sheet in sheets if wanted in sheet.title.casefold()]
    if len(named) != 1:
        titles = "".join(f"; {sheet.title}" for sheet in named[:4])
        raise ChordnetError(f"{len(named) or 'none'} of the {len(sheets)} tunes have {tune!r} in their title{titles}")
    return named[0]


def read(source: str | Path | Progression | LeadSheet, tune: str | int | None = None) -> LeadSheet:
    """Return the lead sheet in a file, or in text such as ``"Dm7 G7 | ? | Cmaj7"``. It may have gaps.

    Where there are several, ``tune`` picks one by its title or its number.
    """
    if isinstance(source, Progression | LeadSheet):
        return LeadSheet.of(source)
    named, skipped = read_all(source)
    sheets = [sheet for _, sheet in named]
    with located(source if not isinstance(source, str) or names_a_file(source) else None):
        if tune is not None:
            return chosen(sheets, tune)
        candidates = [sheet for sheet in sheets if sheet.has_chords] or sheets
        if len(candidates) > 1:
            raise ChordnetError(f"expected one tune, and found {len(candidates)}; pick one with --tune")
    for name, reason in skipped:
        remark(f"skipped {name}: {reason}")
    return candidates[0]


def read_melody(source: str | Path | LeadSheet, tune: str | int | None = None) -> LeadSheet:
    """Return a sheet that has notes. Of a MIDI file's parts the melody is the highest, and no chords are sought."""
    if isinstance(source, LeadSheet):
        sheet = source
    elif table.format_of(existing(source)) is table.MIDI:
        with located(source):
            score = midi.read(bounded(existing(source).open("rb")))
            named = performed.named_sheet(score)
            sheet = named if named and named.has_melody else performed.melody_sheet(_on_its_beats(score))
    else:
        sheets = [sheet for _, sheet in read_sheets(source).sheets]
        sheet = chosen(sheets, tune) if tune is not None else sheets[0]
        if tune is None and len(sheets) > 1:
            remark(f"this is the first of {len(sheets)} tunes; pick another with --tune")
    if not sheet.has_melody:
        raise ChordnetError("there is no melody; give a MIDI, MusicXML or ABC file that has notes")
    return sheet


def is_timed(path: str | Path) -> bool:
    """Say whether a file holds the chords of one recording, in seconds."""
    entry = table.format_of(path)
    if entry is not table.JSON or not Path(path).expanduser().is_file():
        return isinstance(entry, Labels)
    return b'"segments"' in bounded(existing(path).open("rb"))


def read_annotation(path: str | Path) -> Annotation:
    """Return the timed chords of a label file, or of the JSON that ``recognize`` gives."""
    source = existing(path)
    with located(path):
        name = source.name if table.format_of(source) is table.JSON or is_timed(source) else "labels.lab"
        first, *others = _contents(name, bounded(source.open("rb")))
        if others or not isinstance(first, Annotation):
            raise ChordnetError("expected the timed chords of one recording")
        return first
