"""Fitting the default decoder to whole songs, once the networks are trained: repeats, bars, key and confidence."""

from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from chordnet.evaluation.listening import is_right
from chordnet.recognition import Heard
from chordnet.recognition.decoders import bars, keys, repeats
from chordnet.recognition.decoders.crf import groups_of
from chordnet.recognition.decoders.song import SongDecoder, inversions
from chordnet.recognition.song import SongCrf
from chordnet.recognition.spans import Spans
from chordnet.theory import labels
from chordnet.theory.annotation import Annotation
from chordnet.theory.harte import write_harte
from chordnet.theory.key import Key
from chordnet.training.feature_cache import FeatureCache, Track

_ON_THE_BEAT = 0.07  # Seconds.
_EXCERPT = 60  # The key is also learnt from excerpts of so many beats.


class Song(NamedTuple):
    """A labelled track, as the networks heard it, and each span's chord."""

    spans: Spans
    accents: Tensor
    chords: Tensor
    truth: Annotation
    pulses: list[bars.Pulse]

    @classmethod
    def of(cls, model: SongCrf, cache: FeatureCache, track: Track) -> "Song":
        heard = Heard(cache.read(track).features, model.ear.edges(track.frames * model.hop))
        (scored,) = model.scored_each([heard])
        spans, accents, _ = model.barred(scored)
        truth = track.recording.annotation or Annotation(())
        chords = labels.frame_labels(truth, (spans.edges[:-1] + spans.edges[1:]) / 2, "full")
        return cls(spans, accents, torch.from_numpy(chords), truth, scored.pulses())


def _descend[Example](
    parameters: Iterable[nn.Parameter],
    loss: Callable[[Example], Tensor],
    examples: Sequence[Example],
    epochs: int,
    rate: float,
    decay: float = 0.0,
) -> None:
    """Take a step of Adam for each example, in a new order each epoch, at a rate that falls to 0."""
    optimizer = torch.optim.AdamW(list(parameters), rate, weight_decay=decay)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, max(1, epochs * len(examples)))
    for _ in range(epochs):
        for index in torch.randperm(len(examples)).tolist():
            optimizer.zero_grad()
            loss(examples[index]).backward()
            optimizer.step()
            schedule.step()


def _in_batches(size: int, *columns: Tensor) -> list[tuple[Tensor, ...]]:
    return [tuple(column[rows] for column in columns) for rows in torch.randperm(len(columns[0])).split(size)]


def fit_chords(decoder: SongDecoder, songs: Sequence[Song], epochs: int = 4) -> None:
    """Learn the trust in repeats, the shares of the kinds of chord, and where in the bar chords change."""
    examples = [(song, repeats.compared(song.spans)) for song in songs if len(song.chords) > 2]
    own = [decoder.beat_switches, decoder.kind_bias, decoder.kind_habit]

    def loss(example: tuple[Song, tuple[Tensor, Tensor]]) -> Tensor:
        song, compared = example
        return decoder.song_loss(song.spans, compared, song.accents, song.chords)

    _descend([*own, *decoder.repeats.parameters()], loss, examples, epochs, 0.01)


def _recall(song: Song, named: Tensor) -> Tensor:
    """Return the share of the time that is right, as a mean over triads and sevenths."""
    seconds = song.spans.seconds * (song.chords != labels.UNKNOWN)
    groupings = (groups_of("full", vocabulary) for vocabulary in ("majmin", "sevenths"))
    right = torch.stack([groups[named] == groups[song.chords] for groups in groupings]).float().mean(0)
    return seconds @ right / seconds.sum().clamp_min(1e-6)


def _extra_inversions(song: Song, named: Tensor) -> Tensor:
    seconds = song.spans.seconds * (song.chords != labels.UNKNOWN)
    return seconds @ (inversions()[named] - inversions()[song.chords])


@torch.no_grad()
def choose_boldness(decoder: SongDecoder, songs: Sequence[Song]) -> None:
    """Take the weight of the evidence that is right for longest, and the favour that gives inversions their share."""
    heard = [(song, decoder.informed(song.spans), decoder.key_of(song.spans)) for song in songs]

    def total(measure: Callable[[Song, Tensor], Tensor], setting: Tensor, value: float) -> float:
        setting.fill_(value)
        named = (decoder.name(song.spans, informed, song.accents, key, "full") for song, informed, key in heard)
        return float(sum(map(measure, songs, named)))

    decoder.boldness.fill_(max((4, 8, 16, 32), key=lambda value: total(_recall, decoder.boldness, value)))
    favour = decoder.inversion_favour
    favour.fill_(min((0, 0.4, 0.8, 1.2, 1.6), key=lambda value: abs(total(_extra_inversions, favour, value))))


def _near(times: np.ndarray, true: Sequence[float]) -> np.ndarray:
    return np.abs(times[:, None] - np.array(true)).min(1) < _ON_THE_BEAT


def fit_bars(decoder: SongDecoder, songs: Sequence[Song]) -> None:
    """Only the beats that were found rightly say whether they start a bar."""
    evidence, answers = [], []
    for song in (song for song in songs if song.truth.downbeats and song.pulses):
        pulse = song.pulses[0]
        is_beat = _near(pulse.beats, song.truth.beats)
        evidence.append(pulse.evidence[is_beat])
        answers.append(torch.from_numpy(_near(pulse.beats[is_beat], song.truth.downbeats)).float())

    def loss(batch: tuple[Tensor, ...]) -> Tensor:
        return functional.binary_cross_entropy_with_logits(decoder.bars.downbeat(batch[0])[:, 0], batch[1])

    if evidence:
        batches = _in_batches(512, torch.cat(evidence), torch.cat(answers))
        _descend(decoder.bars.downbeat.parameters(), loss, batches, 5, 0.03)


def fit_counting(decoder: SongDecoder, songs: Sequence[Song]) -> None:
    """Learn to prefer the way of counting that has the true tempo and metre, in the songs where one has."""
    examples = []
    for song in (song for song in songs if song.truth.downbeats and song.pulses):
        with torch.no_grad():
            counts = decoder.bars.counts(song.pulses, [4, 3])
        period, bar = (np.median(np.diff(times)) for times in (song.truth.beats, song.truth.downbeats))
        is_true = [
            abs(np.median(np.diff(count.beats)) / period - 1) < 0.1 and count.length == round(bar / period)
            for count in counts
        ]
        if any(is_true):
            examples.append((torch.stack([count.facts for count in counts]), torch.tensor(is_true)))

    def loss(batch: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
        by_song = [(facts @ decoder.bars.preference).log_softmax(0)[right].logsumexp(0) for facts, right in batch]
        return -torch.stack(by_song).mean()

    _descend([decoder.bars.preference], loss, list(batched(examples, 16, strict=False)), 25, 0.05, decay=0.02)


def fit_keys(decoder: SongDecoder, songs: Sequence[Song], usual: Iterable[Key]) -> None:
    """``usual`` are the keys of some real songs, which settle a tuning that is in doubt."""
    profiles, answers = [], []
    for spans, key in ((song.spans, song.truth.key) for song in songs if song.truth.key):
        firsts = range(0, len(spans.chords) - _EXCERPT, _EXCERPT)
        for part in [spans, *(spans.part(first, first + _EXCERPT) for first in firsts)]:
            profiles.append(keys.profile(part))
            answers.append(key.number)

    def loss(batch: tuple[Tensor, ...]) -> Tensor:
        return functional.cross_entropy(decoder.keys(batch[0]), batch[1], label_smoothing=0.05)

    if profiles:
        batches = _in_batches(64, torch.stack(profiles), torch.tensor(answers))
        _descend(decoder.keys.train().parameters(), loss, batches, 30, 0.003, decay=0.1)
    counts = 1 + torch.tensor([key.number for key in usual], dtype=torch.long).bincount(minlength=24)
    decoder.keys.eval().usual.copy_((counts / counts.sum()).log())


def _rightness(song: Song, named: Tensor, vocabulary: str) -> np.ndarray:
    """Return whether each span's chord is right at its middle, or NaN. The full vocabulary must be exact."""
    middles = (song.spans.edges[:-1] + song.spans.edges[1:]) / 2
    if vocabulary != "full":
        truth = labels.frame_labels(song.truth, middles, vocabulary)
        return np.where(truth == labels.UNKNOWN, np.nan, truth == named.numpy())
    true_labels = [*(segment.label for segment in song.truth), "X"]
    names = [write_harte(chord) for chord in labels.chords("full")]
    pairs = zip(song.truth.indices(middles), named.tolist())
    return np.array([is_right(true_labels[true], names[chord]) for true, chord in pairs], float)


def fit_confidence(decoder: SongDecoder, songs: Sequence[Song]) -> None:
    """Learn, in each vocabulary, how often a span's chord is the labelled one."""
    facts, shares, seconds = [], [], []
    for song in songs:
        with torch.no_grad():
            informed = decoder.informed(song.spans)
            key = decoder.key_of(song.spans)
            for vocabulary in labels.VOCABULARIES:
                chords = decoder.name(song.spans, informed, song.accents, key, vocabulary)
                right = torch.from_numpy(_rightness(song, chords, vocabulary)).float()
                facts.append(decoder.facts(song.spans, informed, chords, vocabulary))
                shares.append(right.nan_to_num())
                seconds.append(song.spans.seconds.clamp_max(2) * ~right.isnan())

    def loss(batch: tuple[Tensor, ...]) -> Tensor:
        return functional.binary_cross_entropy_with_logits(decoder.calibration(batch[0])[:, 0], batch[1], batch[2])

    batches = _in_batches(512, torch.cat(facts), torch.cat(shares), torch.cat(seconds))
    _descend(decoder.calibration.parameters(), loss, batches, max(10, 1000 // len(batches)), 0.01)
