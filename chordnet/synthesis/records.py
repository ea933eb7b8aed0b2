"""Clips that sound more like records, labelled with their beats and key as well as their chords.

Beside the plain studio, this one has waltzes, a tempo that moves, amplifiers, recorded drums and freer singers.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from chordnet.errors import ChordnetError
from chordnet.synthesis import STYLES, clips, drumming, effects, feels, players, programs, tones
from chordnet.synthesis.clock import Clock
from chordnet.synthesis.performance import perform
from chordnet.synthesis.players import Span
from chordnet.synthesis.repertoire import Repertoire, Shares, by_share
from chordnet.synthesis.studio import BASSES, GUITARS, LEADS, OTHERS, RATE, Clip, Studio, is_held_out, mixed
from chordnet.synthesis.tones import Played
from chordnet.theory import labels
from chordnet.theory.annotation import Annotation
from chordnet.theory.beat_grid import BeatGrid
from chordnet.theory.key import Key
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.pitch import pitch_class, respell
from chordnet.theory.progression import Metre, Progression, into_bars

KINDS = {
    "grooved": 0.4,
    "rock": 0.18,
    "guitarist": 0.17,
    "pianist": 0.12,
    "pop909": 0.06,
    "lone": 0.03,
    "nothing": 0.04,
}
# From these clips on, all are of one kind. They are there to teach the beat.
FIRST_SYNCOPATED, FIRST_ACCOMPANIMENT = 2000, 2900
_WALTZES = 0.14
_CLEAN_GUITARS = [26, 27, 27, 28]
_POP = {"billboard": 0.85, "irb": 0.1, "random": 0.05}


def _in_waltz_time(spans: Sequence[Span]) -> list[Span]:
    """Take a beat out of each bar of four."""

    def moved(beat: float) -> float:
        return 3 * (beat // 4) + min(beat % 4, 2)

    return [Span(moved(start), moved(end), chord) for start, end, chord in spans if moved(start) < moved(end)]


def stretched(truth: Annotation, factor: float) -> Annotation:
    segments = tuple(segment._replace(start=segment.start * factor, end=segment.end * factor) for segment in truth)
    beats, downbeats = (tuple(time * factor for time in times) for times in (truth.beats, truth.downbeats))
    return replace(truth, segments=segments, grid=truth.grid and BeatGrid(beats, downbeats, truth.grid.metre))


class RecordStudio(Studio):
    def __init__(self, repertoire: Repertoire, split: str, number: int) -> None:
        super().__init__(repertoire, split, number)
        self.seconds = 30
        self.bar = 3 if self.rng.random() < _WALTZES else 4

    def loosely(self, chance: float) -> bool:
        return self.rng.random() < chance

    def _chart(
        self, styles: Shares, freedoms: Sequence[float], tempo: float | None = None
    ) -> tuple[Clock, list[Span], Key | None]:
        clock = Clock.random(self.seconds, self.bar, self.choice(freedoms), self.rng, tempo)
        style = by_share(styles, self.rng)
        beats = 4 * clock.beats // self.bar
        spans, key = self.repertoire.stretch(beats - 1, {style: 1}, self.split, self.rng)
        spans = [span._replace(end=min(span.end, beats)) for span in spans if span.start < beats]
        return clock, _in_waltz_time(spans) if self.bar == 3 else spans, None if style == "random" else key

    def _scale(self, key: Key | None) -> list[int]:
        return players.scale_of(key.tonic, key.minor or self.loosely(0.12)) if key else list(range(12))

    def _drums(self, notes: list[Played]) -> np.ndarray:
        return drumming.on_kit(notes, self.repertoire.drums, self.seconds, RATE, self.rng)

    def _with_singer(self, backing: np.ndarray, spans: list[Span], key: Key | None, clock: Clock) -> np.ndarray:
        """The singer may be late or early, stray from the chord, and have a second voice a third away."""
        consonance = self.choice([0.25, 0.45, 0.6, 0.8])
        lag = self.rng.normal(0.03, 0.06)
        line = [
            note._replace(start=note.start + lag + self.rng.normal(0, 0.05), end=note.end + lag)
            for note in players.melody(spans, self._scale(key), self.rng, consonance)
        ]
        if self.loosely(0.25):
            voice = self.played([(clock.timed(line), self.choice(LEADS))])
        else:
            voice = tones.sing(clock.timed(line), self.seconds, RATE, self.rng)
        if key and self.loosely(0.2):
            scale = players.scale_of(key.tonic, key.minor)
            above = [note._replace(pitch=note.pitch + (3 if (note.pitch + 3) % 12 in scale else 4)) for note in line]
            voice = mixed(voice, tones.sing(clock.timed(above), self.seconds, RATE, self.rng), self.rng.uniform(-8, 0))
        return mixed(backing, voice, self.rng.uniform(-7, 7))

    def _groove(self, spans: list[Span]) -> list[tuple[list[Played], int | None]]:
        """Return MMA's parts, in beats, each with its program."""
        grooves = [groove for groove in programs.grooves(self.bar) if not is_held_out(groove)]
        for _ in range(20):
            try:
                midi = programs.arrange(spans, self.choice(grooves), 60, self.number, self.bar)
            except ChordnetError, ValueError, OSError:  # A few grooves do not load, or make broken MIDI.
                continue
            if any(not part.is_drum for part in midi.instruments) and abs(midi.get_end_time() - spans[-1].end) < 3:
                self._rebalance(midi)
                return [
                    (
                        [Played(note.start, note.end, note.pitch, note.velocity) for note in part.notes],
                        None if part.is_drum else part.program,
                    )
                    for part in midi.instruments
                ]
        return [(players.accompany(spans, self.rng, False, self.bar), 0)]

    def grooved(self) -> Clip:
        clock, spans, key = self._chart({"billboard": 0.6, "irb": 0.33, "random": 0.07}, [0, 0.01, 0.02, 0.03])
        clock = replace(clock, swing=0.5)  # A groove has its own.
        performed = self.performed(spans, [0, 0, 0.1, 0.25], 0.3 * (self.bar == 4))
        parts = [(clock.timed(notes), program) for notes, program in self._groove(performed)]
        strokes = [note for notes, program in parts if program is None for note in notes]
        pitched = [part for part in parts if part[1] is not None]
        drummer = by_share({"sampled": 0.5, "as written": 0.35, "none": 0.15}, self.rng)
        sound = self.played(parts if drummer == "as written" else pitched)
        if drummer == "sampled":
            sound = mixed(sound, self._drums(strokes), self.rng.uniform(-9, 4))
        if self.loosely(0.8):
            sound = self._with_singer(sound, spans, key, clock)
        return sound, clock.labels(spans, key, self.seconds)

    def _power_chords(self, spans: list[Span], scale: list[int]) -> list[Played]:
        """Chug on roots and fifths, with a riff's passing notes."""
        pattern = players.rhythm(self.rng, self.choice([0.5, 0.5, 0.25, 1]), self.rng.uniform(0.3, 1.3), self.bar)
        lowest = int(self.rng.integers(35, 44))
        shape = self.choice([(0, 7), (0, 7, 12), (0, 7, 12), (0,)])
        gate = self.choice([0.5, 1, 1])
        riffing = self.choice([0, 0, 0.1, 0.25])
        notes = []
        for span in (span for span in spans if span.chord):
            later = (at + start for start in range(0, int(span.end), self.bar) for at in pattern)
            onsets = [span.start, *(at for at in later if span.start < at < span.end)]
            steps = shape if 7 in span.chord.intervals else (0, 12)
            for at, following in zip(onsets, [*onsets[1:], span.end]):
                passes = at > span.start and following - at <= 1 and self.loosely(riffing)
                root = respell(self.choice(scale) if passes else pitch_class(span.chord.root), lowest)
                notes += [Played(at, at + gate * (following - at), root + step, 100) for step in steps]
        return notes

    def rock(self) -> Clip:
        clock, spans, key = self._chart(_POP, [0, 0.01, 0.02])
        scale = self._scale(key)
        performed = self.performed(spans, [0, 0, 0.15], 0.5 * (self.bar == 4))
        strummed = players.accompany(performed, self.rng, True, self.bar)
        if self.loosely(0.7):
            notes = self._power_chords(spans, scale) if self.loosely(0.65) else strummed
            clean = self.played([(clock.timed(notes), self.choice(_CLEAN_GUITARS))])
            guitar = effects.amplified(clean, self.choice(self.repertoire.cabinets), RATE, self.rng)
        else:
            guitar = self.instrument(clock.timed(strummed), True)
        keyboard = players.accompany(spans, self.rng, False, self.bar) if self.loosely(0.35) else []
        bass = players.bass_line(spans, scale, self.rng)
        others = self.played([(clock.timed(bass), self.choice(BASSES)), (clock.timed(keyboard), self.choice(OTHERS))])
        sound = mixed(guitar, others, self.rng.uniform(-6, 4))
        drums = self._drums(clock.timed(drumming.drum_part(clock.beats, self.bar, self.rng)))
        sound = mixed(sound, drums, self.rng.uniform(-7, 5))
        if self.loosely(0.75):
            sound = self._with_singer(sound, spans, key, clock)
        return sound, clock.labels(spans, key, self.seconds)

    def _alone(self, guitar: bool, styles: Shares, freedoms: Sequence[float], chance_of_singer: float) -> Clip:
        clock, spans, key = self._chart(styles, freedoms)
        performed = self.performed(spans, [0, 0, 0.15, 0.4], (0.6 if guitar else 0.15) * (self.bar == 4))
        notes = players.accompany(performed, self.rng, guitar, self.bar)
        if not guitar and self.loosely(0.25):
            notes = self._with_octave_passage(notes, spans, self._scale(key))
        sound = self.instrument(clock.timed(notes), guitar)
        if self.loosely(chance_of_singer):
            sound = self._with_singer(sound, spans, key, clock)
        return sound, clock.labels(spans, key, self.seconds)

    def guitarist(self) -> Clip:
        if self.loosely(0.6):
            return self._alone(True, {"billboard": 0.5, "irb": 0.4, "random": 0.1}, [0.01, 0.02, 0.04], 0.3)
        # A guitar plays the chords and the bass of a groove, which have the rhythms of a real style.
        clock, spans, key = self._chart({"billboard": 0.5, "irb": 0.5}, [0.01, 0.02])
        clock = replace(clock, swing=0.5)
        parts = [part for part in self._groove(self.performed(spans, [0, 0.15, 0.4], 0)) if part[1] is not None]
        struck = [notes for notes, program in parts if program < 40] or [parts[0][0]]  # type: ignore[operator]
        notes = [note._replace(pitch=max(note.pitch, respell(note.pitch, 40))) for part in struck[:2] for note in part]
        sound = self.played([(clock.timed(notes), self.choice(GUITARS[:8]))])
        return sound, clock.labels(spans, key, self.seconds)

    def pianist(self) -> Clip:
        styles = {"chorales": 0.5, "billboard": 0.2, "irb": 0.2, "random": 0.1}
        return self._alone(False, styles, [0.02, 0.05, 0.08, 0.12], 0.75)

    def syncopated(self) -> Clip:
        feel = feels.FEELS[self.choice([*feels.FEELS, "bossa", "waltz", "twelve-eight"])]
        self.bar = feel.bar
        styles = {"billboard": 0.5, "irb": 0.5}
        clock, spans, key = self._chart(styles, [0, 0.01, 0.02], self.rng.uniform(*feel.tempos))
        clock = replace(clock, swing=self.rng.uniform(0.56, 0.7) if feel.swings else 0.5)
        guitar = self.loosely(0.75 if self.bar == 4 else 0.4)
        notes = feels.in_feel(self.performed(spans, [0, 0.15, 0.4], 0.3 * (self.bar == 4)), feel, guitar, self.rng)
        sound = self.instrument(clock.timed(notes), guitar)
        if self.loosely(0.25):
            drummer = replace(clock, swing=2 / 3) if feel.steps == 3 else clock
            drums = self._drums(drummer.timed(drumming.drum_part(clock.beats, self.bar, self.rng)))
            sound = mixed(sound, drums, self.rng.uniform(-9, 2))
        if self.loosely(0.25):
            sound = self._with_singer(sound, spans, key, replace(clock, swing=2 / 3) if feel.steps == 3 else clock)
        return sound, clock.labels(spans, key, self.seconds)

    def accompaniment(self) -> Clip:
        """Play in one of the styles in which the package writes MIDI, more often than not as a waltz."""
        self.bar = 3 if self.loosely(0.6) else 4
        clock, spans, key = self._chart(_POP, [0, 0, 0.01, 0.02])
        clock = replace(clock, swing=0.5)
        if self.loosely(0.6):  # Sevenths would make it a jazz waltz.
            spans = [span._replace(chord=labels.chords("majmin")[labels.index(span.chord, "majmin")]) for span in spans]
        changes = [(Fraction(int(span.start)), span.chord) for span in spans]
        bars = into_bars(changes, [Fraction(self.bar)] * (clock.beats // self.bar))
        style = self.choice(["waltz", "waltz", "waltz", "strummed", "ballad"] if self.bar == 3 else STYLES)
        score = perform(LeadSheet.of(Progression(bars, key, Metre(self.bar, 4))), style)
        notes = clock.timed(Played(*note[:4]) for note in score.notes)
        if self.loosely(0.3):
            sound = self.instrument(notes, style == "strummed")
        else:
            sound = tones.play(notes, self.seconds, RATE, self.choice([None, tones.Timbre.random(self.rng)]))
        return sound, clock.labels(spans, key, self.seconds)

    def training_clip(self) -> tuple[str, Clip]:
        if self.number >= FIRST_ACCOMPANIMENT and self.loosely(0.5):
            return "accompaniment", self.accompaniment()  # Dry, as a synthesiser gives it.
        later_kind = "accompaniment" if self.number >= FIRST_ACCOMPANIMENT else "syncopated"
        kind = later_kind if self.number >= FIRST_SYNCOPATED else by_share(KINDS, self.rng)
        sound, truth = getattr(self, kind)()
        sound = clips.at_level(sound.astype(np.float32), -20)
        if self.loosely(0.2):
            sound = effects.chorus(sound, RATE, self.rng)
        if self.loosely(0.5):
            sound = effects.compressed(sound, RATE, self.rng)
        sound, stretch = effects.augment(sound, RATE, self.rng)
        return kind, (sound, stretched(truth, stretch))
