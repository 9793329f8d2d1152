"""Corpora drawn from known topics and covariate effects, to test and to time against."""

from typing import TYPE_CHECKING

import numpy as np

from torchtopic_kernels.block import MAX_DOC_LENGTH, MAX_TOPICS

from . import checks, room
from .corpus import Corpus
from .tokens import Tokens, offsets_of, ranges, runs

if TYPE_CHECKING:
    from pandas import DataFrame

BLOCK_TOKENS = 2**22


class PlantedCorpus(Corpus):
    """A corpus that knows its truth.

    Attributes
    ----------
    topic_word : float64 (K, V)
    doc_topic : float32 (D, K)
    effects : DataFrame (2, K)
        What `treatment` and `x` add, per unit, to the log of each topic's alpha.
    """

    topic_word: np.ndarray
    doc_topic: np.ndarray
    effects: "DataFrame"


def make_corpus(
    num_docs: int = 1000,
    num_topics: int = 10,
    num_words: int = 2000,
    doc_length: int = 100,
    *,
    alpha: float = 0.1,
    beta: float = 0.02,
    effect: float = 1.0,
    seed: int = 0,
) -> PlantedCorpus:
    """Draw a corpus whose metadata has `treatment` (0 or 1) and `x` (standard normal).

    Topics are Dirichlet(beta). A document's shares are Dirichlet(alpha * exp(covariates @
    effects)): the treatment raises topic 0 by `effect` and lowers topic 1 by as much, and `x`
    raises the last topic by half of it. Lengths are 1 + Poisson, with the mean `doc_length`.
    """
    import pandas as pd

    num_docs = checks.whole_number("num_docs", num_docs, 1)
    num_topics = checks.whole_number("num_topics", num_topics, 1, MAX_TOPICS)
    num_words = checks.whole_number("num_words", num_words, 1, 2**31 - 1)
    doc_length = checks.whole_number("doc_length", doc_length, 1, MAX_DOC_LENGTH // 2)
    alpha, beta = checks.real_number("alpha", alpha, 1e-3), checks.real_number("beta", beta, 1e-4)
    effect = checks.real_number("effect", effect, -10, 10)
    needed = 4 * num_docs * (doc_length + num_topics) + (8 * num_topics + 64) * num_words
    room.require("This corpus", needed, "Lower num_docs, doc_length or num_words.")

    rng = np.random.default_rng(checks.whole_number("seed", seed, 0))
    topic_word = rng.dirichlet(np.full(num_words, beta), num_topics)
    metadata = pd.DataFrame(
        {"treatment": rng.integers(2, size=num_docs), "x": rng.standard_normal(num_docs)}
    )
    effects = np.zeros((2, num_topics))
    effects[0, :2], effects[1, -1] = (effect, -effect)[:num_topics], effect / 2
    lengths = 1 + rng.poisson(doc_length - 1, num_docs)
    offsets, covariates = offsets_of(lengths), metadata.to_numpy()
    words, doc_topic = np.empty(offsets[-1], np.int32), np.empty((num_docs, num_topics), np.float32)

    for rows in runs(offsets_of(lengths + num_topics), BLOCK_TOKENS):
        shape = alpha * np.exp(covariates[rows] @ effects)
        # In logs, since a gamma of small shape underflows: G(a) = G(a + 1) U^(1/a).
        logs = np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(shape.shape) / shape
        shares = np.exp(logs - logs.max(1, keepdims=True))
        doc_topic[rows] = shares = shares / shares.sum(1, keepdims=True)
        counts = rng.multinomial(lengths[rows], shares)
        starts = offsets[rows, None] + counts.cumsum(1) - counts
        for topic, (start, count) in enumerate(zip(starts.T, counts.T, strict=True)):
            drawn = np.repeat(np.arange(num_words), rng.multinomial(count.sum(), topic_word[topic]))
            words[ranges(start, count)] = rng.permutation(drawn)

    vocabulary = [f"w{word:0{len(str(num_words - 1))}}" for word in range(num_words)]
    corpus = PlantedCorpus(Tokens(vocabulary, words, offsets), metadata)
    corpus.topic_word, corpus.doc_topic = topic_word, doc_topic
    corpus.effects = pd.DataFrame(effects, index=metadata.columns)
    return corpus
