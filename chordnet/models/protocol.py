"""What a progression model is. Every model scores and draws rows of slots, and an exact one does so under any weights.

Slots are in C. A row is a whole tune or the end of one, and the probabilities of all rows of one length add up to 1.
"""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, NoReturn, Self

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from chordnet.components import Model, check_sizes
from chordnet.errors import ChordnetError, Unsupported
from chordnet.inference.precision import to_device, working_type
from chordnet.models.colours import Colours
from chordnet.models.details import Details
from chordnet.models.loudness import Loudness, distances, winning_harmonics
from chordnet.models.vocabulary import Encoded, Slot, Vocabulary
from chordnet.theory.chord import Chord
from chordnet.theory.corpus import Tune
from chordnet.theory.key import Key
from chordnet.theory.progression import Metre
from chordnet.theory.styles import slots_in

ChordWeights = Float[Tensor, "batch time chord"]
CONTEXT = 32
_OPTIONAL = ("whole", "style", "metre", "tune")
_UNKNOWN = torch.tensor(0)


@dataclass(frozen=True)
class Excerpts:
    """Rows to learn from, with what is known of each: whether it is in minor, and whether it ends its tune.

    The rest may be left out, as 0: whether it is a whole tune, its numbers in ``STYLES`` and in ``METRES``, and each
    slot's number in ``PARTS``. Rows of one ``tune`` have one number.
    """

    rows: Encoded
    minor: Bool[Tensor, "batch"]
    final: Bool[Tensor, "batch"]
    whole: Bool[Tensor, "batch"] = _UNKNOWN
    style: Int[Tensor, "batch"] = _UNKNOWN
    metre: Int[Tensor, "batch"] = _UNKNOWN
    tune: Int[Tensor, "batch"] = _UNKNOWN
    parts: Int[Tensor, "batch time"] = _UNKNOWN

    def __post_init__(self) -> None:
        for name in _OPTIONAL:
            object.__setattr__(self, name, getattr(self, name).expand(len(self)))
        object.__setattr__(self, "parts", self.parts.expand(self.rows.ids.shape))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: Tensor | slice) -> "Excerpts":
        rows = self.rows[indices]
        by_row = {name: getattr(self, name)[indices] for name in ("minor", "final", *_OPTIONAL)}
        return Excerpts(rows, parts=self.parts[indices, : rows.ids.shape[1]], **by_row)

    @property
    def lengths(self) -> Int[Tensor, "batch"]:
        return self.rows.lengths


class Passage(NamedTuple):
    """A section, in slots. Those of one ``material`` are alike, and ``part`` is its number in ``PARTS``."""

    material: str
    start: int
    stop: int
    part: int = 0


class Outline(NamedTuple):
    """What is known of a row's form. ``ties`` has, for each slot, an earlier one that it must equal, or -1.

    Sections are evidence. If the outline ``is_binding`` they are followed, and every repeat is literal.
    """

    sections: tuple[Passage, ...] = ()
    ties: tuple[int, ...] = ()
    is_binding: bool = False

    @property
    def has_namesakes(self) -> bool:
        return len({section.material for section in self.sections}) < len(self.sections)


class ProgressionModel(Model):
    """A subclass gives ``forward`` and ``draw``. Most start from ``ChainModel`` or ``Autoregressive``, which do."""

    period: int  # The slots after which the model's structure repeats.
    learns_whole_tunes = False  # In any metre. If not, it learnt from their ends, in one.
    knows_form = False  # Whether it makes use of an outline.
    genre = ""  # What the chart of a sample gives as its style.
    usual_bars = 16  # The length of a sample, where none is asked for.
    sounding: Tensor  # 1 for each chord of the vocabulary but N. Callbacks that average buffers cannot take booleans.

    def __init__(
        self, vocabulary: Vocabulary | Sequence[Sequence[Any]], metre: str = "4/4", slots_per_bar: int | None = None
    ) -> None:
        super().__init__()
        self.vocabulary = vocabulary if isinstance(vocabulary, Vocabulary) else Vocabulary.from_plain(vocabulary)
        self.metre = Metre.parse(metre)
        self.slots_per_bar = self.metre.slots if slots_per_bar is None else slots_per_bar
        check_sizes(slots_per_bar=self.slots_per_bar)
        self.period = self.slots_per_bar
        self.colours: Colours | None = None
        self.details: Details | None = None
        # These are set only in the views that ``conditioned``, ``for_tunes`` and ``tempered`` give.
        self.minor: bool | None = None
        self.whole = False
        self.style = ""
        self.temperature = 1.0
        self.register_buffer(
            "sounding", torch.tensor([bool(chord) for chord in self.vocabulary]).long(), persistent=False
        )

    @abstractmethod
    def forward(self, rows: Encoded) -> Float[Tensor, "batch"]:
        """Return the log-probability of each encoded row."""

    @abstractmethod
    def draw(
        self, log_weights: ChordWeights, draws: int = 1, generator: torch.Generator | None = None
    ) -> Int[Tensor, "batch draw time"]:
        """Return exact samples given all the weights, as indices into the vocabulary; -1 if there are none."""

    @property
    def device(self) -> torch.device:
        return self.sounding.device

    def refuse(self, request: str) -> NoReturn:
        raise Unsupported(f"a model of kind {self.kind} cannot {request} exactly; use an exact model, such as jazz")

    def log_prob(self, rows: Sequence[Sequence[Slot]]) -> Float[Tensor, "batch"]:
        """Return log P of each row of slots. A gap, or a collection of chords, is summed over."""
        return self(self.vocabulary.encode(rows))

    def context_start(self, slot: int) -> int:
        """Return where to begin a row that has at least 32 slots before this one, and the model's phase."""
        return max(0, slot - CONTEXT) // self.period * self.period

    def running_log_probs(self, slots: Sequence[Chord], stops: Sequence[int]) -> list[float]:
        """Return log P of the row up to each of these rising places. Here each stretch looks back only so far."""
        stretches = [(self.context_start(start), start, stop) for start, stop in pairwise([0, *stops])]
        ranges = sorted({(first, end) for first, *ends in stretches for end in ends if end})
        log_probs = dict(zip(ranges, self.log_prob([slots[first:end] for first, end in ranges]).tolist()))
        log_probs[0, 0] = 0.0
        return list(accumulate(log_probs[first, stop] - log_probs[first, start] for first, start, stop in stretches))

    def block_log_probs(self, rows: Encoded, size: int) -> Float[Tensor, "batch block"]:
        """Return log P(block | the rest of the row) for each block of so many slots, and 0 past a row's end."""
        self.refuse("score a block given the chords after it")

    def weights(self, rows: Sequence[Sequence[Slot]]) -> ChordWeights:
        """Return rows of equal length as a log-weight per slot and chord, for ``draw`` and ``marginals``."""
        encoded = self.vocabulary.encode(rows)
        size = len(self.vocabulary)
        ids, inverse = encoded.ids.unique(return_inverse=True)
        single_chords = nn.functional.one_hot(ids[ids < size], size)
        allowed = to_device(torch.cat([single_chords, encoded.sets]), self.device)
        table = allowed.to(working_type(*self.parameters())).log()
        if encoded.outside:
            table = torch.cat([table, self.outside_weights(encoded.outside).detach()])
        places = torch.cat([torch.arange(len(single_chords)), ids[ids >= size] - size + len(single_chords)])
        return table[to_device(places[inverse], self.device)]

    def outside_weights(self, chords: Sequence[Chord]) -> Float[Tensor, "outside chord"]:
        """Return, for chords that the vocabulary lacks, log-weights on those that might have been intended."""
        raise Unsupported(f"a model of kind {self.kind} cannot take {chords[0]}, which is not in its vocabulary")

    def distances(self, chords: Sequence[Chord]) -> Float[Tensor, "chord other"]:
        """Return how unlike each chord of the vocabulary sounds to each of these."""
        loudness = Loudness(learn=False)
        known, others = (loudness.of_harmonics(winning_harmonics(group)) for group in (self.vocabulary, chords))
        return to_device(distances(known, others), self.device)

    def sample(self, slots: int | Sequence[Slot], n: int = 1, seed: int | None = None) -> list[list[Chord]]:
        """Return n rows of so many slots, or n ways to complete a row."""
        row = [None] * slots if isinstance(slots, int) else slots
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        drawn = self.draw(self.weights([row]), n, generator)[0]
        if (drawn < 0).any():
            raise ChordnetError("the model has no progression that fits these slots")
        return [[self.vocabulary[index] for index in indices] for indices in drawn.tolist()]

    def for_metre(self, metre: Metre) -> "ProgressionModel":
        """Return the model, or the part of it, that takes pieces in this metre."""
        if self.learns_whole_tunes and metre != self.metre:
            view = copy.copy(self)
            view.metre = metre
            view.slots_per_bar = slots_in(metre)
            return view
        if metre.slots != self.metre.slots:
            raise ChordnetError(f"this model was trained in {self.metre}, and cannot take {metre}")
        return self

    def conditioned(self, minor: bool, metre: Metre) -> "ProgressionModel":
        """Return a view for pieces in this mode and metre. A model that knows of modes then reads ``minor``."""
        view = copy.copy(self.for_metre(metre))
        view.minor = minor
        view.temperature = self.temperature
        return view

    def for_tunes(self, style: str = "", whole: bool = True) -> Self:
        """Return a view for rows in one of ``STYLES``, which are known to start where their tunes do if ``whole``."""
        view = copy.copy(self)
        view.style = style
        view.whole = whole
        return view

    def following(self, outline: Outline) -> Self:
        """Return a view for rows of one length with this outline, which only a model that knows of form can use."""
        return self

    def through_composed(self) -> Self:
        """Return a view in which nothing repeats. For a model that knows of form, that is far quicker."""
        return self

    def originals(self, slots: Sequence[Chord]) -> list[int]:
        """Return, for each slot, the earlier one that it most likely repeats or varies in the same key, or -1."""
        return [-1] * len(slots)

    def changes_seen(self) -> Int[Tensor, "chord chord"] | None:
        """Return how often each chord led to each other in the training tunes, if the model keeps that."""
        return None

    def composing_in(self, key: Key) -> "ProgressionModel":
        """Return the model that writes new pieces in this key, which may keep stricter rules than this one."""
        return self

    def tempered(self, temperature: float) -> Self:
        """Return a view with each conditional distribution raised to the power 1 / temperature."""
        if not 0.01 <= temperature <= 100:
            raise ChordnetError(f"the temperature must be between 0.01 and 100, not {temperature}")
        view = copy.copy(self)
        view.temperature = self.temperature * temperature
        return view

    def at_temperature(self, log_probs: Tensor) -> Tensor:
        """Return distributions over the last axis as this view has them, in single precision or better."""
        log_probs = log_probs.to(working_type(log_probs))
        if self.temperature == 1:
            return log_probs
        return (log_probs / self.temperature).log_softmax(-1)

    def phrasing(self, slots: int) -> Float[Tensor, "time chord"]:
        """Return log-weights that a new piece of so many slots is drawn under, such as cadences to end its phrases."""
        return torch.zeros(slots, len(self.vocabulary), device=self.device)

    def prepare(self, train: Excerpts, tunes: Sequence[Tune]) -> None:
        """Before training from scratch, learn whatever is not learnt in steps, from the rows and their tunes."""
        self.start_from(train.rows.frequencies())

    def start_from(self, frequencies: Float[Tensor, "chord"]) -> None:
        """Choose starting values for training, given how often each chord occurs."""

    def loss(self, batch: Excerpts) -> Tensor:
        """Return what training minimises, summed over the batch."""
        return self.held_out_loss(batch)

    def held_out_loss(self, batch: Excerpts) -> Tensor:
        """Return what validation measures: by default, minus the log-probability of the rows."""
        return -self(batch.rows).sum()


class ExactModel(ProgressionModel):
    """A model that can sum over gaps, and so takes any weights. Filling, substituting and harmonising need one."""

    @abstractmethod
    def log_evidence(self, log_weights: ChordWeights) -> Float[Tensor, "batch"]:
        """Return the log of the expected product of the weights. Its gradient by them is ``marginals``."""

    @abstractmethod
    def marginals(self, log_weights: ChordWeights) -> Float[Tensor, "batch time chord"]:
        """Return the exact probability of each chord in each slot, given all the weights. It is differentiable."""

    def block_log_probs(self, rows: Encoded, size: int) -> Float[Tensor, "batch block"]:
        starts = torch.arange(0, rows.ids.shape[1], size)
        with_gaps = [rows.without(start, start + size).ids for start in starts.tolist()]
        # A row's queries sit side by side, so that what they share is computed only once.
        ids = torch.stack([rows.ids, *with_gaps], 1)
        is_asked = nn.functional.pad(starts, (1, 0)) < rows.lengths[:, None]
        lengths = rows.lengths.repeat_interleave(is_asked.sum(1))
        log_probs = self(Encoded(ids[is_asked], lengths, rows.sets, rows.outside))
        numbers = is_asked.flatten().cumsum(0).view_as(is_asked) - 1
        by_block = log_probs[to_device(numbers.where(is_asked, numbers[:, :1]), self.device)]
        return by_block[:, :1] - by_block[:, 1:]


def exact(model: ProgressionModel, request: str) -> ExactModel:
    """Return the model if it is exact, and otherwise refuse the request by name."""
    if not isinstance(model, ExactModel):
        model.refuse(request)
    return model
