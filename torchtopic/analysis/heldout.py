"""How well a model predicts tokens that it has not seen. docs/scores.md defines each score."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from ..data import checks
from ..data.corpus import Corpus
from ..data.tokens import Tokens
from ..metrics.likelihood import log_likelihood
from ..models.base import TopicModel
from . import fitted
from .splits import Heldout, fingerprints, halves, make_heldout, only

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = [
    "Heldout",
    "HeldoutScore",
    "completion",
    "eval_heldout",
    "make_heldout",
    "perplexity",
    "training_likelihood",
    "withheld",
]

Scored = tuple[np.ndarray, np.ndarray]  # log-likelihoods, float64 (S, D), and tokens, int64 (D,)
MOSTLY = 0.5  # a smaller share of known documents may be a corpus's own duplicates


@dataclass(frozen=True, eq=False, repr=False)
class HeldoutScore(fitted.Rows):
    """The likelihood of withheld tokens. With several seeds, the scores lead with S.

    Attributes
    ----------
    mean_per_doc_loglik : float
        The mean of `per_doc_loglik` over the documents that have a scored token.
    perplexity : float
        Per token.
    per_doc_loglik, per_doc_tokens, rows : (H,)
        Each document's sum of log probabilities, its number of scored tokens, and its row.
    """

    mean_per_doc_loglik: Any
    perplexity: Any
    per_doc_loglik: np.ndarray
    per_doc_tokens: np.ndarray
    rows: np.ndarray
    seed: int | list[int]

    def to_frame(self) -> "DataFrame":
        columns = np.broadcast_arrays(self.rows, self.per_doc_tokens, self.per_doc_loglik)
        names = "row", "tokens", "loglik"
        return fitted.seed_frame(self.seed, dict(zip(names, columns, strict=True)))

    def __repr__(self) -> str:
        return (
            f"Held-out log-likelihood {fitted.shown(self.mean_per_doc_loglik, '.3f')} per "
            f"document, perplexity {fitted.shown(self.perplexity, '.1f')}, from "
            f"{self.per_doc_tokens.sum():,} tokens in {np.count_nonzero(self.per_doc_tokens):,} "
            "documents"
        )


def eval_heldout(model: TopicModel, heldout: Heldout, **covariates: Any) -> HeldoutScore:
    """Score the tokens that `make_heldout` withheld.

    A model fitted on `heldout.documents` uses its fitted shares. One fitted on other documents
    infers them from the kept tokens, and takes `covariates` for all rows as `transform` does.
    """
    logs, tokens = withheld(model, heldout, **covariates)
    per_token = model._by_seed(_perplexity(logs, tokens))
    mean = model._by_seed(logs.sum(1) / np.count_nonzero(tokens))
    return HeldoutScore(mean, per_token, model._by_seed(logs), tokens, heldout.rows, model.seed)


def perplexity(model: TopicModel, documents: Any, **covariates: Any) -> Any:
    """Per-token perplexity by document completion; lower is better. (S,) for several seeds.

    Each document's shares are inferred from half of its tokens, and the other half is scored. A
    `Heldout` brings its own split. `covariates` are those of `transform`.
    """
    if isinstance(documents, Heldout):
        return eval_heldout(model, documents, **covariates).perplexity
    tokens = fitted.generative(model, "perplexity")._encode(documents)
    found = _perplexity(*_completed(model, documents, tokens, covariates))
    if has_seen(model, tokens):
        checks.warn(
            "The model was fitted on these documents, so this perplexity is too low and favours "
            "more topics. Score other documents, or use make_heldout."
        )
    return model._by_seed(found)


def has_seen(model: TopicModel, tokens: Tokens) -> bool:
    """Whether the model was fitted on most of these documents, as far as it can tell."""
    return fitted.was_fitted_on(model, tokens) or _known(
        model, fingerprints(tokens), tokens.lengths
    )


def completion(model: TopicModel, documents: Any, **covariates: Any) -> Scored:
    """One half of each document, scored with shares from the other half."""
    tokens = fitted.generative(model, "held-out likelihood")._encode(documents)
    return _completed(model, documents, tokens, covariates)


def withheld(model: TopicModel, heldout: Heldout, **covariates: Any) -> Scored:
    """The withheld tokens of `heldout.rows`."""
    fitted.generative(model, "held-out likelihood")
    if not isinstance(heldout, Heldout):
        raise TypeError(
            f"heldout must come from make_heldout; got {checks.describe(heldout)}. "
            "perplexity scores whole documents."
        )
    corpus, rows = heldout.documents, heldout.rows
    kept, lost = (part.onto(model._vocabulary) for part in (corpus.tokens, heldout.withheld))
    if fitted.was_fitted_on(model, kept):
        shares, levels = model.shares, fitted.training_levels(model, corpus, kept, covariates)
    else:
        _refuse_if_seen(model, kept, lost, rows)
        shares, levels = _inferred(model, corpus, kept, covariates)
    lost = only(lost, kept.frequencies[lost.words] > 0)
    return _scored(model, shares.cpu()[:, rows], lost, levels[rows])


def training_likelihood(model: TopicModel, corpus: Any = None, **covariates: Any) -> Scored:
    """The training tokens, scored with `doc_topic`. It is no held-out score: it rises with K."""
    fitted.generative(model, "likelihood")
    return _scored(model, model.shares, *fitted.training_set(model, corpus, covariates))


def _completed(
    model: TopicModel, documents: Any, tokens: Tokens, covariates: dict[str, Any]
) -> Scored:
    seen, scored = halves(tokens)
    shares, levels = _inferred(model, documents, seen, covariates)
    return _scored(model, shares, scored, levels)


def _inferred(
    model: TopicModel, documents: Any, seen: Tokens, covariates: dict[str, Any]
) -> tuple[Tensor, np.ndarray]:
    """Shares (S, D, K) from the `seen` tokens of `documents` alone, and levels (D,)."""
    design = model.covariates.design
    if design and design.names and design.formula is None and covariates.get("prevalence") is None:
        checks.warn(
            "The model was fitted with values for prevalence and these documents have none, so "
            "each takes the training mean. Pass prevalence= to use their own."
        )
        covariates = {**covariates, "prevalence": np.tile(design.centre, (len(seen), 1))}
    corpus = Corpus(seen, documents.metadata if isinstance(documents, Corpus) else None)
    shares = model.transform(corpus, **covariates)
    levels = fitted.content_levels(model, corpus, seen, covariates)
    return shares if isinstance(model.seed, list) else shares[None], levels


def _scored(model: TopicModel, shares: Tensor, tokens: Tokens, levels: np.ndarray) -> Scored:
    """A word that the fit never met is left out: its probability reflects smoothing alone."""
    met = model.word_frequencies.cpu().numpy() > 0
    if tokens.frequencies[~met].any():
        tokens = only(tokens, met[tokens.words])
    return log_likelihood(shares, model._level_topics(), tokens.counts, levels), tokens.lengths


def _perplexity(logs: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    if not tokens.any():
        raise ValueError(
            "No token is left to score. That takes a document with two or more tokens of words "
            "that the model was fitted on."
        )
    return np.exp(-logs.sum(1) / tokens.sum())


def _known(model: TopicModel, prints: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the training corpus, if it is in memory, holds most of these documents."""
    corpus = model._remembered.corpus
    if corpus is None or not model.histories:
        return False
    return bool(
        weights[np.isin(prints, fingerprints(corpus.tokens))].sum() > MOSTLY * weights.sum()
    )


def _refuse_if_seen(model: TopicModel, kept: Tokens, lost: Tokens, rows: np.ndarray) -> None:
    if not model.histories:
        return
    lengths, frequencies = model.lengths.cpu().numpy(), model.word_frequencies.cpu().numpy()
    whole = kept.lengths
    whole[rows] += lost.lengths
    # Part of the whole corpus, row for row, and more than was kept: all of it, or another split.
    beyond = (
        len(lengths) == len(whole)
        and (lengths <= whole).all()
        and (frequencies <= kept.frequencies + lost.frequencies).all()
        and (frequencies > kept.frequencies).any()
    )
    if beyond or _known(model, fingerprints(kept)[rows] + fingerprints(lost), lost.lengths):
        raise ValueError(
            "The model was fitted on the withheld tokens, so scoring them would flatter it. "
            "Fit it on heldout.documents."
        )
