from dataclasses import replace

import pytest
import torch

from torchtopic_kernels.mixture import mixture
from torchtopic_kernels.newton.reference import shares

from .conftest import problem


@pytest.mark.parametrize("num_topics", [1, 5, 16, 37])
def test_values_and_slopes_are_autograds(backend, threads, num_topics):
    threads(2)
    bags, table, mean, _ = problem([33, 0, 5, 90, 16], num_topics, backend.device)
    times = (torch.arange(10).view(2, 5) % 3).to(mean)
    theta, table = shares(mean), table[..., :num_topics]
    found = mixture(replace(bags, multiplicity=times), theta, table, backend=backend.name)

    logs = [own.double().log().requires_grad_() for own in (theta, table)]
    counts = (
        logs[0].new_zeros(5, 90).scatter_add_(1, bags.rectangle()[0], bags.rectangle()[1].double())
    )
    wanted = times * (counts * (logs[0].exp() @ logs[1].exp().mT).log()).sum(2)
    expected = wanted, *torch.autograd.grad(wanted.sum(), logs)
    torch.testing.assert_close(tuple(found), expected, rtol=1e-5, atol=1e-6, check_dtype=False)
