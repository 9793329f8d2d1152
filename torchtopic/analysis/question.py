"""What is regressed on what: a user's arguments, checked and in numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data import checks, variables
from ..data.design import Design
from ..inference.regression import LINKS, Pooled, Regression

OPTIONS = ("cluster", "weights", "link", "topics")  # of `Question.of`, which users pass on


@dataclass(frozen=True)
class Question:
    """Regressions of topics' shares, or of sums of them.

    Attributes
    ----------
    standard : float64 (D, 1 + P)
        The whitened design after its intercept. Coefficients are on it until `design.in_units`.
    used : bool (D,)
    weights, clusters : float64 (D,), and int64 (D,) or None
    outcomes : list of R lists of topics
    contrasts : (Q, 1 + P), optional
        What to report of the coefficients, in place of each in its column's units.
    """

    design: Design
    standard: np.ndarray
    used: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray | None
    outcomes: list[list[int]]
    link: str
    robust: bool
    contrasts: np.ndarray | None = None

    @staticmethod
    def of(
        used: np.ndarray, size: int, table: Any, covariates: Any, *, robust: bool,
        cluster: Any = None, weights: Any = None, link: str = "identity", topics: Any = None,
    ) -> "Question":  # fmt: skip
        link, outcomes = checks.one_of("link", link, LINKS), _outcomes(topics, size)
        by_row = np.ones(len(used)) if weights is None else _weights(weights, table, used)
        used = used & (by_row > 0)
        name = "formula" if isinstance(covariates, str) else "X"
        if covariates is None:
            covariates = np.zeros((len(used), 0))
        if name == "formula" and table is None:
            raise ValueError("formula needs metadata. Pass data=, or a corpus that has it.")
        design = Design.learn(name, covariates, table, used)
        columns = design.standard(table if name == "formula" else covariates, used)
        if used.sum() <= 1 + columns.shape[1]:
            raise ValueError(
                f"{1 + columns.shape[1]} coefficients need more than the {used.sum()} documents "
                "that have tokens, or their errors are unknown. Use fewer terms."
            )
        standard = np.column_stack([np.ones(len(used)), columns])
        clusters = None if cluster is None else _clusters(cluster, table, used)
        return Question(design, standard, used, by_row, clusters, outcomes, link, robust)

    @property
    def terms(self) -> list[str]:
        own = ["intercept", *self.design.names]
        return own if self.contrasts is None else list(map(str, range(len(self.contrasts))))

    @property
    def reported(self) -> np.ndarray:
        """A row (1 + P,) for each of `terms`, to multiply the coefficients by."""
        return self.design.in_units if self.contrasts is None else self.contrasts

    @property
    def labels(self) -> list[int | str]:
        """A topic's number, or for a sum such as "1+2"."""
        return [own[0] if len(own) == 1 else "+".join(map(str, own)) for own in self.outcomes]

    def regression(self, device: torch.device, times: np.ndarray | None = None) -> Regression:
        """Over the used rows, each counted `times` (D,)."""

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array[self.used]).to(device)

        weights = self.weights / self.weights[self.used].mean() * (1 if times is None else times)
        clusters = None if self.clusters is None else tensor(self.clusters)
        groups = 0 if self.clusters is None else int(self.clusters.max()) + 1
        return Regression(
            tensor(self.standard),
            tensor(weights),
            clusters,
            groups,
            self.link,
            self.robust,
            bool(np.ptp(self.weights[self.used])),
        )

    def responses(self, shares: Tensor) -> Tensor:
        """(D, K) -> the used rows' outcomes (D', R)."""
        rows = shares if self.used.all() else shares[torch.from_numpy(np.flatnonzero(self.used))]
        if self.outcomes == [[topic] for topic in range(shares.shape[1])]:
            return rows
        return torch.stack([rows[:, own].double().sum(1) for own in self.outcomes], 1)

    def pooled(self, draws: Iterable[Tensor], device: torch.device) -> Pooled:
        responses = (self.responses(shares.to(device)) for shares in draws)
        return self.regression(device).pooled(responses, len(self.outcomes))


def _outcomes(topics: Any, size: int) -> list[list[int]]:
    if topics is None:
        return [[topic] for topic in range(size)]
    listed = checks.sequence("topics", topics, "topics, or of lists of topics to sum")
    found = [
        [checks.whole_number("Each of topics", k, 0, size - 1) for k in own]
        for own in (item if checks.is_sequence(item) else [item] for item in listed)
    ]
    if not found or not all(0 < len(set(own)) == len(own) for own in found):
        raise ValueError(f"topics must name one or more, none twice within a sum; got {listed}.")
    return found


def _weights(given: Any, table: Any, used: np.ndarray) -> np.ndarray:
    import pandas as pd

    values = pd.to_numeric(variables.column_of("weights", given, table, len(used)), errors="coerce")
    weights = values.to_numpy(float, na_value=np.nan)
    if len(rows := np.flatnonzero(used & ~(np.isfinite(weights) & (weights >= 0)))):
        raise ValueError(
            f"weights must be finite and 0 or more, but rows {checks.listing(rows)} are not."
        )
    if not weights[used].any():
        raise ValueError("weights are all 0. Give some documents a positive one.")
    return np.where(used, weights, 0)


def _clusters(given: Any, table: Any, used: np.ndarray) -> np.ndarray:
    values = variables.column_of("cluster", given, table, len(used))
    numbers = np.zeros(len(used), np.int64)
    blank = values.astype(str).str.strip().eq("").to_numpy(bool, na_value=True)
    variables.refuse_gaps("cluster", used & (values.isna().to_numpy() | blank))
    numbers[used] = values[used].factorize()[0]
    if not numbers.any():
        raise ValueError("cluster must have two or more different values; it has one.")
    return numbers
