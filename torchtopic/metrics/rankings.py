"""Ways to rank a topic's words."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ..data import checks
from .distinctness import CELLS, ranks

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

RELEVANCE_WEIGHT = 0.6  # on probability against lift (Sievert and Shirley 2014)
MARKED = 1.1
CANDIDATES, FAINT = 200, 1e-9


def _lift(topic_word: Tensor, frequencies: Tensor) -> Tensor:
    return topic_word / (frequencies / frequencies.sum())


def _score(topic_word: Tensor, frequencies: Tensor) -> Tensor:
    logs = topic_word.log()
    return topic_word * (logs - logs.mean(-2, keepdim=True))


def _relevance(topic_word: Tensor, frequencies: Tensor) -> Tensor:
    return topic_word.log() - (1 - RELEVANCE_WEIGHT) * (frequencies / frequencies.sum()).log()


def _frex(topic_word: Tensor, frequencies: Tensor) -> Tensor:
    """The harmonic mean of the ranks in probability and exclusivity, as in stm's labels."""
    exclusive = _exclusivity(topic_word, frequencies)
    return 2 / (1 / ranks(topic_word, topic_word) + 1 / ranks(exclusive, exclusive))


def _exclusivity(topic_word: Tensor, frequencies: Tensor) -> Tensor:
    """A topic's share of each word; a rare word's is shrunk towards 1 / K (James-Stein)."""
    even, share = 1 / topic_word.shape[-2], topic_word / topic_word.sum(-2, keepdim=True)
    variance = (share * (1 - share)).sum(-2, keepdim=True) / (frequencies - 1)
    shrinkage = (variance / ((share - even) ** 2).sum(-2, keepdim=True)).nan_to_num(1).clamp(0, 1)
    return share.lerp(share.new_tensor(even), torch.where(frequencies > 1, shrinkage, 1))


def _best_by_frex(topic_word: Tensor, frequencies: Tensor, n: int) -> Tensor:
    """`largest` of `_frex` for (K, V), ranking only the words that could be among them."""
    step, best = max(1, CELLS // len(topic_word)), []
    parts = zip(topic_word.split(step, 1), frequencies.split(step), strict=True)
    exclusive = torch.cat([_exclusivity(own.double(), counts) for own, counts in parts], 1)
    for pair in zip(topic_word.numpy(), exclusive.numpy(), strict=True):
        ordered, bar = [np.sort(own) for own in pair], 1 - 20 * n / len(frequencies)
        while True:
            # A harmonic mean of at least `bar` needs both ranks to be at least bar / (2 - bar).
            place = max(0, int(bar / (2 - bar) * len(frequencies)) - 2)
            words = np.flatnonzero((pair[0] >= ordered[0][place]) & (pair[1] >= ordered[1][place]))
            a, b = (_ranks_in(row, own[words]) for row, own in zip(ordered, pair, strict=True))
            scores = (2 / (1 / a + 1 / b)).astype(np.float32)
            if not place or np.count_nonzero(scores >= bar) >= n:
                break
            bar = 1 - 3 * (1 - bar)
        best.append(words[np.argsort(-scores, kind="stable")[:n]])
    return torch.from_numpy(np.stack(best))


def _ranks_in(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`ranks` of values (n,) in a row (V,) that is sorted once for many calls."""
    below, through = (ordered.searchsorted(values, side) for side in ("left", "right"))
    return (below + through + 1) / (2 * len(ordered))


RANKINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "probability": lambda topic_word, frequencies: topic_word,
    "frex": _frex,
    "lift": _lift,
    "score": _score,
    "relevance": _relevance,
}


def top_word_numbers(topic_word: Tensor, frequencies: Tensor, n: int, by: str) -> Tensor:
    """The best words of topics (..., K, V), int64 (..., K, n or fewer), on the CPU.

    A word that the corpus never used, by `frequencies` (V,), is not ranked.
    """
    ranking, n = RANKINGS[checks.one_of("by", by, RANKINGS)], checks.whole_number("n", n, 1)
    used = frequencies.cpu().nonzero()[:, 0]
    topics, counts = topic_word.cpu(), frequencies.cpu()[used].double()
    topics = topics if len(used) == len(frequencies) else topics.index_select(-1, used)
    if by == "frex" and topics.numel() and len(used) > 100 * n:
        fits = topics.reshape(-1, *topics.shape[-2:]).to(
            torch.promote_types(topics.dtype, torch.float32)
        )
        best = torch.stack([_best_by_frex(own, counts, n) for own in fits])
        return used[best.view(*topics.shape[:-1], n)]
    return used[largest(topics if by == "probability" else ranking(topics.double(), counts), n)]


def top_listed_words(weights: "csr_matrix", frequencies: Tensor, n: int, by: str) -> Tensor:
    """The same for sparse topics (K, V), each ranked against the mean of the others.

    A topic's candidates are its heaviest words. Places that it has no word for hold -1.
    """
    ranking, n = RANKINGS[checks.one_of("by", by, RANKINGS)], checks.whole_number("n", n, 1)
    size, sizes = weights.shape[0], np.diff(weights.indptr)
    width = min(max(n, CANDIDATES * (by != "probability")), int(sizes.max(initial=0)))
    words, own = np.full((size, width), -1), np.full((size, width), FAINT)
    for topic, row in enumerate(map(slice, weights.indptr[:-1], weights.indptr[1:])):
        values = weights.data[row]
        least = np.partition(values, -width)[-width] if len(values) > width else -np.inf
        best = np.flatnonzero(values >= least)
        best = best[np.argsort(-values[best], kind="stable")[:width]]
        words[topic, : len(best)], own[topic, : len(best)] = (
            weights.indices[row][best],
            weights.data[row][best],
        )
    listed = torch.from_numpy(words)
    if by == "probability" or not listed.numel():
        return listed
    others = (np.asarray(weights.sum(0))[0][words] - own) / max(1, size - 1)
    both = torch.from_numpy(np.stack([own, others], 1)).clamp(min=FAINT)
    values = ranking(both, frequencies.cpu()[listed][:, None].clamp(min=1).double())[:, 0]
    return listed.gather(1, largest(values.masked_fill(listed < 0, -torch.inf), n))


def marked_word_numbers(own: Tensor, usual: Tensor, n: int) -> Tensor:
    """The words that add most to the divergence of `own` from `usual` (..., V): int64 (..., n).

    Places that only a word with under `MARKED` times its usual probability could fill hold -1.
    """
    own, usual = own.cpu().double(), usual.cpu().double()
    scores = torch.where(own > MARKED * usual, own * (own / usual).log(), 0)
    best = largest(scores, n)
    return torch.where(scores.gather(-1, best) > 0, best, -1)


def largest(values: Tensor, n: int) -> Tensor:
    """Where the n largest along the last axis stand, the earlier first among equals."""
    values, size = values.float(), values.shape[-1]
    if size > 50 * n and values.numel():  # then few are as large as the n-th, unless many tie
        top, places = values.topk(2 * n)
        if bool((top[..., n - 1] > top[..., -1]).all()):
            places, order = places.sort()
            return places.gather(-1, largest(top.gather(-1, order), n))
    raw = values.contiguous().view(torch.int32).long()
    ordered = torch.where(raw < 0, -(raw & 0x7FFFFFFF), raw)  # as integers in the floats' order
    return (ordered * 2**32 - torch.arange(size)).topk(min(n, size)).indices
