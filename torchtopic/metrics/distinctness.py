"""How far a fit's topics differ from each other. docs/scores.md defines each score.

Arrays or tensors go in, on any device and with any leading axes; float64 arrays come out.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data import checks

EXCLUSIVITY_WEIGHT = 0.7  # against probability, as in stm
LEAST = 1e-30  # of a probability whose logarithm is multiplied by it
TINY = float(np.finfo(np.float64).tiny)
CELLS = 2**17  # of a temporary that should stay in the cache


def on_cpu(values: Any) -> Tensor:
    """An array or a tensor as a detached CPU tensor, of at least single precision."""
    if not isinstance(values, Tensor):
        values = torch.from_numpy(np.require(values, requirements=["C", "W"]))
    found = values.detach().cpu()
    return found.float() if found.is_floating_point() and found.itemsize < 4 else found


def exclusivity(topic_word: Any, top: Any, variant: str = "stm") -> np.ndarray:
    """Of topics (..., K, V) with top words (..., K, n), where -1 is no word -> (..., K).

    With e a topic's share of a word's weight in all topics, "stm" sums the harmonic mean of the
    ranks in e and in probability over the top words, and "mean" averages e.
    """
    by_ranks = checks.one_of("variant", variant, ("stm", "mean")) == "stm"
    topics, top = on_cpu(topic_word), on_cpu(top).long()
    scores = torch.empty(topics.shape[:-1], dtype=torch.float64)
    for fit in np.ndindex(topics.shape[:-2]):
        weights, words, real = topics[fit].abs(), top[fit].clamp(min=0), top[fit] >= 0
        shares = weights / weights.sum(0, dtype=torch.float64).clamp(min=TINY)
        if by_ranks:
            by_share, by_weight = (ranks(own, own.gather(1, words)) for own in (shares, weights))
            terms = 1 / (EXCLUSIVITY_WEIGHT / by_share + (1 - EXCLUSIVITY_WEIGHT) / by_weight)
        else:
            terms = shares.gather(1, words) / real.sum(1, keepdim=True).clamp(min=1)
        scores[fit] = (terms * real).sum(1)
    return scores.numpy()


def ranks(values: Tensor, own: Tensor) -> Tensor:
    """The ascending ranks over V, ties averaged, of `own` (..., n) among `values` (..., V)."""
    ordered = torch.from_numpy(np.sort(values.contiguous().numpy()))  # far faster than torch's
    below, through = (torch.searchsorted(ordered, own.contiguous(), right=r) for r in (False, True))
    return (below + through + 1).double() / (2 * values.shape[-1])


def diversity(top: Any) -> np.ndarray:
    """The share of top words (..., K, n) that are distinct -> (...). -1 is no word."""
    top = on_cpu(top).numpy()
    words = np.sort(top.reshape(*top.shape[:-2], math.prod(top.shape[-2:])))
    distinct, real = (np.diff(words, prepend=-1) > 0).sum(-1), (words >= 0).sum(-1)
    return np.where(real > 0, distinct / np.maximum(real, 1), np.nan)


def deveaud(topic_word: Any, variant: str = "topica") -> np.ndarray:
    """The mean divergence between topics (..., K, V) -> (...); higher is better.

    "topica" is Jensen and Shannon's; "ldatuning" is a quarter of the symmetric Kullback-Leibler.
    """
    forms = {"topica": _jensen_shannon, "ldatuning": _kullback_leibler}
    return _mean_over_pairs(forms[checks.one_of("variant", variant, forms)], topic_word)


def cao_juan(topic_word: Any) -> np.ndarray:
    """The mean cosine between topics (..., K, V) -> (...); lower is better."""
    return _mean_over_pairs(_cosine, topic_word)


def _mean_over_pairs(total: Callable[[Tensor], float], topic_word: Any) -> np.ndarray:
    """`total` sums over the pairs of one fit's topics (K, V). With no pairs the mean is NaN."""
    topics = on_cpu(topic_word)
    scores, pairs = np.full(topics.shape[:-2], np.nan), math.comb(topics.shape[-2], 2)
    for fit in np.ndindex(scores.shape) if pairs else ():
        scores[fit] = total(topics[fit]) / pairs
    return scores


def _cosine(topics: Tensor) -> float:
    unit = torch.nn.functional.normalize(topics.double(), dim=1)
    return float(unit.sum(0).square().sum() - unit.square().sum()) / 2


def _normalised(topics: Tensor, least: float) -> Tensor:
    return torch.nn.functional.normalize(topics.abs(), p=1, dim=1).clamp(min=least).contiguous()


def _kullback_leibler(topics: Tensor) -> float:
    rows = _normalised(topics.double(), TINY)
    return float(((len(rows) * rows - rows.sum(0)) * rows.log()).sum()) / 4


def _jensen_shannon(topics: Tensor) -> float:
    """The entropy of each pair's mean less the mean of their entropies."""
    rows = _normalised(topics.double(), LEAST)
    size, step = len(rows), max(1, CELLS // rows.shape[1])
    # The K^2 V logarithms are the cost, so they are taken in the topics' own precision.
    halves = (rows / 2).to(torch.promote_types(topics.dtype, torch.float32))
    means, logs = halves.new_empty(2, min(step, size), rows.shape[1])
    total = (size - 1) * float((rows * rows.log()).sum()) / 2
    for topic in range(size - 1):
        for start in range(topic + 1, size, step):
            others = halves[start : start + step]
            mean = torch.add(others, halves[topic], out=means[: len(others)])
            total -= float(torch.log(mean, out=logs[: len(others)]).mul_(mean).sum())
    return max(total, 0.0)


def arun(topic_word: Any, doc_topic: Any, lengths: Any) -> np.ndarray:
    """The symmetric divergence of the topics' singular values from their sizes; lower is better.

    Topics (..., K, V), shares (..., D, K) and lengths (D,) -> (...).
    """
    topics, shares, weights = on_cpu(topic_word), on_cpu(doc_topic), on_cpu(lengths).double()
    scores = np.empty(topics.shape[:-2])
    for fit in np.ndindex(scores.shape):
        rows = topics[fit].double()
        values = torch.linalg.eigvalsh(rows @ rows.T).flip(0).clamp(min=TINY).sqrt()
        sizes = (weights @ shares[fit].double() / weights.max()).clamp(min=TINY)
        scores[fit] = ((values - sizes) * (values.log() - sizes.log())).sum()
    return scores


def griffiths(log_likelihoods: Any) -> np.ndarray:
    """The log of the harmonic mean of likelihoods (..., draws) -> (...); higher is better."""
    logs = on_cpu(log_likelihoods).double()
    if not logs.shape[-1]:
        return np.full(logs.shape[:-1], np.nan)
    return (math.log(logs.shape[-1]) - (-logs).logsumexp(-1)).numpy()
