"""A front end and a network for a recogniser. Either can be joined with chordnet's own parts."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from chordnet.recognition import AudioFrontEnd, Network
from chordnet.theory import labels


class StftChroma(AudioFrontEnd):
    """An STFT, summed into pitch classes. With ``learn``, training refines which bins count for each."""

    rate = 8000
    hop = 800
    frame_shape = (1, 12)

    def __init__(self, window: int = 2048, learn: bool = False) -> None:
        super().__init__()
        self.window = window
        hertz = torch.fft.rfftfreq(window, 1 / self.rate).clamp_min(1)
        pitch_classes = (69 + 12 * torch.log2(hertz / 440)).round().long() % 12
        folding = nn.functional.one_hot(pitch_classes, 12) * ((hertz > 60) & (hertz < 2000))[:, None]
        self.folding = nn.Parameter(folding.float(), requires_grad=learn)

    def forward(self, samples: Tensor) -> Tensor:
        window = torch.hann_window(self.window, dtype=samples.dtype, device=samples.device)
        spectrum = torch.stft(samples, self.window, self.hop, window=window, pad_mode="constant", return_complex=True)
        return nn.functional.normalize(spectrum.abs().mT @ self.folding, dim=-1)[:, :, None]


class Lstm(Network):
    vocabulary = "majmin"

    def __init__(self, frame_shape: Sequence[int], width: int = 32) -> None:
        super().__init__()
        self.lstm = nn.LSTM(math.prod(frame_shape), width, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * width, len(labels.chords(self.vocabulary)))

    def forward(self, features: Tensor) -> Tensor:
        hidden, _ = self.lstm(features.flatten(2))
        return self.head(hidden).log_softmax(-1)
