"""The style of accompaniment that a lead sheet calls for."""

import re

from chordnet.theory.chord import QUALITIES, Chord
from chordnet.theory.lead_sheet import LeadSheet

# The first that matches is taken, so that a "Rock Ballad" is a ballad and a "Country Waltz" a waltz.
_WORDS = {
    "waltz": "waltz|valse|vals|walzer|mazurka|minuet|polka|march",
    "ballad": "ballade?|air|hymn|lullaby",
    "bossa": "bossa|samba|latin|afro|bolero|rh?umba|cha|mambo|salsa|calypso|beguine|choro|bai[aã]o",
    "swing": "swing|blues|shuffle|jazz|bebop|bop|dixieland|foxtrot",
    "strummed": "pop|rock|folk|country|bluegrass|reggae|funk|soul|disco|r.?n.?b|hornpipe|reel|jig|strathspey|morris",
}


def _is_jazz_chord(chord: Chord) -> bool:
    return bool(chord.intervals & {9, 10, 11}) and chord.degrees != QUALITIES["7"]


def has_jazz_chords(sheet: LeadSheet) -> bool:
    """Say whether sixths and sevenths abound. Folk tunes have dominant sevenths too, but not all the time."""
    sounding = [held for held in sheet.outline.chords if held.chord]
    beats = sum(held.beats for held in sounding)
    jazz_beats = sum(held.beats for held in sounding if _is_jazz_chord(held.chord))
    dominant_beats = sum(held.beats for held in sounding if held.chord.degrees == QUALITIES["7"])
    return 4 * jazz_beats > beats or 4 * (jazz_beats + dominant_beats) > 3 * beats


def style_for(sheet: LeadSheet) -> str:
    """Go by the words of the sheet's style, or else by its metre and chords. Voicings are played as they came."""
    if any(held.chord.notes for held in sheet.outline.chords):
        return "block"
    description = sheet.style.casefold()
    for style, words in _WORDS.items():
        if re.search(rf"\b(?:{words})(?:e?s)?\b", description):
            return style
    if sheet.metre.top == 3 and sheet.metre.unit >= 4:
        return "waltz"
    if not has_jazz_chords(sheet):
        return "strummed"
    return "bossa" if re.search(r"\b(?:even|straight)\b", description) else "swing"
