"""The shortcuts that many words get, against the definitions."""

import numpy as np
import pytest
import torch
from scipy import sparse, stats

from torchtopic.metrics import layout, likelihood, rankings


@pytest.mark.parametrize("tied", [False, True])
def test_top_words_by_probability_and_frex(tied):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(0.05, 40, (2, 5, 3000))) + (0.01 if tied else rng.random(3000))
    topics = torch.from_numpy(counts / counts.sum(2, keepdims=True)).float()
    frequencies = torch.from_numpy(counts.sum((0, 1))).long() + 1
    exclusive = rankings._exclusivity(topics.double(), frequencies.double())
    a, b = (stats.rankdata(own, axis=2) / 3000 for own in (topics, exclusive))
    for by, scores in [("probability", topics.numpy()), ("frex", 2 / (1 / a + 1 / b))]:
        wanted = np.argsort(-scores.astype("f4"), kind="stable")[..., :12]
        assert rankings.top_word_numbers(topics, frequencies, 12, by).tolist() == wanted.tolist()


def test_residuals_over_all_cells():
    rng = np.random.default_rng(0)
    topics, shares = rng.dirichlet(np.full(20_000, 0.3), (2, 3)), rng.dirichlet([0.5] * 3, 40)
    levels, lengths = np.arange(40) % 2, np.r_[0, rng.integers(1, 30, 35), [300] * 4]
    q = np.einsum("dk,dkv->dv", shares, topics[levels])
    seen, means = rng.multinomial(lengths, q), lengths[:, None] * q
    tensors = (torch.from_numpy(own).float()[None] for own in (shares, topics))
    statistic, freedom = likelihood.residuals(*tensors, sparse.csr_matrix(seen), levels)
    wanted = ((seen - means)[1:] ** 2 / (means * (1 - q))[1:]).sum()
    assert statistic[0] == pytest.approx(wanted, rel=1e-6)
    words = seen.any(0).sum()
    assert freedom[0] == (means > 0.01).sum() - (words + 39 * 2 + 3 * (words - 1))


def test_correlations_in_blocks(monkeypatch):
    monkeypatch.setattr(layout, "CELLS", 20)
    shares = torch.rand(1, 50, 4, generator=torch.Generator().manual_seed(0))
    found = layout.correlations(shares, lengths := torch.arange(50) % 7)
    np.testing.assert_allclose(found[0], np.corrcoef(shares[0, lengths > 0].T), atol=1e-6)
