"""What the scores read from a fitted model, and the checks that it can give it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import checks
from ..data.covariates import Covariates, table_for
from ..data.tables import notebook_html
from ..data.tokens import Tokens, match
from ..models.base import TopicModel

if TYPE_CHECKING:
    from pandas import DataFrame


class Tabular:
    """A result that a notebook shows as the first line of its repr, over its table."""

    def to_frame(self) -> "DataFrame":
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return notebook_html(repr(self).splitlines()[0], self.to_frame())


class Rows(Tabular):
    """A result that is also a table: iterating gives a dict for each row of `to_frame()`."""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.to_frame().to_dict("records"))


def shown(values: Any, form: str) -> str:
    """A number, or one for each seed, for a repr."""
    parts = ", ".join(format(value, form) for value in np.atleast_1d(values))
    return f"[{parts}]" if np.ndim(values) else parts


def seed_frame(seed: int | list[int], columns: dict[str, Any]) -> "DataFrame":
    """From columns that each lead with the seeds if `seed` is a list."""
    import pandas as pd

    if isinstance(seed, list):
        each = np.size(next(iter(columns.values()))) // len(seed)
        columns = {"seed": np.repeat(seed, each), **columns}
    return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()})


def built(model: Any) -> TopicModel:
    if not isinstance(model, TopicModel):
        raise TypeError(f"model must be a fitted topic model; got {checks.describe(model)}.")
    model._require_built()
    return model


def generative(model: Any, score: str) -> TopicModel:
    if not built(model).GENERATIVE:
        raise ValueError(
            f"{type(model).__name__} predicts no unseen words, so it has no {score}. "
            "Compare such fits by coherence, exclusivity or topic_diversity."
        )
    return model


def numbered(topics: list[list[str]], vocabulary: list[str]) -> np.ndarray:
    """K lists of words -> int64 (K, the longest), filled out with -1."""
    lengths = np.array([len(words) for words in topics], np.int64)
    numbers = np.full((len(topics), lengths.max(initial=0)), -1)
    flat = [word for words in topics for word in words]
    numbers[np.arange(numbers.shape[1]) < lengths[:, None]] = match(flat, vocabulary)
    return numbers


def top_numbers(model: TopicModel, n: int) -> np.ndarray:
    """The words that `top_words(n)` shows, int64 (S, K, n or fewer)."""
    model._require_built()
    return model._top_numbers(n, "probability").numpy()


def corpus_or_own(model: TopicModel, corpus: Any) -> Any:
    if corpus is None and model._remembered.corpus is None:
        raise ValueError("A saved model holds no documents. Pass them as corpus=.")
    return model._remembered.corpus if corpus is None else corpus


def was_fitted_on(model: TopicModel, tokens: Tokens) -> bool:
    """Whether documents in the model's vocabulary have its lengths and its words' frequencies."""
    return (
        bool(model.histories)
        and np.array_equal(model.lengths.cpu().numpy(), tokens.lengths)
        and np.array_equal(model.word_frequencies.cpu().numpy(), tokens.frequencies)
    )


def training_set(
    model: TopicModel, corpus: Any, covariates: dict[str, Any]
) -> tuple[Tokens, np.ndarray]:
    """The documents that `doc_topic` describes, and their levels of the content covariate."""
    model._require_fitted()
    corpus = corpus_or_own(model, corpus)
    tokens = model._encode(corpus)
    if not was_fitted_on(model, tokens):
        raise ValueError(
            f"corpus ({len(tokens):,} documents, {len(tokens.words):,} tokens) is not what the "
            f"model was fitted on ({len(model.lengths):,} documents, {int(model.lengths.sum()):,} "
            "tokens). Pass those documents, in their order; perplexity scores new ones."
        )
    return tokens, training_levels(model, corpus, tokens, covariates)


def training_levels(
    model: TopicModel, corpus: Any, tokens: Tokens, covariates: dict[str, Any]
) -> np.ndarray:
    if unknown := sorted(covariates.keys() - {"prevalence", "content", "data"}):
        raise TypeError(f"Unknown arguments {checks.listing(unknown)}.")
    if model.covariates.levels is not None and model._remembered.documents is not None:
        return model._remembered.documents.levels
    return content_levels(model, corpus, tokens, covariates)


def content_levels(
    model: TopicModel, corpus: Any, tokens: Tokens, covariates: dict[str, Any]
) -> np.ndarray:
    """Each document's level, int64 (D,); 0 for a model without a content covariate."""
    table = table_for(len(tokens), getattr(corpus, "metadata", None), covariates.get("data"))
    content = Covariates(levels=model.covariates.levels)
    return content.encode(tokens.lengths > 0, table, None, covariates.get("content"))[1]
