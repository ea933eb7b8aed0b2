"""Standard MIDI files, to and from notes.

Reading goes through mido, on which pretty_midi is built, because pretty_midi looks for tempo and metre in the
first track only, and refuses files with very many ticks.
"""

import io
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import mido
import numpy as np

from chordnet.errors import ChordnetError
from chordnet.theory.key import Key
from chordnet.theory.notes import DEFAULT_TEMPO, Note, Score
from chordnet.theory.progression import Metre

_DRUMS, _SUSTAIN = 9, 64


def _open(content: bytes) -> mido.MidiFile:
    try:
        file = mido.MidiFile(file=io.BytesIO(content), clip=True)
    except Exception as error:  # Mido raises a dozen kinds of error, some of them its own.
        raise ChordnetError(f"not a readable MIDI file ({str(error) or 'it ends too soon'})") from error
    if file.ticks_per_beat <= 0:
        raise ChordnetError("the MIDI file counts time in frames, and has no beats")
    return file


def _text(message: mido.MetaMessage) -> str:
    """Mido reads bytes as Latin-1, whereas programs of today write UTF-8."""
    return (message.name if message.type == "track_name" else message.text).encode("latin1").decode(errors="replace")


class _Events:
    """What the tracks of a file hold, each with its beat."""

    def __init__(self, ticks_per_beat: int) -> None:
        self.ticks_per_beat = ticks_per_beat
        self.notes: list[Note] = []
        self.pedals: dict[int, list[tuple[float, bool]]] = defaultdict(list)  # By channel.
        self.metres: list[tuple[Fraction, Metre]] = []
        self.tempos: list[tuple[float, float]] = []
        self.keys: list[tuple[float, Key]] = []
        self.texts: list[tuple[Fraction, str]] = []
        self.title = ""
        self.last_beat = 0.0

    def _take_meta(self, message: mido.MetaMessage, tick: int, track_number: int) -> None:
        beat = tick / self.ticks_per_beat
        if message.type == "set_tempo" and message.tempo:
            self.tempos.append((beat, round(6e7 / message.tempo, 3)))
        elif message.type == "time_signature" and message.numerator:
            metre = Metre.parse(f"{message.numerator}/{message.denominator}")
            self.metres.append((Fraction(round(beat * 8), 8), metre))
        elif message.type == "key_signature":
            self.keys.append((beat, Key.parse(message.key)))
        elif message.type in ("text", "marker"):
            self.texts.append((Fraction(tick, self.ticks_per_beat), _text(message)))
        elif message.type == "track_name" and track_number == 0:
            self.title = _text(message).strip()

    def take_track(self, track: mido.MidiTrack, number: int) -> None:
        held: dict[tuple[int, int], list[tuple[float, int]]] = defaultdict(list)
        tick = 0
        for message in track:
            tick += message.time
            beat = tick / self.ticks_per_beat
            if message.type == "note_on" and message.velocity and message.channel != _DRUMS:
                held[message.channel, message.note].append((beat, message.velocity))
            elif message.type in ("note_on", "note_off") and held[message.channel, message.note]:
                start, velocity = held[message.channel, message.note].pop(0)
                self.notes.append(Note(start, beat, message.note, velocity, 16 * number + message.channel))
            elif message.type == "control_change" and message.control == _SUSTAIN:
                self.pedals[message.channel].append((beat, message.value >= 64))
            else:
                self._take_meta(message, tick, number)
        self.last_beat = max(self.last_beat, tick / self.ticks_per_beat)
        for (channel, pitch), never_released in held.items():
            for start, velocity in never_released:
                self.notes.append(Note(start, min(self.last_beat, start + 4), pitch, velocity, 16 * number + channel))


def read(content: bytes) -> Score:
    """Return every pitched note. Each track and channel is a part of its own; drums are left out."""
    file = _open(content)
    events = _Events(file.ticks_per_beat)
    for number, track in enumerate(file.tracks):
        events.take_track(track, number)
    timed: list[list[Any]] = [events.tempos, events.keys, *events.pedals.values()]
    for changes in timed:
        changes.sort(key=lambda change: change[0])
    notes = sorted(_pedalled(note, events.pedals[note.part % 16]) for note in events.notes if note.end > note.start)
    places = {part: place for place, part in enumerate(sorted({note.part for note in notes}))}
    renumbered = tuple(note._replace(part=places[note.part]) for note in notes)
    key = events.keys[0][1] if events.keys else None
    return Score(renumbered, tuple(events.metres), tuple(events.tempos), tuple(events.texts), key, events.title)


def _pedalled(note: Note, changes: list[tuple[float, bool]]) -> Note:
    index = bisect_right(changes, note.end, key=lambda change: change[0])
    if not index or not changes[index - 1][1]:
        return note
    lifted = next((changes[i][0] for i in range(index, len(changes)) if not changes[i][1]), note.end + 4)
    return note._replace(pedal=lifted - note.end)


def write(score: Score, programs: Sequence[int] = (0, 32, 73)) -> bytes:
    """Write a score that keeps one tempo. Its parts are by default General MIDI's piano, bass and flute."""
    import pretty_midi

    tempo = score.tempos[0][1] if score.tempos else DEFAULT_TEMPO
    file = pretty_midi.PrettyMIDI(resolution=480, initial_tempo=tempo)
    beat = 60 / tempo
    file.time_signature_changes = [pretty_midi.TimeSignature(*metre, float(at) * beat) for at, metre in score.metres]
    file.text_events = [pretty_midi.Text(text.encode().decode("latin1"), float(at) * beat) for at, text in score.texts]
    file.instruments = [
        pretty_midi.Instrument(program)
        for program in programs[: 1 + max((note.part for note in score.notes), default=0)]
    ]
    for note in score.notes:
        played = pretty_midi.Note(note.velocity, int(np.clip(note.pitch, 0, 127)), note.start * beat, note.end * beat)
        file.instruments[note.part].notes.append(played)
    buffer = io.BytesIO()
    file.write(buffer)
    # Pretty_midi has no title, and spells some keys its own way.
    finished = _open(buffer.getvalue())
    buffer = io.BytesIO()
    if score.key:
        name = str(score.key).replace(" major", "").replace(" minor", "m")
        finished.tracks[0].insert(0, mido.MetaMessage("key_signature", key=name))
    if score.title:
        finished.tracks[0].insert(0, mido.MetaMessage("track_name", name=score.title.encode().decode("latin1")))
    finished.save(file=buffer)
    return buffer.getvalue()
