"""The lead sheet of a MIDI file: its bars and changes of key and tempo, its melody, and any chords that it names."""

from bisect import bisect_left
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, pairwise

from chordnet.errors import ChordnetError
from chordnet.theory.chord import NO_CHORD, Chord
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.notating import with_melody
from chordnet.theory.notation import parse_chord
from chordnet.theory.notes import END, MELODY_PART, SWING_DELAY, SWING_GRID, TICKS, Note, Score
from chordnet.theory.progression import Held, Progression, into_bars


def _straightened(score: Score) -> Score:
    """Put the eighth notes that we swung back where they are written."""

    def written(time: float) -> float:
        earlier = round(time * TICKS) - SWING_DELAY
        return earlier / TICKS if earlier > 0 and earlier % SWING_GRID == 0 else time

    notes = (note._replace(start=written(note.start), end=written(note.end)) for note in score.notes)
    return replace(score, notes=tuple(notes))


def _named_changes(score: Score) -> list[tuple[Fraction, Chord]] | None:
    """Return the chord names that a file of ours carries, if its notes still agree with them."""
    try:
        changes = [(beat.limit_denominator(480), parse_chord(text)) for beat, text in score.texts[:-1]]
    except ChordnetError:
        return None
    times = [float(beat) + 0.001 for beat, _ in changes]
    heard: list[set[int]] = [set() for _ in changes]
    for note in score.notes:
        if note.part < MELODY_PART:
            for index in range(bisect_left(times, note.start), bisect_left(times, note.end)):
                heard[index].add(note.pitch % 12)
    agree = (notes <= chord.pitch_classes and bool(notes) == bool(chord) for notes, (_, chord) in zip(heard, changes))
    return changes if all(agree) else None


def _with_changes(progression: Progression, score: Score) -> LeadSheet:
    """Each change of key or tempo goes to the first bar line that is not before it."""
    sheet = LeadSheet.of(progression)
    lines = list(accumulate((float(measure.beats) for measure in sheet.measures[:-1]), initial=0.0))
    for beat, key in score.key_changes:
        if 0 < (index := bisect_left(lines, beat - 0.01)) < len(lines):
            sheet.measures[index].key = key
    tempo = progression.tempo or 0
    for beat, new_tempo in score.tempos:
        # A player's small ebb and flow is not for the page.
        if 0 < (index := bisect_left(lines, beat - 0.01)) < len(lines) and abs(new_tempo - tempo) > 0.05 * tempo:
            tempo = sheet.measures[index].tempo = min(1000, max(4, new_tempo))
    return sheet


def named_sheet(score: Score) -> LeadSheet | None:
    """Return the sheet of a file that chordnet wrote, if it is one."""
    if len(score.texts) < 2 or score.texts[-1][1] != END:
        return None
    score = _straightened(score)
    changes = _named_changes(score)
    if not changes:
        return None
    bars = into_bars(changes, score.bar_lengths(float(score.texts[-1][0]) - 0.01))
    sheet = _with_changes(Progression(bars, score.key, score.metre, score.title, score.tempo), score)
    melody = replace(score, notes=tuple(note for note in score.notes if note.part >= MELODY_PART))
    return with_melody(sheet, melody.melody())


def _is_one_line(notes: list[Note]) -> bool:
    overlaps = sum(
        first.end > second.start + 0.2 or second.start - first.start < 0.05 for first, second in pairwise(notes)
    )
    return overlaps <= 0.1 * len(notes)


def sheet_of(score: Score, progression: Progression) -> LeadSheet:
    """Return the chords that were found in a file, under its highest part if that plays one note at a time."""
    sheet = _with_changes(progression, score)
    melody = score.melody()
    parts = {note.part for note in melody.notes}
    if not _is_one_line([note for note in score.notes if note.part in parts]):
        return sheet
    return with_melody(sheet, melody)


def melody_sheet(score: Score) -> LeadSheet:
    """Return the top line of a file, with no chords."""
    melody = score.melody()
    if not melody.notes:
        raise ChordnetError("the melody has no notes")
    bars = tuple((Held(NO_CHORD, length),) for length in melody.bar_lengths(melody.end - 0.02))
    sheet = _with_changes(Progression(bars, score.key, melody.metre, score.title, score.tempo), score)
    return with_melody(replace(sheet, measures=tuple(replace(bar, changes=[]) for bar in sheet.measures)), melody)
