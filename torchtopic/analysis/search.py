"""Choose the number of topics."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ..data import checks
from ..data.corpus import Corpus
from ..data.inputs import as_corpus
from ..models import TopicModel
from ..models.clustered import Clustered
from .cluster_scores import cluster_scores, stability
from .fits import Fits, grid_of, scan, thread_limit
from .heldout import Heldout, completion, has_seen, withheld
from .lineage import Topics
from .measures import Measures, References
from .scores import dispersion
from .search_result import Search

CRITERIA = ("deveaud", "cao_juan", "arun", "griffiths", "diversity")
FIT_SCORES = ("reconstruction_error", "bic")  # columns, for the models that have them
MOST_SEEDS = 10_000


def search_k(
    corpus: Any,
    ks: Sequence[int],
    model: Any = None,
    *,
    fit: Callable[[int, int], TopicModel] | None = None,
    num_seeds: int = 1,
    seed: int = 0,
    held_out: Any = None,
    criteria: Sequence[str] = (),
    coherence_type: str = "u_mass",
    coherence_n: int = 10,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **arguments: Any,
) -> Search:
    """Fit a model at each K, with the seeds as one batch, and score the fits.

    Parameters
    ----------
    model : a name or a class, default "lda"
    fit : function (k, seed) -> fitted model, optional
        Makes each model, in place of `model` and `arguments`.
    num_seeds, seed : int
        Each K is fitted with the seeds `seed`, `seed` + 1, ...
    held_out : a `Heldout` or other documents, optional
        Adds `heldout_loglik` for the first, whose `documents` must be `corpus`; else `perplexity`.
    criteria : some of "deveaud", "cao_juan", "arun", "griffiths" and "diversity"
    n_jobs : int, optional
        The most CPU threads to use.
    **arguments
        For the model's constructor or its `fit`, such as `iters`, `prevalence` and `checkpoint`.
        For a cluster model, `over` says whether `ks` are its "num_clusters" or "min_cluster_size".

    Examples
    --------
    >>> from torchtopic.datasets import make_corpus
    >>> corpus = make_corpus(330, 6, 300)
    >>> search = search_k(corpus[:300], [3, 6, 12], "ctm", held_out=corpus[300:], num_seeds=2)
    >>> search.best_k(rule="1se")
    6
    """
    grid, corpus = sorted(grid_of("ks", ks)), as_corpus(corpus)
    first = checks.whole_number("seed", seed, 0, 2**62)
    seeds = list(range(first, first + checks.whole_number("num_seeds", num_seeds, 1, MOST_SEEDS)))
    named = checks.sequence("criteria", criteria, "names")
    criteria = [checks.one_of("Each of criteria", name, CRITERIA) for name in named]
    n = checks.whole_number("coherence_n", coherence_n, 2)
    fits, references = Fits.of(corpus, model, fit, arguments), References(corpus)
    references.require(coherence_type)
    _check_held_out(held_out, fits)

    def read(fitted: TopicModel) -> tuple[dict[str, Any], Topics, Any, Any]:
        measures = Measures(fitted, references, n)
        (scores, by_document), labels = _held_out_scores(fitted, held_out), None
        scores["coherence"] = (
            np.ma.masked_invalid(measures.coherence(coherence_type)).mean(1).filled(np.nan)
        )
        scores["exclusivity"] = measures.exclusivity().mean(1)
        if fitted.GENERATIVE:
            residuals = dispersion(fitted)
            scores |= {"dispersion": residuals.dispersion, "dispersion_pvalue": residuals.p_value}
        scores |= {own: getattr(fitted, own) for own in FIT_SCORES if hasattr(fitted, own)}
        scores |= {name: measures.criterion(name) for name in criteria}
        if isinstance(fitted, Clustered):
            scores |= {"diversity": measures.criterion("diversity"), **cluster_scores(fitted)}
            labels = fitted._fit.labels.cpu().numpy()
        flat = {name: torch.as_tensor(value).cpu().reshape(-1) for name, value in scores.items()}
        return flat, Topics.of(fitted), by_document, labels

    with thread_limit("n_jobs", n_jobs):
        found, failures = scan(fits, dict.fromkeys(grid, seeds), read, progress)
    batches = list(found.values())

    def gathered(pick: Callable[[Any], Any]) -> np.ndarray:
        return np.array([np.concatenate([pick(part) for part in own]) for own in batches], float)

    names, _, scored, labelled = batches[0][0]
    scores = {name: gathered(lambda part, name=name: part[0][name].numpy()) for name in names}  # type: ignore[misc]
    paired = scored and (gathered(lambda part: part[2][0]), scored[1])
    if labelled is not None:
        scores["stability"] = np.array([stability([part[3] for part in own]) for own in batches])
    elif len(seeds) > 1 and grid[-1] > 1 and not any(np.ptp(v, 1).any() for v in scores.values()):
        checks.warn(
            "All seeds gave the same fits, so the standard errors mean nothing. "
            "Use a start that depends on the seed, such as init='perturbed'."
        )
    topics = [own[0][1] for own in batches]
    search = Search(list(found), seeds, scores, coherence_type, failures, topics, paired)
    if fits.kind is not None and issubclass(fits.kind, Clustered):
        search.over = fits.kind._searched(**fits.settings)
    return search


def _check_held_out(held_out: Any, fits: Fits) -> None:
    if held_out is None:
        return
    if fits.kind is not None and not fits.kind.GENERATIVE:
        raise ValueError(
            f"{fits.kind.__name__} has no held-out score: it predicts no words. Drop held_out."
        )
    if isinstance(held_out, Heldout):
        own: Corpus = held_out.documents
        if not np.array_equal(own.doc_lengths, fits.corpus.doc_lengths):
            raise ValueError(
                "The corpus is not held_out.documents, so it may hold the withheld tokens. "
                "Pass search_k(held_out.documents, ...)."
            )
    elif values := [
        n for n, v in fits.covariates.items() if n != "prevalence" and not isinstance(v, str)
    ]:
        raise ValueError(
            f"The held-out documents need their own {checks.listing(values)}. Put the columns in "
            "both corpora's metadata and pass their names, or use make_heldout."
        )


def _held_out_scores(model: TopicModel, held_out: Any) -> tuple[dict[str, Any], Any]:
    """The column, and the scored documents' log-likelihoods (S, D) and tokens (D,)."""
    if held_out is None:
        return {}, None
    is_split = isinstance(held_out, Heldout)
    if not is_split and has_seen(model, model._encode(held_out)):
        raise ValueError(
            "Most of held_out is in the corpus, which would favour large K. "
            "Leave those documents out of it, or use make_heldout."
        )
    logs, tokens = (withheld if is_split else completion)(model, held_out)
    logs, tokens = logs[:, tokens > 0], tokens[tokens > 0]
    if not len(tokens):
        raise ValueError(
            "held_out has no token to score. It needs longer documents in these words."
        )
    if is_split:
        return {"heldout_loglik": logs.mean(1)}, (logs, tokens)
    return {"perplexity": np.exp(-logs.sum(1) / tokens.sum())}, (logs, tokens)
