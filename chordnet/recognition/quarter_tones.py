"""A recording a quarter tone from 440 Hz is as near to one key as to the next, and one of them must be chosen."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.errors import remark
from chordnet.theory.key import KEYS, Key

_USUAL_DETUNING = 0.05  # Players tune above 440 Hz more often than below.
# Far from there, one tuning is nearly as rare as another, so the nearer is favoured by the square of its lead. With a
# lead of ten cents, that is as much as any key is favoured over the next.
_STEEPNESS = 150.0
_AMBIGUOUS, _ARGUABLE = 0.4, 0.25


def hertz(detuning: float) -> float:
    return round(440 * 2 ** (detuning / 12), 1)


def semitones(tuning: float) -> float:
    return 12 * math.log2(tuning / 440)


def is_in_doubt(detuning: float, given: Key | None) -> bool:
    return abs(detuning) >= (_ARGUABLE if given else _AMBIGUOUS)


def shift(
    detuning: float, heard: Float[Tensor, "24"], usual: Float[Tensor, "24"], given: Key | None, title: str
) -> int:
    """Return the semitones by which to rename all the chords, for a tuning that is in doubt.

    ``heard`` has the log-probability of each key at this tuning, and ``usual`` how often songs are in each.
    """
    if given:
        usual = torch.full((24,), -math.inf)
        usual[given.number] = 0
        relative = Key(given.tonic + (-3 if given.minor else 3), not given.minor)
        usual[relative.number] = -1
    else:  # Minor keys are few, so each is counted with its relative major.
        by_signature = torch.logaddexp(usual[:12], usual[12:].roll(3))
        usual = torch.cat([by_signature, by_signature.roll(-3)])
    options = (0, 1 if detuning > 0 else -1)
    renamed = {step: heard.view(2, 12).roll(step, 1).flatten() for step in options}
    lead = 1 - 2 * abs(detuning - _USUAL_DETUNING)
    by_tuning = dict(zip(options, (0, -_STEEPNESS * lead**2)))
    scores = {step: float((renamed[step] + usual).logsumexp(0)) + by_tuning[step] * (not given) for step in options}
    chosen, other = sorted(options, key=lambda step: -scores[step])
    if not given:
        names = {step: f"{KEYS[int(renamed[step].argmax())]} at {hertz(detuning - step):g} Hz" for step in options}
        remark(
            f"{title or 'the recording'} is about a quarter tone from 440 Hz, so its key is a choice: "
            f"{names[chosen]} is likelier than {names[other]}; --key or --tuning settles it"
        )
    return chosen
