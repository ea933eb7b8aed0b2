"""Standard MIDI files, to and from notes.

Reading goes through mido, on which pretty_midi is built, because pretty_midi looks for tempo and metre in the
first track only, and refuses files with very many ticks.
"""

import io
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction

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


def read(content: bytes) -> Score:
    """Return every pitched note. Each track and channel is a part of its own; drums are left out."""
    file = _open(content)
    notes, metres, tempos, texts, keys, title, last = [], [], [], [], [], "", 0.0
    pedals: dict[int, list[tuple[float, bool]]] = defaultdict(list)
    for number, track in enumerate(file.tracks):
        tick, held = 0, defaultdict(list)
        for message in track:
            tick += message.time
            beat, kind = tick / file.ticks_per_beat, message.type
            if kind == "note_on" and message.velocity and message.channel != _DRUMS:
                held[message.channel, message.note].append((beat, message.velocity))
            elif kind in ("note_on", "note_off") and held[message.channel, message.note]:
                start, velocity = held[message.channel, message.note].pop(0)
                notes.append(Note(start, beat, message.note, velocity, 16 * number + message.channel))
            elif kind == "control_change" and message.control == _SUSTAIN:
                pedals[message.channel].append((beat, message.value >= 64))
            elif kind == "set_tempo" and message.tempo:
                tempos.append((beat, round(6e7 / message.tempo, 3)))
            elif kind == "time_signature" and message.numerator:
                metres.append((Fraction(round(beat * 8), 8), Metre.parse(f"{message.numerator}/{message.denominator}")))
            elif kind == "key_signature":
                keys.append((beat, Key.parse(message.key)))
            elif kind in ("text", "marker"):
                texts.append((Fraction(tick, file.ticks_per_beat), _text(message)))
            elif kind == "track_name" and not number:
                title = _text(message).strip()
        last = max(last, tick / file.ticks_per_beat)
        for (channel, pitch), presses in held.items():
            notes += [Note(start, min(last, start + 4), pitch, v, 16 * number + channel) for start, v in presses]
    for changes in pedals.values():
        changes.sort(key=lambda change: change[0])
    sounding = sorted(_pedalled(note, pedals[note.part % 16]) for note in notes if note.end > note.start)
    order = {part: place for place, part in enumerate(sorted({note.part for note in sounding}))}
    sounding = [note._replace(part=order[note.part]) for note in sounding]
    key = min(keys, key=lambda change: change[0])[1] if keys else None
    return Score(tuple(sounding), tuple(metres), tuple(sorted(tempos, key=lambda t: t[0])), tuple(texts), key, title)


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
    file, beat = pretty_midi.PrettyMIDI(resolution=480, initial_tempo=tempo), 60 / tempo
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
    finished, buffer = _open(buffer.getvalue()), io.BytesIO()
    if score.key:
        name = str(score.key).replace(" major", "").replace(" minor", "m")
        finished.tracks[0].insert(0, mido.MetaMessage("key_signature", key=name))
    if score.title:
        finished.tracks[0].insert(0, mido.MetaMessage("track_name", name=score.title.encode().decode("latin1")))
    finished.save(file=buffer)
    return buffer.getvalue()
