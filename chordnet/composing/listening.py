"""A sheet's melody as evidence for the chord of each slot."""

from jaxtyping import Float
from torch import Tensor

from chordnet.composing.slots import Slotted
from chordnet.inference.precision import to_device
from chordnet.models.melody import MelodyEncoder, on_chords
from chordnet.models.melody.features import hear
from chordnet.theory.notating import score_of
from chordnet.theory.pitch import pitch_class


def for_model(table: Float[Tensor, "slot root family"], slotted: Slotted) -> Float[Tensor, "slot chord"]:
    """Turn log-weights on chords as they sound into log-weights on the model's vocabulary, which is in C."""
    in_c = table.roll(-pitch_class(slotted.key.tonic), 1)
    return to_device(on_chords(in_c, slotted.model.vocabulary), slotted.model.device)


def melody_weights(encoder: MelodyEncoder, slotted: Slotted) -> Float[Tensor, "slot chord"]:
    """Return log-weights on the model's vocabulary: at most 0, and 0 throughout a slot that has no melody.

    To the encoder's evidence it adds the likelihood of each beat's note, which all but rules out a held clash.
    """
    heard = hear(score_of(slotted.sheet).melody(), slotted.chart, slotted.per_bar, slotted.key)
    table = encoder(heard).evidence + float(slotted.slot_beats) * encoder.note_fit(heard)
    has_notes = heard.shares[1:].any(1)[:, None, None]
    return for_model((table - table.amax((1, 2), keepdim=True)) * has_notes, slotted)
