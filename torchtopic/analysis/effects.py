"""Covariate effects, prevalence, top words and quality, with standard errors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ..data import checks
from ..data.covariates import table_for
from ..data.inputs import as_corpus
from ..inference.regression import Pooled
from ..inference.schedule import DRAWS
from ..models import TopicModel
from ..models.sampler import Sampler
from ..nn.precision import full_precision
from .bootstrap import bootstrap
from .estimates import Estimates, TopicEstimate, intervals
from .overfitting import widened
from .question import OPTIONS, Question
from .subject import Subject, fixed_shares

METHODS = ("composition", "bootstrap")
MOST_REPEATS, RESAMPLES = 100_000, 200


def standard_errors(
    model: TopicModel,
    corpus: Any = None,
    *,
    of: str = "effect",
    method: str = "composition",
    formula: str | None = None,
    data: Any = None,
    X: Any = None,
    cluster: Any = None,
    weights: Any = None,
    link: str = "identity",
    topics: Any = None,
    level: float = 0.95,
    condition: bool = True,
    nsims: int = DRAWS,
    n_boot: int = RESAMPLES,
    topn: int = 10,
    refit: Callable[[np.ndarray], TopicModel] | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Estimates:
    """Estimates for each topic, with errors that count the uncertainty of the fit.

    Parameters
    ----------
    corpus : optional
        By default the training corpus. A loaded model needs it.
    of : "effect", "prevalence", "top_words" or "quality"
    method : "composition" or "bootstrap"
        Pool regressions on `nsims` draws of the shares, or refit on `n_boot` resamples. Top
        words and quality need the bootstrap.
    formula, data, X
        The covariates: a formula over `data` or the corpus's metadata, or a matrix (D, P) without
        an intercept. By default, those that the model was fitted with.
    cluster, weights : a column's name or D values, optional
    link : "identity" or "logit"
    topics : list, optional
        A list within it stands for the sum of those topics, as in [0, [1, 2]].
    condition : bool
        Whether to infer the shares anew under a prior that knows the covariates and clusters.
        False gives the classical procedure, whose effects are too small on short documents.
    refit : function from row numbers to a fitted model, optional
        Makes each of the bootstrap's fits.

    Examples
    --------
    >>> import torchtopic as tt
    >>> corpus = tt.datasets.make_corpus(500, 3, 200, 30)
    >>> effects = standard_errors(tt.LDA(3).fit(corpus), formula="~ treatment").to_frame()
    >>> effects["term"].tolist()[:2], bool(effects["p_value"][1::2].min() < 0.001)
    (['intercept', 'treatment'], True)
    """
    checks.one_of("of", of, ("effect", "prevalence", "top_words", "quality"))
    count = refits_of(method, n_boot)
    topn = checks.whole_number("topn", topn, 1 + (of == "quality"))
    level, seed = level_of(level), checks.whole_number("seed", seed, 0)
    subject = Subject.of(model, corpus, data, "standard_errors")
    condition = checks.flag("condition", condition)
    if of != "effect" and (formula is not None or X is not None):
        raise ValueError(f"of={of!r} takes no covariates. Use of='effect' or predicted_prevalence.")
    covariates = covariates_of(subject, formula, X) if of == "effect" else None
    options = {"cluster": cluster, "weights": weights, "link": link, "topics": topics}
    if of != "effect" and link != "identity":
        raise ValueError(f"link applies to of='effect' alone; got of={of!r}.")
    if covariates is not None and (condition or method == "bootstrap"):
        _ = subject.tokens  # so that a loaded model asks for a corpus, which brings metadata too
    table = (
        subject.table
        if isinstance(covariates, str) or str in map(type, (cluster, weights))
        else None
    )
    question = Question.of(
        subject.used, model.num_topics, table, covariates, robust=condition, **options
    )
    if method == "bootstrap":
        rows = bootstrap(
            subject, question, of, count, topn, level, condition, refit, seed, progress
        )
    elif of in ("top_words", "quality") or refit is not None:
        asked = "refit" if refit is not None else f"of={of!r}"
        raise ValueError(f"{asked} needs new fits. Pass method='bootstrap'.")
    else:
        rows = _rows(question, composition(subject, question, nsims, condition, seed), of, level)
    return Estimates(of, method, level, rows, topic_labels(model), model.topic_names)


def estimate_effect(
    model: Any,
    X: Any = None,
    *,
    formula: str | None = None,
    corpus: Any = None,
    data: Any = None,
    level: float = 0.95,
    **options: Any,
) -> Estimates:
    """`standard_errors(of="effect")`, whose options it takes.

    In place of a model it also takes fixed shares (D, K), or your own draws of them (M, D, K),
    with `cluster`, `weights`, `link` and `topics`.
    """
    if isinstance(model, TopicModel):
        given: dict[str, Any] = {"X": X, "formula": formula, "data": data, "level": level}
        return standard_errors(model, corpus, of="effect", **given, **options)
    draws, level = fixed_shares(model), level_of(level)
    docs, covariates = draws.shape[1], covariates_of(None, formula, X)
    if unknown := sorted(options.keys() - set(OPTIONS)):
        raise TypeError(f"Fixed shares take no {checks.listing(unknown)}. Pass the model itself.")
    used = np.ones(docs, bool) if corpus is None else ~as_corpus(corpus).empty
    checks.same_rows("The shares", docs, len(used))
    table = table_for(docs, getattr(corpus, "metadata", None), data)
    question = Question.of(used, draws.shape[2], table, covariates, robust=False, **options)
    if question.link == "logit" and not 0 <= draws.min() <= draws.max() <= 1:
        raise ValueError("link='logit' needs shares from 0 to 1.")
    pooled = question.pooled(torch.from_numpy(draws), torch.device("cpu"))
    return Estimates("effect", "regression", level, _rows(question, pooled, "effect", level))


@full_precision()
def composition(
    subject: Subject, question: Question, nsims: int, condition: bool, seed: int
) -> Pooled:
    """The question's regressions on `nsims` draws of the shares."""
    count, model = checks.whole_number("nsims", nsims, 2, MOST_REPEATS), subject.model
    subject.require_posterior()
    # A sampler's own prior serves for a plain mean, and its kept draws need no corpus.
    plain = not question.design.names and question.clusters is None and isinstance(model, Sampler)
    if plain or not condition:
        return question.pooled(subject.draws(count), model._working_device)
    pooled = _conditioned(subject, question, count, seed)
    return widened(pooled, subject, question, _conditioned)


def _conditioned(subject: Subject, question: Question, count: int = DRAWS, seed: int = 0) -> Pooled:
    chain = subject.conditioned(question.standard, question.clusters, [seed], used=question.used)
    draws = (shares[0] for shares in chain.draws(count))
    return question.pooled(draws, subject.model._working_device)


def covariates_of(subject: Subject | None, formula: Any, X: Any) -> Any:
    """The formula or matrix that was given, or else the fit's own."""
    if formula is not None and (X is not None or not isinstance(formula, str)):
        raise TypeError("Pass a string as formula, or a matrix as X, and not both.")
    found = X if formula is None else formula
    if found is None and subject is not None and (design := subject.model.covariates.design):
        own = subject.model._remembered.arguments.get("prevalence") if subject.own else None
        found = design.formula or own
    if found is None:
        raise ValueError("An effect needs covariates. Pass formula='~ party', or a matrix as X.")
    return found


def refits_of(method: Any, n_boot: Any) -> int:
    checks.one_of("method", method, METHODS)
    count = checks.whole_number("n_boot", n_boot, 2, MOST_REPEATS)
    if count != RESAMPLES and method != "bootstrap":
        checks.warn(f"n_boot={count} has no effect on method={method!r}. Pass method='bootstrap'.")
    return count


def level_of(level: Any) -> float:
    return checks.real_number("level", level, 1e-6, 1 - 1e-9)


def topic_labels(model: TopicModel) -> dict[Any, str]:
    """For plots: each topic's name if it has one, or else its top words."""
    return dict(enumerate(model.topic_names or model._word_labels()))


def _rows(question: Question, pooled: Pooled, of: str, level: float) -> list[TopicEstimate]:
    estimate, error, freedom = pooled.contrasts(question.design.in_units[None])
    low, high, p_value = intervals(estimate, error, freedom, level)
    terms = question.terms
    if of == "prevalence":
        terms, low, high, p_value = [of], low.clip(0), high.clip(max=1), p_value * np.nan
    columns = zip(question.labels, estimate, error, low, high, p_value, strict=True)
    return [TopicEstimate(topic, list(terms), *numbers) for topic, *numbers in columns]
