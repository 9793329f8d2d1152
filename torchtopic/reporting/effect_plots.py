"""Plots of estimates and their intervals. Users' words and labels are drawn as plain text."""

import re
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from ..analysis.estimates import Estimates
from ..analysis.predicted import NUMBERS, Predicted
from ..analysis.sensitivity import Sensitivity
from ..data import checks
from .plots import BLUE, GREEN, GREY, ORANGE, PURPLE, label_rows, panels, topic_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

COLOURS = [BLUE, ORANGE, GREEN, PURPLE, "#E69F00", "#56B4E9", "#000000"]
MOST_PANELS = 100
CURVE_FROM = 5  # values of a number or date


def plot_estimates(estimates: Estimates, axes: Any, terms: Sequence[str] | None) -> np.ndarray:
    table, interval = estimates.to_frame(), f"{100 * estimates.level:g}% interval"
    if estimates.of == "top_words":
        parts = [
            (topic_label(t, estimates.names), own) for t, own in table.groupby("topic", sort=False)
        ]
    else:
        parts = _by_term(table, terms)
    axes = _row_panels(parts, axes, len(parts[0][1]))
    for ax, (title, own) in zip(axes, parts, strict=True):
        by_topic = estimates.of != "top_words"
        label_rows(
            ax, [topic_label(t, estimates.names) for t in own["topic"]] if by_topic else own["term"]
        )
        _intervals(ax, np.arange(len(own)), own, BLUE, own["reliable"].to_numpy(), "unreliable")
        label = f"Estimate and {interval}" if by_topic else "Share of refits that keep it"
        _finish(ax, title, label, estimates.of == "effect")
    return axes


def plot_sensitivity(result: Sensitivity, axes: Any, terms: Sequence[str] | None) -> np.ndarray:
    parts, sizes = _by_term(result.reference, terms), result.table["k"].unique()
    axes = _row_panels(parts, axes, 2 * len(parts[0][1]))
    for ax, (term, own) in zip(axes, parts, strict=True):
        rows, refits = np.arange(len(own)), result.table[result.table["term"] == term]
        label_rows(ax, [topic_label(topic, result.names) for topic in own["topic"]])
        _intervals(ax, rows - 0.3, own, "black", label="this model")
        for place, (size, colour) in enumerate(zip(sizes, cycle(COLOURS), strict=False)):
            fits = refits[refits["k"] == size]
            heights = np.resize(rows, len(fits)) - 0.3 + 0.6 * (place + 1) / len(sizes)
            found, survives = fits["found"].to_numpy(), fits["survives"].to_numpy()
            x = fits["estimate"].to_numpy()
            ax.plot(
                x[survives], heights[survives], "o", color=colour, markersize=3, label=f"K={size}"
            )
            ax.plot(x[found & ~survives], heights[found & ~survives], "x", color=colour)
        ax.plot([], [], "x", color=GREY, label="other verdict")
        _finish(ax, term, "Effect, in each refit that has the topic", True)
    return axes


def plot_predicted(result: Predicted, axes: Any) -> np.ndarray:
    from matplotlib.dates import ConciseDateFormatter

    table = result.table
    columns = [name for name in table.columns[1:] if name not in ("name", *NUMBERS)]
    along = [
        n for n in columns if table[n].dtype.kind in "iufM" and table[n].nunique() >= CURVE_FROM
    ]
    others = [name for name in columns if name not in along[:1]]
    topics = list(table.groupby("topic", sort=False))

    def groups(rows: "DataFrame") -> list[tuple[Any, "DataFrame", str]]:
        parts = rows.groupby(others, sort=False) if others else [((), rows)]
        return [
            (", ".join(f"{n} = {v}" for n, v in zip(others, key, strict=True)) or None, own, colour)
            for (key, own), colour in zip(parts, cycle(COLOURS), strict=False)
        ]

    if not along:
        parts = groups(table)
        axes = _row_panels(parts[:1], axes, len(topics) * max(1, 0.6 * len(parts)))
        label_rows(axes[0], [topic_label(topic, result.names) for topic, _ in topics])
        for place, (label, own, colour) in enumerate(parts):
            heights = np.arange(len(own)) + 0.6 * ((place + 0.5) / len(parts) - 0.5)
            _intervals(axes[0], heights, own, colour, label=label)
        _finish(axes[0], "", result.title, result.contrast is not None)
        return axes
    axes = panels(_counted(len(topics), "topics="), axes, (3.2, 2.3))
    for ax, (topic, rows) in zip(axes, topics, strict=True):
        for label, own, colour in groups(rows.sort_values(along[0], kind="stable")):
            ax.plot(
                own[along[0]], own["estimate"], color=colour, label=label if ax is axes[0] else None
            )
            ax.fill_between(
                own[along[0]], own["lower"], own["upper"], color=colour, alpha=0.2, lw=0
            )
        if result.contrast is not None:
            ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set_ylabel(result.title, parse_math=False, fontsize="small")
        ax.tick_params(labelsize="small")
        if table[along[0]].dtype.kind == "M":
            ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
        _finish(ax, topic_label(topic, result.names), along[0], False)
    return axes


def _by_term(table: "DataFrame", terms: Sequence[str] | None) -> list[tuple[str, "DataFrame"]]:
    known = list(table["term"].unique())
    slopes = [term for term in known if term != "intercept"] or known
    # One column of a spline means nothing alone.
    chosen = [term for term in slopes if not re.search(r"\b(s|bs|ns)\(.*\)\[", term)] or slopes
    if terms is not None:
        chosen = [
            checks.one_of("Each of terms", t, known)
            for t in checks.sequence("terms", terms, "names")
        ]
    if not chosen:
        raise ValueError(f"terms is empty. Name some of {checks.listing(known)}.")
    return [(term, table[table["term"] == term]) for term in chosen]


def _counted(count: int, argument: str) -> int:
    if not 0 < count <= MOST_PANELS:
        raise ValueError(
            f"A plot has from 1 to {MOST_PANELS} panels; got {count}. Pass {argument}."
        )
    return count


def _row_panels(parts: list[Any], axes: Any, rows: float) -> np.ndarray:
    return panels(_counted(len(parts), "terms= or topics="), axes, (6.5, 1.3 + 0.22 * rows))


def _intervals(
    ax: "Axes", heights: np.ndarray, rows: "DataFrame", colour: str, solid: Any = None,
    hollow_label: str | None = None, label: str | None = None,
) -> None:  # fmt: skip
    solid, x = np.ones(len(rows), bool) if solid is None else solid, rows["estimate"].to_numpy()
    ax.hlines(heights[solid], rows["lower"][solid], rows["upper"][solid], color=colour)
    ax.plot(x[solid], heights[solid], "o", color=colour, markersize=4, label=label)
    if not solid.all():
        ax.plot(x[~solid], heights[~solid], "o", color=GREY, fillstyle="none", label=hollow_label)


def _finish(ax: "Axes", title: str, label: str, zero: bool) -> None:
    if zero:
        ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.set_title(title, parse_math=False, fontsize="medium")
    ax.set_xlabel(label, parse_math=False)
    if ax.get_legend_handles_labels()[0]:
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        rows = ax.yaxis_inverted()  # they leave no empty corner
        for text in ax.legend(fontsize="small", **(beside if rows else {})).get_texts():
            text.set_parse_math(False)
