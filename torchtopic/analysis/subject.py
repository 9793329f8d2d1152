"""A fit together with the documents that an analysis is about, and draws of their shares."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from ..data import checks
from ..data.corpus import Corpus
from ..data.covariates import Covariates
from ..data.tokens import Tokens
from ..inference.conditioned import Conditioned
from ..models import TopicModel
from ..models.logistic import Logistic
from ..models.sampler import Sampler
from . import fitted


@dataclass
class Subject:
    """`corpus` is None for a loaded model that was given none, and `own` if it is the fit's."""

    model: TopicModel
    corpus: Any
    own: bool
    data: Any

    @staticmethod
    def of(model: Any, corpus: Any, data: Any, function: str) -> "Subject":
        fitted.built(model)._require_as_fitted(function)
        if len(model.seeds) > 1:
            raise ValueError(f"{function} needs one seed's fit. Pass model.replica(i).")
        if not model.num_topics:
            raise ValueError(f"{function} needs topics, and the fit found none.")
        known = model._remembered.corpus
        own = (
            corpus is None
            or corpus is known
            or model._encode(corpus).checksum == model.sizes.get("checksum")
        )
        return Subject(model, known if corpus is None else corpus, own, data)

    @property
    def has_posterior(self) -> bool:
        return isinstance(self.model, Sampler | Logistic)

    @cached_property
    def tokens(self) -> Tokens:
        if self.corpus is None:
            raise ValueError(
                "A saved model holds no documents, and this analysis needs them. Pass corpus=."
            )
        return self.model._encode(self.corpus)

    @property
    def used(self) -> np.ndarray:
        """Which documents have tokens, (D,)."""
        return (self.model.lengths.cpu().numpy() if self.own else self.tokens.lengths) > 0

    @cached_property
    def table(self) -> Any:
        """`data`, or else the corpus's metadata under any `data` that the fit was given."""
        remembered, docs = self.model._remembered, len(self.used)
        source = (
            remembered.corpus if self.own and not isinstance(self.corpus, Corpus) else self.corpus
        )
        metadata, earlier = getattr(source, "metadata", None), remembered.arguments.get("data")
        if self.data is not None or not self.own or earlier is None:
            return self.model.covariates.table(docs, metadata, self.data)
        table = self.model.covariates.table(docs, None, earlier)
        return (
            table
            if metadata is None
            else table.join(metadata.drop(columns=list(table), errors="ignore"))
        )

    @cached_property
    def shares(self) -> Tensor:
        """(1, D, K)."""
        if self.own:
            return self.model.shares
        found = self.model.transform(self.corpus, **self._covariates)
        return found.reshape(1, *found.shape[-2:])

    def draws(self, count: int) -> Iterator[Tensor]:
        """Shares (D, K) from the model's own posterior."""
        model: Any = self.model
        if self.own and isinstance(model, Sampler):
            return (own[0] for own in model._draws(count, self.corpus))
        if self.own and model._remembered.documents is not None:
            found = model.draw_theta(num_draws=count)
        elif "prevalence" in self._covariates:
            raise ValueError(
                "The model was fitted on a matrix of covariates, which its own draws need and it "
                "does not hold for these documents. Use condition=True, or fit it with a formula."
            )
        elif isinstance(model, Sampler):
            found = model._redrawn(self.corpus, count, self._covariates)
        else:
            found = model.draw_theta(self.corpus, num_draws=count, **self._covariates)
        return iter(found.reshape(found.shape[-3:]))

    def conditioned(
        self, design: np.ndarray, clusters: np.ndarray | None, seeds: list[int],
        fits: tuple[Tensor, Tensor] | None = None, **options: Any,
    ) -> Conditioned:  # fmt: skip
        """A chain under the regression prior, with this fit's topics and shares or with `fits`."""
        tokens, device = self.tokens, self.model._working_device
        topics, shares = fits or (self.model._level_topics().detach(), self.shares)
        levels = np.zeros(len(tokens), np.int64)
        if topics.shape[1] > 1:
            read = fitted.training_levels if self.own else fitted.content_levels
            levels = read(self.model, self.corpus, tokens, {"data": self.data})
        parts = topics.to(device).float(), shares.to(device), levels, design, seeds
        return Conditioned(tokens, *parts, clusters=clusters, **options)

    def require_posterior(self) -> None:
        if not self.has_posterior:
            raise ValueError(
                f"{type(self.model).__name__} has no posterior over topic shares to draw from. "
                "Pass method='bootstrap'."
            )

    @property
    def _covariates(self) -> dict[str, Any]:
        """For other documents. Values that the fit took as a matrix are taken at their mean."""
        design = self.model.covariates.design
        if self.model.covariates == Covariates():
            return {}
        if design is None or design.formula is not None:
            return {"data": self.data}
        return {"data": self.data, "prevalence": np.tile(design.centre, (len(self.tokens), 1))}


def fixed_shares(shares: Any) -> np.ndarray:
    """A user's own (D, K), or draws (M, D, K) -> float64 (M, D, K)."""
    array = checks.array_of("model", shares)
    if array.ndim not in (2, 3) or array.dtype.kind not in "fiu" or not array.size:
        raise TypeError(
            "model must be a fitted topic model, shares (D, K) or draws of them (M, D, K); "
            f"got {checks.describe(shares)}."
        )
    array = array.astype(np.float64).reshape(-1, *array.shape[-2:])
    if len(rows := np.flatnonzero(~np.isfinite(array).all((0, 2)))):
        raise ValueError(f"The shares are missing or infinite in rows {checks.listing(rows)}.")
    return array
