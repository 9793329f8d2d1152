"""Corpora drawn from the STM itself, and the matching of fitted topics to true ones."""

from types import SimpleNamespace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

import torchtopic as tt

SHIFT = np.array([1.0, 0, -0.5, 0, 0])  # of the five topics' logits, by the treatment
COVARIANCE = np.eye(5)
COVARIANCE[[0, 1], [1, 0]], COVARIANCE[[2, 3], [3, 2]] = 0.7, -0.5


def logistic_normal(num_docs, length, seed=0, *, marked=False):
    """With `marked`, level "b" of `side` uses words 0-2 more, and in topic 0 also words 3-5."""
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet([0.05] * 300, 5)
    if marked:
        topics[:, :3], topics[:, 3:6], topics[0, 3:6] = 0.004, 0, 0.01
    by_side = np.stack([topics, topics])
    by_side[1, :, :3] *= 1 + 3 * marked
    by_side[1, 0, 3:6] *= 1 + 4 * marked
    by_side /= by_side.sum(2, keepdims=True)
    treatment, side = rng.integers(2, size=(2, num_docs))
    logits = rng.multivariate_normal(np.zeros(5), COVARIANCE, num_docs)
    theta = softmax(logits + treatment[:, None] * SHIFT, 1)
    counts = rng.multinomial(length, np.einsum("dk,dkv->dv", theta, by_side[side]))
    metadata = {"treatment": treatment, "side": np.array(["a", "b"])[side]}
    corpus = tt.Corpus.from_counts(counts, [f"w{word}" for word in range(300)], metadata)
    return SimpleNamespace(corpus=corpus, topics=by_side.mean(0), by_side=by_side, theta=theta)


def matched(topics, model):
    """For each true topic, the fitted one and the total variation between them."""
    distances = np.abs(topics[:, None] - model.topic_word.cpu().numpy()).sum(2) / 2
    rows, order = linear_sum_assignment(distances)
    return order, distances[rows, order]
