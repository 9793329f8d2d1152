"""Scores of topics as arrays, against values worked by hand and those of topica 0.62."""

from math import log

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.sparse import csr_matrix

from torchtopic.metrics import distinctness as d
from torchtopic.metrics.alignment import align, similarities
from torchtopic.metrics.likelihood import log_likelihood, residuals

TWO = np.array([[0.75, 0.25], [0.25, 0.75]])
THREE = np.array([[40, 25, 20, 5, 6, 4], [15, 5, 5, 25, 20, 30], [10, 10, 35, 30, 10, 5]]) / 100
TOP = np.array([[0, 1, 2], [5, 3, 4], [2, 3, 0]])


def test_topicas_values():
    assert_allclose(d.exclusivity(THREE, TOP), [2.4872558755, 2.4844136566, 2.2037037037])
    assert_allclose(d.deveaud(THREE), 0.15305851354514888)
    assert_allclose(d.cao_juan(THREE), 0.5791662431527369)
    shares = torch.tensor([[[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]] * 10], dtype=torch.float64)
    counts = csr_matrix([[2, 1, 1, 0, 0, 1], [0, 0, 1, 2, 1, 0]] * 10)
    found = residuals(shares, torch.tensor(THREE)[None, None], counts, np.zeros(20, int))
    assert_allclose(found, [[54.358548874443905], [59]])


def test_exclusivity_by_hand():
    # In topic 0 the shares are 1/2, 3/4, 1/3, 1/3, and the last two words tie in both ranks.
    topics, top = [[0.5, 0.3, 0.1, 0.1], [0.5, 0.1, 0.2, 0.2]], [[0, 1, 2], [0, -1, -1]]
    frex = 1 / (0.7 / 0.75 + 0.3 / 1) + 1 / (0.7 / 1 + 0.3 / 0.75) + 1.5 / 4
    assert_allclose(d.exclusivity(topics, top)[0], frex)
    assert_allclose(d.exclusivity(topics, top, "mean"), [(1 / 2 + 3 / 4 + 1 / 3) / 3, 1 / 2])
    assert_allclose(d.exclusivity(np.multiply(topics, [1, -1, 1, -1]), top)[0], frex)


def test_the_other_scores_by_hand():
    assert_allclose(d.diversity([[[0, 1], [1, 2]], [[0, -1], [0, -1]]]), [3 / 4, 1 / 2])
    assert_allclose(d.cao_juan(TWO), 0.375 / 0.625)
    assert_allclose(d.deveaud(TWO), 0.75 * log(1.5) + 0.25 * log(0.5))
    assert_allclose(d.deveaud(TWO, "ldatuning"), log(3) / 4)
    assert_allclose(d.deveaud(np.eye(3)), log(2))
    # The singular values are 1 and 1/2; the sizes are (4 + 2 / 2) / 4 and (2 / 2) / 4.
    arun = (1 - 1.25) * log(1 / 1.25) + (0.5 - 0.25) * log(0.5 / 0.25)
    assert_allclose(d.arun(TWO, [[1, 0], [0.5, 0.5], [0.1, 0.9]], [4, 2, 0]), arun)
    assert_allclose(d.griffiths(np.log([1 / 2, 1 / 4]) - 1e6), log(1 / 3) - 1e6, rtol=1e-14)


def test_scores_without_evidence_are_nan():
    one = THREE[:1]
    scores = d.deveaud(one), d.cao_juan(one), d.diversity(TOP[:, :0]), d.griffiths(np.zeros(0))
    assert np.isnan(scores).all()


def test_batches_blocks_and_single_precision_change_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    topics, shares = rng.dirichlet([0.3] * 40, (2, 3, 5)), rng.dirichlet([1] * 5, (2, 3, 7))
    top, lengths = (-topics).argsort()[..., :4], rng.integers(1, 9, 7)

    def scores(topics, shares, top):
        kinds = d.deveaud(topics), d.deveaud(topics, "ldatuning"), d.cao_juan(topics)
        rest = d.arun(topics, shares, lengths), d.exclusivity(topics, top).sum(-1), d.diversity(top)
        return np.stack([*kinds, *rest], -1)

    whole = scores(topics, shares, top)
    monkeypatch.setattr(d, "CELLS", 80)
    for fit in np.ndindex(2, 3):
        found = scores(torch.tensor(topics[fit]).float(), shares[fit], top[fit])
        assert_allclose(found, whole[fit], rtol=1e-5)


def test_likelihood_and_residuals_by_hand():
    shares = torch.tensor([[[1, 0], [0.5, 0.5], [0.3, 0.7], [1, 0]]], dtype=torch.float64)
    topics = torch.tensor(np.stack([TWO, TWO[::-1]]))[None]
    given = shares, topics, csr_matrix([[2, 0], [1, 3], [0, 0], [1, 0]]), np.array([0, 0, 0, 1])
    assert_allclose(log_likelihood(*given), [[2 * log(0.75), 4 * log(0.5), 0, log(0.25)]])
    statistic = 2 * (0.5**2 / 0.375 + 1**2 / 1 + 0.75**2 / 0.1875)
    assert_allclose(residuals(*given), [[statistic], [6 - 2 - 3 - 2]])


def test_alignment_undoes_a_permutation():
    for by in ("cosine", "jaccard"):
        found = align(THREE, np.stack([THREE[[2, 0, 1]], THREE]), by, topn=2)
        assert found.order.tolist() == [[1, 2, 0], [0, 1, 2]]
        assert_allclose(found.similarity, 1)


def test_alignment_by_hand():
    reference = np.array([[1, 1, 1, 0, 0, 0], [1, 1, 0, 1, 0, 0], [0, 0, 0, 0, 0, 1]])
    others = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 0]])
    assert_allclose(similarities(reference, others, "jaccard", 3), [[1, 0], [1 / 2, 1 / 4], [0, 0]])
    assert_allclose(similarities(reference, others)[1], [2 / 3, 6**-0.5])
    assert_allclose(align(reference, others, "jaccard"), [[0, 1, -1], [1, 0.25, 0], [1, -0.25, 0]])
    assert_allclose(align(reference, others[:1], "jaccard").margin, [1, 0, 0])
    assert align(reference, others[:0]).order.tolist() == [-1] * 3
    with pytest.raises(ValueError, match="one vocabulary"):
        align(reference, others[:, :5])
