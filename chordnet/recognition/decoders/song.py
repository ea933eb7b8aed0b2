"""The default decoder. It names a chord for each beat, knowing the bars, the key and the song's repeats."""

from functools import cache

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from chordnet.inference import chain
from chordnet.recognition.decoders import repeats
from chordnet.recognition.decoders.bars import Bars
from chordnet.recognition.decoders.crf import CrfDecoder, Switches, groups_of
from chordnet.recognition.decoders.keys import Keys, profile
from chordnet.recognition.frames import allowing
from chordnet.recognition.protocol import Decoded
from chordnet.recognition.spans import Spans, grouped
from chordnet.theory import labels
from chordnet.theory.key import KEYS, Key

_KINDS = len(labels.chords("full")) // 12  # Qualities with their basses. Each is on twelve roots, and N follows them.
_TINY = 1e-7
# The teachers give N where they fail, and a chart has a chord there. So N must be so many times as probable.
_NO_CHORD_ODDS = 3


def _by_chord(by_kind: Float[Tensor, "*batch kind"]) -> Float[Tensor, "*batch chord"]:
    return by_kind.repeat_interleave(12, -1)[..., : 12 * _KINDS + 1]


@cache
def inversions() -> Float[Tensor, "chord"]:
    """Return 1 for each chord of the full vocabulary whose bass is not its root."""
    return torch.tensor([float(bool(chord) and chord.bass != "1") for chord in labels.chords("full")])


def _evidence(spans: Spans, probabilities: Tensor, weight: Tensor | float = 1.0) -> Float[Tensor, "1 span state"]:
    """A span counts by its length."""
    return (weight * spans.seconds.clamp_max(2)[:, None] * (probabilities + _TINY).log())[None]


def accents(places: np.ndarray, length: int) -> Int[Tensor, "span"]:
    """Return 0 for a downbeat, 1 for the middle of a bar, and 2 for any other beat."""
    return torch.from_numpy(np.where(places == 0, 0, np.where(2 * places == length, 1, 2)))


class SongDecoder(CrfDecoder):
    """The CRF on frames trains the network. All that is added here is fitted afterwards, on whole songs."""

    boldness: Tensor
    inversion_favour: Tensor
    is_fitted: Tensor

    def __init__(self, switch: float = -7.0) -> None:
        super().__init__(switch, loose_edges=True)
        self.repeats = repeats.Repeats()
        self.bars = Bars()
        self.keys = Keys()
        self.beat_switches = nn.Parameter(torch.tensor([-2.0, -3.0, -4.5]))  # By the beat's accent.
        self.kind_bias = nn.Parameter(torch.zeros(_KINDS + 1))
        self.kind_habit = nn.Parameter(torch.zeros(_KINDS + 1))  # How far the rest of the song vouches for a kind.
        self.calibration = nn.Sequential(nn.Linear(8, 12), nn.Tanh(), nn.Linear(12, 1))
        # The likeliest path is too smooth to be right for longest, and has fewer inversions than a chart does.
        self.register_buffer("boldness", torch.tensor(6.0))  # The weight of the evidence, against the cost of a change.
        self.register_buffer("inversion_favour", torch.tensor(0.0))
        self.register_buffer("is_fitted", torch.tensor(False))

    def informed(self, spans: Spans, compared: tuple[Tensor, Tensor] | None = None) -> Float[Tensor, "span chord"]:
        """Return each beat's probabilities, given its repeats and the kinds of chord that this song tends to have."""
        mixed = self.repeats(spans.chords, *(compared or repeats.compared(spans)))
        by_kind = functional.pad(spans.chords.mean(0), (0, 11)).view(-1, 12).sum(1)
        leaning = self.kind_bias + self.kind_habit * ((by_kind + 0.003).log() + 3)
        informed = ((mixed + _TINY).log() + _by_chord(leaning)).softmax(-1)
        nothing = functional.one_hot(torch.tensor(12 * _KINDS)).to(informed.dtype)
        return torch.where(spans.silence[:, None] > 0.7, nothing, informed)

    def key_odds(self, spans: Spans) -> Float[Tensor, "24"]:
        """Return each key's log-probability, by the network and by the prior over changes."""
        by_prior = self.prior.key_scores(grouped(spans.chords, "majmin").argmax(1), "majmin").flatten()
        return (self.keys(profile(spans)) + by_prior).log_softmax(0)

    def key_of(self, spans: Spans) -> Key:
        return KEYS[int(self.key_odds(spans).argmax())]

    def facts(self, spans: Spans, informed: Tensor, chords: Tensor, vocabulary: str) -> Float[Tensor, "span 8"]:
        """Return what the confidence goes by: how probable each chord was at each stage, and what it is."""
        triads = groups_of(vocabulary, "majmin")[chords]
        whole = grouped(informed, vocabulary)
        stages = [(whole, chords), (grouped(spans.chords, vocabulary), chords), (grouped(informed, "majmin"), triads)]
        odds = [stage.gather(1, chosen[:, None])[:, 0].logit(1e-3) / 3 for stage, chosen in stages]
        run = chords.unique_consecutive(return_inverse=True)[1]
        seconds = spans.seconds
        held = torch.zeros_like(seconds).index_add_(0, run, seconds)[run]
        over_chord = torch.zeros_like(seconds).index_add_(0, run, odds[0] * seconds)[run] / held
        is_no_chord = (chords == whole.shape[1] - 1).to(seconds.dtype)
        over_song = odds[0].mean().expand_as(seconds)
        fineness = torch.full_like(seconds, labels.VOCABULARIES.index(vocabulary) - 1)
        return torch.stack([*odds, over_chord, over_song, held.clamp(0.25, 4).log(), is_no_chord, fineness], -1)

    def name(self, spans: Spans, informed: Tensor, accented: Tensor, key: Key | None, vocabulary: str) -> Tensor:
        """Choose the triads first, and then the chords within them, as on frames."""
        triads = "triads" if vocabulary == "full" else "majmin"
        switches = Switches(self.beat_switches, accented[1:] if len(accented) > 1 else None)
        informed = torch.cat([informed[:, :-1], informed[:, -1:] / _NO_CHORD_ODDS], 1)
        favoured = informed * (self.inversion_favour * inversions()).exp() if vocabulary == "full" else informed
        coarse = _evidence(spans, grouped(informed, triads), self.boldness)
        fine = _evidence(spans, grouped(favoured, vocabulary), self.boldness)
        path = self.triad_path(coarse, triads, switches, key)
        return self.path_within(fine, path, triads, vocabulary, switches)

    def decode_spans(self, spans: Spans, accented: Tensor, vocabulary: str, key: Key | None = None) -> Decoded:
        informed = self.informed(spans)
        key = key or (self.key_of(spans) if self.is_fitted else None)
        chords = self.name(spans, informed, accented, key, vocabulary)
        facts = self.facts(spans, informed, chords, vocabulary)
        confidence = (self.calibration(facts)[:, 0] if self.is_fitted else 3 * facts[:, 0]).sigmoid()
        return Decoded(chords, confidence.masked_fill(spans.silence > 0.99, 1), key)

    def song_loss(self, spans: Spans, compared: tuple[Tensor, Tensor], accented: Tensor, truth: Tensor) -> Tensor:
        """Return each beat's cross-entropy, plus -ln P(labels) under the chain, which fits only the switches."""
        informed = self.informed(spans, compared)
        by_beat = functional.nll_loss((informed + _TINY).log(), truth, ignore_index=labels.UNKNOWN, reduction="sum")
        evidence = _evidence(spans, informed.detach())
        switches = Switches(self.beat_switches, accented[1:])
        allowed = allowing(truth[None], evidence.shape[-1])
        any_path, labelled = (chain.log_likelihood(*switches.chain(own)) for own in (evidence, evidence + allowed))
        return by_beat + (any_path - labelled).sum()
