"""Chords under a melody, whose notes are evidence for the chord of each slot."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from chordnet.composing.listening import for_model
from chordnet.composing.slots import Slotted, check_bars, check_draws, composing, generator_for, sounding, written
from chordnet.errors import remark
from chordnet.inference.precision import to_device
from chordnet.models.melody import MelodyEncoder, genre_of, roots_of
from chordnet.models.melody.features import hear
from chordnet.models.melody.keys import as_written, stated_key
from chordnet.models.melody.network import KINDS, Opinion
from chordnet.models.protocol import ExactModel, ProgressionModel, exact
from chordnet.theory.chord import QUALITIES, Chord
from chordnet.theory.gap import FREE
from chordnet.theory.key import Key
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.measure import START, Change
from chordnet.theory.notating import score_of
from chordnet.theory.notes import Score
from chordnet.theory.pitch import pitch_class
from chordnet.theory.playing import completes
from chordnet.theory.spelling import by_region
from chordnet.theory.styles import slots_in

STALL_BARS = 8  # No root is chosen for so long.
_COLD = 0.1
_REQUEST = "harmonise a melody"
_TRIADS = {"maj7": "maj", "maj6": "maj", "min7": "min", "min6": "min"}
_ODDS_FOR_A_TRIAD = 3  # Lead sheets leave out many a seventh that a player adds.


def with_gaps(sheet: LeadSheet, keeps_chords: bool = True) -> LeadSheet:
    """Return the sheet with a gap from each bar line to the bar's first chord. A pickup needs none."""
    measures = []
    for index, measure in enumerate(sheet.measures):
        changes = measure.changes if keeps_chords else []
        has_chord = bool(changes) and not changes[0].at
        is_upbeat = measure.is_short and (
            sheet.has_pickup if not index else completes(sheet.measures[index - 1], measure)
        )
        opening = [] if has_chord or is_upbeat else [Change(START, FREE)]
        alternatives = measure.alternatives if keeps_chords else []
        measures.append(replace(measure, changes=[*opening, *changes], alternatives=alternatives))
    return replace(sheet, measures=tuple(measures))


def _check_key(key: Key, melody: Score) -> None:
    """A bare signature allows any of its modes, whereas a file that names its mode allows only that key."""
    if not melody.key:
        return
    is_same = key.minor == melody.key.minor and (key.tonic - melody.key.tonic) % 12 == 0
    shares_signature = (key.signature - melody.key.signature) % 12 == 0
    if not is_same and (stated_key(melody) or not shares_signature):
        remark(f"the melody is written in {melody.key.name}, and is not transposed by giving the key as {key.name}")


def _heard_key(opinion: Opinion) -> Key:
    tonic, minor = divmod(int(opinion.keys.argmax()), 2)
    return Key.of(tonic, bool(minor))


def _is_open(slotted: Slotted) -> list[bool]:
    return [owner in slotted.sheet.gaps for owner in slotted.owners]


def _weights(slotted: Slotted, evidence: Float[Tensor, "slot root family"]) -> Float[Tensor, "1 slot chord"]:
    """Weigh the open slots by the melody, and hold the others to the chords that they have."""
    kept = [None if is_open or not chord else chord for is_open, chord in zip(_is_open(slotted), slotted.slots)]
    return for_model(evidence, slotted) + sounding(slotted.model) + slotted.model.weights([kept])


def _plain_chain(slotted: Slotted) -> ExactModel:
    """The evidence was learnt through this view. One that expects repeats would count a phrase at each return."""
    return exact(slotted.model.through_composed(), _REQUEST)


def _suited(models: ProgressionModel | Mapping[str, ProgressionModel], opinion: Opinion) -> ProgressionModel:
    if isinstance(models, ProgressionModel):
        return models
    genre = genre_of(opinion)
    remark(f"harmonised as {genre}, which suits the melody best; --model chooses another style")
    return models[genre]


def _root_probabilities(slotted: Slotted, weights: Tensor, opinion: Opinion) -> Float[Tensor, "slot root"]:
    """Average the chain's marginals with the encoder's own guess, as the two err in different places."""
    roots = roots_of(slotted.model.vocabulary)
    marginals = _plain_chain(slotted).marginals(weights)[0].float().cpu()
    by_chain = torch.zeros(len(marginals), 12).index_add(1, roots, marginals)
    by_encoder = opinion.chords.exp().sum(-1).roll(-pitch_class(slotted.key.tonic), 1)
    is_known = roots[slotted.model.sounding.cpu() > 0].bincount(minlength=12) > 0
    return (by_chain + by_encoder) / 2 * is_known


def _first_stall(roots: Sequence[int], is_free: Sequence[bool], slots: int) -> list[int]:
    """Return the free slots of the first run of so many on one root that has any."""
    for _, places in groupby(range(len(roots)), lambda slot: roots[slot]):
        run = list(places)
        free = [slot for slot in run if is_free[slot]]
        if len(run) >= slots and free:
            return free
    return []


def likeliest_roots(
    probabilities: Float[Tensor, "slot root"], originals: Int[Tensor, "slot"], is_open: Bool[Tensor, "slot"], stall: int
) -> Int[Tensor, "slot"]:
    """Choose each slot's most probable root, over all its playings, which share an original.

    Where that stays on one root for ``stall`` slots, the open slot that loses least takes its second choice.
    """
    pooled = torch.zeros_like(probabilities).index_add(0, originals, probabilities)[originals]
    best_two, choices = pooled.topk(2)
    losses = (best_two[:, 0] - best_two[:, 1]).tolist()
    roots = choices[:, 0].clone()
    is_free = is_open & (best_two[:, 1] > 0)
    while stalled := _first_stall(roots.tolist(), is_free.tolist(), stall):
        playings = originals == originals[min(stalled, key=lambda slot: losses[slot])]
        roots[playings] = choices[playings, 1]
        is_free &= ~playings
    return roots


def _likeliest(slotted: Slotted, weights: Tensor, opinion: Opinion) -> Int[Tensor, "1 slot"]:
    """Choose the roots first and then the thirds, as their probability is spread over several chords."""
    vocabulary = slotted.model.vocabulary
    is_open = torch.tensor(_is_open(slotted))
    originals = torch.tensor([slot if first < 0 else first for slot, first in enumerate(slotted.written_originals)])
    kept_roots = torch.nn.functional.one_hot(roots_of(slotted.slots), 12)
    probabilities = _root_probabilities(slotted, weights, opinion).where(is_open[:, None], kept_roots)
    roots = likeliest_roots(probabilities, originals, is_open, STALL_BARS * slotted.per_bar)

    is_allowed = (roots_of(vocabulary) == roots[:, None]) | ~is_open[:, None]
    on_roots = weights + to_device(is_allowed.log(), weights.device)
    posterior = _plain_chain(slotted).marginals(on_roots)[0].float().cpu()
    is_minor = torch.tensor([3 in chord.intervals for chord in vocabulary])
    wants_minor = posterior[:, is_minor].sum(1, keepdim=True) > 0.5
    return (posterior * (is_minor == wants_minor)).argmax(1)[None]


def _nearly_best(slotted: Slotted, weights: Tensor) -> Int[Tensor, "1 slot"]:
    """Voicings that were chosen slot by slot would not join up, so draw a whole row at a low temperature."""
    return slotted.model.tempered(_COLD).draw(weights / _COLD, 1, generator_for(0))[0]


def _plain_where_wanted(row: Sequence[Chord], kinds: Float[Tensor, "slot root kind"]) -> list[Chord]:
    """Drop the seventh or sixth of a major or minor chord, unless the melody is of a kind to have it there."""
    chords: list[Chord] = []
    for chord, run in groupby(row):
        slots = len(list(run))
        if chord.family in _TRIADS and not chord.notes:
            triad = _TRIADS[chord.family]
            by_kind = kinds[len(chords) : len(chords) + slots, pitch_class(chord.root)].sum(0)
            if by_kind[KINDS.index(triad)] > _ODDS_FOR_A_TRIAD * by_kind[KINDS.index(chord.family)]:
                chord = replace(chord, degrees=QUALITIES[triad])
        chords += [chord] * slots
    return chords


def _without_restatements(sheet: LeadSheet, original: LeadSheet) -> LeadSheet:
    """Drop a new symbol that only repeats the bar before, where that bar is the one way in."""
    measures = list(sheet.measures)
    for index, (before, measure) in enumerate(pairwise(sheet.measures), 1):
        is_plain = not (
            before.signs.steers or measure.signs.steers or measure.section or original.measures[index].changes
        )
        if is_plain and before.changes and measure.changes[:1] == [Change(START, before.changes[-1].chord)]:
            measures[index] = replace(measure, changes=measure.changes[1:])
    return replace(sheet, measures=tuple(measures))


def _versions(slotted: Slotted, drawn: Int[Tensor, "row slot"], opinion: Opinion) -> list[LeadSheet]:
    """There are no colours, as they know nothing of the melody and might clash with it."""
    kinds = opinion.chords.exp()
    is_open = _is_open(slotted)
    versions = []
    for row in written(slotted.model, drawn, slotted.key, None):
        chords = _plain_where_wanted(by_region(row, slotted.key), kinds)
        versions.append(slotted.rewritten([chord if is_gap else None for chord, is_gap in zip(chords, is_open)]))
    return versions


@composing()
def harmonise(
    models: ProgressionModel | Mapping[str, ProgressionModel],
    encoder: MelodyEncoder,
    sheet: LeadSheet,
    key: Key | None = None,
    n: int | None = None,
    seed: int | None = None,
    replaces_chords: bool = False,
) -> list[LeadSheet]:
    """Return n exact samples given the melody or, if n is None, the most probable chord for each open slot.

    Given a model for each of ``GENRES``, the one that suits the melody is used.
    """
    melody = score_of(sheet).melody()
    chart = with_gaps(sheet, not replaces_chords)
    if not chart.gaps:
        remark("every bar has its chords already, and they were kept; --replace gives new ones")
    check_bars(len(chart.bars))
    if key:
        _check_key(key, melody)
    stated = key or stated_key(melody)
    per_bar = slots_in(chart.metre)
    opinion = encoder(hear(melody, chart.outline, per_bar, stated))
    tonality = stated or _heard_key(opinion)

    slotted = Slotted(_suited(models, opinion).tempered(encoder.temperature), chart, tonality)
    if slotted.per_bar != per_bar:
        opinion = encoder(hear(melody, chart.outline, slotted.per_bar, stated))

    weights = _weights(slotted, opinion.evidence)
    if n is None and slotted.model.vocabulary.voiced:
        drawn = _nearly_best(slotted, weights)
    elif n is None:
        drawn = _likeliest(slotted, weights, opinion)
    else:
        check_draws(n, len(slotted.slots))
        drawn = exact(slotted.model, _REQUEST).draw(weights, n, generator_for(seed))[0]
    written_key = stated or as_written(tonality, melody)
    versions = _versions(slotted, drawn, opinion)
    return [replace(_without_restatements(version, sheet), key=written_key) for version in versions]
