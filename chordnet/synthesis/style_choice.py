"""The style of accompaniment that a lead sheet calls for."""

import re

from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.styles import has_jazz_chords

# The first that matches is taken, so that a "Rock Ballad" is a ballad and a "Country Waltz" a waltz.
_WORDS = {
    "waltz": "waltz|valse|vals|walzer|mazurka|minuet|polka|march",
    "ballad": "ballade?|air|hymn|lullaby",
    "bossa": "bossa|samba|latin|afro|bolero|rh?umba|cha|mambo|salsa|calypso|beguine|choro|bai[aã]o",
    "swing": "swing|blues|shuffle|jazz|bebop|bop|dixieland|foxtrot",
    "strummed": "pop|rock|folk|country|bluegrass|reggae|funk|soul|disco|r.?n.?b|hornpipe|reel|jig|strathspey|morris",
}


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
    if not has_jazz_chords(sheet.outline):
        return "strummed"
    return "bossa" if re.search(r"\b(?:even|straight)\b", description) else "swing"
