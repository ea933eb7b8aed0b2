"""The shipped recognisers, on sounds of known pitch and on the public sets."""

import mido
import numpy as np
import pytest
import sounds
import torch

import chordnet
from chordnet.corpora import recordings
from chordnet.errors import ChordnetError
from chordnet.evaluation import chords
from chordnet.formats import lab
from chordnet.recognition import Batch
from chordnet.recognition.frontends import bands, notes
from chordnet.synthesis.effects import noise

RATE, EXPECTED = 22_050, list(sounds.CHORDS)
MODELS = ["crf", "stacked", "chm", "chroma"]


def recognize(samples, model="crf", **options):
    return chordnet.recognize(samples, model, sample_rate=RATE, **options)


@pytest.mark.parametrize("model", MODELS)
def test_a_cadence_is_named_and_silence_is_no_chord(model):
    found = recognize(np.concatenate([sounds.cadence(RATE), np.zeros(3 * RATE, np.float32)]), model)
    assert sounds.heard(found) == EXPECTED
    assert (found.segments[-1].label, found.end, str(found.key)) == ("N", pytest.approx(11), "C major")
    assert all(0 <= segment.confidence <= 1 for segment in found)
    for samples in (np.zeros(RATE), np.zeros(0), torch.zeros(2, 3)):
        assert [segment.label for segment in recognize(samples, model)] == ["N"]


@pytest.mark.parametrize("name", MODELS)
def test_chunking_does_not_change_the_labels(name):
    model, samples = chordnet.load(name), np.tile(sounds.cadence(RATE, 1.3), 3)
    whole = recognize(samples, model)
    model.chunk_frames = model.front_end.chunk_frames = 37
    assert lab.write(recognize(samples, model)) == lab.write(whole)


@pytest.mark.parametrize(
    "samples",
    [
        sounds.cadence(RATE, shift=0.4),
        sounds.cadence(RATE, shift=-0.4),
        0.01 * sounds.cadence(RATE),
        np.outer([1, -1], sounds.cadence(RATE)),
    ],
    ids=["sharp", "flat", "quiet", "opposite phase"],
)
def test_tuning_level_and_phase_do_not_matter(samples):
    assert sounds.heard(recognize(samples)) == EXPECTED


@pytest.mark.parametrize("shift", [-0.42, -0.2, 0, 0.33, 0.52])
def test_tuning_is_estimated(shift):
    assert bands.tuning(torch.from_numpy(sounds.cadence(bands.RATE, shift=shift))).item() == pytest.approx(
        shift, abs=0.03
    )


def test_noise_has_no_chord_and_one_second_is_enough_for_one():
    for seed in range(4):
        assert [s.label for s in recognize(0.2 * noise(5 * RATE, np.random.default_rng(seed)))] == ["N"]
    found = recognize(sounds.cadence(RATE, 1)[RATE : 2 * RATE])
    assert max(found, key=lambda segment: segment.end - segment.start).label == "A:min"


def test_vocabularies():
    played = [sounds.tones.Played(0, 3, pitch) for pitch in (47, 55, 62, 65, 67)]
    samples = sounds.tones.play(played, 3, RATE)
    found = [recognize(samples, vocabulary=name) for name in ("majmin", "sevenths", "full")]
    assert [sounds.heard(one, 0.5)[2] for one in found] == ["G:maj", "G:7", "G:7/3"]
    with pytest.raises(ChordnetError, match="vocabulary is majmin"):
        recognize(samples, "stacked", vocabulary="full")


def test_the_crf_has_the_same_weights_for_every_root():
    model, features = chordnet.load("notes"), torch.rand(1, 9, notes.CHANNELS, 12)
    moved, plain = (model(own)[..., :-1].unflatten(-1, (-1, 12)) for own in (features.roll(5, -1), features))
    torch.testing.assert_close(moved, plain.roll(5, -1), atol=1e-3, rtol=1e-4)


def test_the_crf_is_differentiable_from_the_samples():
    model, samples = (
        chordnet.load("crf").requires_grad_(),
        torch.from_numpy(sounds.cadence(bands.RATE, 0.5)).requires_grad_(),
    )
    features = model.features(samples)[None]
    model.loss(
        Batch(features, torch.zeros(features.shape[:2], dtype=torch.long), torch.tensor([features.shape[1]]))
    ).backward()
    learning = (samples, model.decoder.switch, *model.network.parameters())
    assert all(tensor.grad.isfinite().all() and tensor.grad.any() for tensor in learning)


@pytest.mark.parametrize("name", ["crf", "stacked"])
@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_front_ends_and_losses_run_on_their_device(name, device):
    model = chordnet.load(name, device).requires_grad_()
    features = model.features(torch.zeros(9000))[None]
    loss = model.loss(
        Batch(features, torch.zeros(features.shape[:2], dtype=torch.long, device=device), torch.tensor([5]))
    )
    loss.backward()
    assert loss.device.type == device
    if device != "meta":
        assert sounds.heard(recognize(sounds.cadence(RATE), model)) == EXPECTED


def test_the_real_recordings(data):
    def majmin(model, name):
        found = recordings.find(data / name)[0]
        return chords.summarise({one.name: (one.annotation, chordnet.recognize(one.path, model)) for one in found})[
            "majmin"
        ]

    assert majmin("crf", "guitarset") + majmin("crf", "winterreise") >= 0.866 + 0.744


def performance(path, ticks=480, pickup=0):
    """Pedalled arpeggios and drums, with the tempo and the metre in a later track, and no key."""
    file, piano, drums, conductor = (
        mido.MidiFile(ticks_per_beat=ticks),
        mido.MidiTrack(),
        mido.MidiTrack(),
        mido.MidiTrack(),
    )
    file.tracks += [piano, drums, conductor]
    piano += [mido.Message("note_on", note=67), mido.Message("note_off", note=67, time=ticks)] * pickup
    for pitches in [*sounds.CHORDS.values()] * 2:
        piano += [mido.Message("control_change", control=64, value=value) for value in (0, 127)]
        for note in (*pitches, pitches[3]):
            piano += [mido.Message("note_on", note=note), mido.Message("note_off", note=note, time=ticks // 4)]
            piano.append(mido.Message("control_change", control=7, value=100, time=ticks // 4))
            drums += [
                mido.Message("note_on", channel=9, note=42),
                mido.Message("note_off", channel=9, note=42, time=ticks // 2),
            ]
    conductor += [
        mido.MetaMessage("time_signature", numerator=3),
        mido.MetaMessage("set_tempo", tempo=1_000_000, time=12 * ticks),
    ]
    file.save(path)
    return path


@pytest.mark.parametrize(("ticks", "pickup"), [(480, 0), (32_000, 0), (96, 1)])
def test_chords_from_a_midi_performance(tmp_path, ticks, pickup):
    chart = chordnet.read(performance(tmp_path / "a.mid", ticks, pickup))
    assert (str(chart.metre), str(chart.key)) == ("3/4", "C major")
    assert [[str(held.chord) for held in bar] for bar in chart.bars[pickup:]] == [["C"], ["Am"], ["F"], ["G"]] * 2


def test_midi_times_follow_the_tempo(tmp_path):
    assert [segment.end for segment in chordnet.recognize(performance(tmp_path / "a.mid"))] == [
        1.5,
        3,
        4.5,
        6,
        9,
        12,
        15,
        18,
    ]


def test_chords_from_pop909_songs_that_were_not_tuned_to(unpacked):
    found = [
        one
        for one in recordings.find(unpacked("pop909/pop909-cl.tar.xz"), suffixes=[".mid"])[0]
        if int(one.path.stem) > 700
    ][::4]
    scores = chords.summarise({one.name: (one.annotation, chordnet.recognize(one.path)) for one in found})
    assert scores["majmin"] > 0.93 and scores["sevenths"] > 0.88
