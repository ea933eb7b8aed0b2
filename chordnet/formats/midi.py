"""Standard MIDI files, to and from notes."""

import io
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any

from chordnet.files import decode
from chordnet.formats import midi_events
from chordnet.formats.midi_events import META, SYSTEM_EXCLUSIVE, Event, Tracks
from chordnet.theory.key import Key
from chordnet.theory.notes import DEFAULT_TEMPO, END, TICKS, Note, Score
from chordnet.theory.progression import Metre

_HEADER_BYTES = 14
_NOTE_OFF = 0x80
_NOTE_ON = 0x90
_CONTROL = 0xB0
_PROGRAM = 0xC0
_BANK = 0
_SUSTAIN = 64
_SILENCERS = (120, 123, 124, 125, 126, 127)  # All Sound Off, All Notes Off, and the modes that imply it.
_DRUM_CHANNEL = 9
_DRUM_BANKS = (120, 127)  # Of General MIDI 2, and of Yamaha's XG.
_MELODY_BANK = 121
_ROLAND_RHYTHM_PART = re.compile(rb"\x41.\x42\x12\x40([\x10-\x1f])\x15(.)", re.DOTALL)
_TEXT = 0x01
_TRACK_NAME = 0x03
_LYRIC = 0x05
_MARKER = 0x06
_TEMPO = 0x51
_METRE = 0x58
_KEY = 0x59


def _tempo(event: Event) -> float | None:
    microseconds = int.from_bytes(event.data[1:4]) if event.status == META and event.data[:1] == bytes([_TEMPO]) else 0
    return round(6e7 / microseconds, 3) if microseconds else None


def _clock(tracks: Tracks) -> Callable[[int], float]:
    """Return the function from ticks to beats. Ticks that count seconds become beats by the file's tempos."""
    if tracks.ticks_per_beat:
        return lambda tick: tick / tracks.ticks_per_beat
    tempos = {0: DEFAULT_TEMPO} | {e.tick: tempo for track in tracks.events for e in track if (tempo := _tempo(e))}
    ticks = sorted(tempos)
    rates = [tempos[tick] / 60 / tracks.ticks_per_second for tick in ticks]
    beats = list(accumulate(((b - a) * rate for (a, b), rate in zip(pairwise(ticks), rates)), initial=0.0))

    def beat(tick: int) -> float:
        index = bisect_right(ticks, tick) - 1
        return round(beats[index] + (tick - ticks[index]) * rates[index], 6)

    return beat


def _drum_switches(tracks: Tracks) -> dict[int, list[tuple[int, bool]]]:
    """Return, for each channel, the ticks at which it turns into drums or back."""
    switches: dict[int, list[tuple[int, bool]]] = defaultdict(list)
    for tick, status, data in (event for track in tracks.events for event in track):
        channel = status & 0x0F
        if status & 0xF0 == _CONTROL and data[0] == _BANK:
            stays_drums = channel == _DRUM_CHANNEL and data[1] != _MELODY_BANK
            switches[channel].append((tick, data[1] in _DRUM_BANKS or stays_drums))
        elif status == SYSTEM_EXCLUSIVE and (part := _ROLAND_RHYTHM_PART.match(data)):
            block = part[1][0] & 0x0F
            switches[_DRUM_CHANNEL if not block else block - (block <= _DRUM_CHANNEL)].append((tick, part[2] != b"\0"))
    return {channel: sorted(changes, key=lambda change: change[0]) for channel, changes in switches.items()}


class _Events:
    """What the tracks of a file hold, each with its beat."""

    def __init__(self, tracks: Tracks) -> None:
        self.beat_of = _clock(tracks)
        self.drum_switches = _drum_switches(tracks)
        self.notes: list[Note] = []
        self.pedals: dict[int, list[tuple[float, bool]]] = defaultdict(list)  # By channel.
        self.metres: list[tuple[Fraction, Metre]] = []
        self.tempos: list[tuple[float, float]] = []
        self.keys: list[tuple[float, Key]] = []
        self.texts: list[tuple[Fraction, bytes]] = []
        self.lyrics: list[tuple[float, bytes]] = []
        self.title = b""
        self.last_beat = 0.0

    def _is_drum(self, channel: int, tick: int) -> bool:
        switches = self.drum_switches.get(channel, ())
        index = bisect_right(switches, tick, key=lambda switch: switch[0])
        return switches[index - 1][1] if index else channel == _DRUM_CHANNEL

    def _take_meta(self, event: Event, beat: float, track_number: int) -> None:
        kind = event.data[0] if event.data else None
        data = event.data[1:]
        if tempo := _tempo(event):
            self.tempos.append((beat, tempo))
        elif kind == _METRE and len(data) > 1 and 0 < data[0] < 100 and data[1] <= 6:
            self.metres.append((Fraction(round(beat * 8), 8), Metre(data[0], 2 ** data[1])))
        elif kind == _KEY and len(data) > 1 and abs(signature := int.from_bytes(data[:1], signed=True)) <= 7:
            self.keys.append((beat, Key(signature + 3 * bool(data[1]), bool(data[1]))))
        elif kind in (_TEXT, _MARKER):
            self.texts.append((Fraction(beat).limit_denominator(1 << 15), data))
        elif kind == _LYRIC:
            self.lyrics.append((beat, data))
        elif kind == _TRACK_NAME and track_number == 0:
            self.title = self.title or data

    def take_track(self, track: list[Event], number: int) -> None:
        held: dict[tuple[int, int], list[tuple[float, int]]] = defaultdict(list)
        beat = 0.0

        def release(channel: int, pitch: int, end: float) -> None:
            start, velocity = held[channel, pitch].pop(0)
            self.notes.append(Note(start, end, pitch, velocity, 16 * number + channel))

        for event in track:
            beat = self.beat_of(event.tick)
            kind = event.status & 0xF0
            channel = event.status & 0x0F
            if event.status == META:
                self._take_meta(event, beat, number)
            elif kind == _NOTE_ON and event.data[1] and not self._is_drum(channel, event.tick):
                held[channel, event.data[0]].append((beat, event.data[1]))
            elif kind in (_NOTE_ON, _NOTE_OFF) and held[channel, event.data[0]]:
                release(channel, event.data[0], beat)
            elif kind == _CONTROL and event.data[0] == _SUSTAIN:
                self.pedals[channel].append((beat, event.data[1] >= 64))
            elif kind == _CONTROL and event.data[0] in _SILENCERS:
                for pitch in [key[1] for key, starts in held.items() if key[0] == channel for _ in starts]:
                    release(channel, pitch, beat)
        self.last_beat = max(self.last_beat, beat)
        for (channel, pitch), start in [(key, start) for key, starts in held.items() for start, _ in starts]:
            release(channel, pitch, min(self.last_beat, start + 4))


def _decoded(pieces: Sequence[bytes]) -> list[str]:
    """Return texts that share an encoding, or none if they are not text."""
    try:
        return decode(b"\n".join(re.sub(rb"[\x00-\x1f]", b" ", piece) for piece in pieces)).split("\n")
    except ValueError:
        return []


def _lyrics(events: _Events) -> list[tuple[float, str]]:
    """A karaoke file has its words in text events, after some that start with ``@``."""
    is_karaoke = any(text.startswith(b"@") for _, text in events.texts)
    sung = events.lyrics or [(float(at), text) for at, text in events.texts if is_karaoke and text[:1] != b"@"]
    texts = _decoded([text for _, text in sung]) if sung else []
    return [(beat, re.sub(r"^[/\\]", " ", text)) for (beat, _), text in zip(sung, texts)]


def _places(tracks: Tracks, events: _Events, notes: Sequence[Note]) -> dict[int, int]:
    """Number the parts from 0. In a file of ours a part is known by its place, so a silent one counts too."""
    parts = {note.part for note in notes}
    if events.texts and events.texts[-1][1] == END.encode():
        for number, track in enumerate(tracks.events):
            parts |= {16 * number + (event.status & 0x0F) for event in track if event.status & 0xF0 == _PROGRAM}
    return {part: place for place, part in enumerate(sorted(parts))}


def read(content: bytes) -> Score:
    """Return every pitched note. Each track and channel is a part of its own; drums are left out."""
    tracks = midi_events.read(content)
    events = _Events(tracks)
    for number, track in enumerate(tracks.events):
        events.take_track(track, number)
    timed: list[list[Any]] = [events.tempos, events.keys, events.lyrics, *events.pedals.values()]
    for changes in timed:
        changes.sort(key=lambda change: change[0])
    notes = sorted(_pedalled(note, events.pedals[note.part % 16]) for note in events.notes if note.end > note.start)
    places = _places(tracks, events, notes)
    keys = list(dict(events.keys).items())
    return Score(
        tuple(note._replace(part=places[note.part]) for note in notes),
        tuple(events.metres),
        tuple(dict(events.tempos).items()),
        tuple((at, text.decode(errors="replace")) for at, text in events.texts),
        keys[0][1] if keys else None,
        "".join(_decoded([events.title])).strip() if events.title else "",
        tuple(_lyrics(events)),
        tuple(later for earlier, later in pairwise(keys) if later[1] != earlier[1]),
    )


def _pedalled(note: Note, changes: list[tuple[float, bool]]) -> Note:
    index = bisect_right(changes, note.end, key=lambda change: change[0])
    if not index or not changes[index - 1][1]:
        return note
    lifted = next((changes[i][0] for i in range(index, len(changes)) if not changes[i][1]), note.end + 4)
    return note._replace(pedal=lifted - note.end)


def _as_latin(text: str) -> str:
    """Mido writes text as Latin-1, whereas programs of today read UTF-8."""
    return text.encode(errors="replace").decode("latin1")


def _with_title_keys_and_tempos(content: bytes, score: Score) -> bytes:
    """Add what pretty_midi has no place for, to the first track. The others hold the notes, and are slow to parse."""
    import mido

    header = content[:_HEADER_BYTES]
    first_track_ends = _HEADER_BYTES + 8 + int.from_bytes(content[_HEADER_BYTES + 4 : _HEADER_BYTES + 8])
    header_of_one_track = header[:10] + b"\0\1" + header[12:]
    file = mido.MidiFile(file=io.BytesIO(header_of_one_track + content[_HEADER_BYTES:first_track_ends]))
    added = [(0.0, mido.MetaMessage("track_name", name=_as_latin(score.title)))] if score.title else []
    for beat, key in [(0.0, score.key), *score.key_changes]:
        plain = key and Key(key.signature + 3 * key.minor, key.minor)  # A file has no church modes.
        added += [(beat, mido.MetaMessage("key_signature", key=plain.symbol))] if plain else []
    added += [(beat, mido.MetaMessage("set_tempo", tempo=round(6e7 / tempo))) for beat, tempo in score.tempos if beat]
    ticks = [round(beat * TICKS) for beat, _ in added]
    extra = [message.copy(time=b - a) for (_, message), a, b in zip(added, [0, *ticks], ticks)]
    file.tracks[0] = mido.merge_tracks([extra, file.tracks[0]], skip_checks=True)
    buffer = io.BytesIO()
    file.save(file=buffer)
    return header + buffer.getvalue()[_HEADER_BYTES:] + content[first_track_ends:]


def write(score: Score) -> bytes:
    """Each part is a track, even one that has no notes."""
    import pretty_midi

    tempo = dict(score.tempos).get(0, DEFAULT_TEMPO)
    file = pretty_midi.PrettyMIDI(resolution=TICKS, initial_tempo=tempo)
    beat = 60 / tempo
    file.time_signature_changes = [pretty_midi.TimeSignature(*metre, float(at) * beat) for at, metre in score.metres]
    file.text_events = [pretty_midi.Text(_as_latin(text), float(at) * beat) for at, text in score.texts]
    file.lyrics = [pretty_midi.Lyric(_as_latin(text), at * beat) for at, text in score.lyrics]
    parts = 1 + max((note.part for note in score.notes), default=0)
    file.instruments = [pretty_midi.Instrument(score.program_of(part)) for part in range(parts)]
    for note in score.notes:
        played = pretty_midi.Note(note.velocity, min(127, max(0, note.pitch)), note.start * beat, note.end * beat)
        file.instruments[note.part].notes.append(played)
    buffer = io.BytesIO()
    file.write(buffer)
    return _with_title_keys_and_tempos(buffer.getvalue(), score)
