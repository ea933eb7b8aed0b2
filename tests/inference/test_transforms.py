"""The engine under torch.func, torch.compile, torch.export and forward mode, against plain calls of it."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from chains import KINDS, random_case
from torch.autograd import forward_ad
from torch.func import grad, hessian, jacfwd, jacrev, vmap
from torch.testing import assert_close

from chordnet.inference import Dense, chain, chain_operators, tree
from chordnet.inference.chain_inputs import checked

LENGTHS = [4, 2]


def resumed(start, transitions, emission, lengths):
    first = chain.filter(start, transitions, emission[:, :1])
    return chain.filter(first, transitions, emission[:, 1:], [length - 1 for length in lengths]).log_last


CHAIN_FUNCTIONS = {
    "log_likelihood": chain.log_likelihood,
    "marginals": chain.marginals,
    "expected_counts": lambda *arguments: chain.expected_counts(*arguments).transition[0],
    "viterbi": lambda *arguments: chain.viterbi(*arguments).score,
    "best_paths": lambda *arguments: chain.best_paths(*arguments, k=3).scores,
    "entropy": chain.entropy,
    "kl_divergence": lambda s, t, e, lengths: chain.kl_divergence((s, t, e), (-s, t, 2 * e), lengths),
    "filter": resumed,
}
TREE_FUNCTIONS = {
    "tree.log_likelihood": tree.log_likelihood,
    "tree.marginals": lambda *arguments: tree.marginals(*arguments).chain,
    "tree.viterbi": lambda *arguments: tree.viterbi(*arguments).score,
}
SHAPE, BRANCH_OF, TRANSITION_OF = tree.Shape((2, 2)), np.arange(7) % 2, np.arange(4) % 2


def chain_subject(name, kind):
    case = random_case(kind, 0, 4, 4, batch=2)

    def function(start, emission, *tables):
        return CHAIN_FUNCTIONS[name](start, kind(*tables, [1, 0]), emission, LENGTHS)

    return function, case.leaves


def tree_subject(name):
    def function(branch, evidence, transition):
        return TREE_FUNCTIONS[name](tree.Tree(SHAPE, branch, BRANCH_OF, transition, TRANSITION_OF), evidence, LENGTHS)

    return function, [torch.randn(shape).double() for shape in [(2, 2, 2), (2, 4, 3), (2, 2, 3, 3)]]


@pytest.fixture(params=[*CHAIN_FUNCTIONS, *TREE_FUNCTIONS])
def subject(request):
    """A function of tensors alone, and its tensors. The chain's functions take the structures in turn."""
    if request.param in TREE_FUNCTIONS:
        return tree_subject(request.param)
    return chain_subject(request.param, KINDS[request.param_index % 3])


def as_loss(function):
    return lambda *tensors: function(*tensors).sin().sum()


def plain_gradient(function, tensors):
    leaves = [tensor.clone().requires_grad_() for tensor in tensors]
    return torch.autograd.grad(as_loss(function)(*leaves), leaves)


def every(tensors):
    return tuple(range(len(tensors)))


def test_grad(subject):
    function, tensors = subject
    assert_close(grad(as_loss(function), every(tensors))(*tensors), plain_gradient(function, tensors))


@pytest.mark.parametrize("varied", [[0], [1], [2], [0, 1, 2]], ids=str)
def test_vmap_and_gradients_under_and_over_it(subject, varied):
    function, tensors = subject
    versions = [
        [t + torch.randn_like(t) if place in varied else t for place, t in enumerate(tensors)] for _ in range(3)
    ]
    stacked = [torch.stack(given, 1) if place in varied else given[0] for place, given in enumerate(zip(*versions))]
    axes = tuple(1 if place in varied else None for place in every(tensors))
    assert_close(vmap(function, axes)(*stacked), torch.stack([function(*version) for version in versions]))

    one_by_one = [torch.stack(parts) for parts in zip(*(plain_gradient(function, version) for version in versions))]
    assert_close(vmap(grad(as_loss(function), every(tensors)), axes)(*stacked), one_by_one)
    together = [parts.movedim(0, 1) if axis else parts.sum(0) for parts, axis in zip(one_by_one, axes)]
    assert_close(plain_gradient(vmap(function, axes), stacked), together)


def test_forward_mode(subject):
    function, tensors = subject
    tangents = [torch.randn_like(tensor) for tensor in tensors]
    above, below = (function(*(t + step * v for t, v in zip(tensors, tangents))) for step in (1e-6, -1e-6))
    wanted = (function(*tensors), (above - below) / 2e-6)
    assert_close(torch.func.jvp(function, tuple(tensors), tuple(tangents)), wanted, atol=1e-6, rtol=1e-6)
    with forward_ad.dual_level():
        dual = function(*map(forward_ad.make_dual, tensors, tangents))
        assert_close(tuple(forward_ad.unpack_dual(dual)), wanted, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("name", ["log_likelihood", "entropy", "tree.log_likelihood"])
def test_every_way_to_a_hessian_agrees(name):
    function, tensors = tree_subject(name) if name in TREE_FUNCTIONS else chain_subject(name, Dense)
    loss = as_loss(function)
    wanted = jacrev(jacrev(loss, 2), 2)(*tensors)
    assert wanted.abs().max() > 1e-3
    assert_close(hessian(loss, 2)(*tensors), wanted)
    assert_close(jacfwd(jacfwd(loss, 2), 2)(*tensors), wanted)


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


def test_compile(subject):
    function, tensors = subject
    assert_close(compiled(function)(*tensors), function(*tensors))
    assert_close(plain_gradient(compiled(function), tensors), plain_gradient(function, tensors))


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def test_export(subject):
    function, tensors = subject
    torch.export.save(torch.export.export(Wrapped(function), tuple(tensors)), stored := io.BytesIO())
    others = [tensor + torch.randn_like(tensor) for tensor in tensors]
    assert_close(torch.export.load(stored).module()(*others), function(*others))


@pytest.mark.parametrize("strict", [False, True])
def test_one_exported_program_takes_any_batch_and_length(strict):
    table, start = torch.randn(3, 3), torch.randn(3)

    def both(emission, lengths):
        arguments = (start, table, emission, lengths)
        return chain.log_likelihood(*arguments), chain.marginals(*arguments), *chain.viterbi(*arguments)

    batch, time = torch.export.Dim("batch"), torch.export.Dim("time", min=3)
    example, sizes = (torch.randn(2, 5, 3), torch.tensor([5, 2])), (({0: batch, 1: time}, {0: batch}),)
    program = torch.export.export(Wrapped(both), example, dynamic_shapes=sizes, strict=strict)
    assert "chordnet.chain_posterior" in str(program.graph)
    other = (torch.randn(4, 90, 3), torch.tensor([1, 90, 7, 30]))
    assert_close(program.module()(*other), both(*other))


def test_transforms_compose_on_every_backend(backend):
    function, (start, emission, table) = chain_subject("marginals", Dense)
    rows = torch.stack([emission, -emission])
    wanted = torch.stack([plain_gradient(function, (start, row, table))[2] for row in rows])
    by_row = vmap(grad(as_loss(function), 2), (None, 0, None))
    assert_close(compiled(by_row)(start, rows, table), wanted)
    assert_close(
        torch.export.export(Wrapped(function), (start, emission, table)).module()(start, rows[1], table),
        function(start, rows[1], table),
    )


def test_sampling_and_paths_under_the_transforms():
    start, table = torch.zeros(3), torch.zeros(3, 3)
    paths = torch.randint(3, (5, 2, 6))
    emission = torch.nn.functional.one_hot(paths, 3).float().log()
    assert_close(vmap(lambda rows: chain.sample(start, table, rows)[:, 0], randomness="different")(emission), paths)
    assert_close(vmap(lambda rows: chain.viterbi(start, table, rows).path)(emission), paths)
    assert_close(compiled(lambda rows: chain.sample(start, table, rows)[:, 0])(emission[0]), paths[0])
    lengths = torch.randint(1, 7, (5, 2))
    ragged = vmap(lambda rows, ends: chain.viterbi(start, table, rows, ends).path)(emission, lengths)
    assert_close(ragged, paths.where(torch.arange(6) < lengths[..., None], -1))


@pytest.mark.parametrize("kind", KINDS)
def test_the_operators_pass_torchs_own_checks(kind):
    case = random_case(kind, 0, 4, 4, batch=2)
    inputs = checked(*case.tracked().chain, LENGTHS)
    calls = [
        (chain_operators.POSTERIOR, (True, False, *inputs)),
        (chain_operators.FILTER, (True, *inputs._replace(lengths=None))),
        (chain_operators.FLOWS, (case.emission[:, 0, 0], case.emission, case.emission, True, [], *inputs.detached())),
        (chain_operators.VITERBI, (True, *inputs.detached())),
        (chain_operators.SAMPLE, (torch.rand(2, 3, 4).double(), *inputs.detached())),
    ]
    for operator, arguments in calls:
        assert set(torch.library.opcheck(operator.registered, arguments).values()) == {"SUCCESS"}


def test_a_gradient_does_not_import_the_compiler():
    code = (
        "import sys, torch; from chordnet.inference import chain; table = torch.zeros(2, 2, requires_grad=True);"
        "chain.marginals(torch.zeros(2), table, torch.zeros(1, 3, 2)).square().sum().backward();"
        "assert 'torch._dynamo' not in sys.modules and 'sympy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
