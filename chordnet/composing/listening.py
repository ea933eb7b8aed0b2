"""A sheet's melody as evidence for the chord of each slot."""

from jaxtyping import Float
from torch import Tensor

from chordnet.composing.slots import Slotted
from chordnet.inference.precision import to_device
from chordnet.models.melody import MelodyEncoder, features, slot_notes
from chordnet.theory.notating import score_of


def melody_weights(encoder: MelodyEncoder, slotted: Slotted) -> Float[Tensor, "slot chord"]:
    """Return log-weights on the model's vocabulary, which are zeros in a slot that has no melody."""
    melody = score_of(slotted.sheet).melody()
    heard = encoder(features(melody, slotted.chart, slotted.per_bar)[None])[0]
    has_notes = slot_notes(melody, slotted.chart, slotted.per_bar).flatten(1).any(1, keepdim=True)
    return to_device(encoder.evidence(heard, slotted.model.vocabulary, 0.3) * has_notes, slotted.model.device)
