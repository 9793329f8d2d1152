import numpy as np
import pytest
import torch
from scipy.special import digamma, gammaln

from torchtopic_kernels.seat import seat

from .conftest import random_block


@pytest.mark.parametrize("num_topics", [1, 9])
def test_back_ends_agree(backend, num_topics):
    found = []
    for name, device in [(backend.name, backend.device), ("reference", "cpu")]:
        block, topics, width = random_block([5, 0, 40, 1, 0], 7, num_topics, device)
        alpha = torch.linspace(0.01, 9, 10 * width).view(2, 5, width).to(device)
        found.append(seat(block, topics, alpha, torch.tensor([3, 4]).to(device), 5, backend=name))
    assert torch.equal(found[0][0].cpu(), found[1][0])
    torch.testing.assert_close(found[0][1].cpu(), found[1][1], rtol=1e-6, atol=1e-5)


def test_the_mean_is_the_urns():
    block, topics, width = random_block([30] * 4000, 7, 1, seeds=1)
    found, logs = seat(block, topics, torch.full((1, 4000, width), 0.7), torch.tensor([0]), 0)
    np.testing.assert_allclose(
        found[..., 0].mean(), 0.7 * (digamma(30.7) - digamma(0.7)), rtol=0.02
    )
    np.testing.assert_allclose(logs, gammaln(30.7) - gammaln(0.7), rtol=1e-6)
