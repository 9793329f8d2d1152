"""A scikit-learn transformer. It is imported on first use, since scikit-learn is slow to load."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..analysis.fits import PER_DOCUMENT, kind_of
from ..analysis.heldout import perplexity
from ..data import checks
from ..data.corpus import Corpus
from ..data.counts import is_matrix
from ..data.inputs import as_corpus


class TopicTransformer(TransformerMixin, BaseEstimator):
    """Texts, token lists or counts to topic shares, in a `Pipeline` or a `GridSearchCV`.

    Parameters
    ----------
    model : a name or a class, default "lda"
    num_topics : int or None, default=10
        None lets a model that can find it.
    settings, fit_options, text_options : dict, optional
        For the model's constructor, for its `fit`, and for `Corpus.from_texts`.

    Attributes
    ----------
    model_ : the fitted model

    Examples
    --------
    >>> TopicTransformer(num_topics=2).fit_transform(["apple pear", "bus tram"] * 9).shape
    (18, 2)
    """

    def __init__(
        self,
        model: Any = "lda",
        num_topics: int | None = 10,
        *,
        seed: int = 0,
        device: Any = None,
        settings: dict[str, Any] | None = None,
        fit_options: dict[str, Any] | None = None,
        text_options: dict[str, Any] | None = None,
    ) -> None:
        self.model, self.num_topics, self.seed, self.device = model, num_topics, seed, device
        self.settings, self.fit_options, self.text_options = settings, fit_options, text_options

    def fit(self, X: Any, y: Any = None) -> Self:
        X, seed = _documents(X), checks.whole_number("seed", self.seed, 0)
        for name in ("settings", "fit_options", "text_options"):
            if not isinstance(value := getattr(self, name), dict | None):
                raise TypeError(f"{name} must be a dict; got {checks.describe(value)}.")
        model = kind_of(self.model)._of_size(
            self.num_topics, seed=seed, device=self.device, **self.settings or {}
        )
        per_row = set(PER_DOCUMENT) - ({"embeddings"} if model.EMBEDS == "words" else set())
        if given := sorted(per_row & set(self.fit_options or ())):
            raise ValueError(
                f"fit_options cannot hold {checks.listing(given)}: a pipeline passes on the texts "
                "alone. Use the model itself or, for embeddings, settings={'encoder': ...}."
            )
        if is_matrix(X):
            corpus = Corpus.from_counts(X, [str(column) for column in range(X.shape[1])])
        else:
            corpus = (
                Corpus.from_texts(X, **self.text_options) if self.text_options else as_corpus(X)
            )
        self.model_ = model.fit(corpus, **{"progress": False, **(self.fit_options or {})})
        return self

    def transform(self, X: Any) -> np.ndarray:
        """(D, K)."""
        check_is_fitted(self)
        return self.model_.transform(_documents(X)).cpu().numpy()

    def score(self, X: Any, y: Any = None) -> float:
        """The log-likelihood per token by document completion, which does not favour large K.

        NMF, LSA, FASTopic and the cluster models have none, so score those by a later step.
        """
        check_is_fitted(self)
        return -float(np.log(perplexity(self.model_, _documents(X))))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        numbered = [f"topic_{topic}" for topic in range(self.model_.num_topics)]
        return np.array(self.model_.topic_names or numbered, object)


def _documents(X: Any) -> Any:
    """A `ColumnTransformer` passes texts as a table of one column."""
    if hasattr(X, "columns") or isinstance(X, np.ndarray):
        X = np.asarray(X)
        if X.ndim == 2 and X.shape[1] == 1 and X.dtype.kind in "OU":
            return X[:, 0].tolist()
    return X
