"""Choosing a backend, and what is particular to each."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from chains import KINDS, random_case
from torch.testing import assert_close

from chordnet.errors import ChordnetError
from chordnet.inference import Dense, backends, chain
from chordnet.inference.log_matmul import log_ring
from chordnet.inference.semiring import LOG


def test_an_unknown_name_is_refused():
    with pytest.raises(ChordnetError, match="the backends are auto, kernel, numba, triton"), chain.using("cuda"):
        pass


@pytest.mark.parametrize("name", ["auto", "kernel", "numba", "torch", "loop", "scan"])
def test_every_name_serves_the_cpu(name):
    case = random_case(Dense, 0, 3, 4)
    with chain.using(name):
        assert_close(chain.log_likelihood(*case.arguments), case.recursion())


def test_the_environment_chooses_a_backend_and_triton_needs_a_card_or_its_interpreter():
    pytest.importorskip("triton")
    environment = {**os.environ, "CHORDNET_BACKEND": "triton", "TRITON_INTERPRET": "0"}
    arguments = ["sample", "--model", Path(__file__).parents[1] / "checkpoints" / "hmm-1.ckpt", "--ending", "free"]
    done = subprocess.run(
        [sys.executable, "-m", "chordnet", *arguments], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr == "chordnet: the triton backend takes tensors on cpu only under TRITON_INTERPRET=1\n"


def test_a_gradient_runs_on_the_backend_of_its_call(monkeypatch):
    case = random_case(Dense, 0, 3, 4).tracked()
    with chain.using("loop"):
        posterior = chain.marginals(*case.arguments)
    monkeypatch.setattr("chordnet.inference.backends.numba.solve", None)
    assert case.gradient(posterior.square().sum())[1].any()


def test_a_small_command_does_not_load_the_kernels(tmp_path):
    code = (
        "import sys, chordnet; chordnet.write(chordnet.sample(form='AABA'), sys.argv[1]); chordnet.fill('C | ? | G7');"
        "assert not {'numba', 'triton', 'sympy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "tune.mid"], check=True)


def test_a_structure_of_ones_own_runs_on_the_torch_loop():
    class Transposed(Dense):
        def push(self, ring, before, *table):
            return ring.matmul(before, table[0].mT)

        def slopes(self, ring, before, after, *table):
            return (ring.matmul(after.mT, before),)

    start, transitions, emission = random_case(Dense, 0, 3, 4).chain
    (table,) = transitions.tables
    assert_close(chain.marginals(start, Transposed(table), emission), chain.marginals(start, table.mT, emission))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sharing", ["scheduled", "by row"])
def test_threads_share_the_rows_without_changing_the_answer(kind, sharing):
    case = random_case(kind, 0, 20, 90, batch=91, dtype=torch.float32, sharing=sharing)
    alone = chain.expected_counts(*case.arguments)
    torch.set_num_threads(3)
    try:
        assert_close(chain.expected_counts(*case.arguments), alone, atol=1e-4, rtol=1e-4)
    finally:
        torch.set_num_threads(1)


def test_the_cpus_kernels_leave_subnormal_numbers_on():
    chain.log_likelihood(*random_case(Dense, 0, 3, 4).arguments)
    assert sys.float_info.min / 4 > 0 and torch.tensor(1e-38) / 4 > 0


@pytest.mark.parametrize("backend", ["loop", "triton"], indirect=True)
@pytest.mark.parametrize(("rows", "terms", "columns"), [(33, 40, 17), (1, 20, 70), (70, 3, 2), (3, 300, 3)])
@pytest.mark.parametrize("spread", [1, 400])
def test_the_product_of_logarithms_and_its_gradient_are_the_literal_ones(backend, rows, terms, columns, spread):
    a, b = spread * torch.randn(2, rows, terms).double(), spread * torch.randn(terms, columns).double()
    a[0, 0] = a[1, :, 1] = b[2, ::2] = -math.inf
    leaves, cotangent = [a.requires_grad_(), b.requires_grad_()], torch.randn(2, rows, columns).double()
    found, wanted = log_ring(backends.current(), single=True).matmul(a, b), LOG.matmul(a, b)
    assert_close(found, wanted, atol=1e-5, rtol=0)
    assert_close(
        *(torch.autograd.grad(product, leaves, cotangent) for product in (found, wanted)), atol=1e-4, rtol=1e-5
    )
