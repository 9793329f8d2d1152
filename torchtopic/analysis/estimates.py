"""Estimates with their errors and intervals: a row for each topic."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..models.tables import with_names
from .fitted import Tabular

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class TopicEstimate:
    """One topic's numbers. Each array has one for each of `feature_names`.

    The two measures of alignment are the bootstrap's, and NaN otherwise.
    """

    topic: int | str
    feature_names: list[str]
    coef: np.ndarray
    se: np.ndarray
    ci_low: np.ndarray
    ci_high: np.ndarray
    pvalue: np.ndarray
    reliable: bool = True
    alignment_quality: float = np.nan
    alignment_margin: float = np.nan

    @property
    def words(self) -> list[tuple[str, float, float, float]]:
        """For `of="top_words"`: each word, the share of refits that kept it, and its interval."""
        numbers = (values.tolist() for values in (self.coef, self.ci_low, self.ci_high))
        return list(zip(self.feature_names, *numbers, strict=True))

    def as_dict(self) -> dict[str, Any]:
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in asdict(self).items()}


@dataclass(eq=False, repr=False)
class Estimates(Tabular, Sequence[TopicEstimate]):
    """What `standard_errors` and `estimate_effect` return. `names` label the topics in a plot."""

    of: str
    method: str
    level: float
    rows: list[TopicEstimate]
    names: dict[Any, str] = field(default_factory=dict)
    topic_names: list[str] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]

    def to_frame(self) -> "DataFrame":
        """A row for each topic and term."""
        import pandas as pd

        terms = [len(row.feature_names) for row in self]

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(row, name) for row in self])

        def repeated(name: str) -> list[Any]:
            return [
                getattr(row, name) for row, n in zip(self, terms, strict=True) for _ in range(n)
            ]

        own = {"term": "feature_names", "estimate": "coef", "std_error": "se"}
        own |= {"lower": "ci_low", "upper": "ci_high", "p_value": "pvalue"}
        whole = [
            "reliable",
            *["alignment_quality", "alignment_margin"] * (self.method == "bootstrap"),
        ]
        table = pd.DataFrame(
            {"topic": repeated("topic")}
            | {column: joined(name) for column, name in own.items()}
            | {name: repeated(name) for name in whole}
        )
        return with_names(table, self.topic_names)

    def plot(self, axes: Any = None, *, terms: Sequence[str] | None = None) -> Any:
        """Intervals by topic, in a panel for each term. Returns the axes."""
        from ..reporting.effect_plots import plot_estimates

        return plot_estimates(self, axes, terms)

    def __repr__(self) -> str:
        table = self.to_frame().to_string(index=False, max_rows=60, float_format="{:.4g}".format)
        return f"{self.of} by {self.method}, with {100 * self.level:g}% intervals\n{table}"


def intervals(estimate: np.ndarray, error: np.ndarray, freedom: Any, level: float) -> list[Any]:
    """Student's lower and upper ends, and the two-sided p-value."""
    from scipy.special import stdtr, stdtrit

    half = stdtrit(freedom, (1 + level) / 2) * error
    with np.errstate(divide="ignore", invalid="ignore"):
        return [estimate - half, estimate + half, 2 * stdtr(freedom, -np.abs(estimate / error))]


def wilson(share: np.ndarray, count: int, level: float) -> list[np.ndarray]:
    """The interval for a share of `count` trials, which keeps a width at 0 and 1."""
    from scipy.special import ndtri

    extra = ndtri((1 + level) / 2) ** 2 / count
    half = np.sqrt(extra * share * (1 - share) + extra**2 / 4)
    return [((share + extra / 2 + sign * half) / (1 + extra)).clip(0, 1) for sign in (-1, 1)]
