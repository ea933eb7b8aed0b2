"""Naming the chords in audio or MIDI files, one or many."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path

import numpy as np
import torch

from chordnet import checkpoint
from chordnet.errors import ChordnetError, located
from chordnet.files import printable
from chordnet.formats import midi
from chordnet.recognition.free_time import InTime, in_time
from chordnet.recognition.from_notes import progression_of
from chordnet.recognition.frontends.notes import NotePlanes
from chordnet.recognition.hints import NO_HINTS, Hints
from chordnet.recognition.protocol import Heard
from chordnet.recognition.recogniser import Audio, Recogniser
from chordnet.recognition.song import SongCrf
from chordnet.theory import charting, timing
from chordnet.theory.annotation import Annotation
from chordnet.theory.key import Key
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.progression import Metre
from chordnet.walking import bounded, existing

Model = str | Path | Recogniser
Failure = ChordnetError | OSError
_MOST_THREADS = 8  # Beyond that they only wait for Python's lock, and each holds a song.
_FILES_ON_A_CARD = 16


def recogniser(model: Model) -> Recogniser:
    opened = checkpoint.opened(model)
    if not isinstance(opened, Recogniser):
        raise ChordnetError("this needs a recogniser, such as crf or stacked, and was given a progression model")
    return opened


def suffixes_for(model: Recogniser) -> tuple[str, ...]:
    """Return the endings of the files to take from a folder. Beside a model for audio, MIDI goes to notes."""
    also = NotePlanes.suffixes if model.front_end.takes == "audio" else ()
    return (*model.front_end.suffixes, *also)


@dataclass
class Transcript:
    """One file, with its features, any notes that they came from, and once they are named its chords."""

    source: Path
    model: Recogniser
    hints: Hints
    heard: Heard
    notes: InTime | None = None
    annotation: Annotation = field(default_factory=lambda: Annotation(()))

    @classmethod
    @torch.no_grad()
    def unnamed(cls, source: Path, model: Recogniser, hints: Hints) -> "Transcript":
        if existing(source).is_dir():
            raise ChordnetError(f"{source} holds no audio or MIDI files")
        if source.suffix.lower() in NotePlanes.suffixes:
            return cls._of_midi(source, model, hints)
        if model.front_end.takes != "audio" and source.suffix.lower() not in model.front_end.suffixes:
            raise ChordnetError(f"{source}: a model of kind {model.kind} takes only {model.front_end.takes}")
        return cls(source, model, hints, model.hear(source, tuning=hints.tuning))

    @classmethod
    def _of_midi(cls, source: Path, model: Recogniser, hints: Hints) -> "Transcript":
        if hints.has_extent:
            raise ChordnetError(f"{source}: a start and an end are for audio")
        if not isinstance(model.front_end, NotePlanes):
            model = checkpoint.opened("notes")
        assert isinstance(model.front_end, NotePlanes)
        with located(source):
            score = midi.read(bounded(source.open("rb")))
            notes = (
                in_time(score, checkpoint.opened("crf"), hints) if score.is_played_freely() else InTime(score, score)
            )
            return cls(source, model, hints, model.front_end.hear_score(notes.score), notes)

    @property
    def title(self) -> str:
        return printable(self.source.stem)

    def named(self, vocabulary: str | None) -> "Transcript":
        self.model.checked_vocabulary(vocabulary)
        with located(self.source):
            annotation = self.model.annotate(self.heard, vocabulary, self.title, self.hints)
        if self.notes:
            annotation = replace(annotation, grid=self.notes.score.grid()).after_silence(self.notes.origin)
        return replace(self, annotation=annotation)

    def with_beats(self) -> Annotation:
        """A model that finds no beats borrows the default's. Failing those, a tempo that was given is laid down."""
        grid = self.annotation.grid
        if grid is None and self.model.front_end.takes == "audio" and not isinstance(self.model, SongCrf):
            tracker = checkpoint.opened("crf")
            with located(self.source), torch.no_grad():
                grid = tracker.barred(*tracker.scored_each([tracker.hear(self.source)]), self.hints).grid
        if grid is None and self.hints.bpm is not None:
            grid = timing.steady_grid(self.annotation, self.hints.bpm, self.hints.metre or Metre(), self.hints.downbeat)
        self.annotation = replace(self.annotation, grid=grid)
        return self.annotation

    def _chart(self, song: Annotation) -> LeadSheet:
        with located(self.source):
            sheet = charting.chart(song)
        assert song.metre is not None
        return replace(sheet, tempo=self.hints.bpm * float(song.metre.pulse)) if self.hints.bpm else sheet

    def charts(self) -> list[LeadSheet]:
        """Put each song's chords in bars: a MIDI file's own, or those that were heard."""
        if self.notes:
            sheet = LeadSheet.of(progression_of(self.notes.written, lambda: self.model))
            return [replace(sheet, key=self.hints.key or sheet.key)]
        annotation = self.with_beats()
        return [self._chart(song) for song in annotation.songs or [annotation]]


def _attempt[Item, Result](work: Callable[[Item], Result], item: Item | Failure) -> Result | Failure:
    try:
        return item if isinstance(item, ChordnetError | OSError) else work(item)
    except (ChordnetError, OSError) as error:
        return error.with_traceback(None)


def _in_threads[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item | Failure]
) -> Iterator[Result | Failure]:
    """Yield the results in order, and start no more than the threads can soon take, so that memory stays flat."""
    cores = torch.get_num_threads()
    threads = min(cores, os.process_cpu_count() or 1, _MOST_THREADS)
    pending: deque[Future] = deque()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(cores // threads,))
    try:
        for item in items:
            pending.append(pool.submit(_attempt, work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def _named_together(
    unnamed: Iterable[Transcript | Failure], model: SongCrf, vocabulary: str | None
) -> Iterator[Transcript | Failure]:
    """Give a card the frames of many recordings at once."""
    for batch in batched(unnamed, _FILES_ON_A_CARD, strict=False):
        sounds = [item for item in batch if isinstance(item, Transcript) and item.model is model]
        scores = dict(zip(map(id, sounds), model.scored_each([sound.heard for sound in sounds])))

        def named(item: Transcript, scores: dict = scores) -> Transcript:
            if id(item) not in scores:
                return item.named(vocabulary)
            with located(item.source):
                return replace(item, annotation=model.named(scores[id(item)], vocabulary, item.title, item.hints))

        yield from (_attempt(named, item) for item in batch)


def each[Result](
    sources: Sequence[Path],
    model: Recogniser,
    finish: Callable[[Transcript], Result],
    vocabulary: str | None = None,
    hints: Hints = NO_HINTS,
) -> Iterator[Result | Failure]:
    """Yield, in order, what ``finish`` makes of each file's transcript, or why there is none. Uses all the cores."""

    def unnamed(source: Path) -> Transcript:
        return Transcript.unnamed(source, model, hints)

    def whole(source: Path) -> Result:
        return finish(unnamed(source).named(vocabulary))

    if len(sources) == 1:
        yield _attempt(whole, sources[0])
    elif isinstance(model, SongCrf) and model.device.type != "cpu":
        yield from _in_threads(finish, _named_together(_in_threads(unnamed, sources), model, vocabulary))
    else:
        yield from _in_threads(whole, sources)


def recognize(
    source: Audio,
    model: Model = "crf",
    *,
    sample_rate: int | None = None,
    vocabulary: str | None = None,
    key: Key | str | None = None,
    tuning: float | None = None,
    downbeat: float | None = None,
    bpm: float | None = None,
    metre: Metre | str | None = None,
    start: float | None = None,
    end: float | None = None,
) -> Annotation:
    """Return the timed chords, beats, key and tuning of an audio or MIDI file, or of an array or a tensor of samples.

    Samples need their ``sample_rate``. ``vocabulary`` is ``"majmin"``, ``"sevenths"`` or ``"full"``. The rest say what
    is known already: ``tuning`` is in hertz, ``downbeat`` is the second at which bar 1 starts, and ``start`` and
    ``end`` take one song out of a longer recording.
    """
    hints = Hints.parse(key, tuning, downbeat, bpm, metre, start, end)
    if isinstance(source, np.ndarray | torch.Tensor):
        return recogniser(model).recognize(source, sample_rate, vocabulary, hints)
    return Transcript.unnamed(Path(source).expanduser(), recogniser(model), hints).named(vocabulary).annotation
