"""A forward pass over a row of known chords, for the probability of each slot given those before it."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.inference.precision import to_device
from chordnet.inference.semiring import SCALED
from chordnet.models.key_sharing import KEYS
from chordnet.models.tunes.cases import Cases
from chordnet.models.tunes.chain import PlacedChain, Tables
from chordnet.models.tunes.forms import NEW, Forms
from chordnet.models.tunes.places import places_of

Row = Int[np.ndarray, "time"]


def _of_copies(tables: Tables, forms: Forms, chords: Row) -> Float[np.ndarray, "case time"]:
    moved, variation, departure = (table.cpu().numpy() for table in (tables.moved, tables.variation, tables.departure))
    original = moved[forms.shift, chords[forms.source]]
    chance = departure.astype(float)[forms.fidelity, forms.left]
    return (1 - chance) * (original == chords) + chance * variation[original, chords]


def _stepped(tables: Tables, slot: int, before: Tensor, places: Tensor) -> Float[Tensor, "row state"]:
    moves = tables.moves_into(slot)
    leaving = before / tables.step_totals[places]
    held = leaving.unflatten(1, (KEYS, -1)) * tables.hold[places]
    return (moves.push(SCALED, leaving, *moves.tables) + held.flatten(1)) * tables.pull[places]


def slot_log_probs(model: PlacedChain, cases: Cases, chords: Row) -> Float[Tensor, "case time"]:
    """Cases share a filter for as long as they have had the same places since the chain last started."""
    places = places_of(cases)
    tables = model.tables(places)
    is_new = cases.forms.source == NEW
    filters = tables.pull[:0]
    filter_of = np.full(len(is_new), NEW)
    all_totals = []
    total_of = np.zeros(is_new.shape, int)
    counted = 0
    for slot, chord in enumerate(chords.tolist()):
        new = np.flatnonzero(is_new[:, slot])
        keys = (filter_of[new] + 1) * len(places.slot) + places.numbers[new, slot]
        distinct, numbers = np.unique(keys, return_inverse=True)
        earlier, place = to_device(torch.from_numpy(np.stack(np.divmod(distinct, len(places.slot)))), model.device)
        starting = int((distinct < len(places.slot)).sum())

        entered = (tables.entry[chords[slot - 1]] if slot else tables.start) * tables.pull[place[:starting]]
        continued = _stepped(tables, slot, filters[earlier[starting:] - 1], place[starting:])
        joint = torch.cat([entered / entered.sum(1, keepdim=True), continued]) * tables.emission[chord]
        totals = joint.sum(1)
        filters = joint / totals[:, None]
        total_of[new, slot] = counted + numbers
        all_totals.append(totals)
        counted += len(totals)
        filter_of[:] = NEW
        filter_of[new] = numbers
    of_new_slots = torch.cat(all_totals).cpu().numpy()[total_of]
    return torch.from_numpy(np.where(is_new, of_new_slots, _of_copies(tables, cases.forms, chords))).log()
