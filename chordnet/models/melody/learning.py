"""Training one of the melody encoder's networks: alone at first, and then through the progression models' chains.

Through a chain, the loss is on each slot's exact marginals given the evidence. So the network learns to supply what
the chain lacks, and not to count again what it knows already.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.models.melody import by_family, note_shares, on_chords, roots_of
from chordnet.models.melody.examples import Example
from chordnet.models.melody.features import DENSITY, PROFILE_FEATURES, Heard
from chordnet.models.melody.network import MelodyNetwork, Opinion
from chordnet.models.protocol import ExactModel, exact
from chordnet.theory.styles import slots_in

_WINDOW = 32
_RATE = 0.01
_WEIGHT_DECAY = 0.7
_WARM_UP_STEPS = 30
_NOTE_DROPOUT = 0.08
_PROFILE_DROPOUT = 0.6  # What is said of the whole tune would let the network recognise it.


class Source(NamedTuple):
    """Tunes that give so many ``rows`` of each batch. Those with a ``genre`` go through the chain of that name."""

    tunes: Sequence[Example]
    rows: int
    genre: str | None = None
    prepared: Callable[[Example], Example] | None = None


class _Batch(NamedTuple):
    heard: Heard
    chords: Float[Tensor, "batch slot root kind"]


def _keys_as_files_give_them(tune: Example) -> Float[Tensor, "slot 12 feature"]:
    """A file mostly has a signature. It may also name the key, or have no signature, or a wrong one."""
    signature = tune.heard.keys
    wrong = signature.roll(random.randrange(1, 12), -2)
    return random.choices([signature, tune.keys_if_stated, 0 * signature, wrong], [0.6, 0.25, 0.1, 0.05])[0]


def _window_slots(slots: int, is_aligned: bool) -> Tensor:
    """Return the rows of a random stretch. A chain needs one that starts on a phrase. A short tune goes round again."""
    if is_aligned:
        start = _WINDOW * random.randrange(max(1, round((slots - 1) / _WINDOW)))
        return 1 + (start + torch.arange(_WINDOW)) % (slots - 1)
    latest = max(0, slots - _WINDOW)
    start = random.randint(-_WINDOW // 3, latest + _WINDOW // 3)
    return (min(max(start, 0), latest) + torch.arange(_WINDOW)) % slots


def _window(tune: Example, is_aligned: bool) -> _Batch:
    """Return a stretch of a tune, with some of its notes and slots silenced."""
    slots = _window_slots(len(tune.chords), is_aligned)
    notes = tune.heard.notes[slots]
    is_note_kept = torch.rand(*notes.shape[:2], 1) > _NOTE_DROPOUT
    is_slot_kept = torch.rand(len(notes), 1, 1) > _NOTE_DROPOUT
    places = tune.heard.places[slots]
    places[:, DENSITY] += random.gauss(0, 0.3)
    heard = Heard(
        notes * is_note_kept * is_slot_kept,
        tune.heard.pitch_classes[slots],
        places,
        _keys_as_files_give_them(tune)[slots],
        tune.heard.profile * (torch.rand(PROFILE_FEATURES) > _PROFILE_DROPOUT),
    )
    return _Batch(heard, tune.chords[slots])


def _drawn(source: Source) -> list[Example]:
    tunes = random.choices(source.tunes, k=source.rows)
    return list(map(source.prepared, tunes)) if source.prepared else tunes


def _cross_entropy(log_probs: Tensor, shares: Tensor) -> Tensor:
    return -(shares * log_probs).sum() / shares.sum().clamp_min(1)


def _direct_loss(opinion: Opinion, chords: Float[Tensor, "batch slot root kind"], minor: list[bool]) -> Tensor:
    """Naming the roots on either side is asked only because it teaches the network how chords move."""
    roots = chords.sum(-1)
    chord_loss = _cross_entropy(opinion.chords, chords)
    root_loss = _cross_entropy(opinion.chords.logsumexp(-1), roots)
    earlier_loss = _cross_entropy(opinion.neighbours[:, 2:, :, 0], roots[:, :-2])
    later_loss = _cross_entropy(opinion.neighbours[:, :-2, :, 1], roots[:, 2:])
    key_loss = torch.nn.functional.nll_loss(opinion.keys[:, 0], torch.tensor(minor).long())
    return 0.5 * (chord_loss + root_loss) + 0.3 * (earlier_loss + later_loss) + 0.1 * key_loss


def chain_loss(
    view: ExactModel, evidence: Float[Tensor, "batch slot root family"], chords: Float[Tensor, "batch slot root kind"]
) -> Tensor:
    """Return the cross-entropy of the true roots and families, under the chain's marginals given the evidence."""
    marginals = view.marginals(on_chords(evidence, view.vocabulary) + view.sounding.log())
    root_marginals = marginals.new_zeros(*marginals.shape[:2], 12).index_add(2, roots_of(view.vocabulary), marginals)
    true_chords = on_chords(by_family(chords), view.vocabulary)
    root_loss = _cross_entropy((root_marginals + 1e-8).log(), chords.sum(-1))
    chord_loss = _cross_entropy((marginals + 1e-8).log(), true_chords)
    return 0.7 * root_loss + 0.3 * chord_loss


def _loss_through(chain: ExactModel, tunes: Sequence[Example], evidence: Tensor, chords: Tensor) -> Tensor:
    """One pass takes one mode and metre, so it is given the tunes that are like the first."""
    first = tunes[0]
    is_alike = [(tune.minor, slots_in(tune.metre)) == (first.minor, slots_in(first.metre)) for tune in tunes]
    view = exact(chain.conditioned(first.minor, first.metre), "teach a melody encoder")
    return chain_loss(view, evidence[is_alike], chords[is_alike])


def _loss(network: MelodyNetwork, sources: Sequence[Source], chains: Mapping[str, ExactModel]) -> Tensor:
    drawn = [_drawn(source) for source in sources]
    windows = [_window(tune, source.genre in chains) for source, tunes in zip(sources, drawn) for tune in tunes]
    heard = Heard._make(map(torch.stack, zip(*(window.heard for window in windows))))
    chords = torch.stack([window.chords for window in windows])
    opinion = network(heard)
    loss = _direct_loss(opinion, chords, [tune.minor for tunes in drawn for tune in tunes])
    for source, tunes, stop in zip(sources, drawn, accumulate(source.rows for source in sources)):
        rows = slice(stop - source.rows, stop)
        if source.genre and source.genre in chains:
            loss = loss + 0.4 * _loss_through(chains[source.genre], tunes, opinion.evidence[rows], chords[rows])
    return loss


def _optimisers(network: MelodyNetwork) -> list[torch.optim.Optimizer]:
    """Muon takes the hidden layers' matrices, and AdamW the narrow ones and the vectors."""
    is_wide = {weights: weights.ndim == 2 and min(weights.shape) >= 16 for weights in network.parameters()}
    wide = [weights for weights in is_wide if is_wide[weights]]
    narrow = [weights for weights in is_wide if not is_wide[weights]]
    return [
        torch.optim.Muon(wide, _RATE, _WEIGHT_DECAY, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(narrow, _RATE, fused=True),
    ]


def fit(network: MelodyNetwork, sources: Sequence[Source], steps: int, chains: Mapping[str, ExactModel]) -> None:
    """With no chains the rate stays high, for a second fit to go on from. With chains it falls to nothing.

    A chain costs as much as the network, so the steps take them in turn.
    """

    def share_of_rate(step: int) -> float:
        return min((step + 1) / _WARM_UP_STEPS, 1 - step / steps if chains else 1)

    optimisers = _optimisers(network)
    schedules = [torch.optim.lr_scheduler.LambdaLR(optimiser, share_of_rate) for optimiser in optimisers]
    turns = [{genre: chain} for genre, chain in chains.items()] or [{}]
    network.train()
    for step in range(steps):
        network.zero_grad()
        _loss(network, sources, turns[step % len(turns)]).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser, schedule in zip(optimisers, schedules):
            optimiser.step()
            schedule.step()
    network.eval()


def log_intervals(tunes: Sequence[Example]) -> Float[Tensor, "family interval"]:
    """Count how long melodies spend at each interval above each family. Held notes count for more than passing ones."""
    counts = sum(
        torch.einsum("srf,sri->fi", by_family(tune.chords) ** 2, note_shares(tune.heard) ** 2) for tune in tunes
    )
    return (torch.as_tensor(counts) + 0.1).log().log_softmax(1)
