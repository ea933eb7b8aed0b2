"""A chain's definitions in plain torch operations on logarithms.

They are slow, and keep O(state**2) for each step, but torch can differentiate them in any mode and to any order.
"""

import math

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.inference.chain_inputs import Chain
from chordnet.inference.precision import to_device, widest
from chordnet.inference.problem import live_slots
from chordnet.inference.semiring import LOG


def log_joint(chain: Chain, backwards: bool = False) -> Float[Tensor, "batch time state"]:
    """Return log P(x[:t + 1], h[t]), or backwards log P(x[t:] | h[t]), in the widest type. Past a row it is -inf."""
    chain = chain.to(widest(chain.log_emission.device))
    time = chain.log_emission.shape[1]
    sets = len(chain.tables[0])
    live = live_slots(chain.log_emission, chain.lengths)[..., None]
    evidence = chain.log_emission.where(live, 0).unbind(1)
    transitions = chain.transitions.reversed() if backwards else chain.transitions
    steps = to_device(transitions.steps(time), live.device)

    def pushed(message: Tensor, step: int) -> Tensor:
        tables = [table.index_select(1, steps[step : step + 1])[:, 0] for table in transitions.tables]
        prediction = transitions.push(LOG, message.unflatten(0, (sets, -1)), *tables).flatten(0, 1)
        return prediction.where(live[:, step + 1], 0)

    if backwards:
        messages = [evidence[-1]]
        for step in reversed(range(time - 1)):
            messages.append(pushed(messages[-1], step) + evidence[step])
        messages.reverse()
    else:
        messages = [chain.log_start + evidence[0]]
        for step in range(time - 1):
            messages.append(pushed(messages[-1], step) + evidence[step + 1])
    return torch.stack(messages, 1).where(live, -math.inf)


def score(chain: Chain) -> Float[Tensor, "batch"]:
    totals = LOG.sum(log_joint(chain), -1)[..., 0]
    if chain.lengths is None:
        return totals[:, -1].to(chain.log_emission.dtype)
    ends = to_device(chain.lengths, totals.device)[:, None] - 1
    return totals.gather(1, ends)[:, 0].to(chain.log_emission.dtype)


def path_scores(chain: Chain, paths: Int[Tensor, "batch path time"]) -> Float[Tensor, "batch path"]:
    """Return log P(h, x) of each path, and -inf for one of -1."""
    batch, time, _ = chain.log_emission.shape
    device = paths.device
    states = paths.clamp_min(0)
    rows = torch.arange(batch, device=device)[:, None, None]
    sets = rows * len(chain.tables[0]) // max(batch, 1)
    steps = to_device(chain.transitions.steps(time), device)
    starts = chain.log_start.expand(batch, -1)[rows, states[..., :1]]
    moves = chain.transitions.between((sets, steps), states[..., :-1], states[..., 1:])
    evidence = chain.log_emission[rows, torch.arange(time, device=device), states]
    terms = (torch.cat([starts, moves], -1) + evidence).where(paths >= 0, 0)
    scores = terms.sum(-1, dtype=widest(device)).where(paths[..., 0] >= 0, -math.inf)
    return scores.to(chain.log_emission.dtype)
