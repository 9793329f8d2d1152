import pytest
import torch

from torchtopic_kernels.ascend import ascend

from .conftest import problem

SIZES = [1, 0, 16, 17, 90, 3, 8, 33, 2, 5]


def inputs(size, least=0.05):
    bags, table, *_ = problem(SIZES, size)
    alpha = torch.linspace(least, 1, 2 * size).view(2, size)
    return bags, table, alpha, alpha[:, None] + torch.arange(len(SIZES))[:, None] % 3


@pytest.mark.parametrize("size", [1, 3, 16, 33])
@pytest.mark.parametrize(("steps", "tolerance"), [(1, 0), (20, 0), (50, 0.05)])
def test_the_kernel_equals_the_reference(size, steps, tolerance):
    fast, plain = (ascend(*inputs(size), steps, tolerance, backend=b) for b in ("cpu", "reference"))
    torch.testing.assert_close(fast, plain, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_every_token_is_shared_out_under_a_tiny_alpha(backend):
    bags, table, alpha, gamma = inputs(5, 1e-6)
    found = ascend(bags, table, torch.full_like(alpha, 1e-6), gamma, 50, 0, backend=backend)
    torch.testing.assert_close(found.counts.sum(2), bags.lengths.expand(2, -1))
    assert found.evidence.isfinite().all()


def test_threads_change_no_bit(threads):
    results = []
    for count in (1, 2):
        threads(count)
        results.append(ascend(*inputs(20), 50, 1e-3))
    assert all(map(torch.equal, *results))
