"""The studio renders labelled clips to train and test recognisers. Each depends only on its split and its number.

The test split has grooves and a SoundFont of its own.
"""

import io
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pretty_midi

from chordnet.errors import ChordnetError
from chordnet.synthesis import clips, effects, players, programs, tones
from chordnet.synthesis.clock import Clock
from chordnet.synthesis.players import Span
from chordnet.synthesis.repertoire import Repertoire, Shares, any_of, by_share, nameable
from chordnet.synthesis.tones import Played
from chordnet.theory import labels
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.chord import NO_CHORD, QUALITIES, Chord
from chordnet.theory.key import Key
from chordnet.theory.progression import Progression

RATE = 22050
FONTS = Path("/usr/share/sounds/sf2")
TRAINING_FONTS = {
    "FluidR3_GM.sf2": 0.4,
    "MuseScore_General_Full.sf2": 0.35,
    "sf_GMbank.sf2": 0.17,
    "OPL-3_FM_128M.sf2": 0.08,
}
HELD_OUT_FONT = "TimGM6mb.sf2"
# General MIDI's programs.
GUITARS = [24, 24, 25, 25, 25, 26, 27, 27, 28, 29, 30]
PIANOS = [0, 0, 0, 0, 0, 1, 2, 3, 4, 5]
OTHERS = [6, 7, 11, 16, 17, 18, 19, 20, 21, 46, 48, 49, 50, 52, 61, 62, 88, 89, 90, 105]
LEADS = [22, 26, 29, 40, 41, 52, 53, 54, 56, 57, 65, 66, 68, 71, 73, 80, 81, 85]
BASSES = list(range(32, 40))
DRUMS = None
KINDS = {"band": 0.33, "guitar": 0.2, "piano": 0.17, "combo": 0.1, "pop909": 0.12, "lone": 0.04, "nothing": 0.04}
# From this clip on, players are as loose as they are on records, where a label is only the gist of a bar.
FIRST_LOOSE = 3000
LOOSE_KINDS = {"band": 0.34, "guitar": 0.14, "piano": 0.18, "combo": 0.3, "lone": 0.02, "nothing": 0.02}
_BAND_STYLES = {"billboard": 0.66, "irb": 0.26, "random": 0.08}
Clip = tuple[np.ndarray, Annotation]


def mixed(sound: np.ndarray, added: np.ndarray, decibels: float) -> np.ndarray:
    return clips.at_level(sound, 0) + clips.at_level(added, decibels)


def is_held_out(groove: programs.Groove) -> bool:
    """Whole libraries of grooves are held out, as the grooves in one are variations of each other."""
    return zlib.crc32(groove.library.encode()) % 6 == 0


class Studio:
    def __init__(self, repertoire: Repertoire, split: str, number: int) -> None:
        self.repertoire = repertoire
        self.split = split
        self.number = number
        self.is_test = split == "test"
        self.rng = np.random.default_rng([number, zlib.crc32(split.encode())])
        training_font = by_share(TRAINING_FONTS, self.rng)
        self.font = FONTS / (HELD_OUT_FONT if self.is_test else training_font)
        self.seconds = 60 if self.is_test else 24

    def choice[Option](self, options: Sequence[Option]) -> Option:
        return any_of(options, self.rng)

    def loosely(self, chance: float) -> bool:
        return self.number >= FIRST_LOOSE and self.rng.random() < chance

    def performed(self, spans: list[Span], tensions: list[float], chance_of_detours: float) -> list[Span]:
        if self.loosely(chance_of_detours):
            spans = players.embellished(spans, self.rng.uniform(0.2, 0.9), self.rng)
        return players.coloured(spans, self.choice(tensions), self.rng)

    def played(self, parts: Sequence[tuple[list[Played], int | None]]) -> np.ndarray:
        """Play parts through the SoundFont, each with its program."""
        midi = pretty_midi.PrettyMIDI()
        for notes, program in parts:
            instrument = pretty_midi.Instrument(program or 0, is_drum=program is DRUMS)
            # A note's release would otherwise cut off a later stroke of the same pitch.
            next_stroke: dict[int, float] = {}
            for start, end, pitch, velocity in sorted(notes, reverse=True):
                release = min(end, next_stroke.get(pitch, self.seconds))
                next_stroke[pitch] = start
                if release > start + 0.01:
                    instrument.notes.append(pretty_midi.Note(velocity, pitch, start, release))
            midi.instruments.append(instrument)
        return programs.fluidsynth(midi, self.font, self.seconds, RATE)

    def with_lead(self, backing: np.ndarray, spans: list[Span], key: Key, beat: float, delay: float) -> np.ndarray:
        has_blue_notes = key.minor or self.loosely(0.12)
        scale = players.scale_of(key.tonic, has_blue_notes)
        if self.loosely(0.35):
            countermelody = clips.timed(players.melody(spans, scale, self.rng), beat, delay)
            sound = self.played([(countermelody, self.choice(LEADS + GUITARS))])
            backing = mixed(backing, sound, self.rng.uniform(-10, 0))
        consonance = 0.45 if self.loosely(0.6) else 0.8
        line = clips.timed(players.melody(spans, scale, self.rng, consonance), beat, delay)
        if self.rng.random() < 0.75 and not self.is_test:
            voice = tones.sing(line, self.seconds, RATE, self.rng)
        else:
            voice = self.played([(line, self.choice(LEADS))])
        return mixed(backing, voice, self.rng.uniform(-7, 3 if self.is_test else 8))

    def _arranged(self, spans: list[Span], tempo: int) -> pretty_midi.PrettyMIDI | None:
        """Try grooves until one plays the whole chart with a full band."""
        grooves = [groove for groove in programs.grooves() if is_held_out(groove) == self.is_test]
        performed = self.performed(spans, [0, 0, 0.1, 0.25], 0.6)
        for _ in range(20):
            try:
                midi = programs.arrange(performed, self.choice(grooves), tempo, self.number)
            except ChordnetError, ValueError, OSError:  # A few grooves do not load, or make broken MIDI.
                continue
            pitched = sum(not part.is_drum for part in midi.instruments)
            has_drums = pitched < len(midi.instruments)
            plays_it_all = abs(midi.get_end_time() - spans[-1].end * 60 / tempo) < 2
            if pitched >= 2 and (has_drums or not self.is_test) and plays_it_all:
                return midi
        return None

    def _rebalance(self, midi: pretty_midi.PrettyMIDI) -> None:
        for part in midi.instruments:
            gain = self.rng.uniform(0.8, 1.6 if part.is_drum else 1.25)
            if part.program not in BASSES and not part.is_drum and self.loosely(0.3):
                gain /= 2
            for note in part.notes:
                note.velocity = int(np.clip(note.velocity * gain, 1, 127))

    def band(self, chart: Progression | None = None, styles: Shares = _BAND_STYLES) -> Clip:
        for _ in range(2):  # The first stretch of chart may have had no chords.
            tempo = int(self.rng.integers(70, 165))
            spans, key = self.repertoire.stretch(self.seconds * tempo / 60, styles, self.split, self.rng, chart)
            if midi := self._arranged(spans, tempo):
                break
        else:
            raise ChordnetError(f"no groove would play clip {self.number}")
        if not self.is_test:
            self._rebalance(midi)
        sound = programs.fluidsynth(midi, self.font, self.seconds, RATE)
        if self.rng.random() < (1 if self.is_test else 0.85):
            sound = self.with_lead(sound, spans, key, 60 / tempo, 0)
        clock = Clock(np.arange(spans[-1].end + 1) * 60 / tempo)
        grid = clock.labels(spans, key, self.seconds).grid
        return sound, replace(clips.labels(spans, 60 / tempo, self.seconds), key=key, grid=grid)

    def instrument(self, notes: list[Played], guitar: bool) -> np.ndarray:
        chance = self.rng.random()
        if chance < 0.2:
            return tones.play(notes, self.seconds, RATE, tones.Timbre.random(self.rng))
        if guitar:
            return self.played([(notes, self.choice(GUITARS))])
        if chance < 0.45:
            keys = self.repertoire.piano_keys
            return tones.mix(notes, lambda pitch: keys[int(np.clip(pitch, 21, 108))], self.seconds, RATE)
        return self.played([(notes, self.choice(PIANOS if chance < 0.85 else OTHERS))])

    def _with_octave_passage(self, notes: list[Played], spans: list[Span], scale: list[int]) -> list[Played]:
        """For a bar or two the chords give way to a line in octaves."""
        start = 4 * int(self.rng.integers(6))
        passage = range(start, start + self.choice([4, 8]))
        line = [note for note in players.melody(spans, scale, self.rng) if int(note.start) in passage]
        doubled = [note._replace(pitch=note.pitch - down) for note in line for down in (0, 12, 24)]
        return [note for note in notes if int(note.start + 0.1) not in passage] + doubled

    def _rhythm_section(
        self, spans: list[Span], scale: list[int], beat: float, delay: float, guitar: bool
    ) -> np.ndarray:
        bass = players.bass_line(spans, scale, self.rng)
        comping = players.accompany(spans, self.rng, guitar) if self.rng.random() < 0.6 else []
        parts: list[tuple[list[Played], int | None]] = [(bass, self.choice(BASSES))]
        parts.append((players.drums(self.seconds / beat, self.rng), DRUMS))
        parts.append((comping, self.choice(OTHERS + GUITARS)))
        return self.played([(clips.timed(notes, beat, delay), program) for notes, program in parts])

    def solo(self, guitar: bool, styles: Shares, chance_of_singer: float, rhythm_section: bool = False) -> Clip:
        beat = 60 / self.rng.uniform(60, 170)
        delay = self.choice([0, self.rng.uniform(0, 2)])
        beats = (self.seconds - self.choice([0, 0, 0, 6])) / beat
        spans, key = self.repertoire.stretch(beats, styles, self.split, self.rng)
        scale = players.scale_of(key.tonic, key.minor)
        performed = self.performed(spans, [0, 0, 0.15, 0.4], 0.7 if guitar or rhythm_section else 0.15)
        if rhythm_section and self.loosely(0.2):
            performed = players.without_thirds(performed)
        notes = players.accompany(performed, self.rng, guitar)
        if self.loosely(0.3):
            notes = self._with_octave_passage(notes, spans, scale)
        sound = self.instrument(clips.timed(notes, beat, delay), guitar)
        if rhythm_section:
            others = self._rhythm_section(spans, scale, beat, delay, not guitar)
            sound = mixed(sound, others, self.rng.uniform(-2, 9))
        if self.rng.random() < chance_of_singer:
            sound = self.with_lead(sound, spans, key, beat, delay)
        return sound, clips.labels(spans, beat, self.seconds, delay)

    def guitar(self) -> Clip:
        return self.solo(True, {"billboard": 0.45, "irb": 0.4, "random": 0.15}, 0.3)

    def piano(self) -> Clip:
        return self.solo(False, {"chorales": 0.45, "billboard": 0.2, "irb": 0.2, "random": 0.15}, 0.7)

    def combo(self) -> Clip:
        return self.solo(self.rng.random() < 0.6, {"billboard": 0.75, "irb": 0.15, "random": 0.1}, 0.9, True)

    def whole_song(self, number: int) -> Clip:
        content, truth = self.repertoire.songs[number]
        return programs.fluidsynth(pretty_midi.PrettyMIDI(io.BytesIO(content)), self.font, truth.end, RATE), truth

    def pop909(self) -> Clip:
        """Play part of a song, in another key, on any instrument."""
        content, truth = self.repertoire.songs[self.choice(self.repertoire.songs_of(self.split))]
        start = self.rng.uniform(0, max(0, truth.end - self.seconds))
        stop = start + self.seconds
        shift = int(self.rng.integers(-5, 5))
        notes = [
            Played(max(0, note.start - start), note.end - start + 0.2, note.pitch + shift, note.velocity)
            for part in pretty_midi.PrettyMIDI(io.BytesIO(content)).instruments
            for note in part.notes
            if start < note.end and note.start < stop
        ]
        segments = []
        for begin, end, chord, _ in truth:
            if start < end and begin < stop:
                moved = chord and Key().spell(chord.transposed(7 * shift))
                segments.append(Segment(max(0, begin - start), min(self.seconds, end - start), moved))
        return self.instrument(notes, False), Annotation.tidied(segments)

    def lone(self) -> Clip:
        """Single chords in any register, with silence between them."""
        guitar = self.rng.random() < 0.4
        notes, spans = [], []
        start = 0.0
        while start < self.seconds - 1:
            root = int(self.rng.integers(-5, 7))
            chord = nameable(Chord(root, QUALITIES[self.choice([*labels.BASSES, *["maj", "min"] * 4])]))
            length = self.rng.uniform(0.6, 2.5)
            bottom = int(self.rng.integers(43, 70))
            close = [bottom + (7 * chord.root - bottom) % 12 + step for step in sorted(chord.intervals)]
            pitches = self.choice(players.guitar_shapes(chord)) if guitar else close
            strum = 0.015 if guitar else 0
            notes += [Played(start + strum * string, start + length, pitch, 90) for string, pitch in enumerate(pitches)]
            spans.append(Span(start, start + length + 0.1, chord))
            start += length + self.rng.uniform(0.2, 1.5)
        if guitar or self.rng.random() < 0.4:
            sound = self.instrument(notes, guitar)
        else:
            sound = self.played([(notes, self.choice(OTHERS))])
        return sound, clips.labels(spans, 1, self.seconds)

    def nothing(self) -> Clip:
        """Drums, noise or speech, none of which has a chord."""
        chance = self.rng.random()
        beat = 60 / self.rng.uniform(70, 180)
        if chance < 0.6:
            sound = self.played([(clips.timed(players.drums(self.seconds / beat, self.rng), beat), DRUMS)])
        elif chance < 0.85:
            sound = effects.noise(self.seconds * RATE, self.rng)
            bursts = np.exp(-self.rng.uniform(0, 30) * (np.arange(len(sound)) / RATE % beat))
            if self.rng.random() < 0.4:
                sound = (sound * bursts).astype(np.float32)
        else:
            pitch = self.rng.uniform(44, 60)
            starts = np.cumsum(self.rng.uniform(0.08, 0.3, 130))
            syllables = [Played(start, start + 0.12, pitch + self.rng.normal(0, 2.5)) for start in starts]  # type: ignore[arg-type]
            sound = tones.sing(syllables, self.seconds, RATE, self.rng)
        return sound, Annotation((Segment(0, self.seconds, NO_CHORD),))

    def training_clip(self) -> tuple[str, Clip]:
        """Return a clip of any kind, as some recording might have it, and that kind."""
        kind = by_share(LOOSE_KINDS if self.loosely(1) else KINDS, self.rng)
        sound, truth = getattr(self, kind)()
        if self.loosely(0.3):
            sound = effects.chorus(sound, RATE, self.rng)
        sound, stretch = effects.augment(sound.astype(np.float32), RATE, self.rng)
        segments = (segment._replace(start=segment.start * stretch, end=segment.end * stretch) for segment in truth)
        return kind, (sound, Annotation(tuple(segments)))
