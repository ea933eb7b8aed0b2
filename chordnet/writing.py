"""Lead sheets to files, in the format that a name's ending asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from chordnet.errors import ChordnetError, remark
from chordnet.formats import details, midi, sheet_json, table
from chordnet.formats.table import Format, Labels, Notation
from chordnet.formats.text.rows import NUMBERINGS
from chordnet.outputs import Outputs
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.measure import START
from chordnet.theory.notating import score_of
from chordnet.theory.notes import GUITAR, Score
from chordnet.theory.progression import Progression

if TYPE_CHECKING:
    import numpy as np

RATE = 22050
Tune = LeadSheet | Progression


@dataclass(frozen=True)
class Options:
    """How MIDI and sound are played, how text names its chords, and whether a picture is a piano roll."""

    style: str | None = None
    numbering: str | None = None
    piano_roll: bool = False

    def __post_init__(self) -> None:
        if self.numbering not in (None, *NUMBERINGS):
            raise ChordnetError(f"the numbering must be one of {', '.join(NUMBERINGS)}, not {self.numbering!r}")


def _performance(sheet: LeadSheet, style: str | None) -> Score:
    from chordnet.synthesis.performance import perform

    return perform(sheet, style)


def sound(sheet: LeadSheet, style: str | None = None) -> "np.ndarray":
    """Return the sheet played on the built-in synthesiser, as samples at RATE."""
    from chordnet.synthesis import tones

    score = _performance(sheet, style)
    seconds = score.seconds([float(score.texts[-1][0])])[0] + 0.3
    if seconds > 3600:
        raise ChordnetError("the piece lasts more than an hour; write MIDI instead")
    starts = score.seconds([note.start for note in score.notes])
    ends = score.seconds([note.end for note in score.notes])
    by_timbre: dict[tones.Timbre, list[tones.Played]] = {tones.Timbre(): []}
    for start, end, note in zip(starts, ends, score.notes):
        timbre = tones.PLUCKED if score.program_of(note.part) == GUITAR else tones.Timbre()
        by_timbre.setdefault(timbre, []).append(tones.Played(start, end, note.pitch, note.velocity))
    first, *others = (tones.play(notes, seconds, RATE, timbre) for timbre, notes in by_timbre.items())
    return tones.normalised(sum(others, first))


def annotation_of(sheet: LeadSheet) -> Annotation:
    chords = sheet.progression.chords
    beats = accumulate((held.beats for held in chords), initial=START)
    times = score_of(sheet).seconds([float(beat) for beat in beats]).tolist()
    segments = (Segment(start, end, held.chord) for start, end, held in zip(times, times[1:], chords))
    return Annotation(tuple(segments), sheet.key, sheet.title)


def _picture(sheet: LeadSheet, suffix: str, options: Options) -> bytes:
    if options.piano_roll:
        from chordnet.display import plots

        return plots.render(plots.piano_roll(_performance(sheet, options.style)), suffix)
    from chordnet.display import engraving

    return engraving.engrave(sheet, suffix, options.numbering)


def content(sheets: Sequence[LeadSheet], suffix: str, options: Options) -> bytes | str:
    """Return the file of one sheet, or of several in a format that holds several."""
    entry = table.format_of(f"file{suffix}")
    if isinstance(entry, Notation) and entry.write:
        return entry.write(sheets, options.numbering)
    (sheet,) = sheets
    if isinstance(entry, Labels):
        return entry.write(annotation_of(sheet))
    if entry is table.MIDI:
        return midi.write(_performance(sheet, options.style))
    if entry is table.SOUND:
        from chordnet.formats import audio

        return audio.wav(sound(sheet, options.style), RATE)
    return _picture(sheet, suffix, options)


def _remark_on_losses(sheets: Sequence[LeadSheet], entry: Format, target: Path) -> None:
    lost = [details.NAMES[detail] for sheet in sheets for detail in details.details_of(sheet) & ~entry.holds]
    lost += sorted(name for sheet in sheets for name in sheet.left_out if entry is not table.SOUND)
    if names := list(dict.fromkeys(lost)):
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        remark(f"{target.name} does not hold {listed}")


def _write_numbered(sheets: Sequence[LeadSheet], target: Path, options: Options, outputs: Outputs) -> list[Path]:
    """One that cannot be written does not stop the rest."""
    digits = len(str(len(sheets)))
    paths = [target.with_stem(f"{target.stem}-{number:0{digits}}") for number in range(1, len(sheets) + 1)]
    failures = []
    for path, sheet in zip(paths, sheets):
        try:
            outputs.write(path, content([sheet], target.suffix.lower(), options), derived=True)
        except ChordnetError as error:
            failures.append(str(error) if str(path) in str(error) else f"{path}: {error}")
    for failure in failures[:-1]:
        remark(failure)
    if failures:
        raise ChordnetError(f"{failures[-1]} ({len(paths) - len(failures)} of {len(paths)} files were written)")
    return paths


def save(tunes: Tune | Sequence[Tune], path: str | Path, options: Options, outputs: Outputs) -> list[Path]:
    target = outputs.check(path, table.WRITTEN)
    entry = table.format_of(f"file{target.suffix}")
    assert entry
    sheets = [LeadSheet.of(tune) for tune in ([tunes] if isinstance(tunes, Tune) else tunes)]
    if not sheets:
        raise ChordnetError("there is nothing to write")
    written = [target]
    if entry is table.JSON and isinstance(tunes, Tune):
        outputs.write(target, sheet_json.write(sheets[0]))
    elif len(sheets) == 1 or table.holds_several(target.suffix):
        outputs.write(target, content(sheets, target.suffix.lower(), options))
    else:
        written = _write_numbered(sheets, target, options, outputs)
    if not (options.piano_roll and entry is table.PICTURE):
        _remark_on_losses(sheets, entry, target)
    return written


def write(
    tunes: Tune | Sequence[Tune],
    path: str | Path,
    style: str | None = None,
    *,
    numbering: str | None = None,
    piano_roll: bool = False,
    overwrite: bool = False,
) -> list[Path]:
    """Write one tune or several, and return the files. A ChordnetWarning names what the format cannot hold.

    Text, JSON and iReal Pro hold several in one file. Otherwise ``a.mid`` becomes ``a-1.mid``, ``a-2.mid`` and so
    on, which replace other files only with ``overwrite``. ``numbering`` is ``"roman"`` or ``"nashville"``.
    """
    return save(tunes, path, Options(style, numbering, piano_roll), Outputs(overwrite=overwrite))
