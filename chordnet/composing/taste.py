"""What a player would turn down in a new tune, and no weight on single slots can rule out."""

from collections.abc import Callable
from itertools import combinations

import torch
from jaxtyping import Bool, Int
from torch import Tensor

from chordnet.composing.blueprints import SHORTEST_TUNE, Blueprint
from chordnet.models.protocol import ProgressionModel
from chordnet.theory.key import Key
from chordnet.theory.pitch import pitch_class

Rows = Int[Tensor, "row time"]
ByRow = Bool[Tensor, "row"]
Judge = Callable[[Rows], ByRow]

_LONGEST = 64  # In bars. Past this, some fault is all but certain.
_COLDEST = 0.1  # Below this temperature there is all but one tune to be had.
_FEWEST_ROOTS = 3
_STRETCH = 16  # In bars. It has at least so many different changes, and more in a style that knows more.
_FEWEST_CHANGES = 6
_CHANGES_FOR_A_NAT = 1.25
_TONIC_STALL = 4  # The most bars on the tonic,
_OTHER_STALL = 2  # and on any other root.
_RAREST_CHANGE = 2e-4  # As a share of the changes in the tunes that the model learnt from.
_RAREST_JOIN = 0.03  # As a share of the changes from a chord.
_CADENCE_ROOTS = (1, 5, 7, 10)
_LEADING_STEPS = (5, 11)  # Down a fifth, or a semitone.
_MOST_TONIC_IN_A_BRIDGE = 0.25
_MOST_ALIKE = 0.6  # The share of slots that two sections of different names may have in common.


def _has_run(is_same_as_before: Bool[Tensor, "row step"], steps: int) -> ByRow:
    return is_same_as_before.unfold(1, steps, 1).all(2).any(1)


def _distinct(roots: Rows) -> Int[Tensor, "row"]:
    return torch.zeros(len(roots), 12, dtype=torch.long).scatter_(1, roots, 1).sum(1)


class _Taste:
    def __init__(self, model: ProgressionModel, changes: Tensor, blueprint: Blueprint, ending: str) -> None:
        self.per_bar = model.slots_per_bar
        self.sections = blueprint.sections
        self.bridges = blueprint.bridges
        eights = range(0, blueprint.bars - SHORTEST_TUNE + 1, SHORTEST_TUNE)
        firsts = [section.first for section in self.sections] or eights
        self.starts = [first * self.per_bar for first in firsts[1:]]
        self.needs_cadence = ending == "tonic" and not blueprint.is_blues
        self.wants_surprises = model.temperature > 1
        self.roots = torch.tensor([pitch_class(chord.root) for chord in model.vocabulary])
        self.is_tonic = torch.tensor([Key(0, bool(model.minor)).is_tonic(chord) for chord in model.vocabulary])
        self.is_home = self.roots == 0 if blueprint.is_blues else self.is_tonic
        self.is_major_tonic_in_minor = torch.tensor([bool(model.minor) and Key().is_tonic(c) for c in model.vocabulary])
        self.fewest_roots = _FEWEST_ROOTS + (blueprint.bars > 2 * SHORTEST_TUNE)
        is_held = torch.eye(len(changes), dtype=torch.bool)
        moves = changes.masked_fill(is_held, 0)
        entropy = float(torch.special.entr(moves / moves.sum()).sum().nan_to_num())
        self.fewest_changes = max(_FEWEST_CHANGES, round(_CHANGES_FOR_A_NAT * entropy))
        self.is_long = blueprint.bars >= _STRETCH and not blueprint.is_blues
        self.is_familiar = is_held | (moves >= _RAREST_CHANGE * moves.sum())
        self.joins_well = is_held | self.is_tonic[:, None] | (moves >= _RAREST_JOIN * moves.sum(1, keepdim=True))

    def _moves_along(self, rows: Rows) -> ByRow:
        roots = self.roots[rows]
        stays = roots[:, 1:] == roots[:, :-1]
        stalls = _has_run(stays, _TONIC_STALL * self.per_bar)
        stalls |= _has_run(stays & (roots[:, 1:] != 0), _OTHER_STALL * self.per_bar)
        return ~stalls & (_distinct(roots) >= self.fewest_roots)

    def _is_its_own(self, rows: Rows) -> ByRow:
        """A stretch with few different changes would be one that many tunes have already."""
        steps = rows[:, :-1] * len(self.roots) + rows[:, 1:]
        changes = steps.where(rows[:, :-1] != rows[:, 1:], -1)
        slots = _STRETCH * self.per_bar
        stretches = torch.nn.functional.pad(changes.unfold(1, slots - 1, slots // 4), (1, 0), value=-1)
        distinct = (stretches.sort(2).values.diff() != 0).sum(2)
        return (distinct >= self.fewest_changes).all(1)

    def _keeps_the_bar_lines(self, rows: Rows) -> ByRow:
        """No chord comes in half-way through a bar, and is then held over the bar line, unless it is the tonic."""
        bars = rows.unflatten(1, (-1, self.per_bar))
        is_late = bars[:, :-1, 0] != bars[:, :-1, -1]
        return ~(is_late & (bars[:, :-1, -1] == bars[:, 1:, 0]) & ~self.is_tonic[bars[:, 1:, 0]]).any(1)

    def _has_its_key(self, rows: Rows) -> ByRow:
        """The tonic is heard in the first eight bars, and a tune in minor never has the major one."""
        is_at_home = self.is_home[rows[:, : SHORTEST_TUNE * self.per_bar]].any(1)
        return is_at_home & ~self.is_major_tonic_in_minor[rows].any(1)

    def _joins_up(self, rows: Rows) -> ByRow:
        """The chain does not hear what a repeat begins with. A section must come to rest, or lead to the next."""
        starts = torch.tensor(self.starts, dtype=torch.long)
        before = rows[:, starts - 1]
        after = rows[:, starts]
        rests = (self.roots[before] == 0) | (self.roots[before] == 7) | (self.roots[after] == 0)
        leads = torch.isin((self.roots[after] - self.roots[before]) % 12, torch.tensor(_LEADING_STEPS))
        return (self.joins_well[before, after] & (rests | leads)).all(1)

    def _is_idiomatic(self, rows: Rows) -> ByRow:
        return (
            self.is_familiar[rows[:, :-1], rows[:, 1:]].all(1) & self._joins_up(rows) & self._keeps_the_bar_lines(rows)
        )

    def _cadences(self, rows: Rows) -> ByRow:
        roots = self.roots[rows]
        last_away = (torch.arange(rows.shape[1]) * (roots != 0)).amax(1, keepdim=True)
        return torch.isin(roots.gather(1, last_away)[:, 0], torch.tensor(_CADENCE_ROOTS))

    def _has_contrast(self, rows: Rows) -> ByRow:
        """Sections of different names differ, and already in their first two bars. A chorus or a bridge is no vamp."""
        contrasts = torch.ones(len(rows), dtype=torch.bool)
        roots_by_bar = self.roots[rows].unflatten(1, (-1, self.per_bar))
        firsts = {name: roots_by_bar[:, first : first + bars].flatten(1) for name, first, bars in self.sections[::-1]}
        for first, second in combinations(firsts.values(), 2):
            is_same = first == second
            contrasts &= (is_same.float().mean(1) <= _MOST_ALIKE) & ~is_same[:, : 2 * self.per_bar].all(1)
        for name in firsts.keys() & {"Chorus", "Bridge"}:
            contrasts &= _distinct(firsts[name]) >= _FEWEST_ROOTS
        for bridge in self.bridges:
            contrasts &= (firsts[bridge.name] == 0).float().mean(1) <= _MOST_TONIC_IN_A_BRIDGE
        return contrasts

    def __call__(self, rows: Rows) -> ByRow:
        is_good = self._moves_along(rows) & self._has_its_key(rows) & self._has_contrast(rows)
        if self.is_long:
            is_good &= self._is_its_own(rows)
        if not self.wants_surprises:
            is_good &= self._is_idiomatic(rows)
        return is_good & self._cadences(rows) if self.needs_cadence else is_good


def _is_possible(model: ProgressionModel) -> Judge:
    """A model that knows nothing of form draws each section once, and may forbid a step between two of them."""
    return lambda rows: model(model.vocabulary.numbered(rows)).isfinite().cpu()


def judge(model: ProgressionModel, blueprint: Blueprint, ending: str) -> Judge | None:
    """Return the test that a drawn tune must pass, if there is one."""
    changes = model.changes_seen()
    if changes is None:
        return _is_possible(model) if len(blueprint.sections) > 1 else None
    if not SHORTEST_TUNE <= blueprint.bars <= _LONGEST or model.temperature < _COLDEST:
        return None
    return _Taste(model, changes.cpu(), blueprint, ending)
