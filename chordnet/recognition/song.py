"""The default recogniser: chords that change on the beats, with the bars, the key and the tuning."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.inference import chain
from chordnet.recognition import consistency, quarter_tones, takes, tracking
from chordnet.recognition.crfs import HasParts
from chordnet.recognition.decoders.bars import Pulse
from chordnet.recognition.decoders.song import SongDecoder, accents
from chordnet.recognition.frames import in_batches, in_chunks
from chordnet.recognition.frontends import bands
from chordnet.recognition.frontends.onsets import TICKS, BandsAndOnsets
from chordnet.recognition.hints import NO_HINTS, Hints
from chordnet.recognition.networks.parts import PartsNetwork
from chordnet.recognition.networks.pulse import PulseNetwork
from chordnet.recognition.protocol import Batch, Decoded, Heard
from chordnet.recognition.segments import to_annotation
from chordnet.recognition.spans import Spans, averaged, grouped
from chordnet.theory.annotation import Annotation
from chordnet.theory.beat_grid import BeatGrid, beats_in_bar
from chordnet.theory.progression import Metre

_ROWS_ON_A_CARD = 64
_FRAMES_IN_FREE_SPAN = 2  # Where there is no beat, chords may change so often.


class Scored(NamedTuple):
    """All that the networks make of one recording's frames, on the host."""

    edges: np.ndarray
    detuning: float
    chords: Float[Tensor, "time chord"]  # Probabilities.
    pulse: Float[Tensor, "tick 2"]  # Log-odds of a beat, and of its being a downbeat.
    chroma: Float[Tensor, "time 2 12"]
    silent: Float[Tensor, "time"]

    def pulses(self, hints: Hints = NO_HINTS) -> list[Pulse]:
        return tracking.pulses(self.pulse, grouped(self.chords, "majmin"), self.edges, hints)

    def stretches(self) -> list[range]:
        """Return the frames from each pause to the next."""
        has_chord = self.chords[:, -1].numpy() < 0.5
        has_beat = self.pulse[:, 0].view(-1, TICKS).amax(1).numpy() > tracking.CLEAR_BEAT
        cuts = takes.cuts(has_chord, has_beat, bands.HOP / bands.RATE)
        return [range(first, stop) for first, stop in pairwise([0, *cuts, len(has_chord)])]

    def part(self, frames: range) -> "Scored":
        """Return some frames as if they were a recording, in which the first is centred on time 0."""
        first, stop = frames.start, frames.stop
        edges = (self.edges[first : stop + 1] - first * bands.HOP / bands.RATE).clip(0)
        pulse = self.pulse[TICKS * first : TICKS * stop]
        return Scored(
            edges, self.detuning, self.chords[first:stop], pulse, self.chroma[first:stop], self.silent[first:stop]
        )

    def cut_at(self, beats: np.ndarray) -> Spans:
        cuts = np.concatenate([[0], beats, self.edges[-1:]])
        by_frame = (self.chords, self.chroma.flatten(1), self.silent[:, None])
        chords, chroma, silence = (averaged(values, self.edges, cuts) for values in by_frame)
        downbeat_odds = self.pulse[tracking.ticks_at(cuts[:-1], len(self.pulse)), 1]
        return Spans(cuts, chords, chroma.unflatten(1, (2, 12)), silence[:, 0], downbeat_odds)


class Barred(NamedTuple):
    spans: Spans
    accents: Tensor
    grid: BeatGrid | None


class SongCrf(HasParts):
    """``consistency`` weighs, in training, how far unlabelled frames must keep their chord when disturbed."""

    decoder: SongDecoder

    def __init__(
        self,
        parts: Sequence[Sequence[Sequence[int]]],
        size: int = 16,
        width: int = 32,
        distances: Sequence[int] = (1, 2, 4, 8),
        switch: float = -7.0,
        consistency: float = 0.5,
        pulse_width: int = 40,
    ) -> None:
        super().__init__(BandsAndOnsets(), PartsNetwork(parts, size, width, distances), SongDecoder(switch))
        self.pulse = PulseNetwork(pulse_width)
        self.consistency = consistency

    def loss(self, batch: Batch) -> Tensor:
        if self.training and self.consistency:
            scores, moved_labels, disagreement = consistency.scores_and_disagreement(self, batch)
            loss = self.decoder.loss(scores, moved_labels, batch.lengths) + self.consistency * disagreement
        else:
            loss = super().loss(batch)
        is_frozen = self.training and not self.pulse.training
        return loss if batch.beats is None or is_frozen else loss + self.pulse.loss(batch)

    def _over_each(self, network: Callable[[Tensor], Tensor], reach: int, recordings: Sequence[Tensor]) -> list[Tensor]:
        """On the CPU, one chunk at a time stays in the cache. A card takes many at once, from any of the recordings."""
        if self.device.type == "cpu":
            frames = max(self.chunk_frames, 16 * reach)
            return [in_chunks(network, features[None], 1, frames, reach)[0] for features in recordings]
        return in_batches(network, recordings, self.chunk_frames, reach, _ROWS_ON_A_CARD)

    @torch.no_grad()
    def scored_each(self, recordings: Sequence[Heard]) -> list[Scored]:
        features = [heard.features.to(self.device) for heard in recordings]
        scores = self._over_each(self, self.network.reach or 0, features)
        pulses = self._over_each(self.pulse, self.pulse.reach, features)
        results = []
        for heard, frames, log_chords, pulse in zip(recordings, features, scores, pulses):
            silent = frames.flatten(1).amax(1) == 0
            chords = log_chords.exp_().masked_fill_(silent[:, None], 0)
            chords[:, -1].masked_fill_(silent, 1)
            on_host = (values.float().cpu() for values in (chords, pulse.flatten(0, 1), bands.chroma(frames), silent))
            results.append(Scored(heard.edges, heard.detuning or 0.0, *on_host))
        return results

    @torch.no_grad()
    def barred(self, scored: Scored, hints: Hints = NO_HINTS) -> Barred:
        """Find the beats and the bars, and cut the recording at the beats."""
        lengths = [beats_in_bar(hints.metre)] if hints.metre else [4, 3]
        with self._on_host() as decoder:
            pulses = scored.pulses(hints)
            count = decoder.bars.decode(pulses, lengths) if pulses else None
        if count is None:
            spans = scored.cut_at(scored.edges[1:-1:_FRAMES_IN_FREE_SPAN])
            return Barred(spans, torch.zeros(len(spans.chords), dtype=torch.long), None)
        if hints.downbeat is not None:
            count = tracking.starting_at(count, hints.downbeat, scored.edges[-1])
        beats, places, length, _ = count
        downbeats = beats[(places == 0) & (beats >= (hints.downbeat or 0))]
        grid = BeatGrid(tuple(beats.tolist()), tuple(downbeats.tolist()), hints.metre or Metre(length, 4))
        return Barred(scored.cut_at(beats), accents(np.append(0, places), length), grid)

    @contextmanager
    def _on_host(self) -> Iterator[SongDecoder]:
        """Beats are few, so they are decoded on the CPU, in single precision, wherever the networks are."""
        if self.device.type == "cpu" and self.dtype == torch.float32:
            yield self.decoder
        else:
            with chain.using("auto"):
                yield copy.deepcopy(self.decoder).to("cpu", torch.float32)

    @torch.no_grad()
    def decode_each(self, features: Float[Tensor, "time *frame"], vocabularies: Sequence[str]) -> list[Decoded]:
        edges = self.ear.edges(len(features) * self.hop)
        (scored,) = self.scored_each([Heard(features, edges)])
        spans, accented, _ = self.barred(scored)
        span_of = torch.from_numpy(np.searchsorted(spans.edges, self.ear.centres(edges), "right") - 1)
        with self._on_host() as decoder:
            by_span = [decoder.decode_spans(spans, accented, name) for name in vocabularies]
        return [
            Decoded(chords[span_of].to(self.device), confidence[span_of].to(self.device), key)
            for chords, confidence, key in by_span
        ]

    def named(
        self, scored: Scored, vocabulary: str | None = None, title: str = "", hints: Hints = NO_HINTS
    ) -> Annotation:
        """Name each stretch between pauses on its own, or only the one that is asked for."""
        vocabulary = self.checked_vocabulary(vocabulary)
        asked = hints.frames(scored.edges)
        stretches = []
        for frames in [asked] if hints.has_extent else scored.stretches():
            origin = frames.start * self.hop / self.rate
            start, end = scored.edges[[frames.start, frames.stop]].tolist()
            song = self._named_song(scored.part(frames), vocabulary, title, hints.within(origin, end))
            stretches.append(song.delayed(origin).covering(start, end))
        return takes.joined(stretches) if len(stretches) > 1 else stretches[0]

    @torch.no_grad()
    def _named_song(self, scored: Scored, vocabulary: str, title: str, hints: Hints) -> Annotation:
        spans, accented, grid = self.barred(scored, hints)
        shift = 0
        is_in_doubt = hints.tuning is None and quarter_tones.is_in_doubt(scored.detuning, hints.key)
        with self._on_host() as decoder:
            if is_in_doubt and decoder.is_fitted and (spans.chords[:, -1] < 0.5).any():
                keys = decoder.key_odds(spans)
                shift = quarter_tones.shift(scored.detuning, keys, decoder.keys.usual, hints.key, title)
            decoded = decoder.decode_spans(spans.transposed(shift) if shift else spans, accented, vocabulary, hints.key)
        annotation = to_annotation(decoded, spans.edges, vocabulary, title, key=hints.key)
        return replace(annotation, grid=grid, tuning=quarter_tones.hertz(scored.detuning - shift))

    def annotate(
        self, heard: Heard, vocabulary: str | None = None, title: str = "", hints: Hints = NO_HINTS
    ) -> Annotation:
        (scored,) = self.scored_each([heard])
        return self.named(scored, vocabulary, title, hints)
