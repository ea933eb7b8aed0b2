"""A model of whole tunes: a mixture over forms, in each of which a slot is new or is a substitution of an earlier one.

Likelihoods, marginals and samples are exact under any weights, since each form is a tree.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.components import check_sizes
from chordnet.inference.precision import full_precision, to_device, uniform_numbers, working_type
from chordnet.inference.registration import may_differentiate
from chordnet.inference.semiring import LOG, pick
from chordnet.inference.tree import Symbols
from chordnet.models.details import Details
from chordnet.models.protocol import ChordWeights, Excerpts, Outline
from chordnet.models.tunes import drawing, filtering, guide, learning
from chordnet.models.tunes.cases import Cases, Reading
from chordnet.models.tunes.chain import PlacedChain
from chordnet.models.tunes.forms import NEW, Forms
from chordnet.models.tunes.library import Library
from chordnet.models.tunes.marked import marked_forms
from chordnet.models.tunes.sweeping import Sweep
from chordnet.models.vocabulary import Encoded
from chordnet.theory.chord import FAMILIES, Chord
from chordnet.theory.corpus import Tune
from chordnet.theory.key import Key
from chordnet.theory.styles import METRES, STYLES, metre_number, slots_in

_TRUST_IN_MARKS = 0.9  # A section may be marked as another's namesake, and yet be transposed or quite different.
_CAUTION = 0.8  # The temperature at which whole tunes are composed.
_RESTLESSNESS = 1.2  # In nats.
_SLOTS_AT_ONCE = 1 << 20  # Over all the cases of one sweep,
_OPEN_SLOTS_AT_ONCE = 1 << 15  # and where they share little.
_CASES_ON_A_CPU = 6400  # With more, the states of one slot no longer fit in its cache.


class TuneModel(PlacedChain):
    """It takes any metre. ``trained_forms`` is how many of a row's likeliest forms a step of training sums over.

    With the default ``qualities`` it also has a model of details. Samples get ``genre`` as their style.
    """

    learns_whole_tunes = True
    knows_form = True
    changes: Tensor  # How often each chord led to each other in training, in major and in minor.

    def __init__(
        self,
        functions: int = 48,
        width: int = 64,
        templates: int = 3000,
        trained_forms: int = 2,
        qualities: Sequence[str] = FAMILIES,
        genre: str = "",
        substitution: dict[str, Any] | None = None,
        **common: Any,
    ) -> None:
        super().__init__(functions, width, qualities, substitution, **common)
        check_sizes(templates=templates, trained_forms=trained_forms)
        self.slots_per_bar = common.get("slots_per_bar") or slots_in(self.metre)
        self.trained_forms = trained_forms
        self.genre = genre
        self.library = Library(templates)
        self.guide = guide.Guide(len(self.vocabulary))
        self.register_buffer("changes", torch.zeros(2, len(self.vocabulary), len(self.vocabulary), dtype=torch.int32))
        self.details = Details().requires_grad_(False) if tuple(qualities) == FAMILIES else None
        self.outline = Outline()
        self.repeats = True

    def following(self, outline: Outline) -> Self:
        view = copy.copy(self)
        view.outline = outline
        return view

    def through_composed(self) -> Self:
        view = self.following(Outline())
        view.repeats = False
        return view

    def composing_in(self, key: Key) -> Self:
        """Players want a new tune to do the usual things. The most usual is to stay put, so that is discouraged.

        A blues is plain enough as it is.
        """
        if not self.whole:
            return self
        view = self.tempered(1 if self.style == "blues" else _CAUTION)
        view.restlessness = _RESTLESSNESS
        return view

    def changes_seen(self) -> Int[Tensor, "chord chord"]:
        return self.changes.sum(0) if self.minor is None else self.changes[int(self.minor)]

    def admit_changes(self, train: Excerpts) -> None:
        """Count fine-tuning's changes as if they were as many as the old ones, so that samples may have them."""
        counts = learning.count_changes(train, len(self.vocabulary)).to(self.device)
        scale = max(1, int(self.changes.sum()) // max(1, int(counts.sum())))
        self.changes.copy_(self.changes.maximum(scale * counts))

    def prepare(self, train: Excerpts, tunes: Sequence[Tune]) -> None:
        super().prepare(train, tunes)
        learning.learn_forms(self.library, self.guide, train, self.moved.cpu().numpy())
        self.changes += learning.count_changes(train, len(self.vocabulary)).to(self.changes)
        self.library.endings += torch.tensor(learning.count_endings(tunes))
        if self.details:
            self.details.learn([tune.progression for tune in tunes])

    def _forms(self, time: int) -> Forms:
        outline = self.outline
        forms = self.library.forms(time, self.whole or None, self.slots_per_bar) if self.repeats else Forms.plain(time)
        if outline.sections and (outline.is_binding or outline.has_namesakes):
            marked = marked_forms(self.library, outline.sections, time, self.slots_per_bar, loops=self.style != "blues")
            either = [marked.weighed(_TRUST_IN_MARKS), forms.weighed(1 - _TRUST_IN_MARKS)]
            forms = marked if outline.is_binding else Forms.joined(either)
        if outline.ties:
            forms = forms.tied(outline.ties)
        return forms.literal() if outline.is_binding else forms

    def _rows(self, numbers: Sequence[int], time: int) -> list[Reading]:
        """Return rows of one length as this view sees them, each in all its possible modes."""
        parts = np.zeros(time, int)
        for section in self.outline.sections:
            parts[section.start : section.stop] = section.part
        known = (int(self.whole), STYLES.index(self.style), metre_number(self.metre), parts, self._forms(time))
        modes = (0, 1) if self.minor is None else (int(self.minor),)
        return [Reading(number, time, mode, *known) for number in numbers for mode in modes]

    def _sweep(self, rows: Sequence[Reading], weights: Symbols, keeps_slots: bool = False) -> tuple[Sweep, Tensor]:
        """Also return each case's log-evidence together with its form's prior."""
        cases = Cases.of(rows)
        with full_precision(self.device):
            sweep = Sweep(self, cases, weights, keeps_slots)
        prior = torch.from_numpy(cases.forms.log_prior).to(sweep.log_evidence.dtype)
        return sweep, sweep.log_evidence + to_device(prior, self.device)

    def _log_mode(self, sweep: Sweep) -> Tensor:
        return sweep.rows(self.log_modes(), sweep.cases.minor)

    def _view_sweep(
        self, numbers: Sequence[int], time: int, weights: Symbols, keeps: bool = False
    ) -> tuple[Sweep, Any]:
        sweep, scores = self._sweep(self._rows(numbers, time), weights, keeps)
        if self.minor is None:
            scores = scores + self._log_mode(sweep)
        return sweep, scores.view(len(numbers), -1)

    def _groups(self, lengths: Tensor, slots_at_once: int) -> Iterator[tuple[list[int], int]]:
        """Yield the rows that one sweep takes, and their length."""
        for time in lengths.unique().tolist():
            cases = self._forms(time).count * (2 if self.minor is None else 1)
            most_cases = slots_at_once // time
            if self.device.type == "cpu":
                most_cases = min(most_cases, _CASES_ON_A_CPU)
            for numbers in (lengths == time).nonzero()[:, 0].split(max(1, most_cases // cases)):
                yield numbers.tolist(), time

    def _log_sums(self, weights: Symbols, lengths: Tensor, slots_at_once: int) -> Float[Tensor, "batch"]:
        order = []
        sums = []
        for numbers, time in self._groups(lengths, slots_at_once):
            order += numbers
            sums.append(LOG.sum(self._view_sweep(numbers, time, weights)[1], 1)[:, 0])
        in_order = torch.cat(sums)[to_device(torch.tensor(order).argsort(), self.device)]
        return in_order.to(working_type(self.mode))

    def _symbols(self, rows: Encoded) -> Symbols:
        if rows.outside:
            self.outside_weights(rows.outside)
        allowed = torch.cat([torch.eye(len(self.vocabulary)), rows.sets])
        return Symbols(to_device(allowed.log(), self.device), rows.ids)

    def forward(self, rows: Encoded) -> Float[Tensor, "batch"]:
        return self._log_sums(self._symbols(rows), rows.lengths, _SLOTS_AT_ONCE)

    @torch.no_grad()
    def _running_by_case(self, slots: Sequence[Chord]) -> tuple[Cases, Float[Tensor, "case time"]]:
        cases = Cases.of(self._rows([0], len(slots)))
        chords = self._symbols(self.vocabulary.encode([slots])).ids[0].numpy()
        with full_precision(self.device):
            by_slot = filtering.slot_log_probs(self, cases, chords)
        prior = torch.from_numpy(cases.forms.log_prior) + self.log_modes().cpu()[cases.minor] * (self.minor is None)
        return cases, by_slot.cumsum(1) + prior[:, None]

    def running_log_probs(self, slots: Sequence[Chord], stops: Sequence[int]) -> list[float]:
        running = self._running_by_case(slots)[1].logsumexp(0)
        return running[torch.tensor(stops) - 1].tolist()

    def originals(self, slots: Sequence[Chord]) -> list[int]:
        cases, running = self._running_by_case(slots)
        best = int(running[:, -1].argmax())
        return np.where(cases.forms.shift[best] == 0, cases.forms.source[best], NEW).tolist()

    def log_evidence(self, log_weights: ChordWeights) -> Float[Tensor, "batch"]:
        batch, time, _ = log_weights.shape
        weights = Symbols(log_weights.flatten(0, 1), torch.arange(batch * time).view(batch, time))
        return self._log_sums(weights, torch.full((batch,), time), _OPEN_SLOTS_AT_ONCE)

    def marginals(self, log_weights: ChordWeights) -> Float[Tensor, "batch time chord"]:
        differentiable = may_differentiate([log_weights, *self.parameters()])
        by_group: list[Tensor] = []
        for numbers, _ in self._groups(torch.full(log_weights.shape[:1], log_weights.shape[1]), _OPEN_SLOTS_AT_ONCE):
            with torch.inference_mode(False), torch.enable_grad():
                weights = log_weights[numbers].to(working_type(self.mode))
                weights = (
                    weights if differentiable and weights.requires_grad else weights.detach().clone().requires_grad_()
                )
                by_group += torch.autograd.grad(self.log_evidence(weights).sum(), weights, create_graph=differentiable)
        return torch.cat(by_group)

    @torch.no_grad()
    def draw(
        self, log_weights: ChordWeights, draws: int = 1, generator: torch.Generator | None = None
    ) -> Int[Tensor, "batch draw time"]:
        time = log_weights.shape[1]
        rows = []
        for row_weights in log_weights:
            sweep, scores = self._view_sweep([0], time, Symbols(row_weights, torch.arange(time)[None]), keeps=True)
            cases = pick(scores, uniform_numbers((draws,), scores, generator)).cpu().numpy()
            with full_precision(self.device):
                chords = drawing.drawn(sweep, cases, generator)
            rows.append(chords.where(scores.max().isfinite(), -1))
        return torch.stack(rows)

    def _training_rows(self, batch: Excerpts, hides: bool) -> list[Reading]:
        """A row's style, its parts and whether it is whole are each hidden half the time, as users may not say."""
        costs = self.guide.costs()
        moved = self.moved.cpu().numpy()
        told = torch.randint(2, (len(batch), 3)) if hides else torch.zeros(len(batch), 3, dtype=torch.long)
        told_whole = batch.whole * told[:, 0]
        told_style = batch.style * told[:, 1]
        known = torch.stack([batch.lengths, batch.minor, told_whole, told_style, batch.metre], 1)
        chords = batch.rows.ids.clamp_max(len(self.vocabulary) - 1).numpy()
        parts = (batch.parts * told[:, 2:]).numpy()
        rows = []
        for number, (time, minor, whole, style, metre) in enumerate(known.tolist()):
            forms = self.library.forms(time, bool(whole) or None, slots_in(METRES[metre]))
            best = guide.best_forms(forms, chords[number, :time], costs, moved, self.trained_forms)
            rows.append(Reading(number, time, minor, whole, style, metre, parts[number, :time], best))
        return rows

    def _loss(self, batch: Excerpts, hides: bool) -> Tensor:
        """Training knows each row's mode, and sums over just the forms that the guide ranks highest."""
        rows = self._training_rows(batch, hides)
        sweep, scores = self._sweep(rows, self._symbols(batch.rows))
        by_row = (scores + self._log_mode(sweep)).split([row.forms.count for row in rows])
        padded = torch.nn.utils.rnn.pad_sequence(list(by_row), batch_first=True, padding_value=-torch.inf)
        return -padded.logsumexp(1).sum().to(working_type(self.mode))

    def loss(self, batch: Excerpts) -> Tensor:
        # A sweep is planned in NumPy, anew for each batch, so there is no graph for torch.compile to keep.
        loss = torch.compiler.disable(self._loss) if torch.compiler.is_compiling() else self._loss
        return loss(batch, hides=True)

    def held_out_loss(self, batch: Excerpts) -> Tensor:
        return self._loss(batch, hides=False)
