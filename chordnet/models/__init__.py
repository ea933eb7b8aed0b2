"""Models of chord progressions: the protocol that they share, their building blocks, and the built-in ones."""

from chordnet.models.autoregressive import Autoregressive
from chordnet.models.latent import ChainModel, LatentModel
from chordnet.models.loudness import Loudness, piano_roll
from chordnet.models.protocol import ExactModel, Excerpts, ProgressionModel
from chordnet.models.substitution import Substitution
from chordnet.models.table import Table
from chordnet.models.vocabulary import Encoded, Vocabulary

__all__ = [
    "Autoregressive",
    "ChainModel",
    "Encoded",
    "ExactModel",
    "Excerpts",
    "LatentModel",
    "Loudness",
    "ProgressionModel",
    "Substitution",
    "Table",
    "Vocabulary",
    "piano_roll",
]
