"""What a melody says of the chords under it, of its key and of its style: the mean opinion of a few small networks."""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from chordnet.components import Component, check_sizes
from chordnet.inference.precision import to_device
from chordnet.models.melody.features import Heard
from chordnet.models.melody.network import KINDS, MelodyNetwork, Opinion, above_each_root, jointly
from chordnet.theory.chord import FAMILIES, Chord
from chordnet.theory.pitch import pitch_class

GENRES = ("jazz", "folk")  # The progression models that it is trained through, and chooses between.
_TRIADS_IN_FOLK = 0.9  # The least share of its major and minor chords.
_TRIADS = {frozenset({0, 4, 7}): "maj", frozenset({0, 3, 7}): "min"}
_FAMILY_OF_KIND = [FAMILIES.index(family) for family in (*FAMILIES, "maj7", "min7")]


def kind_of(chord: Chord) -> int:
    """Return a chord's number in ``KINDS``."""
    return KINDS.index(_TRIADS.get(chord.intervals, chord.family))


def by_family(shares: Float[Tensor, "*row kind"]) -> Float[Tensor, "*row family"]:
    families = shares.new_zeros(*shares.shape[:-1], len(FAMILIES))
    return families.index_add(-1, torch.tensor(_FAMILY_OF_KIND), shares)


def roots_of(chords: Sequence[Chord]) -> Int[Tensor, "chord"]:
    return torch.tensor([pitch_class(chord.root) for chord in chords])


def on_chords(table: Float[Tensor, "*row root family"], chords: Sequence[Chord]) -> Float[Tensor, "*row chord"]:
    """Give each chord the entry of its root and family. ``N`` gets the least in its row."""
    families = torch.tensor([FAMILIES.index(chord.family) if chord else 0 for chord in chords])
    is_sounding = torch.tensor([bool(chord) for chord in chords])
    return table[..., roots_of(chords), families].where(is_sounding, table.amin((-2, -1))[..., None])


def note_shares(heard: Heard) -> Float[Tensor, "*batch slot root interval"]:
    """Return the share of each slot that the melody spends at each interval above each root."""
    by_note = nn.functional.one_hot(heard.pitch_classes, 12) * heard.shares[..., None]
    return above_each_root(by_note.sum(-2)[..., None])


def genre_of(opinion: Opinion) -> str:
    """A melody is a folk tune if it calls for plain triads nearly all the time."""
    by_kind = dict(zip(KINDS, opinion.chords.exp().sum((0, 1)).tolist()))
    triads = by_kind["maj"] + by_kind["min"]
    coloured = sum(by_kind[family] for family in ("maj7", "maj6", "min7", "min6"))
    return "folk" if triads >= _TRIADS_IN_FOLK * (triads + coloured) else "jazz"


class MelodyEncoder(Component):
    """Its evidence was learnt through progression models at this ``temperature``, and is meant for them at the same."""

    log_intervals: Tensor  # For each family, how long melodies spend at each interval above its root.

    def __init__(self, networks: int = 10, width: int = 40, layers: int = 3, temperature: float = 1.7) -> None:
        super().__init__()
        check_sizes(networks=networks, half_the_width=width // 2, layers=layers)
        self.temperature = temperature
        self.networks = nn.ModuleList(MelodyNetwork(width // 2 * 2, layers) for _ in range(networks))
        self.register_buffer("log_intervals", torch.zeros(len(FAMILIES), 12))

    def forward(self, heard: Heard) -> Opinion:
        """Hear one tune. The opinion is on the processor, and has no row for the pickup."""
        batch = Heard._make(to_device(part[None], self.device) for part in heard)
        opinions = [network(batch) for network in self.networks]
        mean = Opinion._make(torch.cat(parts).mean(0).cpu() for parts in zip(*opinions))
        return Opinion(
            evidence=jointly(mean.evidence[1:]),
            chords=jointly(mean.chords[1:]),
            neighbours=mean.neighbours[1:].log_softmax(-2),
            keys=jointly(mean.keys),
        )

    def note_fit(self, heard: Heard) -> Float[Tensor, "slot root family"]:
        """Return the mean log-probability of a slot's notes under each chord, whatever comes before or after."""
        return note_shares(heard)[1:] @ self.log_intervals.cpu().T
