"""Plots of one fit's topics. Each takes and returns axes, and keeps the model's topic numbers."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..analysis import fitted
from ..analysis.effects import topic_labels
from ..analysis.scores import quality_frontier
from ..data import checks
from ..embedding.merging import linkage
from ..metrics.layout import correlations, topic_map
from ..models import TopicModel
from ..models.clustered import Clustered
from .plots import BLUE, GREY, ORANGE, label_rows, panels, topic_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TOPICS = 100  # that a plot shows unasked: the largest


def plot_topics(model: TopicModel, ax: Any = None, *, n: int = 5, topics: Any = None) -> "Axes":
    """Each topic's mean share, largest first, with its top n words."""
    shown, sizes = chosen(model, topics)
    words, names = model._top_words(n, "probability")[0], model._given_names()
    ax = panels(1, ax, (7.5, 0.8 + 0.21 * len(shown)))[0]
    ax.barh(range(len(shown)), sizes[shown], 0.7, color=BLUE)
    for row, topic in enumerate(shown):
        at = {"xy": (max(0, sizes[topic]), row), "xytext": (4, 0), "textcoords": "offset points"}
        ax.annotate(
            ", ".join(words[topic])[:64], **at, va="center", fontsize="small", parse_math=False
        ).set_in_layout(False)
    label_rows(ax, [topic_label(k, names) for k in shown], striped=False)
    top = sizes[shown].max()
    ax.set_xlim(min(0, sizes[shown].min()), top * 2.6)
    ax.set_xticks([own for own in ax.get_xticks() if 0 <= own <= top * 1.25] or [0])
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set_xlabel("Mean share of a document" + _of(shown, model), loc="left")
    ax.set_ylabel("Topic")
    return ax


def plot_words(
    model: TopicModel, axes: Any = None, *, n: int = 8, topics: Any = None
) -> np.ndarray:
    """A panel of the top n words' weights for each of `topics`; by default the 12 largest."""
    shown = chosen(model, topics, 12)[0]
    top, weights = fitted.top_numbers(model, n)[0], model._word_weights()[0].cpu().numpy()
    axes, names = panels(len(shown), axes, (2.8, 1.0 + 0.2 * n)), model._given_names()
    for ax, topic in zip(axes, shown, strict=True):
        words = top[topic][top[topic] >= 0]
        ax.barh(range(len(words)), weights[topic, words], 0.7, color=BLUE)
        label_rows(ax, [model._vocabulary[word][:24] for word in words], striped=False)
        ax.set_title(
            f"Topic {topic_label(topic, names)}"[:30],
            fontsize="medium",
            loc="left",
            parse_math=False,
        )
        ax.locator_params(axis="x", nbins=3)
        ax.tick_params(axis="x", labelsize="small")
        ax.set_xlabel("Weight in the topic", fontsize="small")
    return axes


def plot_map(model: TopicModel, ax: Any = None, *, topics: Any = None) -> "Axes":
    """Topics with like words lie near each other, and a circle's area is the topic's share."""
    shown, sizes = chosen(model, topics)
    points, area = topic_map(model._word_weights()[0].cpu()[shown]), np.abs(sizes[shown])
    ax = panels(1, ax, (6.5, 6) if len(shown) > 30 else (5, 4.5))[0]
    ax.scatter(*points.T, s=11_000 * area / area.sum(), color=BLUE, alpha=0.25, edgecolors=BLUE)
    for topic, point in zip(shown, points, strict=True):
        ax.text(*point, str(topic), ha="center", va="center", fontsize=7 if len(shown) > 30 else 10)
    ax.set(xticks=[], yticks=[], xlim=(-1.25, 1.25), ylim=(-1.25, 1.25), aspect="equal")
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.set_xlabel("Nearer topics share more words" + _of(shown, model))
    return ax


def plot_quality(
    model: TopicModel, ax: Any = None, *, corpus: Any = None, topics: Any = None
) -> "Axes":
    """Each topic's coherence against its exclusivity. Weak topics lie to the lower left."""
    shown = chosen(model, topics)[0]
    table = quality_frontier(model, corpus=corpus).iloc[shown].dropna()
    ax = panels(1, ax, (8, 6.5) if len(shown) > 30 else (5.5, 4))[0]
    ax.scatter(table["coherence"], table["exclusivity"], s=14, color=BLUE)
    names = model._given_names() if len(shown) <= 12 else {}
    points = table[["coherence", "exclusivity"]].to_numpy()
    for topic, point, (x, y) in zip(table["topic"], points, _clear_sides(points), strict=True):
        ax.annotate(
            topic_label(topic, names), point, (2.5 * x, 2.5 * y), textcoords="offset points",
            ha=["right", "center", "left"][x + 1], va=["top", "center", "bottom"][y + 1],
            fontsize=6.5 if len(shown) > 30 else 9, parse_math=False,
        )  # fmt: skip
    ax.margins(0.1)
    ax.locator_params(nbins=5)
    ax.set(xlabel="Coherence (UMass)" + _of(shown, model), ylabel="Exclusivity")
    return ax


def plot_correlations(model: TopicModel, ax: Any = None, *, topics: Any = None) -> "Axes":
    """How the topics' shares go together across documents, with like topics side by side."""
    from matplotlib.colors import LinearSegmentedColormap
    from scipy.cluster.hierarchy import leaves_list

    shown = np.array(chosen(model, topics)[0])
    matrix = correlations(model.shares, model.lengths)[0].cpu().numpy()[np.ix_(shown, shown)]
    order = leaves_list(linkage(matrix.astype(float))) if len(shown) > 1 else [0]
    matrix, shown = matrix[np.ix_(order, order)], shown[order]
    np.fill_diagonal(matrix, np.nan)
    most, side = max(0.05, np.abs(np.nan_to_num(matrix)).max()), 2.8 + 0.095 * len(shown)
    ax, small = panels(1, ax, (side + 3.2, side))[0], 6 if len(shown) > 30 else "small"
    colours = LinearSegmentedColormap.from_list("", [ORANGE, "white", BLUE]).with_extremes(
        bad="#DDDDDD"
    )
    image = ax.imshow(matrix, colours, vmin=-most, vmax=most, aspect="auto")
    labels = topic_labels(model)
    ax.set_yticks(
        range(len(shown)), [topic_label(k, labels) for k in shown], fontsize=small, parse_math=False
    )
    ax.set_xticks(range(len(shown)), shown, fontsize=small, rotation=90 * (len(shown) > 15))
    ax.set_xlabel("Topic" + _of(shown, model))
    ax.figure.colorbar(image, ax=ax, shrink=0.5, label="Correlation of the shares")
    return ax


def plot_hierarchy(model: TopicModel, ax: Any = None, *, topics: Any = None) -> "Axes":
    """Average linkage on cosines: of a cluster model's embeddings, or else of the topics' words."""
    from scipy.cluster.hierarchy import dendrogram

    shown = sorted(chosen(model, topics)[0])
    own = model._fit.sums if isinstance(model, Clustered) else model._word_weights()[0].sqrt()
    ax, labels = panels(1, ax, (7.5, 0.9 + 0.19 * len(shown)))[0], topic_labels(model)
    tree = {"leaves": [0], "icoord": [], "dcoord": []}
    if len(shown) > 1:
        tree = dendrogram(linkage(own.cpu()[shown].double().numpy()), no_plot=True)
    for rows, heights in zip(tree["icoord"], tree["dcoord"], strict=True):
        ax.plot(heights, (np.array(rows) - 5) / 10, color=BLUE, linewidth=1)
    label_rows(ax, [topic_label(shown[leaf], labels) for leaf in tree["leaves"]], striped=False)
    ax.set_xlim(left=0)
    ax.set_xlabel("Cosine distance" + _of(shown, model))
    return ax


def plot_history(model: TopicModel, ax: Any = None) -> "Axes":
    """The objective by iteration, for each seed."""
    fitted.built(model)._require_fitted()
    ax = panels(1, ax, (5.5, 3.2))[0]
    for history in model.histories:
        dots = "o" if len(history) < 15 else None
        ax.plot(
            history.iterations,
            history.objective,
            color=BLUE if history.converged else GREY,
            marker=dots,
            markersize=3,
        )
    done = sum(history.converged for history in model.histories)
    several = f"{done} of {len(model.seeds)} seeds converged"
    ax.set_title(
        several if len(model.seeds) > 1 else ["Not converged", "Converged"][done], fontsize="medium"
    )
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel="Iteration", ylabel="Objective")
    return ax


def chosen(model: Any, topics: Any, most: int = MOST_TOPICS) -> tuple[list[int], np.ndarray]:
    """`topics`, or else the largest first; and all topics' sizes (K,)."""
    fitted.built(model)._require_one_seed("A plot of topics")
    model._require_fitted()
    sizes = model._topic_sizes()[0].cpu().double().numpy()
    listed = np.argsort(-np.abs(sizes), kind="stable")[:most] if topics is None else topics
    listed = checks.sequence("topics", listed, "topics")
    if not listed:
        raise ValueError("There are no topics to show.")
    return [checks.whole_number("Each of topics", k, 0, len(sizes) - 1) for k in listed], sizes


def _clear_sides(points: np.ndarray) -> list[np.ndarray]:
    """For each of the points (N, 2), the side that is farthest from other points and labels."""
    sides = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1), (0, 1), (0, -1), (1, 0), (-1, 0)])
    scaled = points / np.ptp(points, axis=0).clip(1e-12) if len(points) else points
    taken, found = list(scaled), []
    for place, point in enumerate(scaled):
        spots, others = point + 0.015 * sides, np.delete(taken, place, axis=0)
        room = np.abs(spots[:, None] - others).max(2).min(1, initial=0.04)
        found.append(sides[room.argmax()])
        taken.append(spots[room.argmax()])
    return found


def _of(shown: Any, model: TopicModel) -> str:
    return f" ({len(shown)} of {model.num_topics} topics)" if len(shown) < model.num_topics else ""
