"""Any path to progressions. Every command that takes a chart or a corpus reads it here."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path, PurePosixPath

from chordnet.errors import ChordnetError, located
from chordnet.files import decode
from chordnet.formats import benchmark, chart
from chordnet.theory.annotation import Annotation
from chordnet.theory.corpus import Corpus, Skipped, Tune
from chordnet.theory.notes import Score
from chordnet.theory.progression import Progression
from chordnet.walking import bounded, existing, is_archive, walk

Reader = Callable[[bytes], list[Progression]]


def _text(module: str) -> Reader:
    return lambda content: import_module(f"chordnet.formats.{module}").read(decode(content))


def _musicxml(content: bytes) -> list[Progression]:
    from chordnet.formats import musicxml

    return [musicxml.read(content).progression]


def _midi(content: bytes) -> list[Progression]:
    from chordnet import checkpoint
    from chordnet.formats import midi
    from chordnet.recognition.from_notes import progression_of

    return [progression_of(midi.read(content), lambda: checkpoint.opened("notes"))]


def _annotation(suffix: str, content: bytes) -> Annotation:
    return import_module(f"chordnet.formats.{'jams' if suffix == '.jams' else 'lab'}").read(decode(content))


def _timed(suffix: str) -> Reader:
    return lambda content: [import_module("chordnet.theory.timing").barred(_annotation(suffix, content))]


_READERS: dict[str, Reader] = {
    suffix: reader
    for suffixes, reader in {
        ".txt .chart": _text("chart"),
        ".jazz .krn": _text("humdrum"),
        ".json": _text("progression_json"),
        ".abc": _text("abc"),
        ".cho .chopro .chordpro .crd .pro": _text("chordpro"),
        ".musicxml .xml .mxl": _musicxml,
        ".mid .midi .kar": _midi,
        ".lab .csv": _timed(".lab"),
        ".jams": _timed(".jams"),
    }.items()
    for suffix in suffixes.split()
}
SUFFIXES = (*_READERS, ".jsonl")


def _tunes(name: str, content: bytes) -> list[Tune]:
    path = PurePosixPath(name)
    suffix = path.suffix.lower() or ".txt"
    stem = path.with_suffix("").as_posix()
    if suffix == ".jsonl":
        return benchmark.read(decode(content))
    if is_archive(name):
        raise ChordnetError("an archive inside a folder or an archive is not opened; give its own path")
    if suffix not in _READERS:
        raise ChordnetError(f"not a kind of chart that can be read ({' '.join(SUFFIXES)})")
    progressions = (_text("billboard") if path.name == "salami_chords.txt" else _READERS[suffix])(content)
    return [
        Tune(stem if len(progressions) == 1 else f"{stem}-{n}", progression)
        for n, progression in enumerate(progressions, 1)
    ]


def read_corpus(path: str | Path, gaps: bool = False) -> Corpus:
    """Read a file, a folder or an archive. In the last two, a bad file is skipped, by name and with the reason."""
    source = existing(path)
    tunes: list[Tune] = []
    skipped: list[Skipped] = []
    suffixes = set()
    for name, content in walk(source, lambda name: name.lower().endswith(SUFFIXES) or is_archive(name)):
        try:
            in_file = _tunes(name, content())
            for tune in () if gaps else in_file:
                tune.progression.complete()
        except (ChordnetError, OSError) as error:
            if source.is_file() and not is_archive(source.name):
                raise ChordnetError(f"{path}: {error}") from error
            skipped.append(Skipped(name, str(error)))
            continue
        tunes += in_file
        suffixes.add(PurePosixPath(name).suffix.lower())
    if not tunes:
        raise ChordnetError(f"{path} holds no progressions" + (" ({}: {})".format(*skipped[0]) if skipped else ""))
    families = suffixes == {".jsonl"} and benchmark.in_families(tunes)
    return Corpus(
        tuple(sorted(tunes, key=lambda tune: tune.name) if is_archive(source.name) else tunes), tuple(skipped), families
    )


def names_a_file(text: str) -> bool:
    """Tell a path from a chart that was typed in."""
    if "\n" in text or len(text.encode(errors="replace")) > 255:
        return "\n" not in text and "|" not in text and text.lower().endswith(SUFFIXES)
    return Path(text).exists() or ("|" not in text and len(Path(text).suffix) > 2 and Path(text).suffix[1:].isalpha())


def read_chart(source: str | Path | Progression) -> Progression:
    """Return the one progression in a file, or in text such as ``"Dm7 G7 | ? | Cmaj7"``. It may have gaps."""
    if isinstance(source, Progression):
        return source
    if isinstance(source, str) and not names_a_file(source):
        return chart.parse_chart(source)
    tunes = read_corpus(source, gaps=True).tunes
    with located(source):
        if len(tunes) > 1:
            raise ChordnetError(f"expected one tune, and found {len(tunes)}")
    return tunes[0].progression


def read_melody(path: str | Path) -> Score:
    """Return the notes of a MusicXML, ABC or MIDI file. Of several parts, the melody is the highest."""
    source = existing(path)
    suffix = source.suffix.lower()
    with located(path):
        if suffix not in (".musicxml", ".xml", ".mxl", ".abc", ".mid", ".midi", ".kar") or source.is_dir():
            raise ChordnetError("a melody must be a MIDI, MusicXML or ABC file")
        content = bounded(source.open("rb"))
        if suffix == ".abc":
            return import_module("chordnet.formats.abc").sheets(decode(content))[0].score.melody()
        if _READERS[suffix] is _musicxml:
            return import_module("chordnet.formats.musicxml").read(content).score.melody()
        return import_module("chordnet.formats.midi").read(content).melody()


def read_annotation(path: str | Path) -> Annotation:
    """Return the timed chords of a ``.lab``, ``.csv`` or ``.jams`` file."""
    source = existing(path)
    with located(path):
        return _annotation(source.suffix.lower(), bounded(source.open("rb")))


read = read_chart
