"""Chain inference in chordnet and in its peers, side by side, on the same inputs and cores.

    pip install '.[peers]'
    python scripts/benchmark_chain.py table|random|structured|scaling|gradient|key_shared|gpu [--threads 1]

Every library is given the log-emissions in its own array type, already in memory, and its answer is checked;
a peer that disagrees is named, and counts only if no other agrees.
dynamax is jitted and vmapped, with compilation left out. hmmlearn's C++ routines are called directly, in their
scaling form. Times are the best of several runs. Peak memory is the rise in the process's resident size.

The gpu suite puts the Triton kernels beside dynamax on the same card, at the better of its sequential and parallel
algorithms, and beside the torch path. Its times are wall times of one call, from the host, until the card has finished.
"""

import argparse
import ctypes
import math
import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean

TABLE = [(1000, 32, 16), (1000, 32, 64), (1, 6000, 25), (64, 4000, 25), (1, 6000, 170)]
EXTREMES = [(1, 32, 8), (1, 1_000_000, 8), (1, 300, 1024), (16, 50, 1024)]
TASKS = ("likelihood", "marginals", "e_step", "viterbi", "sampling")

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("suite", choices=["table", "random", "structured", "scaling", "gradient", "key_shared", "gpu"])
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--peers", default="dynamax,hmmlearn,pomegranate")
options = parser.parse_args()
DEVICE = "cuda" if options.suite == "gpu" else "cpu"
if DEVICE == "cpu":  # XLA sizes its thread pool as it loads, by the cores that the process may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["OMP_NUM_THREADS"] = str(options.threads)

import numpy as np  # noqa: E402
import torch  # noqa: E402

from chordnet.display import terminal  # noqa: E402
from chordnet.inference import Dense, KeyShared, StayOrSwitch, chain  # noqa: E402

Jobs = dict[str, Callable]


def chordnet_jobs(start, transitions, emission) -> Jobs:
    moved = transitions.holding([table.to(DEVICE) for table in transitions.tables])
    arguments = (start.to(DEVICE), moved, emission.to(DEVICE))

    def finished(function: Callable) -> Callable:
        def run():
            result = function(*arguments)
            if DEVICE == "cuda":
                torch.cuda.synchronize()
            return result

        return run

    def e_step(*given):
        return chain.expected_counts(*given).transition[0][0]

    def viterbi(*given):
        return chain.viterbi(*given).path

    return dict(zip(TASKS, map(finished, (chain.log_likelihood, chain.marginals, e_step, viterbi, chain.sample))))


def dynamax_jobs(start, transitions, emission) -> Jobs:
    import jax
    from dynamax.hidden_markov_model import inference, parallel_inference

    tables, steps = (
        jax.numpy.asarray(transitions.dense().exp().numpy()),
        jax.numpy.asarray(transitions.steps(emission.shape[1] + 1)),
    )
    device = jax.devices("cpu" if DEVICE == "cpu" else "gpu")[0]
    inputs = jax.device_put(
        (start.exp().numpy(), tables, emission.numpy(), jax.random.split(jax.random.key(0), len(emission))), device
    )

    def job(function: Callable, reduce: Callable = lambda result: result) -> Callable:
        def run(start, tables, emission, keys):
            given = (tables[0], None) if len(tables) == 1 else (None, lambda slot: tables[steps[slot]])
            return reduce(jax.vmap(lambda row, key: function(key, start, given[0], row, given[1]))(emission, keys))

        compiled = jax.jit(run)
        return lambda: jax.block_until_ready(compiled(*inputs))

    def e_step(_, *arguments):
        posterior = inference.hmm_two_filter_smoother(*arguments)
        return posterior.trans_probs, posterior.smoothed_probs

    jobs = {
        "likelihood": job(lambda _, *a: inference.hmm_filter(*a).marginal_loglik),
        "marginals": job(lambda _, *a: inference.hmm_smoother(*a).smoothed_probs),
        "marginals, two filters": job(lambda _, *a: inference.hmm_two_filter_smoother(*a).smoothed_probs),
        "viterbi": job(lambda _, *a: inference.hmm_posterior_mode(*a)),
        "sampling": job(lambda key, *a: inference.hmm_posterior_sample(key, *a)[1]),
    }
    if len(tables) == 1 and isinstance(transitions, Dense):
        both = job(e_step, lambda result: (result[0].sum(0), result[1]))
        jobs["e_step"] = lambda: both()[0]
        if DEVICE == "cuda" and emission.shape[1] > 1000 and emission.numel() * emission.shape[2] < 2e8:

            def parallel_e_step(_, *arguments):
                posterior = parallel_inference.hmm_smoother(*arguments[:3])
                return posterior.trans_probs, posterior.smoothed_probs

            scanned = job(parallel_e_step, lambda result: (result[0].sum(0), result[1]))
            jobs |= {
                "likelihood, scan": job(lambda _, *a: parallel_inference.hmm_filter(*a[:3]).marginal_loglik),
                "marginals, scan": job(lambda _, *a: parallel_inference.hmm_smoother(*a[:3]).smoothed_probs),
                "e_step, scan": lambda: scanned()[0],
                "sampling, scan": job(lambda key, *a: parallel_inference.hmm_posterior_sample(key, *a[:3])[1]),
            }
    return jobs


def hmmlearn_jobs(start, transitions, emission) -> Jobs:
    from hmmlearn import _hmmc

    if len(transitions.tables[0]) > 1:
        return {}
    start, table, rows = (
        start.double().exp().numpy(),
        transitions.dense()[0].double().exp().numpy(),
        emission.double().numpy(),
    )

    def smoothed(frames: np.ndarray, counts: bool) -> np.ndarray:
        _, forward, scales = _hmmc.forward_scaling(start, table, frames)
        backward = _hmmc.backward_scaling(start, table, frames, scales)
        posterior = forward * backward / scales[:, None]
        return _hmmc.compute_scaling_xi_sum(forward, table, backward, frames) if counts else posterior

    jobs = {
        "likelihood": lambda: np.array([_hmmc.forward_scaling(start, table, frames)[0] for frames in np.exp(rows)]),
        "marginals": lambda: np.array([smoothed(frames, False) for frames in np.exp(rows)]),
        "viterbi": lambda: np.array([_hmmc.viterbi(start, table, frames)[1] for frames in rows]),
    }
    return jobs | (
        {"e_step": lambda: sum(smoothed(frames, True) for frames in np.exp(rows))}
        if isinstance(transitions, Dense)
        else {}
    )


def pomegranate_jobs(start, transitions, emission) -> Jobs:
    from pomegranate.distributions import Normal
    from pomegranate.hmm import DenseHMM

    (_, slots, states), tables = emission.shape, transitions.dense()
    # Its Python loop over time, and its counts of [batch, time, state, state], cannot win beyond these sizes.
    if len(tables) > 1 or slots > 10_000 or emission.numel() * states > 2e8:
        return {}
    model = DenseHMM(
        [Normal() for _ in range(states)],
        tables[0].exp(),
        start.exp(),
        torch.full((states,), 1 / states),
        check_data=False,
    )
    jobs = {
        "likelihood": lambda: model.forward(emissions=emission)[:, -1].logsumexp(1),
        "viterbi": lambda: model.viterbi(emissions=emission),
    }
    return jobs | (
        {"e_step": lambda: model.forward_backward(emissions=emission)[0].sum(0)}
        if isinstance(transitions, Dense)
        else {}
    )


def resident(field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(job: Callable, seconds: float = 0.35) -> tuple[np.ndarray, float, float]:
    """Return the answer, the best time in milliseconds, and the peak memory in megabytes."""
    job()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, began, times = resident("VmRSS"), time.perf_counter(), []
    while len(times) < 300 and (not times or time.perf_counter() - began < seconds):
        answer, start = None, time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - start)
        peak = resident("VmHWM") - before if len(times) == 1 else peak
    return np.asarray(answer.cpu() if isinstance(answer, torch.Tensor) else answer), 1000 * min(times), peak / 1024


def agrees(task: str, ours: np.ndarray, theirs: np.ndarray) -> bool:
    if task == "sampling":  # Draws differ, so compare how much each state is used.
        shares = [np.bincount(paths.ravel() % 4, minlength=4) / paths.size for paths in (ours, theirs)]
        return bool(np.abs(shares[0] - shares[1]).max() < 4 / math.sqrt(ours.size))
    if task == "viterbi":  # A peer in single precision breaks near-ties its own way.
        return bool((ours == theirs).mean() > 0.97)
    return bool(np.allclose(ours, theirs, rtol=1e-2 if task == "e_step" else 1e-3, atol=2e-3))


def inputs(shape: tuple[int, int, int], transitions=None):
    batch, slots, states = shape
    dense = transitions or Dense((2 * torch.randn(states, states)).log_softmax(1))
    return (
        torch.randn(states).log_softmax(0),
        dense,
        (2 * torch.randn(states, 97)).log_softmax(1).T[torch.randint(97, (batch, slots))],
    )


def compare(name: str, arguments: tuple) -> list[dict]:
    peers, rows = {peer: globals()[f"{peer}_jobs"](*arguments) for peer in options.peers.split(",")}, []
    for task, job in chordnet_jobs(*arguments).items():
        ours, milliseconds, megabytes = measure(job)
        results = [
            (*measure(peer_job), peer)
            for peer, jobs in peers.items()
            for mode, peer_job in jobs.items()
            if mode.split(",")[0] == task
        ]
        wrong = {peer for answer, _, _, peer in results if not agrees(task, ours, answer)}
        if results:
            _, best, memory, peer = min(results, key=lambda result: (result[3] in wrong, result[1]))
            row = {
                "shape": name,
                "task": task,
                "ms": milliseconds,
                "peer": peer,
                "peer_ms": best,
                "ratio": best / milliseconds,
            }
            rows.append(row | {"MB": round(megabytes), "peer_MB": round(memory), "disagrees": " ".join(wrong)})
    return rows


def structured() -> dict[str, tuple]:
    stay = torch.full((337,), 0.95)
    switching = StayOrSwitch(stay.log(), (1 - stay).log(), torch.randn(337).log_softmax(0))
    leaving = (0.1 * torch.ones(64, 12, 12) / 11).log()
    shared = KeyShared(torch.randn(64, 64).log_softmax(1) + math.log(0.9), torch.randn(64, 64).log_softmax(1), leaving)
    onwards = (0.99 * torch.eye(50) + 0.01 * torch.eye(50).roll(1, 1).triu()).log().log_softmax(1)
    return {
        "left to right 1x6000x50": inputs((1, 6000, 50), Dense(onwards)),
        "by place 1000x32x64": inputs((1000, 32, 64), Dense(torch.randn(4, 64, 64).log_softmax(2))),
        "stay or switch 1x2000x337": inputs((1, 2000, 337), switching),
        "key-shared 1x64x768": inputs((1, 64, 768), shared),
        "key-shared 32x32x768": inputs((32, 32, 768), shared),
    }


def like_jazz() -> KeyShared:
    within, across = torch.randn(2, 128, 128).log_softmax(2)
    return KeyShared(within + math.log(0.9), across, torch.full((128, 12, 12), 0.1 / 11).log())


def key_shared() -> list[dict]:
    """The kernels against the torch loop, at the size that whole tunes need."""
    rows = []
    for task, job in chordnet_jobs(*inputs((200, 64, 1536), like_jazz())).items():
        _, milliseconds, _ = measure(job, 2)
        with chain.using("loop"):
            _, loop_ms, _ = measure(job, 2)
        rows.append({"task": task, "ms": milliseconds, "loop_ms": loop_ms, "ratio": loop_ms / milliseconds})
    return rows


def gradient() -> list[dict]:
    """The marginals alone, and with their gradient by the start, the transitions and the evidence."""
    rows = []
    for shape in [(2, 3000, 29), (64, 32, 64), (8, 500, 170)]:
        start, transitions, emission = inputs(shape)
        given = [tensor.to(DEVICE) for tensor in (start, transitions.tables[0], emission)]
        leaves, cotangent = [tensor.clone().requires_grad_() for tensor in given], torch.randn_like(given[2])

        def with_gradient(leaves=leaves, cotangent=cotangent):
            return torch.autograd.grad(chain.marginals(*leaves), leaves, cotangent)[0].cpu()

        _, alone, _ = measure(lambda given=given: chain.marginals(*given)[0, 0].cpu())
        _, both, _ = measure(with_gradient)
        rows.append({"shape": "x".join(map(str, shape)), "ms": alone, "with_gradient_ms": both, "ratio": both / alone})
    return rows


def on_a_card() -> list[dict]:
    """The table's shapes, the shipped models' own, and one with too many states for a single program to do well."""
    cases = {"x".join(map(str, shape)): inputs(shape) for shape in [*TABLE, (1000, 32, 256), (16, 50, 1024)]}
    cases |= {name: case for name, case in structured().items() if not name.startswith("key-shared")}
    cases |= {f"key-shared {batch}x64x1536": inputs((batch, 64, 1536), like_jazz()) for batch in (1, 200)}
    peers = {name: dynamax_jobs(*case) for name, case in cases.items()}
    with ThreadPoolExecutor() as pool:  # XLA takes minutes to compile these one after another.
        list(pool.map(lambda job: job() is None, [job for jobs in peers.values() for job in jobs.values()]))
    rows = []
    for name, case in cases.items():
        for task, job in chordnet_jobs(*case).items():
            ours, milliseconds, _ = measure(job, 0.1)
            with chain.using("torch"):
                plain, torch_ms, _ = measure(job, 0.05)
            results = [measure(other, 0.1) for mode, other in peers[name].items() if mode.split(",")[0] == task]
            wrong = ["torch"] * (not agrees(task, ours, plain))
            wrong += ["dynamax"] * (not all(agrees(task, ours, answer) for answer, _, _ in results))
            peer_ms = min((result[1] for result in results), default=None)
            times = {"ms": milliseconds, "torch_ms": torch_ms, "dynamax_ms": peer_ms}
            ratio = peer_ms and peer_ms / milliseconds
            rows.append({"shape": name, "task": task, **times, "ratio": ratio, "disagrees": " ".join(wrong)})
    return rows


def scaling() -> list[dict]:
    rows = []
    for small, large in [
        ((100, 32, 64), (1000, 32, 64)),
        ((8, 4000, 25), (80, 4000, 25)),
        ((1, 6000, 25), (1, 60_000, 25)),
        ((1, 100_000, 25), (1, 1_000_000, 25)),
    ]:
        for task, *jobs in zip(TASKS, *(chordnet_jobs(*inputs(shape)).values() for shape in (small, large))):
            (_, ms, mb), (_, more_ms, more_mb) = map(measure, jobs)
            rows.append(
                {
                    "from": str(small),
                    "to": str(large),
                    "task": task,
                    "times_the_time": more_ms / ms,
                    "MB": mb,
                    "then_MB": more_mb,
                }
            )
    return rows


def cpu_cases() -> dict[str, tuple]:
    if options.suite == "structured":
        return structured()
    rng, shapes = np.random.default_rng(options.seed), list(TABLE if options.suite == "table" else EXTREMES)
    while options.suite == "random" and len(shapes) < 10:
        shape = tuple(int(size) for size in np.exp(rng.uniform(np.log([1, 32, 8]), np.log([2000, 100_000, 1024]))))
        if math.prod(shape) * (shape[2] + 30) < 3e8:
            shapes.append(shape)
    return {"x".join(map(str, shape)): inputs(shape) for shape in shapes}


def main() -> None:
    torch.set_num_threads(options.threads)
    torch.manual_seed(options.seed)
    without_peers = {"scaling": scaling, "gradient": gradient, "key_shared": key_shared}
    if options.suite in without_peers:
        print(terminal.table(without_peers[options.suite]()))
        return
    if options.suite == "gpu":
        print(torch.cuda.get_device_name())
        print(terminal.table(gradient()))
        rows = on_a_card()
    else:
        rows = [row for name, arguments in cpu_cases().items() for row in compare(name, arguments)]
    print(terminal.table(rows))
    compared = [row for row in rows if row["ratio"]]
    without_sampling = [row for row in compared if row["task"] != "sampling"]
    for label, chosen in {"without sampling": without_sampling, "all": compared}.items():
        ratios = [row["ratio"] for row in chosen]
        print(f"{label}: {len(ratios)} cells, geometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
