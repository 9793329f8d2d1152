"""Scores of a fit's topics. docs/scores.md defines each."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..data import checks
from ..data.inputs import as_corpus
from ..data.tokens import match
from ..metrics import distinctness
from ..metrics.alignment import MEASURES, align, similarities
from ..metrics.coherence import EPSILON, Reference
from ..metrics.likelihood import residuals
from ..models.base import TopicModel
from ..models.tables import with_names
from . import fitted

if TYPE_CHECKING:
    from pandas import DataFrame


def coherence(
    topics: Any,
    corpus: Any = None,
    coherence_type: str = "c_v",
    topn: int = 10,
    *,
    variant: str | None = None,
    window_size: int | None = None,
    epsilon: float = EPSILON,
) -> np.ndarray:
    """How often each topic's top words occur together, (K,). Higher is better.

    Parameters
    ----------
    topics : a fitted model, or a list of words for each topic, best first
    corpus : a corpus, texts or token lists, optional
        By default the model's training corpus.
    coherence_type : "c_v", "c_npmi", "c_uci", "u_mass" or "npmi"
        The first three slide a window over the text; the others count whole documents.
    variant : str, optional
        Another tool's form of the score, such as "gensim".
    window_size : int, optional
        By default 110 for c_v and 10 for c_npmi and c_uci.

    Examples
    --------
    >>> texts = ["apple pear", "apple pear", "bus tram", "bus tram"]
    >>> coherence([["apple", "pear"], ["apple", "bus"]], texts, "npmi").tolist()
    [1.0, -1.0]
    """
    topn = checks.whole_number("topn", topn, 1)
    if isinstance(topics, TopicModel):
        top = topics._by_seed(fitted.top_numbers(topics, topn))
        tokens = topics._encode(fitted.corpus_or_own(topics, corpus))
    else:
        lists = _word_lists(topics, topn)
        if corpus is None:
            raise ValueError("Lists of words need documents to be judged in. Pass corpus=.")
        tokens = as_corpus(corpus).tokens
        absent = {word for words in lists for word in words}.difference(tokens.vocabulary)
        tokens = replace(tokens, vocabulary=tokens.vocabulary + sorted(absent))
        top = fitted.numbered(lists, tokens.vocabulary)
    return Reference(tokens).score(
        top, coherence_type, variant=variant, window_size=window_size, epsilon=epsilon
    )


def exclusivity(model: TopicModel, n: int = 10, *, variant: str = "stm") -> np.ndarray:
    """How far each topic's top n words are its own, (K,): from 0 to n, or to 1 for "mean"."""
    top = fitted.top_numbers(fitted.built(model), n)
    return model._by_seed(distinctness.exclusivity(model._word_weights(), top, variant))


def topic_diversity(topics: Any, topn: int = 25) -> Any:
    """The share of all topics' top words that are distinct, for a model or lists of words.

    Examples
    --------
    >>> topic_diversity([["apple", "pear"], ["apple", "bus"]])
    0.75
    """
    topn = checks.whole_number("topn", topn, 1)
    if isinstance(topics, TopicModel):
        return topics._by_seed(distinctness.diversity(fitted.top_numbers(topics, topn)))
    lists = _word_lists(topics, topn)
    words = sorted({word for words in lists for word in words})
    return float(distinctness.diversity(fitted.numbered(lists, words)))


@dataclass(frozen=True, eq=False, repr=False)
class Dispersion(fitted.Rows):
    """Taddy's test. Each member is a number, or (S,) for several seeds."""

    dispersion: Any
    p_value: Any
    df: Any
    seed: int | list[int]

    def to_frame(self) -> "DataFrame":
        columns = {"dispersion": self.dispersion, "p_value": self.p_value, "df": self.df}
        return fitted.seed_frame(self.seed, columns)

    def __repr__(self) -> str:
        return (
            f"Dispersion {fitted.shown(self.dispersion, '.3f')} on {fitted.shown(self.df, 'd')} "
            f"degrees of freedom, p = {fitted.shown(self.p_value, '.3g')}"
        )


def dispersion(model: TopicModel, corpus: Any = None, **covariates: Any) -> Dispersion:
    """The residuals' variance over the multinomial's. Well above 1, it asks for more topics.

    It is NaN if there are no degrees of freedom. A loaded model needs its training corpus.
    """
    from scipy.special import chdtrc

    fitted.generative(model, "dispersion")
    tokens, levels = fitted.training_set(model, corpus, covariates)
    statistic, df = residuals(model.shares, model._level_topics(), tokens.counts, levels)
    free = np.where(df > 0, df, np.nan)
    ratio, p_value, df = map(model._by_seed, (statistic / free, chdtrc(free, statistic), df))
    return Dispersion(ratio, p_value, df, model.seed)


def quality_frontier(
    model: TopicModel, n: int = 10, *, corpus: Any = None, coherence_type: str = "u_mass"
) -> "DataFrame":
    """A row for each topic: `topic`, `coherence`, `exclusivity` and `prevalence`."""
    fitted.built(model)._require_fitted()
    n, sizes = checks.whole_number("n", n, 1), model._topic_sizes().cpu().numpy()
    columns = {
        "topic": np.indices(sizes.shape)[1],
        "coherence": coherence(model, corpus, coherence_type, n),
        "exclusivity": exclusivity(model, n),
        "prevalence": sizes,
    }
    return with_names(fitted.seed_frame(model.seed, columns), model.topic_names)


def diagnostics(
    model: TopicModel, corpus: Any = None, n: int = 10, *, coherence_type: str = "u_mass"
) -> "DataFrame":
    """`quality_frontier` with `size`, the documents that a topic leads, `top_words` and `frex`."""
    table = quality_frontier(model, n, corpus=corpus, coherence_type=coherence_type)
    shares = distinctness.on_cpu(model.shares).numpy()[:, model.lengths.cpu().numpy() > 0]
    words = model.topic_table(n)
    sizes = [np.bincount(first, minlength=shares.shape[2]) for first in np.abs(shares).argmax(2)]
    ranked = {name: words[name].to_numpy() for name in ("top_words", "frex")}
    return table.assign(size=np.concatenate(sizes), **ranked)


def topic_stability(
    models: Any,
    topn: int = 10,
    by: str = "cosine",
    *,
    measure: str = "jaccard",
    per_topic: bool = False,
) -> Any:
    """How well the first fit's topics recur in the others: 1 if all do.

    Parameters
    ----------
    models : a list of fitted models, or one model with several seeds
        Their vocabularies and numbers of topics may differ.
    by : "cosine" or "jaccard"
        What the topics are matched on, one to one.
    measure : "jaccard" or "cosine"
        What is averaged over the matches; "jaccard" is the overlap of the `topn` words.
    per_topic : bool
        Whether to give an array (K,) in place of its mean.
    """
    measure = checks.one_of("measure", measure, MEASURES)
    per_topic, (first, *others) = checks.flag("per_topic", per_topic), _runs(models)
    scores = np.zeros(len(first))
    for other in others:
        order = align(first, other, by, topn).order
        rows = np.flatnonzero(order >= 0)
        scores[rows] += similarities(first, other, measure, topn)[rows, order[rows]] / len(others)
    if all(other.shape == first.shape and torch.allclose(other, first) for other in others):
        checks.warn(
            "The fits are identical, so their stability says nothing: they share a seed, or their "
            "start ignores it. Fit with different seeds, and with init='random' if there is one."
        )
    return scores if per_topic else float(scores.mean())


def _runs(models: Any) -> list[Tensor]:
    """Every seed's topics (K, V), over the words of all the models."""
    listed = [models] if isinstance(models, TopicModel) else models
    listed = [fitted.built(model) for model in checks.sequence("models", listed, "fitted models")]
    words = list(dict.fromkeys(word for model in listed for word in model._vocabulary))
    runs: list[Tensor] = []
    for model in listed:
        own = distinctness.on_cpu(model._word_weights()).float()
        topics = own.new_zeros(*own.shape[:2], len(words))
        topics[..., torch.from_numpy(match(model._vocabulary, words)).long()] = own
        runs.extend(topics)
    if len(runs) < 2:
        raise ValueError(
            f"Stability compares two or more fits; got {len(runs)}. Pass a list of models, or one "
            "fitted with seed=[1, 2, 3]."
        )
    return runs


def _word_lists(topics: Any, topn: int) -> list[list[str]]:
    listed = checks.sequence("topics", topics, "lists of words (or a fitted model)")
    lists = [checks.word_list(f"topics[{k}]", words)[:topn] for k, words in enumerate(listed)]
    for k, words in enumerate(lists):
        if twice := [word for word, times in Counter(words).items() if times > 1]:
            raise ValueError(f"topics[{k}] repeats {checks.listing(twice)}. List each word once.")
    return lists
