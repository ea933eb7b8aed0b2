"""The forms that a model has learnt, and how they are fitted to a tune of any length."""

import bisect
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from chordnet.models.tunes.forms import Copy, Form, Forms, cut_to, delayed, stretched, with_longer_bridge

MOST_COPIES = 16  # In one form.
ENDING_BARS = (0, 1, 2, 4)  # How much of a repeated section may be new, at its end.
_DIFFERENCES = (0, 4, 8, 16, 32, 64)  # In length, between a template and a tune.
_BANDS = 2 * (len(_DIFFERENCES) + 1)
_STRETCHES = (Fraction(3, 2), Fraction(2))
_PLAIN_FORM = 3  # The most copies in a template whose proportions may be changed.
# The ways to fit a template. The first three have a band for each difference in length, and the next an exact fit
# and another.
_FROM_START = 0
_FROM_END = _BANDS
_OTHER_BRIDGE = 2 * _BANDS
_STRETCHED = 3 * _BANDS
_AGAIN = _STRETCHED + 2 * len(_STRETCHES)
NO_REPEATS = _AGAIN + 2
FITS = NO_REPEATS + 1
# Exact inference costs a step of the chain for each new slot of each form, so the likeliest are taken up to these.
_MOST_FORMS = 320
_NEW_SLOTS_FOR_A_SLOT = 200
_MOST_NEW_SLOTS = 30_000
_CACHED_SLOTS = 1 << 25


class Template(NamedTuple):
    """A form, and the row that it was found in: its length, whether it was a whole tune, and its slots to a bar."""

    form: Form
    time: int
    whole: bool
    per_bar: int


def _reshaped(template: Template, time: int, band: int) -> Iterator[tuple[Form, int]]:
    extra = time - template.time
    if extra and not extra % 4 and (form := with_longer_bridge(template.form, extra)):
        yield form, _OTHER_BRIDGE + band
    for number, factor in enumerate(_STRETCHES):
        difference = abs(time - factor.numerator * template.time / factor.denominator)
        if 4 * difference <= template.time and (form := stretched(template.form, factor)):
            yield cut_to(form, time), _STRETCHED + 2 * number + bool(difference)


def fitted(template: Template, time: int) -> Iterator[tuple[Form, int]]:
    """Yield the forms that a template gives a row of this length, each with the number of the way that it was fitted.

    A tag or an introduction may be added or cut; the bridge, or every section, may have another length; or the tune
    may go round again.
    """
    form = template.form
    extra = time - template.time
    if form and template.time <= 2 * time <= 5 * template.time:
        band = bisect.bisect_left(_DIFFERENCES, abs(extra)) + (extra < 0) * _BANDS // 2
        yield cut_to(form, time), _FROM_START + band
        if extra:
            yield delayed(form, extra), _FROM_END + band
        if template.whole and len(form) <= _PLAIN_FORM:
            yield from _reshaped(template, time, band)
    if template.whole and extra >= template.time:
        yield (*form, Copy(template.time, time, template.time)), _AGAIN + bool(time % template.time)


def likeliest(weights: Counter[Form], time: int) -> dict[Form, float]:
    """Return as many of the likeliest forms as there is time for, and always that with no repeats."""
    budget = min(_NEW_SLOTS_FOR_A_SLOT * max(time, 64), _MOST_NEW_SLOTS)
    kept: dict[Form, float] = {(): weights[()]} if () in weights else {}
    for form, weight in weights.most_common(_MOST_FORMS):
        kept[form] = weight
        budget -= time - sum(copy.stop - copy.start for copy in form)
        if budget < 0:
            break
    return kept


class Library(nn.Module):
    """A form's log-weight is its template's, plus that of the fit, plus that of any unlikeness between the two rows."""

    copies: Tensor
    origins: Tensor
    by_template: Tensor
    by_fit: Tensor
    by_unlikeness: Tensor  # In being whole, and in slots to a bar.
    endings: Tensor  # How often a marked section's repeat has each of ENDING_BARS.

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("copies", torch.zeros(size, MOST_COPIES, len(Copy._fields), dtype=torch.int16))
        self.register_buffer("origins", torch.zeros(size, 3, dtype=torch.int16))
        self.register_buffer("by_template", torch.zeros(size))
        self.register_buffer("by_fit", torch.zeros(FITS))
        self.register_buffer("by_unlikeness", torch.zeros(2))
        self.register_buffer("endings", torch.ones(len(ENDING_BARS)))
        self._templates: list[Template] = []
        self._forms: dict[tuple, Forms] = {}

    def _forget(self) -> None:
        self._templates = []
        self._forms = {}

    def _load_from_state_dict(self, *arguments: Any, **named: Any) -> None:
        super()._load_from_state_dict(*arguments, **named)
        self._forget()

    def hold(self, templates: Sequence[Template], by_template: Tensor, by_fit: Tensor, by_unlikeness: Tensor) -> None:
        self.copies.zero_()
        self.origins.zero_()
        for number, (form, *origin) in enumerate(templates):
            self.copies[number, : len(form)] = torch.tensor(form).view(-1, len(Copy._fields))
            self.origins[number] = torch.tensor(origin)
        self.by_template[: len(templates)] = by_template
        self.by_fit.copy_(by_fit)
        self.by_unlikeness.copy_(by_unlikeness)
        self._forget()

    @property
    def templates(self) -> list[Template]:
        if not self._templates:
            sizes = (self.copies[..., 1] > 0).sum(1).tolist()
            copies = iter(self.copies[self.copies[..., 1] > 0].tolist())
            for size, (time, whole, per_bar) in zip(sizes, self.origins.tolist()):
                if time:
                    form = tuple([Copy(*next(copies)) for _ in range(size)])
                    self._templates.append(Template(form, time, bool(whole), per_bar))
        return self._templates

    def weights(self, time: int, whole: bool | None, per_bar: int) -> Counter[Form]:
        """Return every form for a row of this length. ``whole`` is None where that is not known."""
        by_fit = self.by_fit.tolist()
        for_whole, for_metre = self.by_unlikeness.tolist()
        weights: Any = Counter({(): math.exp(by_fit[NO_REPEATS])})
        for template, logit in zip(self.templates, self.by_template.tolist()):
            logit += for_whole * (whole not in (None, template.whole)) + for_metre * (per_bar != template.per_bar)
            for form, fit in fitted(template, time):
                weights[form] += math.exp(logit + by_fit[fit])
        return weights

    def forms(self, time: int, whole: bool | None, per_bar: int) -> Forms:
        if (time, whole, per_bar) not in self._forms:
            if sum(forms.source.size for forms in self._forms.values()) > _CACHED_SLOTS:
                self._forms.clear()
            self._forms[time, whole, per_bar] = Forms.of(likeliest(self.weights(time, whole, per_bar), time), time)
        return self._forms[time, whole, per_bar]
