"""The k best paths, by Lawler's partition of the paths that remain.

Read from its end, any other path follows a known one for a while, and then takes a *detour* to another state. The
best path with a given detour goes on by Viterbi's messages, so they price every detour at once. Taking the cheapest
gives the next path, whose own detours lie before the one that made it.
"""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.inference.chain_inputs import Chain
from chordnet.inference.chain_operators import VITERBI
from chordnet.inference.precision import to_device, widest


class _Detours(NamedTuple):
    scores: Float[Tensor, "batch detour"]
    places: Int[Tensor, "batch detour"]  # slot * states + state


def best_paths(chain: Chain, k: int) -> tuple[Int[Tensor, "batch k time"], Float[Tensor, "batch k"]]:
    batch, time, states = chain.log_emission.shape
    device = chain.log_emission.device
    rows, slots = torch.arange(batch, device=device), torch.arange(time, device=device)
    path, score, messages = VITERBI(True, *chain)
    paths, scores = [path], [score]
    unmatched = score.where(score.isnan(), -math.inf)
    per_path = min(k, time * states)
    waiting = _Detours(messages.new_empty(batch, 0, dtype=widest(device)), path.new_empty(batch, 0))
    slot = torch.full_like(rows, time)[:, None]
    loss = messages.new_zeros(batch, 1, dtype=widest(device))
    for _ in range(k - 1):
        losses = _losses(chain, messages, paths[-1]).where((slots < slot)[..., None], math.inf)
        cheapest, places = losses.flatten(1).topk(per_path, largest=False)
        waiting = _Detours(torch.cat([waiting.scores, -loss - cheapest], 1), torch.cat([waiting.places, places], 1))

        best, chosen = waiting.scores.max(1, keepdim=True)
        waiting = _Detours(waiting.scores.scatter(1, chosen, -math.inf), waiting.places)
        loss = -best
        place = waiting.places.gather(1, chosen)
        slot, state = place // states, place % states
        parent = torch.stack(paths, 1)[rows, chosen[:, 0] // per_path]

        ending = torch.where(slots == slot, state, parent)
        allowed = (slots < slot)[..., None] | (ending[..., None] == torch.arange(states, device=device))
        evidence = chain.log_emission.where(allowed, -math.inf)
        path, score = VITERBI(False, *chain.changed(chain.log_start, chain.transitions, evidence))
        exists = best > -math.inf
        paths.append(path.where(exists, -1))
        scores.append(score.where(exists[:, 0], unmatched))
    # Rounding can put two paths of nearly one score out of order.
    ordered, order = torch.stack(scores, 1).sort(dim=1, descending=True, stable=True)
    return torch.stack(paths, 1)[rows[:, None], order], ordered


def _losses(chain: Chain, messages: Tensor, path: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time state"]:
    """Return what each detour from the path costs, and inf where there is none."""
    batch, time, states = messages.shape
    device = messages.device
    all_states = torch.arange(states, device=device)
    sets = torch.arange(batch, device=device)[:, None, None] * len(chain.tables[0]) // max(batch, 1)
    steps = to_device(chain.transitions.steps(time), device)[:, None]
    following = path[:, 1:, None]
    moves = chain.transitions.between((sets, steps), all_states, following.clamp_min(0)).where(following >= 0, 0)
    weights = messages + torch.nn.functional.pad(moves, (0, 0, 0, 1))
    taken = path[..., None]
    losses = weights.gather(2, taken.clamp_min(0)) - weights
    return losses.where((taken >= 0) & (taken != all_states), math.inf)
