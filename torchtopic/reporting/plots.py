"""Plots of results. Each takes and returns matplotlib axes, which are imported on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from ..analysis import rules
from ..analysis.k_table import LIKELIHOODS, KTable
from ..analysis.search_result import DIRECTIONS, Search
from ..analysis.selection import Runs
from ..data import checks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PURPLE, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#777777"
MARKS = {"best": ("o", ORANGE, 9), "1se": ("s", GREEN, 13), "elbow": ("D", PURPLE, 16)}

_detached = ContextVar("detached", default=False)


def plot_search(search: Search, axes: Any = None) -> np.ndarray:
    """A panel for each metric by K, with one standard error over the seeds and each rule's pick."""
    curves = {name: own for name, own in search.curves().items() if name != "dispersion_pvalue"}
    axes, picks = panels(len(curves), axes), search.picks()
    for ax, (name, scores) in zip(axes, curves.items(), strict=True):
        means, errors = scores.mean(1), np.nan_to_num(rules.standard_error(scores))
        _curve(ax, name, DIRECTIONS.get(name), search.ks, means, errors)
        ax.set_xlabel(search.over)
        for pick in picks[picks["metric"] == name].itertuples():
            _mark(ax, pick.rule, pick.k, means[search.ks.index(pick.k)])
        if name == "dispersion":
            ax.axhline(1, color=GREY, linestyle=":", label="no misfit")
        if ax.get_legend_handles_labels()[0]:
            ax.legend(fontsize="small", markerscale=0.6)
    return axes


def plot_k_table(table: KTable, axes: Any = None) -> np.ndarray:
    """A panel for each supported metric by K, with its best."""
    if not (curves := table.curves()):
        raise ValueError("There is no aggregate score to plot. Use level='aggregate' or 'all'.")
    axes, best = panels(len(curves), axes), table.best()
    for ax, (name, curve) in zip(axes, curves.items(), strict=True):
        _curve(ax, name, -1 if name in LIKELIHOODS else 1, list(curve.index), curve, None)
        _mark(ax, "best", best[name], curve[best[name]])
        ax.legend(fontsize="small", markerscale=0.6)
    return axes


def plot_models(result: Runs, *, ax: "Axes | None" = None, label_runs: bool = True) -> "Axes":
    """`select_model`'s runs by coherence and exclusivity. The upper right is better."""
    if not isinstance(result, Runs):
        raise TypeError(f"result must come from select_model; got {checks.describe(result)}.")
    checks.flag("label_runs", label_runs)
    axis = panels(1, ax, (5.5, 4))[0]
    points = np.column_stack([result.coherence, result.exclusivity])
    gaps = points - points[:, None]
    beaten = np.any((gaps.min(2) >= 0) & (gaps.max(2) > 0), axis=1)
    axis.scatter(*points[~beaten].T, color=ORANGE, marker="D", label="not beaten on both")
    axis.scatter(*points[beaten].T, color=BLUE)
    for run, point in enumerate(points if label_runs else []):
        axis.annotate(str(run), point, xytext=(4, 4), textcoords="offset points", fontsize="small")
    axis.set(xlabel="Coherence (UMass)", ylabel="Exclusivity")
    axis.set_title(f"Runs at K={result.models[0].num_topics}")
    axis.margins(0.1)
    axis.legend(fontsize="small")
    return axis


@contextmanager
def detached() -> Iterator[None]:
    """New figures stay out of pyplot, so that none opens a window or shows in a notebook."""
    token = _detached.set(True)
    try:
        yield
    finally:
        _detached.reset(token)


def topic_label(topic: Any, names: dict[Any, str]) -> str:
    return f"{topic}: {names[topic][:36]}" if names.get(topic) else str(topic)


def label_rows(ax: "Axes", labels: Any, striped: bool = True) -> None:
    ax.set_yticks(range(len(labels)), list(labels), parse_math=False, fontsize="small")
    ax.set_ylim(max(1, len(labels)) - 0.5, -0.5)
    for row in range(0, len(labels) * striped, 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#F2F2F2", linewidth=0, zorder=-1)


def panels(count: int, axes: Any, size: tuple[float, float] = (3.7, 2.8)) -> np.ndarray:
    """`count` axes, flat: the user's, or those of a new figure with panels of `size` inches."""
    if axes is not None:
        if not all(hasattr(own, "set_xlabel") for own in np.ravel(axes)):
            raise TypeError(
                f"A plot draws on Matplotlib axes; got {checks.describe(axes)}. Pass other "
                "arguments by name."
            )
        if len(flat := np.ravel(axes)) < count:
            raise ValueError(f"The plot has {count} panels, but {len(flat)} axes were given.")
        return flat[:count]
    from matplotlib import pyplot
    from matplotlib.figure import Figure

    columns = min(int(np.ceil(np.sqrt(count))), 4 if count <= 24 else 6) if count > 3 else count
    rows = -(-count // columns)
    make = Figure if _detached.get() else pyplot.figure
    figure = make(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    flat = np.array([figure.add_subplot(rows, columns, place + 1) for place in range(count)])
    for ax in flat:
        ax.spines[["top", "right"]].set_visible(False)
    return flat


def _curve(ax: "Axes", name: str, sign: int | None, ks: list[int], means: Any, errors: Any) -> None:
    ax.errorbar(ks, means, errors, color=BLUE, marker="o", markersize=3, capsize=3)
    better = {1: " (higher is better)", -1: " (lower is better)", None: ""}[sign]
    ax.set_title(name + better, fontsize="medium")
    ax.set_xlabel("Topics (K)")
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.locator_params(axis="x", integer=True)
    ax.margins(0.1)


def _mark(ax: "Axes", rule: str, size: int, value: float) -> None:
    marker, colour, width = MARKS[rule]
    style: dict[str, Any] = {"markersize": width, "fillstyle": "none", "markeredgewidth": 1.5}
    ax.plot(size, value, marker, color=colour, label=f"{rule}: K={size}", **style)
