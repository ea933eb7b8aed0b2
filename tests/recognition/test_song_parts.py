"""The pieces of the default recogniser, each against a plain way of doing the same."""

from itertools import pairwise

import numpy as np
import pytest
import sounds
import torch
from torch.testing import assert_close

from chordnet.evaluation import listening
from chordnet.recognition import consistency, marks
from chordnet.recognition.decoders import repeats
from chordnet.recognition.decoders.bars import Bars, Pulse
from chordnet.recognition.decoders.beats import best_beats
from chordnet.recognition.decoders.keys import Keys, profile
from chordnet.recognition.frames import in_batches
from chordnet.recognition.frontends import bands, onsets
from chordnet.recognition.networks.pulse import PulseNetwork
from chordnet.recognition.spans import Spans, averaged
from chordnet.recognition.steady import steady_part
from chordnet.theory import labels
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.beat_grid import BeatGrid
from chordnet.theory.notation import parse_chord

CHORDS = labels.chords("full")


def spans_of(chords):
    count = len(chords)
    probabilities = torch.nn.functional.one_hot(torch.as_tensor(chords), len(CHORDS)).float()
    chroma = torch.nn.functional.one_hot(torch.as_tensor(chords) % 12, 12).float()[:, None].expand(-1, 2, -1)
    return Spans(np.arange(count + 1) / 2, probabilities, chroma, torch.zeros(count), torch.zeros(count))


@pytest.mark.parametrize("seed", range(8))
def test_the_beats_are_the_best_of_all_that_there_could_be(seed):
    rng = np.random.default_rng(seed)
    gains, lengths, by_length = rng.normal(0, 2, 19), range(3, 7), rng.normal(0, 0.5, 4)

    changes = rng.normal(0, 1, (4, 4))

    def paths(ticks, gaps):
        if ticks[-1] + gaps[-1] >= len(gains):
            weight = sum(by_length[gap - 3] for gap in gaps) + sum(changes[b - 3, a - 3] for a, b in pairwise(gaps))
            yield gains[ticks].sum() + weight, ticks
        for gap in lengths:
            if ticks[-1] + gap < len(gains):
                yield from paths([*ticks, ticks[-1] + gap], [*gaps, gap])

    score, expected = max(path for gap in lengths for first in range(gap) for path in paths([first], [gap]))
    best = best_beats(gains, lengths, by_length, changes)
    assert (best.ticks.tolist(), best.score) == (expected, pytest.approx(score, abs=1e-4))


@pytest.mark.parametrize("lengths", [[3] * 12, [4] * 9, [4] * 6 + [2] + [4] * 6])
def test_the_bars_have_their_metre_and_any_short_one(lengths):
    places = [place for length in lengths for place in range(length)][1:]
    odds = torch.tensor([[3.0, 3 if place == 0 else -3] for place in places])
    with torch.no_grad():
        count = Bars().decode([Pulse(np.arange(len(places)) / 2, odds, torch.zeros(len(places)), np.empty(0))], [4, 3])
    assert (count.places.tolist(), count.length) == (places, lengths[0])


def test_spans_are_means_over_time():
    frames, edges, cuts = torch.rand(5, 3), np.array([0, 0.5, 1.5, 2.5, 3.5, 4.2]), np.array([0, 0.1, 1.5, 3.0, 4.2])
    finely = frames[np.searchsorted(edges, np.arange(0.05, 4.2, 0.1)) - 1]
    assert_close(averaged(frames, edges, cuts), torch.stack([part.mean(0) for part in finely.split([1, 14, 15, 12])]))


def test_a_beat_is_matched_with_its_repeats_however_long_the_song():
    verse = np.random.default_rng(0).integers(24, size=300)
    matches, _ = repeats.compared(spans_of(np.tile(verse, 12)))
    distances = matches[:, 0] - torch.arange(3600)
    assert (distances % 300 == 0).all() and distances.abs().min() > 0 and distances.abs().max() < 1300


def test_the_key_moves_with_the_song():
    spans, keys = spans_of(np.random.default_rng(0).integers(len(CHORDS), size=40)), Keys().eval()
    assert_close(keys(profile(spans.transposed(5))).view(2, 12), keys(profile(spans)).view(2, 12).roll(5, 1))


def test_rows_from_several_recordings_give_what_each_gives_whole():
    network = PulseNetwork(8, (1, 5, 20)).eval()
    recordings = [torch.rand(frames, 3, bands.BINS) for frames in (7, 300, 131, 460)]
    for together, features in zip(in_batches(network, recordings, 50, network.reach, 6), recordings, strict=True):
        assert_close(together, network(features[None])[0], atol=1e-4, rtol=1e-4)


def test_the_onsets_leave_the_bands_as_they_were_and_keep_time():
    samples = torch.from_numpy(sounds.cadence(bands.RATE))[None]
    assert_close(onsets.BandsAndOnsets()(samples)[:, :, :2], bands.Bands()(samples))
    click = torch.zeros(1, 20_000)
    click[0, 37 * onsets.TICK] = 1
    assert onsets.ticks_of(onsets.BandsAndOnsets()(click))[0].sum(-1).argmax() == 37


def test_a_disturbance_moves_the_sound_and_the_labels_alike():
    plain, higher = (bands.Bands()(torch.from_numpy(sounds.cadence(bands.RATE, shift=up))[None]) for up in (0, 3))
    moved = consistency.disturbed(plain, torch.tensor([[3]]))
    assert torch.cosine_similarity(moved.flatten(), higher.flatten(), 0) > 0.9
    before = torch.tensor([[labels.index(parse_chord(name), "full") for name in ("A:min7/b3", "N")] + [labels.UNKNOWN]])
    after = consistency.transposed(before, torch.tensor([[3]]))[0].tolist()
    assert after == [labels.index(parse_chord("C:min7/b3"), "full"), len(CHORDS) - 1, labels.UNKNOWN]


def test_marks_of_beats():
    ticks = marks.frame_marks(BeatGrid((1, 1.5, 2, 2.5, 6, 6.5), (1.5,)), np.arange(8.0)).ravel()
    assert "".join("?.1bx"[mark + 1] for mark in ticks) == "????b.1.b.b?????????????b.b?????"


def test_only_a_steady_tempo_is_certain():
    rng = np.random.default_rng(0)
    true = 1 + 0.5 * np.arange(200)
    heard = true + rng.normal(0, 0.01, 200)
    steady = steady_part(BeatGrid(tuple(heard), tuple(heard[1::4])))
    assert np.abs(np.array(steady.beats) - true[:192]).max() < 0.01 and steady.bar_starts[:2] == [1, 5]
    assert steady_part(BeatGrid(tuple(true + 0.2 * np.sin(true / 3)))) is None


def test_the_calibration_error_by_hand():
    def timed(*rows):
        return Annotation(tuple(Segment(start, end, parse_chord(name), sure) for start, end, name, sure in rows))

    truth = timed((0, 6, "C", None), (6, 10, "G7", None))
    named = timed((0, 8, "C", 0.95), (8, 10, "G", 0.25))
    expected = {"confidence": 0.81, "right": 0.6, "calibration_error": 0.8 * 0.2 + 0.2 * 0.25}
    assert listening.calibration({"song": (truth, named)}) == pytest.approx(expected)
