"""Render labelled audio to train and test recognisers. Run it again to go on where it stopped.

    python scripts/render_audio.py DATA OUT --clips 5000             # OUT/train, OUT/validation
    python scripts/render_audio.py DATA OUT --set bands --clips 60   # held-out songs, grooves and SoundFont
    python scripts/render_audio.py DATA OUT --set pop909             # POP909 701 to 800, held-out SoundFont

DATA holds irb/, billboard/, pop909/ and piano-keys/, as docs/data.md describes. Debian's packages give the rest:
fluidsynth mma fluid-soundfont-gm musescore-general-soundfont-lossless opl3-soundfont csound-soundfont
timgm6mb-soundfont.
"""

import argparse
import io
import zlib
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
import pretty_midi
import torch
from rich.progress import track

from chordnet import files
from chordnet.corpora.sources import open_corpus
from chordnet.corpora.walking import walk
from chordnet.errors import ChordnetError
from chordnet.formats import audio, lab
from chordnet.recognition import labels
from chordnet.synthesis import clips, effects, players, programs, tones
from chordnet.synthesis.players import Span
from chordnet.synthesis.tones import Played
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.chord import NO_CHORD, QUALITIES, Chord
from chordnet.theory.key import Key
from chordnet.theory.pitch import in_order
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
GUITARS, PIANOS = [24, 24, 25, 25, 25, 26, 27, 27, 28, 29, 30], [0, 0, 0, 0, 0, 1, 2, 3, 4, 5]
OTHERS = [6, 7, 11, 16, 17, 18, 19, 20, 21, 46, 48, 49, 50, 52, 61, 62, 88, 89, 90, 105]
LEADS, BASSES = [22, 26, 29, 40, 41, 52, 53, 54, 56, 57, 65, 66, 68, 71, 73, 80, 81, 85], list(range(32, 40))
KINDS = {"band": 0.33, "guitar": 0.2, "piano": 0.17, "combo": 0.1, "pop909": 0.12, "lone": 0.04, "nothing": 0.04}
# From this clip on, players are as loose as they are on records, where a label is only the gist of a bar.
FIRST_LOOSE = 3000
LOOSE_KINDS = {"band": 0.34, "guitar": 0.14, "piano": 0.18, "combo": 0.3, "lone": 0.02, "nothing": 0.02}
Clip = tuple[np.ndarray, Annotation]


@dataclass
class Sources:
    folder: Path

    @cached_property
    def charts(self):
        irb = open_corpus("irb", next(self.folder.glob("irb/iRb*")))
        billboard = open_corpus("billboard", next(self.folder.glob("billboard/*salami_chords*")))
        return {"irb": irb, "billboard": billboard, "chorales": open_corpus("chorales")}

    @cached_property
    def pop909(self) -> dict[str, bytes]:
        found = walk(next(self.folder.glob("pop909/pop909*")), lambda name: name.endswith((".mid", ".lab")))
        return {Path(name).name: content() for name, content in found}

    @cached_property
    def keys(self) -> dict[int, np.ndarray]:
        """The real piano keys, each cut to begin at its attack."""
        sounds = {int(path.name[:3]): audio.read(path, RATE) for path in self.folder.glob("piano-keys/[01]*_*")}
        return {
            pitch: tones.normalised(s[np.argmax(np.abs(s) > 0.05 * np.abs(s).max()) :]) for pitch, s in sounds.items()
        }


class Studio:
    """Makes one clip, from its seed."""

    def __init__(self, sources: Sources, split: str, number: int) -> None:
        self.sources, self.split, self.number = sources, split, number
        self.rng = np.random.default_rng([number, zlib.crc32(split.encode())])
        font = self.rng.choice(list(TRAINING_FONTS), p=list(TRAINING_FONTS.values()))
        self.font, self.seconds = FONTS / (HELD_OUT_FONT if split == "test" else font), 60 if split == "test" else 24

    def choice(self, options):
        return options[self.rng.integers(len(options))]

    def loosely(self, chance: float) -> bool:
        return self.number >= FIRST_LOOSE and self.rng.random() < chance

    def performed(self, spans: list[Span], tensions: list[float], visits: float) -> list[Span]:
        played = players.embellished(spans, self.rng.uniform(0.2, 0.9), self.rng) if self.loosely(visits) else spans
        return players.coloured(played, self.choice(tensions), self.rng)

    def chart(self, beats: float, styles: dict[str, float], chart: Progression | None = None) -> tuple[list[Span], Key]:
        """Return a stretch of a chart in some key, in the recogniser's vocabulary, with changes on the beats."""
        style, key = self.rng.choice(list(styles), p=list(styles.values())), Key.of(int(self.rng.integers(12)))
        if style == "random":
            spans = clips.random_chords(key, beats, self.rng, list(labels.BASSES), 0.5)
            return [span._replace(chord=self.plain(self.inverted(span.chord, 0.3))) for span in spans], key
        chart = (chart or self.choice(self.sources.charts[style].split(self.split)).progression).in_key(key)
        chords, pace = chart.chords, self.choice([1, 2, 2, 4]) if style == "chorales" else 1
        line = [self.plain(chords[index].chord) for index in chart.slot_chords(4) for _ in range(pace)]
        start = 4 * int(self.rng.integers(max(1, (len(line) - beats) // 4)))
        spans, at = [], 0
        for chord, run in groupby((line * 40)[start : start + 4 * int(beats // 4 + 1)]):
            spans.append(Span(at, at := at + len(list(run)), chord))
        return spans, chart.key

    def inverted(self, chord: Chord, share: float) -> Chord:
        return (
            Chord(chord.root, chord.degrees, self.choice(in_order(chord.degrees)))
            if self.rng.random() < share
            else chord
        )

    def plain(self, chord: Chord) -> Chord:
        place = labels.index(Chord(chord.root, chord.degrees, chord.bass), "full")
        return labels.chords("full")[place] if place != labels.UNKNOWN else Chord(chord.root, QUALITIES["maj"])

    def played(self, parts: list[tuple[list[Played], int | None]]) -> np.ndarray:
        """Play parts through the SoundFont, each with its program, or with None for drums."""
        midi = pretty_midi.PrettyMIDI()
        for notes, program in parts:
            midi.instruments.append(pretty_midi.Instrument(program or 0, is_drum=program is None))
            # A note's release would otherwise cut off a later stroke of the same pitch.
            following: dict[int, float] = {}
            for start, end, pitch, velocity in sorted(notes, reverse=True):
                end, following[pitch] = min(end, following.get(pitch, self.seconds)), start
                if end > start + 0.01:
                    midi.instruments[-1].notes.append(pretty_midi.Note(velocity, pitch, start, end))
        return programs.fluidsynth(midi, self.font, self.seconds, RATE)

    def with_lead(
        self, backing: np.ndarray, spans: list[Span], key: Key, beat: float, lead: float, share: float
    ) -> np.ndarray:
        if self.rng.random() >= share:
            return backing
        scale = players.scale_of(key.tonic, key.minor or self.loosely(0.12))  # Blue notes.
        if self.loosely(0.35):
            second = clips.timed(players.melody(spans, scale, self.rng), beat, lead)
            counter = self.played([(second, self.choice(LEADS + GUITARS))])
            backing = clips.at_level(backing, 0) + clips.at_level(counter, self.rng.uniform(-10, 0))
        line = clips.timed(players.melody(spans, scale, self.rng, 0.45 if self.loosely(0.6) else 0.8), beat, lead)
        sung = self.rng.random() < 0.75 and self.split != "test"
        voice = tones.sing(line, self.seconds, RATE, self.rng) if sung else self.played([(line, self.choice(LEADS))])
        return clips.at_level(backing, 0) + clips.at_level(
            voice, self.rng.uniform(-7, 3 if self.split == "test" else 8)
        )

    def band(
        self, chart: Progression | None = None, styles: dict[str, float] | None = None, retry: bool = True
    ) -> Clip:
        # Whole libraries of grooves are held out, as the grooves in one are variations of each other.
        allowed = [g for g in programs.grooves() if (zlib.crc32(g.library.encode()) % 6 == 0) == (self.split == "test")]
        tempo = int(self.rng.integers(70, 165))
        spans, key = self.chart(
            self.seconds * tempo / 60, styles or {"billboard": 0.66, "irb": 0.26, "random": 0.08}, chart
        )
        performed = self.performed(spans, [0, 0, 0.1, 0.25], 0.6)
        for _ in range(20):
            try:
                midi = programs.arrange(performed, self.choice(allowed), tempo, self.number)
            except (ChordnetError, ValueError, OSError):  # A few grooves do not load, or make broken MIDI.
                continue
            pitched = [part for part in midi.instruments if not part.is_drum]
            full = len(pitched) >= 2 and (self.split != "test" or len(pitched) < len(midi.instruments))
            if full and abs(midi.get_end_time() - spans[-1].end * 60 / tempo) < 2:
                break
        else:
            if not retry:
                raise ChordnetError(f"no groove would play clip {self.number}")
            return self.band(chart, styles, retry=False)  # The stretch of chart may have had no chords.
        if self.split != "test":
            for part in midi.instruments:
                gain = self.rng.uniform(0.8, 1.6 if part.is_drum else 1.25)
                gain *= 0.5 if part.program not in BASSES and not part.is_drum and self.loosely(0.3) else 1
                for note in part.notes:
                    note.velocity = int(np.clip(note.velocity * gain, 1, 127))
        backing = programs.fluidsynth(midi, self.font, self.seconds, RATE)
        sound = self.with_lead(backing, spans, key, 60 / tempo, 0, 1 if self.split == "test" else 0.85)
        return sound, clips.labels(spans, 60 / tempo, self.seconds)

    def instrument(self, notes: list[Played], guitar: bool) -> np.ndarray:
        chance = self.rng.random()
        if chance < 0.2:
            return tones.play(notes, self.seconds, RATE, tones.Timbre.random(self.rng))
        if chance < 0.45 and not guitar:
            return tones.mix(notes, lambda pitch: self.sources.keys[int(np.clip(pitch, 21, 108))], self.seconds, RATE)
        return self.played([(notes, self.choice(GUITARS if guitar else PIANOS if chance < 0.85 else OTHERS))])

    def solo(self, guitar: bool, styles: dict[str, float], singer: float, rhythm_section: bool = False) -> Clip:
        beat, lead = 60 / self.rng.uniform(60, 170), self.choice([0, self.rng.uniform(0, 2)])
        spans, key = self.chart((self.seconds - self.choice([0, 0, 0, 6])) / beat, styles)
        scale = players.scale_of(key.tonic, key.minor)
        performed = self.performed(spans, [0, 0, 0.15, 0.4], 0.7 if guitar or rhythm_section else 0.15)
        performed = players.without_thirds(performed) if rhythm_section and self.loosely(0.2) else performed
        notes = players.accompany(performed, self.rng, guitar)
        if self.loosely(0.3):  # For a bar or two the chords give way to a line in octaves.
            start = 4 * int(self.rng.integers(6))
            bars, line = range(start, start + self.choice([4, 8])), players.melody(spans, scale, self.rng)
            notes = [n for n in notes if int(n.start + 0.1) not in bars]
            notes += [n._replace(pitch=n.pitch - down) for n in line if int(n.start) in bars for down in (0, 12, 24)]
        sound = self.instrument(clips.timed(notes, beat, lead), guitar)
        if rhythm_section:
            bass = players.bass_line(spans, scale, self.rng)
            second = players.accompany(spans, self.rng, not guitar) if self.rng.random() < 0.6 else []
            parts = [(bass, self.choice(BASSES)), (players.drums(self.seconds / beat, self.rng), None)]
            others = self.played(
                [(clips.timed(n, beat, lead), p) for n, p in [*parts, (second, self.choice(OTHERS + GUITARS))]]
            )
            sound = clips.at_level(sound, 0) + clips.at_level(others, self.rng.uniform(-2, 9))
        return self.with_lead(sound, spans, key, beat, lead, singer), clips.labels(spans, beat, self.seconds, lead)

    def guitar(self) -> Clip:
        return self.solo(True, {"billboard": 0.45, "irb": 0.4, "random": 0.15}, 0.3)

    def piano(self) -> Clip:
        return self.solo(False, {"chorales": 0.45, "billboard": 0.2, "irb": 0.2, "random": 0.15}, 0.7)

    def combo(self) -> Clip:
        return self.solo(self.rng.random() < 0.6, {"billboard": 0.75, "irb": 0.15, "random": 0.1}, 0.9, True)

    def pop909(self, song: int | None = None) -> Clip:
        """Play one song whole on the piano, or else part of a training song on any instrument."""
        songs = [
            n
            for n in (range(1, 651) if self.split == "train" else range(651, 701))
            if f"{n:03}.mid" in self.sources.pop909
        ]
        name = f"{song or self.choice(songs):03}"
        midi = pretty_midi.PrettyMIDI(io.BytesIO(self.sources.pop909[f"{name}.mid"]))
        truth = lab.read(files.decode(self.sources.pop909[f"{name}.lab"]))
        if song:
            return programs.fluidsynth(midi, self.font, truth.end, RATE), truth
        start, shift = self.rng.uniform(0, max(0, truth.end - self.seconds)), int(self.rng.integers(-5, 5))
        held = [
            note
            for part in midi.instruments
            for note in part.notes
            if start < note.end and note.start < start + self.seconds
        ]
        notes = [Played(max(0, n.start - start), n.end - start + 0.2, n.pitch + shift, n.velocity) for n in held]
        segments = [
            Segment(
                max(0, s.start - start),
                min(self.seconds, s.end - start),
                s.chord and Key().spell(s.chord.transposed(7 * shift)),
            )
            for s in truth
            if s.end > start and s.start < start + self.seconds
        ]
        return self.instrument(notes, False), Annotation.tidied(segments)

    def lone(self) -> Clip:
        """Single chords in any register, with silence between them."""
        notes, spans, at, guitar = [], [], 0.0, self.rng.random() < 0.4
        while at < self.seconds - 1:
            chord = Chord(int(self.rng.integers(-5, 7)), QUALITIES[self.choice([*labels.BASSES, *["maj", "min"] * 4])])
            chord, length, bottom = self.plain(chord), self.rng.uniform(0.6, 2.5), int(self.rng.integers(43, 70))
            close = [bottom + (7 * chord.root - bottom) % 12 + step for step in sorted(chord.intervals)]
            pitches = self.choice(players.guitar_shapes(chord)) if guitar else close
            notes += [Played(at + 0.015 * guitar * n, at + length, pitch, 90) for n, pitch in enumerate(pitches)]
            spans.append(Span(at, at + length + 0.1, chord))
            at += length + self.rng.uniform(0.2, 1.5)
        sound = (
            self.instrument(notes, guitar)
            if guitar or self.rng.random() < 0.4
            else self.played([(notes, self.choice(OTHERS))])
        )
        return sound, clips.labels(spans, 1, self.seconds)

    def nothing(self) -> Clip:
        """Drums, noise or speech, none of which has a chord."""
        chance, beat = self.rng.random(), 60 / self.rng.uniform(70, 180)
        if chance < 0.6:
            sound = self.played([(clips.timed(players.drums(self.seconds / beat, self.rng), beat), None)])
        elif chance < 0.85:
            sound = effects.noise(self.seconds * RATE, self.rng)
            bursts = np.exp(-self.rng.uniform(0, 30) * (np.arange(len(sound)) / RATE % beat))
            sound = np.float32(sound * bursts) if self.rng.random() < 0.4 else sound
        else:
            pitch, starts = self.rng.uniform(44, 60), np.cumsum(self.rng.uniform(0.08, 0.3, 130))
            sound = tones.sing(
                [Played(at, at + 0.12, pitch + self.rng.normal(0, 2.5)) for at in starts], self.seconds, RATE, self.rng
            )
        return sound, Annotation((Segment(0, self.seconds, NO_CHORD),))

    def training_clip(self) -> tuple[str, Clip]:
        kinds = LOOSE_KINDS if self.loosely(1) else KINDS
        kind = self.rng.choice(list(kinds), p=list(kinds.values()))
        sound, truth = getattr(self, kind)()
        sound = effects.chorus(sound, RATE, self.rng) if self.loosely(0.3) else sound
        sound, stretch = effects.augment(np.float32(sound), RATE, self.rng)
        return kind, (sound, Annotation(tuple(s._replace(start=s.start * stretch, end=s.end * stretch) for s in truth)))


def save(stem: Path, clip: Clip) -> None:
    """The labels are written last, and so mark the clip as done."""
    files.write(stem.with_suffix(".flac"), audio.encode(tones.normalised(clip[0]), RATE))
    files.write(stem.with_suffix(".lab"), lab.write(clip[1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--set", choices=["training", "bands", "pop909"], default="training")
    parser.add_argument("--clips", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first clip's number, to share work among processes")
    options = parser.parse_args()
    torch.set_num_threads(1)
    sources = Sources(options.data)
    done = {int(path.stem[:5]) for path in options.out.rglob("[0-9]*.lab")}
    for number in track([n for n in range(options.first, options.first + options.clips) if n not in done], "Rendering"):
        if options.set == "training":
            split = "validation" if number % 20 == 19 else "train"
            kind, clip = Studio(sources, split, number).training_clip()
            save(options.out / split / f"{number:05}_{kind}", clip)
        elif options.set == "bands":
            style = "irb" if number % 4 == 3 else "billboard"
            chart = [tune for tune in sources.charts[style].split("test") if tune.progression.metre.slots == 2][number]
            save(
                options.out / f"{number:05}_{style}",
                Studio(sources, "test", number).band(chart.progression, {style: 1}),
            )
        elif f"{701 + number}.mid" in sources.pop909 and number < 100:
            save(options.out / f"{number:05}_{701 + number}", Studio(sources, "test", number).pop909(701 + number))


if __name__ == "__main__":
    main()
