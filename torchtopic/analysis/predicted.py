"""Expected topic shares at chosen values of the covariates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import checks, variables
from ..data.design import Design
from ..inference.schedule import DRAWS
from ..models import TopicModel
from ..models.tables import with_names
from .bootstrap import bootstrap
from .effects import (
    RESAMPLES,
    composition,
    covariates_of,
    level_of,
    refits_of,
    topic_labels,
)
from .estimates import intervals
from .fitted import Rows
from .question import OPTIONS, Question
from .subject import Subject

if TYPE_CHECKING:
    from pandas import DataFrame

POINTS, MOST_POINTS = 50, 10_000
NUMBERS = ["estimate", "std_error", "lower", "upper", "p_value"]


@dataclass(eq=False, repr=False)
class Predicted(Rows):
    """A row for each topic and combination of the values in `at`."""

    table: "DataFrame"
    at: dict[str, list[Any]]
    contrast: str | None
    level: float
    names: dict[Any, str]

    def to_frame(self) -> "DataFrame":
        return self.table.copy()

    def plot(self, axes: Any = None) -> Any:
        """Curves along a covariate in a panel for each topic, or else intervals by topic."""
        from ..reporting.effect_plots import plot_predicted

        return plot_predicted(self, axes)

    @property
    def title(self) -> str:
        if self.contrast is None:
            return "Expected share"
        return f"Difference in share from {self.contrast} = {self.at[self.contrast][0]}"

    def __repr__(self) -> str:
        table = self.table.to_string(index=False, max_rows=60, float_format="{:.4g}".format)
        return f"{self.title}, with {100 * self.level:g}% intervals\n{table}"


def predicted_prevalence(
    model: TopicModel,
    corpus: Any = None,
    *,
    at: Mapping[str, Any],
    formula: str | None = None,
    data: Any = None,
    contrast: str | None = None,
    level: float = 0.95,
    condition: bool = True,
    method: str = "composition",
    nsims: int = DRAWS,
    n_boot: int = RESAMPLES,
    seed: int = 0,
    progress: bool | None = None,
    **options: Any,
) -> Predicted:
    """Each topic's mean share had every document these values, its other covariates unchanged.

    Parameters
    ----------
    at : dict from a column of the formula to its values
        All combinations are taken. None stands for every level, or for 50 points over the range.
    contrast : one of those columns, optional
        Give differences from its first value.
    **options
        `cluster`, `weights`, `link` and `topics`. These and the rest are `standard_errors`'s.
    """
    subject, level = Subject.of(model, corpus, data, "predicted_prevalence"), level_of(level)
    if not isinstance(formula := covariates_of(subject, formula, None), str):
        raise ValueError("predicted_prevalence needs a formula, to know what `at` sets.")
    condition, seed = checks.flag("condition", condition), checks.whole_number("seed", seed, 0)
    checks.keywords("predicted_prevalence", options, OPTIONS)
    question = Question.of(
        subject.used, model.num_topics, subject.table, formula, robust=condition, **options
    )
    design, table = question.design, subject.table[question.used]
    values = _values(at, design, table)
    if contrast is not None:
        contrast = variables.find_column("contrast", contrast, list(values))
        if len(values[contrast]) < 2:
            raise ValueError(f"contrast={contrast!r} needs two or more of its values in at.")
    points = [dict(zip(values, point, strict=True)) for point in product(*values.values())]
    others, shares = _backgrounds(design, table, question.weights[question.used], values)
    for column, own in values.items():  # before the slow part
        design.columns(others.iloc[[0] * len(own)].assign(**{column: own}))
        seen = table[variables.find_column("at", column, list(table))]
        if column not in design.levels and seen.dtype.kind in "iuf":
            low, high = seen.min(), seen.max()
            if far := [value for value in own if not low <= float(value) <= high]:
                checks.warn(
                    f"at has {checks.listing(far)} for {column!r}, which runs from {low:g} to "
                    f"{high:g}. Those predictions are extrapolated, and need not be shares."
                )

    count, resampled = refits_of(method, n_boot), method == "bootstrap"
    if resampled and question.link != "identity":
        raise ValueError("The bootstrap predicts under link='identity' alone. Leave link out.")
    if resampled:  # the identity link's rows need no coefficients
        centre = np.zeros((1, question.standard.shape[1]))
    else:
        centre = (pooled := composition(subject, question, nsims, condition, seed)).draws.mean(0)
    means = [_mean_at(point, question, others, shares, centre) for point in points]
    rows, offsets = (np.stack(part, 1) for part in zip(*means, strict=True))
    if contrast is not None:
        first = [points.index({**point, contrast: values[contrast][0]}) for point in points]
        kept = np.flatnonzero(first != np.arange(len(points)))
        rows, offsets = ((own - own[:, first])[:, kept] for own in (rows, offsets))
        points = [points[place] for place in kept]
    if resampled:
        asked = replace(question, contrasts=rows[0])
        found = bootstrap(
            subject, asked, "effect", count, 10, level, condition, None, seed, progress
        )
        numbers = [
            np.stack([getattr(row, name) for row in found])
            for name in ("coef", "se", "ci_low", "ci_high", "pvalue")
        ]
    else:
        estimate, error, freedom = pooled.contrasts(rows)
        numbers = [estimate + offsets, error, *intervals(estimate + offsets, error, freedom, level)]
    return Predicted(
        with_names(_table(question, points, numbers, contrast), model.topic_names),
        values,
        contrast,
        level,
        topic_labels(model),
    )


def _values(at: Any, design: Design, table: "DataFrame") -> dict[str, list[Any]]:
    if not isinstance(at, Mapping) or not at:
        raise TypeError(f"at must be like {{'party': ['a', 'b']}}; got {checks.describe(at)}.")
    found = {}
    for name, given in at.items():
        column = variables.find_column("at", name, design.variables)
        if given is not None:
            listed = variables.values_of("at", given) if checks.is_sequence(given) else [given]
            found[column] = list(dict.fromkeys(listed))
        elif column in design.levels:
            found[column] = design.levels[column]
        else:
            found[column] = _range_of(table[variables.find_column("at", column, list(table))])
    if not 0 < np.prod([float(len(own)) for own in found.values()]) <= MOST_POINTS:
        raise ValueError(f"at must make from 1 to {MOST_POINTS:,} combinations of values.")
    return found


def _range_of(seen: Any) -> list[Any]:
    """A column's distinct numbers or dates, or if they are many, even steps between its ends."""
    import pandas as pd

    if (seen := seen.infer_objects()).dtype.kind not in "biufM":
        seen = pd.to_datetime(seen.dt.start_time if hasattr(seen, "dt") else seen, format="ISO8601")
    spread = pd.date_range if seen.dtype.kind == "M" else np.linspace
    few = seen.drop_duplicates().sort_values()
    return list(few if len(few) <= POINTS else spread(seen.min(), seen.max(), POINTS))


def _backgrounds(
    design: Design, table: Any, weights: np.ndarray, fixed: Any
) -> tuple[Any, np.ndarray]:
    """A row for each combination of the other covariates that occurs, and its share (U,)."""
    names = variables.find_columns("formula", design.variables, table)
    table = table[names].set_axis(design.variables, axis=1)
    free = [column for column in design.variables if column not in fixed]
    groups = (
        table.groupby(free, sort=False, observed=True).ngroup()
        if free
        else np.zeros(len(table), int)
    )
    first = np.unique(groups, return_index=True)[1]
    return table.iloc[first], np.bincount(groups, weights) / weights.sum()


def _mean_at(
    point: dict[str, Any], question: Question, others: Any, shares: np.ndarray, centre: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean share as rows (R, 1 + P) times the coefficients plus offsets (R,).

    That is exact for the identity link, and for the logit its tangent at their mean, `centre`.
    """
    x = np.column_stack([np.ones(len(others)), question.design.standard(others.assign(**point))])
    if question.link == "identity":
        return np.tile(shares @ x, (len(centre), 1)), np.zeros(len(centre))
    mean = (1 + np.tanh(centre @ x.T / 2)) / 2
    rows = (mean * (1 - mean) * shares) @ x
    return rows, mean @ shares - (rows * centre).sum(1)


def _table(question: Question, points: list[Any], numbers: list[Any], contrast: Any) -> "DataFrame":
    import pandas as pd

    grid = pd.DataFrame(points * len(question.labels))
    grid = grid.rename(
        columns=lambda name: f"at_{name}" if name in ("topic", "name", *NUMBERS) else name
    )
    grid.insert(0, "topic", [label for label in question.labels for _ in points])
    table = grid.assign(**{name: own.ravel() for name, own in zip(NUMBERS, numbers, strict=True)})
    return table if contrast is not None else table.drop(columns="p_value")
