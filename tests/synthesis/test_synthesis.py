"""Training audio says what its labels say."""

import importlib
import shutil
from pathlib import Path

import numpy as np
import pytest
import sounds

import chordnet
from chordnet.errors import ChordnetError
from chordnet.evaluation import chords
from chordnet.synthesis import clips, effects, players, programs, tones
from chordnet.synthesis.players import Span

FONT = Path("/usr/share/sounds/sf2/TimGM6mb.sf2")
SPANS = [Span(4 * n, 4 * n + 4, chordnet.parse_chord(label)) for n, label in enumerate(sounds.CHORDS)]


def pitch_of(samples, rate):
    return 69 + 12 * np.log2(np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) / 440)


def test_a_tone_has_its_pitch():
    assert pitch_of(tones.Timbre(slope=3).tone(57, 1, 8000), 8000) == pytest.approx(57, abs=0.1)


@pytest.mark.parametrize("symbol", ["C", "F#m7", "Bb7/D", "Ebdim7"])
def test_guitar_shapes_have_the_bass_and_only_chord_tones(symbol):
    chord = chordnet.parse_chord(symbol)
    for shape in players.guitar_shapes(chord):
        assert 4 <= len(shape) <= 6 and shape[0] % 12 == chord.bass_pitch * 7 % 12
        assert {note % 12 for note in shape} <= chord.pitch_classes


def test_a_synthetic_clip_is_heard_as_labelled():
    samples, truth = clips.synthetic_clip(0, 12, 16_000)
    assert chords.compare(truth, chordnet.recognize(samples, sample_rate=16_000))["root"] > 0.75


def test_effects_keep_the_chords_or_say_why_they_cannot_run():
    try:
        importlib.import_module("torchaudio")
    except ImportError, OSError:
        with pytest.raises(ChordnetError, match="matches your torch"):
            effects.augment(sounds.cadence(16_000), 16_000, np.random.default_rng(0))
        return
    for seed in range(6):
        samples, stretch = effects.augment(sounds.cadence(16_000), 16_000, np.random.default_rng(seed))
        assert len(samples) == pytest.approx(8 * 16_000 * stretch, abs=2)
        assert sounds.heard(chordnet.recognize(samples, sample_rate=16_000, vocabulary="majmin")) == list(sounds.CHORDS)


@pytest.mark.skipif(
    not (shutil.which("mma") and shutil.which("fluidsynth") and FONT.exists()),
    reason="needs mma, fluidsynth and timgm6mb-soundfont",
)
def test_a_band_plays_the_chart_and_drums_alone_have_no_chord():
    midi = programs.arrange(SPANS, programs.Groove("stdlib/basicrock", "BasicRock"), 120, 0)
    assert sounds.heard(
        chordnet.recognize(programs.fluidsynth(midi, FONT, 8, 22_050), sample_rate=22_050, vocabulary="majmin")
    ) == list(sounds.CHORDS)
    midi.instruments = [part for part in midi.instruments if part.is_drum]
    assert [s.label for s in chordnet.recognize(programs.fluidsynth(midi, FONT, 8, 22_050), sample_rate=22_050)] == [
        "N"
    ]
