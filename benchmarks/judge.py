"""One judge for every tool. It sees the topics alone, and uses none of our inference."""

from collections.abc import Sequence

import numpy as np

from torchtopic import Corpus

UNIFORM_SHARE = 1e-4  # mixed into every topic, since a tool may never have seen a word
ALPHA_SUM, STEPS = 5, 50


def in_columns(topic_word: np.ndarray, words: Sequence[str], corpus: Corpus) -> np.ndarray:
    """A tool's topics over its `words` -> (K, V) over the corpus's vocabulary."""
    column = {word: i for i, word in enumerate(corpus.vocabulary)}
    topics = np.zeros((len(topic_word), len(column)))
    topics[:, [column[word] for word in words]] = topic_word
    return topics / topics.sum(1, keepdims=True)


def perplexity(topics: np.ndarray, held_out: Corpus) -> float:
    """Document completion: shares from a random half of the tokens, scored on the other half."""
    size, num_words = topics.shape
    by_word = np.ascontiguousarray((1 - UNIFORM_SHARE) * topics.T + UNIFORM_SHARE / num_words)
    rng, log_likelihood, scored = np.random.default_rng(0), 0.0, 0
    for row in held_out.counts:
        seen, likelihood = rng.binomial(row.data, 0.5), by_word[row.indices]
        shares = np.full(size, 1 / size)
        for _ in range(STEPS):
            shares = shares * ((seen / (likelihood @ shares)) @ likelihood) + ALPHA_SUM / size
            shares /= shares.sum()
        log_likelihood += (row.data - seen) @ np.log(likelihood @ shares)
        scored += (row.data - seen).sum()
    return float(np.exp(-log_likelihood / scored))


def npmi(topics: np.ndarray, corpus: Corpus, n: int = 10) -> float:
    """The mean NPMI, by document, of all pairs among each topic's top n words."""
    present, scores = corpus.counts.sign().tocsc(), []
    for topic in topics:
        columns = present[:, np.argsort(-topic)[:n]]
        both = (columns.T @ columns).toarray() / len(corpus) + 1e-12
        first, second = np.triu_indices(n, 1)
        pair, alone = both[first, second], both.diagonal()
        scores.append(np.mean(np.log(alone[first] * alone[second]) / np.log(pair) - 1))
    return float(np.mean(scores))


def diversity(topics: np.ndarray, n: int = 10) -> float:
    """The share of all topics' top n words that are distinct."""
    top = np.argsort(-topics, axis=1)[:, :n]
    return len(np.unique(top)) / top.size
