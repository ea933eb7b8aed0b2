"""Every format: its endings, its reader and writer, and what of a lead sheet it holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from chordnet.files import decode
from chordnet.formats import abc, benchmark, billboard, humdrum, ireal, jams, lab, musicxml, sheet_json, text
from chordnet.formats.books import Book, book_of
from chordnet.formats.details import Detail
from chordnet.formats.text import chordpro, songbook
from chordnet.formats.text import writing as text_writing
from chordnet.theory.annotation import Annotation
from chordnet.theory.lead_sheet import LeadSheet


@dataclass(frozen=True)
class Format:
    name: str
    endings: tuple[str, ...]
    holds: Detail


@dataclass(frozen=True)
class Notation(Format):
    """Text or XML that holds lead sheets. ``write`` is given one, unless the format holds ``several``."""

    read: Callable[[bytes], Book | list[Annotation]]
    write: Callable[[Sequence[LeadSheet], str | None], str | bytes] | None = None
    several: bool = False


@dataclass(frozen=True)
class Labels(Format):
    """Chords in seconds."""

    read: Callable[[str], Annotation]
    write: Callable[[Annotation], str]


def _decoding(read: Callable[[str], Book]) -> Callable[[bytes], Book]:
    return lambda content: read(decode(content))


def _read_json(content: bytes) -> Book | list[Annotation]:
    """Read tunes, or the timed chords that ``recognize`` gives."""
    plain = sheet_json.loads(decode(content))
    items = plain if isinstance(plain, list) and plain else [plain]
    if all(isinstance(item, dict) and "segments" in item for item in items):
        return [lab.from_plain(item) for item in items]
    return sheet_json.from_plain(items)


def _titled(write: Callable[[LeadSheet, str | None], str]) -> Callable[[Sequence[LeadSheet], str | None], str]:
    """A title is what parts one tune from the next."""

    def write_all(sheets: Sequence[LeadSheet], numbering: str | None) -> str:
        texts = [write(sheet, numbering) for sheet in sheets]
        if len(sheets) == 1:
            return texts[0]
        return "\n".join(t if s.title else f"title: {n}\n{t}" for n, (s, t) in enumerate(zip(sheets, texts), 1))

    return write_all


_FORM = Detail.SECTIONS | Detail.REPEATS | Detail.REMARKS
_CHART = _FORM | Detail.KEYS | Detail.TEMPOS | Detail.CAPO | Detail.COMPOSER | Detail.STYLE | Detail.ALTERNATIVES
_SONG = _CHART | Detail.WORDS | Detail.TABLATURE
_STAVES = ~(Detail.TABLATURE | Detail.ADDED_VOICINGS)
_APP = _FORM | Detail.CAPO | Detail.COMPOSER | Detail.STYLE | Detail.ALTERNATIVES
_VOICINGS = Detail.VOICINGS | Detail.ADDED_VOICINGS
_PLAYED = Detail.MELODY | Detail.VOICES | Detail.WORDS | Detail.KEYS | Detail.TEMPOS | _VOICINGS
_ALL = ~Detail(0)

TEXT = Notation("text", (".txt", ".crd"), _SONG | _VOICINGS, _decoding(text.read), _titled(text_writing.text), True)
JSON = Notation("JSON", (".json",), _ALL, _read_json, lambda sheets, _: sheet_json.write(sheets), several=True)
BILLBOARD = Notation("Billboard", (), _ALL, _decoding(billboard.read))
BENCHMARK = Notation("the benchmark", (".jsonl",), _ALL, _decoding(benchmark.read_sheets))
# These need a model, a synthesiser or an engraver, so chordnet.reading and chordnet.writing see to them.
MIDI = Format("MIDI", (".mid", ".midi", ".kar", ".rmi"), _PLAYED | Detail.STYLE)
SOUND = Format("sound", (".wav",), _ALL)
PICTURE = Format("a page", (".pdf", ".svg", ".png"), _STAVES)


def _read_musicxml(content: bytes) -> Book:
    return book_of([("", lambda: musicxml.read(content))])


FORMATS: tuple[Format, ...] = (
    TEXT,
    Notation("a chart", (".chart",), _CHART | _VOICINGS, TEXT.read, _titled(text_writing.chart), several=True),
    Notation(
        "ChordPro",
        (".cho", ".chordpro", ".chopro", ".pro"),
        _SONG,
        _decoding(songbook.read),
        lambda sheets, numbering: chordpro.write(sheets[0], numbering),
    ),
    Notation("OnSong", (".onsong",), _SONG, _decoding(songbook.read)),
    Notation("iReal Pro", (".html", ".htm"), _APP, _decoding(ireal.read), lambda sheets, _: ireal.page(sheets), True),
    Notation(
        "iReal Pro", (".irealb", ".ireal"), _APP, _decoding(ireal.read), lambda sheets, _: ireal.link(sheets), True
    ),
    Notation("MusicXML", (".musicxml", ".xml"), _STAVES, _read_musicxml, lambda sheets, _: musicxml.write(sheets[0])),
    Notation("MusicXML", (".mxl",), _STAVES, _read_musicxml, lambda s, _: musicxml.compressed(musicxml.write(s[0]))),
    Notation("ABC", (".abc",), _STAVES, _decoding(abc.read), lambda sheets, _: abc.write(sheets[0])),
    JSON,
    Notation("Humdrum", (".jazz", ".krn"), _ALL, _decoding(humdrum.read)),
    BENCHMARK,
    MIDI,
    Labels("a label file", (".lab",), Detail.TEMPOS, lab.read, lab.write),
    Labels("a label file", (".csv",), Detail.TEMPOS, lab.read, lab.write_csv),
    Labels("JAMS", (".jams",), Detail.TEMPOS, jams.read, jams.write),
    SOUND,
    PICTURE,
)
_BY_ENDING = {ending: entry for entry in FORMATS for ending in entry.endings}
READ = tuple(ending for ending, entry in _BY_ENDING.items() if entry not in (SOUND, PICTURE))
WRITTEN = tuple(
    ending for ending, entry in _BY_ENDING.items() if getattr(entry, "write", True) and ending not in (".kar", ".rmi")
)


def format_of(name: str | PurePath) -> Format | None:
    """A file with no ending is text."""
    path = PurePath(name)
    return BILLBOARD if path.name == "salami_chords.txt" else _BY_ENDING.get(path.suffix.lower() or ".txt")


def holds_several(ending: str) -> bool:
    entry = _BY_ENDING.get(ending.lower())
    return isinstance(entry, Notation) and entry.several
