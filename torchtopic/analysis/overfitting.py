"""Widen the errors of effects on topics that were fitted with the same covariates.

In a small corpus such topics form around chance differences between the groups, and an error that
takes them as given is too small. Refits to shuffled covariates, where no effect is real, show by
how much.
"""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.corpus import Corpus
from ..data.whitening import product
from ..inference.ranks import ALONE, working_as
from ..inference.regression import Pooled
from .question import Question
from .subject import Subject

AMPLE = 10_000  # tokens for each topic, from which shuffling shows no more than its own noise
STATISTICS, MOST_REFITS = 100, 16


def widened(
    pooled: Pooled,
    subject: Subject,
    question: Question,
    estimate: Callable[[Subject, Question], Pooled],
) -> Pooled:
    """`estimate`'s result, widened for each term as far as the fit's covariates explain it."""
    model = subject.model
    small = model.num_topics > 1 and int(model.lengths.sum()) < AMPLE * model.num_topics
    if not (small and subject.own and model.covariates.num_columns > 1 and question.design.names):
        return pooled
    seen, known = _seen(subject, question), model._remembered.widenings
    if (key := zlib.crc32(seen.tobytes())) not in known:
        with working_as(ALONE), warnings.catch_warnings(action="ignore"):
            known[key] = _factor(subject, seen, estimate)
    rows = question.standard[question.used]
    shared = product(rows.T, seen[question.used].astype(float)) / len(rows)
    shared[0] = 0
    stretch = np.eye(len(shared)) + (known[key] - 1) * product(shared, shared.T)
    centre = pooled.draws.mean(0)
    draws = centre + (pooled.draws - centre) @ stretch
    return replace(pooled, draws=draws, within=stretch @ pooled.within @ stretch)


def _seen(subject: Subject, question: Question) -> np.ndarray:
    """The fit's whitened covariates, float32 (D, P); or the question's, if those are gone."""
    model, held = subject.model, subject.model._remembered.documents
    if held is not None:
        return held.design[:, 1:]
    try:
        design: Any = model.covariates.design
        return design.standard(subject.table, subject.used).astype(np.float32)
    except (TypeError, ValueError):
        return question.standard[:, 1:].astype(np.float32)


def _factor(subject: Subject, seen: np.ndarray, estimate: Callable[..., Pooled]) -> float:
    """How much wider than a standard normal the shuffled effects over their errors are spread."""
    model, used, columns, ratios = subject.model, subject.used, seen.shape[1], []
    corpus = Corpus(subject.tokens, None, None, model.text_settings)
    for seed in range(min(MOST_REFITS, -(-STATISTICS // ((model.num_topics - 1) * columns)))):
        shuffled = seen.astype(float)
        shuffled[used] = np.random.default_rng([seed, len(seen)]).permutation(shuffled[used])
        again: Any = model._with_seed(seed)
        again.fit(corpus, prevalence=shuffled, progress=False)
        question = Question.of(used, model.num_topics, None, shuffled, robust=True)
        pooled = estimate(Subject(again, corpus, True, None), question)
        effects, errors, _ = pooled.contrasts(np.eye(1 + columns)[None, 1:])
        ratios.append(effects / errors.clip(1e-12))
    # The first is steadier, but chance differences often gather in one or two topics.
    return max(np.square(ratios).mean() ** 0.5, np.quantile(np.abs(ratios), 0.95) / 1.96, 1.0)
