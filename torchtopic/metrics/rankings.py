"""Ways to rank a topic's words."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ..data import checks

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
    """The harmonic mean of the ranks in probability and exclusivity, as in stm's labels.

    A rare word's exclusivity is first shrunk towards 1 / K (James-Stein).
    """
    even, share = 1 / topic_word.shape[-2], topic_word / topic_word.sum(-2, keepdim=True)
    variance = (share * (1 - share)).sum(-2, keepdim=True) / (frequencies - 1)
    shrinkage = (variance / ((share - even) ** 2).sum(-2, keepdim=True)).nan_to_num(1).clamp(0, 1)
    exclusivity = share.lerp(share.new_tensor(even), torch.where(frequencies > 1, shrinkage, 1))
    return 2 / (1 / _rank(topic_word) + 1 / _rank(exclusivity))


def _rank(values: Tensor) -> Tensor:
    """Ascending ranks along the last axis over its length, ties averaged."""
    values = values.contiguous()
    ordered = values.sort().values
    below, through = (torch.searchsorted(ordered, values, right=right) for right in (False, True))
    return (below + through + 1).double() / (2 * values.shape[-1])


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
    values = ranking(topic_word.cpu()[..., used].double(), frequencies.cpu()[used].double())
    return used[largest(values, n)]


def top_listed_words(weights: "csr_matrix", frequencies: Tensor, n: int, by: str) -> Tensor:
    """The same for sparse topics (K, V), each ranked against the mean of the others.

    A topic's candidates are its heaviest words. Places that it has no word for hold -1.
    """
    ranking, n = RANKINGS[checks.one_of("by", by, RANKINGS)], checks.whole_number("n", n, 1)
    size, sizes = weights.shape[0], np.diff(weights.indptr)
    width = min(max(n, CANDIDATES * (by != "probability")), int(sizes.max(initial=0)))
    words, own = np.full((size, width), -1), np.full((size, width), FAINT)
    for topic, row in enumerate(map(slice, weights.indptr[:-1], weights.indptr[1:])):
        best = np.argsort(-weights.data[row], kind="stable")[:width]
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
    raw = values.float().contiguous().view(torch.int32).long()
    ordered = torch.where(raw < 0, -(raw & 0x7FFFFFFF), raw)  # as integers in the floats' order
    keys = ordered * 2**32 - torch.arange(values.shape[-1])
    return keys.topk(min(n, values.shape[-1])).indices
