"""What `search_k` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import checks
from . import rules
from .fitted import Tabular
from .lineage import Topics, lineage

if TYPE_CHECKING:
    from pandas import DataFrame

HELD_OUT = ("heldout_loglik", "perplexity")
# 1 where higher is better. Dispersion is a diagnostic, and picks nothing.
DIRECTIONS = {
    **dict.fromkeys(["heldout_loglik", "coherence", "exclusivity", "frontier"], 1),
    **dict.fromkeys(["deveaud", "griffiths", "diversity", "stability", "dbcv", "disco"], 1),
    **dict.fromkeys(["perplexity", "reconstruction_error", "bic", "cao_juan", "arun"], -1),
}


@dataclass(eq=False, repr=False)
class Search(Tabular, Sequence[dict[str, Any]]):
    """A row for each K: `k`, each metric's mean over the seeds, and its `<metric>_se`.

    Attributes
    ----------
    ks, seeds : list of int
        The K that were fitted, ascending, and the seeds of each.
    scores : dict from a metric to float64 (len(ks), len(seeds))
    failures : dict from a K that is left out to the reason
    """

    ks: list[int]
    seeds: list[int]
    scores: dict[str, np.ndarray]
    coherence_metric: str
    failures: dict[int, str]
    _topics: list[Topics]  # of the first seed
    _held_out: tuple[np.ndarray, np.ndarray] | None  # log-likelihoods (grid, S, D), tokens (D,)
    over: str = "Topics (K)"  # what `ks` are, for a plot

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        columns: dict[str, Any] = {"k": self.ks}
        for name, values in self.scores.items():
            columns[name] = values.mean(1).tolist()
            columns[f"{name}_se"] = rules.standard_error(values).tolist()
        columns["coherence_metric"] = [self.coherence_metric] * len(self)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def __len__(self) -> int:
        return len(self.ks)

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def best_k(self, metric: str | None = None, rule: str = "best") -> int:
        """The K that `metric` prefers: by default the held-out score, or else "frontier".

        Parameters
        ----------
        rule : "best", "1se" or "elbow"
            The optimum, the smallest K within a standard error of it, or the knee of the curve.
        """
        metric = self._default_metric if metric is None else metric
        size = self._pick(metric, rule)
        if len(self) > 1 and size in (self.ks[0], self.ks[-1]):
            end = "smallest" if size == self.ks[0] else "largest"
            checks.warn(
                f"{metric} picks K={size}, the {end} that was searched, so it may only be rising "
                "or falling with K. Widen the grid, or weigh it against another metric or rule."
            )
        return size

    def picks(self) -> "DataFrame":
        """The K that each metric gives under each rule that applies to it."""
        import pandas as pd

        rows = [
            (metric, rule, self._pick(metric, rule))
            for metric in self._metrics
            for rule in rules.RULES
            if not self._obstacle(metric, rule)
        ]
        return pd.DataFrame(rows, columns=["metric", "rule", "k"])

    def lineage(self) -> "DataFrame":
        """How the first seed's topics split and merge from each K to the next."""
        return lineage(self._topics)

    def to_frame(self) -> "DataFrame":
        import pandas as pd

        return pd.DataFrame(self._rows)

    def plot(self, axes: Any = None) -> Any:
        """A panel for each metric, with standard errors and each rule's pick. Returns the axes."""
        from ..reporting.plots import plot_search

        return plot_search(self, axes)

    def curves(self) -> dict[str, np.ndarray]:
        """`scores`, with the frontier."""
        both = self.scores["coherence"], self.scores["exclusivity"]
        return {**self.scores, "frontier": rules.frontier(*both)}

    def __repr__(self) -> str:
        import pandas as pd

        shown = {"k": self.ks} | {
            name: [_with_error(row[name], row[f"{name}_se"]) for row in self]
            for name in self.scores
            if name != "dispersion_pvalue"
        }
        lines = [f"Search with {len(self.seeds)} seed{'s' * (len(self.seeds) > 1)} for each K"]
        lines.append(pd.DataFrame(shown).to_string(index=False))
        picks = self.picks()
        for metric, own in picks[picks.metric.isin([*HELD_OUT, "frontier"])].groupby("metric"):
            ends = (self.ks[0], self.ks[-1]) if len(self) > 1 else ()
            said = (
                f"{p.rule} K={p.k}" + " (at the grid's end)" * (p.k in ends)
                for p in own.itertuples()
            )
            lines.append(f"{metric}: {', '.join(said)}")
        return "\n".join(lines + [f"K={k} failed: {why}" for k, why in self.failures.items()])

    @property
    def _metrics(self) -> list[str]:
        return [name for name in self.curves() if name in DIRECTIONS]

    @property
    def _default_metric(self) -> str:
        return next((name for name in HELD_OUT if name in self.scores), "frontier")

    def _obstacle(self, metric: str, rule: str) -> str | None:
        if not np.isfinite(self.curves()[metric]).all(1).any():
            return f"{metric} is not defined at any K searched. Choose another metric."
        if rule == "elbow" and metric == "frontier":
            return "The frontier is already a knee. Use rule='best' or '1se'."
        if rule == "elbow" and np.isfinite(self.scores[metric]).all(1).sum() < 3:
            return "An elbow needs three or more K. Search a longer grid."
        if rule == "1se" and len(self.seeds) < 2 and metric not in HELD_OUT:
            return f"rule='1se' needs a standard error of {metric}. Search with num_seeds=4."
        return None

    def _pick(self, metric: str, rule: str) -> int:
        checks.one_of("metric", metric, self._metrics), checks.one_of("rule", rule, rules.RULES)
        if obstacle := self._obstacle(metric, rule):
            raise ValueError(obstacle)
        scores = DIRECTIONS[metric] * self.curves()[metric]
        known = np.isfinite(scores).all(1)
        grid, scores = np.array(self.ks)[known], scores[known]
        place = rules.elbow(grid, scores) if rule == "elbow" else rules.best(scores)
        if rule == "1se" and metric in HELD_OUT and self._held_out is not None:
            by_document, tokens = self._held_out
            place = rules.within_one_paired_error(by_document[known], tokens, place)
        elif rule == "1se":
            place = rules.within_one_error(scores)
        return int(grid[place])


def _with_error(value: float, error: float) -> str:
    """To the decimal place of the error's leading digit."""
    if not error > 0:
        return f"{value:.4g}"
    places = int(np.clip(-np.floor(np.log10(error)), 0, 6))
    return f"{value:.{places}f} ± {error:.{places}f}"
