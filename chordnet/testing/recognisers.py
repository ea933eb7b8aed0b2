"""What every recogniser of audio must do. To test a front end or a network, put it in a ``Recogniser``."""

import math
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor
from torch.testing import assert_close

from chordnet import checkpoint
from chordnet.recognition import Batch, Recogniser
from chordnet.synthesis.clips import synthetic_clip
from chordnet.theory import labels


def _clips(model: Recogniser, seconds: float = 2.0) -> Tensor:
    return torch.stack([torch.from_numpy(synthetic_clip(seed, seconds, model.rate)[0]).float() for seed in range(2)])


def _batch(model: Recogniser, samples: Tensor) -> Batch:
    """Label one clip C and the other C minor."""
    frames = math.ceil(samples.shape[1] / model.hop)
    targets = torch.tensor([[0], [12]]).expand(-1, frames)
    return Batch(model.features(samples)[:, :frames], targets, torch.tensor([frames, frames]))


class RecogniserContract:
    """Checks the frames, the scores, silence, the gradients, and the round trip through a checkpoint."""

    def test_a_frame_for_each_hop_whatever_the_batch(self, model: Recogniser) -> None:
        samples = _clips(model.eval())
        features = model.features(samples)
        assert features.shape[2:] == tuple(model.front_end.frame_shape)
        assert math.ceil(samples.shape[1] / model.hop) <= features.shape[1] <= samples.shape[1] // model.hop + 1
        assert_close(features[1], model.features(samples[1]), atol=1e-3, rtol=1e-3)

    def test_rows_in_a_batch_score_as_they_do_alone(self, model: Recogniser) -> None:
        features = model.eval().features(_clips(model))
        assert_close(model(features)[1:], model(features[1:]), atol=1e-3, rtol=1e-3)

    def test_scores_are_log_probabilities(self, model: Recogniser) -> None:
        if model.em_parameters():  # Its decoder takes the features themselves.
            return
        scores = model.eval()(model.features(_clips(model)))
        assert scores.shape[-1] == len(labels.chords(model.network.vocabulary))
        assert scores.logsumexp(-1).abs().max() < 1e-4

    def test_the_reach_of_the_network_is_as_it_says(self, model: Recogniser) -> None:
        samples = _clips(model.eval(), 6)[0]
        whole = model.recognize(samples, model.rate)
        model.chunk_frames = 7
        assert [segment[:3] for segment in model.recognize(samples, model.rate)] == [segment[:3] for segment in whole]

    def test_segments_cover_the_recording(self, model: Recogniser) -> None:
        samples = _clips(model.eval())[0]
        for vocabulary in model.vocabularies:
            segments = model.recognize(samples, model.rate, vocabulary).segments
            assert (segments[0].start, segments[-1].end) == (0, len(samples) / model.rate)
            assert all(first.end == second.start for first, second in pairwise(segments))
            assert all(0 <= (segment.confidence or 0) <= 1 for segment in segments)

    def test_silence_has_no_chord(self, model: Recogniser) -> None:
        assert [segment.label for segment in model.eval().recognize(torch.zeros(model.rate), model.rate)] == ["N"]

    def test_gradients_reach_the_waveform_in_double_precision(self, model: Recogniser) -> None:
        torch.manual_seed(0)
        model = model.double().eval()
        samples = _clips(model).double()
        samples = (samples + 0.01 * torch.randn_like(samples)).requires_grad_()
        direction = torch.randn_like(samples)
        (gradient,) = torch.autograd.grad(model.loss(_batch(model, samples)), samples)
        with torch.no_grad():
            above, below = (model.loss(_batch(model, samples + step * direction)) for step in (1e-9, -1e-9))
        assert_close((gradient * direction).sum(), (above - below) / 2e-9, rtol=1e-3, atol=1e-3)

    def test_training_lowers_the_loss(self, model: Recogniser) -> None:
        torch.manual_seed(0)
        with torch.no_grad():
            batch = _batch(model, _clips(model))
        before = model.eval().loss(batch).item()
        optimizer = torch.optim.Adam(model.requires_grad_().train().parameters(), 1e-3)
        for _ in range(10):
            optimizer.zero_grad()
            model.loss(batch).backward()
            optimizer.step()
        assert model.eval().loss(batch) < before

    def test_it_comes_back_from_a_checkpoint(self, model: Recogniser, tmp_path: Path) -> None:
        checkpoint.save(model, tmp_path / "model.ckpt")
        loaded = checkpoint.load(tmp_path / "model.ckpt")
        samples = _clips(model)[0]
        assert loaded.recognize(samples, model.rate) == model.eval().recognize(samples, model.rate)
