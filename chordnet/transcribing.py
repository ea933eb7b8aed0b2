"""Naming the chords in audio or MIDI, and writing them in any format."""

from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch

from chordnet import checkpoint, writing
from chordnet.corpora.walking import bounded, existing
from chordnet.errors import ChordnetError, located
from chordnet.formats import audio, chart, lab
from chordnet.recognition.recogniser import Audio, Recogniser
from chordnet.theory import timing
from chordnet.theory.annotation import Annotation
from chordnet.theory.chord import NO_CHORD
from chordnet.theory.notes import Score
from chordnet.theory.progression import Metre, Progression, into_bars

_MIDI = (".mid", ".midi", ".kar")
SUFFIXES = (*audio.SUFFIXES, *_MIDI)
Model = str | Path | Recogniser


def recogniser(model: Model) -> Recogniser:
    found = checkpoint.opened(model)
    if not isinstance(found, Recogniser):
        raise ChordnetError("this needs a recogniser of audio, such as crf or stacked")
    return found


@dataclass
class Transcript:
    """One file's chords, with what other formats need of the file: its notes, or its features."""

    source: Path
    annotation: Annotation
    score: Score | None = None
    features: torch.Tensor | None = None

    @classmethod
    @torch.no_grad()
    def of(cls, source: Path, model: Recogniser, vocabulary: str | None = None) -> "Transcript":
        if existing(source).is_dir():
            raise ChordnetError(f"{source} holds no audio or MIDI files")
        if source.suffix.lower() in _MIDI:
            from chordnet.formats import midi
            from chordnet.recognition.from_notes import annotation_of

            with located(source):
                score = midi.read(bounded(source.open("rb")))
                return cls(
                    source,
                    replace(annotation_of(score, checkpoint.opened("notes"), vocabulary), title=source.stem),
                    score,
                )
        samples = model.listen(source)
        features, seconds = model.features(samples), len(samples) / model.rate
        del samples  # Decoding is the peak of memory, and can do without them.
        return cls(source, model.annotate(features, seconds, vocabulary, source.stem), None, features)

    def chart(self, bpm: float | None = None, metre: str | Metre = "4/4") -> Progression:
        """Put the chords in bars: a MIDI file's own, or on beats that are tracked or that ``bpm`` gives."""
        if self.score:
            from chordnet.recognition.from_notes import progression_of

            return progression_of(self.score, lambda: checkpoint.opened("notes"))
        from chordnet.recognition.beats import RATE, track_beats

        beats = (
            timing.steady_beats(self.annotation, bpm) if bpm is not None else track_beats(audio.read(self.source, RATE))
        )
        return timing.on_beats(self.annotation, beats, Metre.parse(metre))

    def _midi(self) -> bytes | str:
        """Block chords at 120 beats a minute, which keeps them in time with the recording."""
        changes = [(Fraction(round(960 * s.start), 480), s.chord or NO_CHORD) for s in self.annotation]
        bars = into_bars(
            changes,
            [Fraction(4)] * int(self.annotation.end / 2) + [Fraction(round(960 * (self.annotation.end % 2)) or 1, 480)],
        )
        return writing.content(Progression(bars, self.annotation.key, title=self.annotation.title), ".mid", "block")

    def _html(self) -> str:
        from chordnet.display import report

        if self.features is None:
            raise ChordnetError(f"{self.source}: a report needs audio, not MIDI")
        sound = audio.encode(audio.read(self.source, 32_000), 32_000, "mp3", "libmp3lame", 64_000)
        return report.page(self.annotation, sound, self.features.cpu().numpy())

    def written(self, name: str, bpm: float | None = None, metre: str | Metre = "4/4") -> bytes | str:
        writers: dict[str, Any] = {
            "json": lambda: lab.write_json(self.annotation),
            "chart": lambda: chart.write(self.chart(bpm, metre)),
            "midi": self._midi,
            "html": self._html,
        }
        return writers[name]() if name in writers else writing.timed_text(self.annotation, f".{name}")


def recognize(
    source: Audio, model: Model = "crf", *, sample_rate: int | None = None, vocabulary: str | None = None
) -> Annotation:
    """Return the timed chords and the key of an audio or MIDI file, or of an array or a tensor of samples."""
    if isinstance(source, np.ndarray | torch.Tensor):
        return recogniser(model).recognize(source, sample_rate, vocabulary)
    return Transcript.of(Path(source).expanduser(), recogniser(model), vocabulary).annotation
