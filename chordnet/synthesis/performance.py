"""A lead sheet as notes: its melody, over an accompaniment in some style."""

from dataclasses import replace
from fractions import Fraction
from itertools import accumulate

from chordnet.errors import ChordnetError
from chordnet.synthesis import STYLES, comping, grooves
from chordnet.synthesis.grooves import Groove
from chordnet.synthesis.style_choice import style_for
from chordnet.synthesis.swing import swung
from chordnet.synthesis.timeline import timeline_of
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.notating import score_of
from chordnet.theory.notes import END, MELODY_PART, Note, Score
from chordnet.theory.progression import Held
from chordnet.theory.styles import has_jazz_chords

_GROOVES = {
    "swing": grooves.SWING,
    "bossa": grooves.BOSSA,
    "waltz": grooves.FOLK_WALTZ,
    "ballad": grooves.BALLAD,
    "strummed": grooves.STRUMMED,
}
_PLAIN_STYLES = {"comping": comping.comping, "block": comping.block}


def _in_groove(groove: Groove, sheet: LeadSheet, melody: list[Note]) -> list[Note]:
    """Return the melody and its accompaniment. A chord that came as notes is voiced anew."""
    bars = tuple(tuple(Held(replace(chord, notes=()), beats) for chord, beats in bar) for bar in sheet.outline.bars)
    timeline = timeline_of(replace(sheet.outline, bars=bars))
    accompaniment = groove.play(timeline, sheet.tonality)
    if groove.swings:
        return swung(melody, timeline) + swung(accompaniment, timeline)
    return melody + accompaniment


def perform(sheet: LeadSheet, style: str | None = None) -> Score:
    """Play the chords under any melody, in one of the STYLES or else in the one that the sheet calls for."""
    chords = sheet.complete().outline.chords
    style = style or style_for(sheet)
    if style not in STYLES:
        raise ChordnetError(f"the style must be one of {', '.join(STYLES)}, not {style!r}")
    score = score_of(sheet)
    melody = [note._replace(part=MELODY_PART + note.part) for note in score.notes]
    if style in _PLAIN_STYLES:
        notes = melody + _PLAIN_STYLES[style](chords)
    else:
        groove = grooves.JAZZ_WALTZ if style == "waltz" and has_jazz_chords(sheet.outline) else _GROOVES[style]
        notes = _in_groove(groove, sheet, melody)
        score = replace(score, programs=(groove.program, *score.programs[1:]))
    starts = accumulate((held.beats for held in chords), initial=Fraction(0))
    names = [*(str(held.chord) for held in chords), END]
    return replace(score, notes=tuple(sorted(notes)), texts=tuple(zip(starts, names)), key=sheet.tonality)
