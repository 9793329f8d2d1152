import itertools

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.special import gammaln

from torchtopic.nn.fold_in import shares_of_counts
from torchtopic_kernels.block import padded
from torchtopic_kernels.fold_in import fold_in


def model(num_topics, num_words, seeds=1):
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(num_words, 0.5), (seeds, num_topics))
    return torch.tensor(topics), torch.tensor(rng.uniform(0.1, 0.6, (seeds, 1, num_topics)))


@pytest.mark.parametrize("num_topics", [1, 8, 33])
def test_back_ends_agree(backend, num_topics):
    counts = np.random.default_rng(0).poisson(0.4, (9, 30)) * np.arange(9)[:, None] / 2
    counts, (topics, alpha) = sparse.csr_matrix(counts), model(num_topics, 30, 2)
    alpha = alpha * torch.linspace(1, 3, 9)[:, None] if num_topics == 8 else alpha
    spare = 0, padded(num_topics) - num_topics
    inputs = (
        torch.tensor(counts.indptr).long(),
        torch.tensor(counts.indices),
        torch.tensor(counts.data).float(),
        *(torch.nn.functional.pad(t, spare).float().contiguous() for t in (topics.mT, alpha)),
    )
    found = fold_in(*(t.to(backend.device) for t in inputs), backend=backend.name).cpu()
    torch.testing.assert_close(found, fold_in(*inputs, backend="reference"), rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(found[1].sum(1), np.ravel(counts.sum(1)), rtol=1e-4)


@pytest.mark.parametrize(
    ("words", "within"), [([2], 1e-6), ([0, 3], 0.03), ([1, 1, 4, 5, 0], 0.06)]
)
def test_shares_are_near_the_enumerated_posterior_mean(words, within):
    topics, alpha = model(3, 6)
    mean = np.zeros(3)
    for z in itertools.product(range(3), repeat=len(words)):
        mass = np.bincount(z, minlength=3) + alpha[0, 0].numpy()
        mean += np.exp(gammaln(mass).sum()) * topics[0, list(z), words].prod().item() * mass
    counts = torch.bincount(torch.tensor(words), minlength=6)[None]
    found = shares_of_counts(counts, topics.float(), alpha.float())
    np.testing.assert_allclose(found[0, 0], mean / mean.sum(), atol=within)


def test_the_gradient_matches_differences_at_absent_words_too():
    topics, alpha = model(3, 6)
    counts = torch.tensor([[2.0, 0, 0.5, 3, 0, 0], [0, 0, 0, 0, 0, 4]], dtype=torch.float64)
    jacobian = torch.autograd.functional.jacobian(
        lambda c: shares_of_counts(c, topics, alpha), counts
    )
    for row, word in np.ndindex(2, 6):
        nudged = counts.clone()
        nudged[row, word] += 1e-7
        change = shares_of_counts(nudged, topics, alpha) - shares_of_counts(counts, topics, alpha)
        torch.testing.assert_close(jacobian[..., row, word], change / 1e-7, rtol=0, atol=1e-4)
