"""What MusicXML and ABC share, as formats that put notes on staves."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Any

from chordnet.errors import ChordnetError
from chordnet.theory.directions import is_section, settle_signs, take_direction
from chordnet.theory.gap import Gap, parse_cell
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.measure import START, Change, Kind, Measure, Text
from chordnet.theory.pitch import pitch_class, respell
from chordnet.theory.repeats import Signs


def _carry_over(measures: Sequence[Measure]) -> None:
    """A chord, a segno or a coda that stands at the very end of a bar belongs to the next."""
    for index, measure in enumerate(measures):
        following = measures[index + 1] if index + 1 < len(measures) else Measure(measure.metre)
        for other in [other for other in measure.alternatives if other.at >= measure.beats]:
            measure.alternatives.remove(other)
            following.alternatives.append(other._replace(at=START))
        for change in [change for change in measure.changes if change.at >= measure.beats]:
            measure.changes.remove(change)
            is_free = all(other.at != change.at - measure.beats for other in following.changes)
            if is_free and following.beats:
                following.changes.append(change._replace(at=change.at - measure.beats))
                following.changes.sort(key=lambda change: change.at)
            elif all(
                change.chord != other.chord for other in [*measure.changes[-1:], *following.changes[:1]]
            ):  # It has no time of its own.
                measure.alternatives.append(change._replace(at=measure.changes[-1].at if measure.changes else START))
        if Text(measure.beats, "segno") in measure.texts:
            measure.texts.remove(Text(measure.beats, "segno"))
            following.texts.append(Text(START, "segno"))


def _place_codas(measures: Sequence[Measure]) -> None:
    """A coda sign on a bar line marks the bar before it as the one to leave, and the bar after it as the coda."""
    signs = [(index, text) for index, bar in enumerate(measures) for text in bar.texts if text.text == "coda"]
    if len(signs) < 2:
        return
    index, sign = signs[0]
    bar = measures[index]
    if index and not sign.at and not (bar.signs.to_coda or bar.signs.coda) and not _sends_on(measures[:index]):
        bar.texts.remove(sign)
        measures[index - 1].signs.to_coda = "coda"
    index, sign = signs[-1]
    if sign.at >= measures[index].beats and index + 1 < len(measures):
        measures[index].texts.remove(sign)
        measures[index + 1].signs.coda = "coda"


def _sends_on(measures: Sequence[Measure]) -> bool:
    """Say whether any of the bars has a jump or a "To Coda"."""
    signs = Signs()
    for measure in measures:
        for _, text in measure.texts:
            take_direction(text, signs)
    return bool(signs.jump or signs.to_coda or any(bar.signs.to_coda or bar.signs.jump for bar in measures))


def _take_gaps(measure: Measure, shift: int) -> None:
    """A remark such as ``?`` or ``D?`` that has no chord under it is a gap."""
    for text in list(measure.texts):
        is_free = text.at < measure.beats and all(change.at != text.at for change in measure.changes)
        if is_free and re.fullmatch(r"[A-G]?[#b]?\?\S*|\{.*,.*\}", text.text):
            with suppress(ChordnetError):
                gap = parse_cell(text.text).transposed(respell(pitch_class(shift), -6))
                measure.changes = sorted([*measure.changes, Change(text.at, gap)], key=lambda change: change.at)
                measure.texts.remove(text)


def with_gaps_as_text(sheet: LeadSheet) -> LeadSheet:
    """Other programs know nothing of gaps, so they are written as remarks."""
    if not any(isinstance(change.chord, Gap) for measure in sheet.measures for change in measure.changes):
        return sheet
    measures = []
    for measure in sheet.measures:
        gaps = [Text(change.at, str(change.chord)) for change in measure.changes if isinstance(change.chord, Gap)]
        chords = [change for change in measure.changes if not isinstance(change.chord, Gap)]
        measures.append(replace(measure, changes=chords, texts=[*measure.texts, *gaps]))
    return replace(sheet, measures=tuple(measures), key=sheet.tonality)


def sheet_of(measures: list[Measure], shift: int, **details: Any) -> LeadSheet:
    """Return the sheet of bars that are at sounding pitch. If a capo accounts for their ``shift``, it is kept."""
    _carry_over(measures)
    _place_codas(measures)
    settle_signs(measures)
    capo = 0
    for measure in measures:
        _take_gaps(measure, shift)
        for text in list(measure.texts):
            if not text.at and not measure.section and is_section(text.text):
                measure.section = text.text.strip(" :.")
                measure.texts.remove(text)
            elif 0 < shift <= 12 and re.fullmatch(rf"(?i)capo {shift}", text.text):
                capo = shift
                measure.texts.remove(text)
    sheet = LeadSheet(tuple(measures), capo=capo, **details)
    return sheet.in_relative_minor_if_meant()


def texts_over(measure: Measure) -> list[Text]:
    """Return a bar's remarks, with those that stood on lines above it."""
    above = [Text(START, line.text) for line in measure.above if line.kind in (Kind.COMMENT, Kind.HEADING)]
    return [text for text in [*above, *measure.texts] if text.text.strip(" .")]


def player_note(sheet: LeadSheet) -> str:
    """Return the words that tell a player how the page is transposed."""
    notes = [f"Part in {sheet.part}"] if sheet.part != "C" else []
    return ", ".join([*notes, f"Capo {sheet.capo}"] if sheet.capo else notes)


def is_low(sheet: LeadSheet, voices: Sequence[int]) -> bool:
    """Say whether these voices are better read in the bass clef."""
    pitches = [h.midi for bar in sheet.measures for v in voices for tone in bar.voices.get(v, ()) for h in tone.heads]
    return bool(pitches) and fmean(pitches) < (63 if len(sheet.voices) > 1 else 55)
