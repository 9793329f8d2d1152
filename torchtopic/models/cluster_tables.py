"""The DataFrames that describe clusters. An outlier has a row in none."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..data import checks, variables
from ..data.levels import learn_labels, level_numbers
from ..embedding.clustering import Clustering
from ..embedding.ctfidf import Weighting, class_counts, scaled
from ..metrics.rankings import top_listed_words

if TYPE_CHECKING:
    from pandas import DataFrame
    from scipy.sparse import csr_matrix

MOST_TIMES, BINS = 50, 20  # more different times than the first are cut into the second


def mean_shares(fit: Clustering, lengths: Tensor) -> Tensor:
    """Of the documents that have tokens, float64 (K,)."""
    used = lengths.cpu() > 0
    kept, topics = fit.near_shares.cpu()[used].double(), fit.owners.cpu()[fit.near.cpu()[used]]
    means = torch.bincount(topics.flatten(), kept.flatten(), len(fit)).double() / len(kept)
    return means + (1 - means.sum()) / max(1, len(fit))


def typical(fit: Clustering, lengths: Tensor, texts: list[str] | None, n: int) -> "DataFrame":
    import pandas as pd

    own = fit.near_shares * (fit.owners[fit.near] == fit.labels[:, None])
    columns = {
        "topic": fit.labels,
        "share": own.sum(1).float(),
        "similarity": fit.closeness.float(),
    }
    table = pd.DataFrame({name: value.cpu().numpy() for name, value in columns.items()})
    table = table[(table["topic"] >= 0) & (lengths.cpu().numpy() > 0)].reset_index(names="row")
    table = (
        table.sort_values(["topic", "similarity"], ascending=[True, False]).groupby("topic").head(n)
    )
    table = table.assign(rank=table.groupby("topic").cumcount()).reset_index(drop=True)
    table = table[["topic", "rank", "row", "share", "similarity"]]
    return table if texts is None else table.assign(text=[texts[row] for row in table["row"]])


def hierarchy(
    linkage: np.ndarray, sizes: list[int], weights: "csr_matrix", vocabulary: list[str], n: int
) -> "DataFrame":
    """A node's words are the best in its topics' weights (K, V), averaged by their sizes."""
    import pandas as pd

    members, rows = [[topic] for topic in range(len(sizes))], []
    nodes = {topic: weights[topic] * size for topic, size in enumerate(sizes)}
    for node, (a, b, distance, _) in enumerate(linkage, len(sizes)):
        left, right = int(a), int(b)
        nodes[node] = nodes.pop(left) + nodes.pop(right)
        members.append(own := sorted(members[left] + members[right]))
        size, (words,) = sum(sizes[topic] for topic in own), _joined(nodes[node], vocabulary, n)
        rows.append((node, left, right, distance, size, own, words))
    columns = ["node", "left", "right", "distance", "size", "topics", "top_words"]
    return pd.DataFrame(rows, columns=columns)


def classes_of(classes: Any, table: Any, used: np.ndarray) -> tuple[np.ndarray, Any]:
    """Each document's class (D,), and the classes' labels."""
    values = variables.column_of("classes", classes, table, len(used))
    labels = learn_labels("classes", values, used)
    return level_numbers("classes", values, used, labels), np.array(labels, object)


def periods_of(time: Any, table: Any, used: np.ndarray, bins: int | None) -> tuple[np.ndarray, Any]:
    """Each document's period (D,), and the time at which each period starts."""
    values = variables.column_of("time", time, table, len(used))
    if (kind := variables.kind_of("time", values, used)) not in ("numbers", "dates"):
        raise ValueError("time must hold numbers, or dates such as 2020-12-31, to have an order.")
    times = variables.numbers_of("time", values, used, kind, None)
    starts = np.unique(times[used])
    if bins is not None or len(starts) > MOST_TIMES:
        count = checks.whole_number("bins", BINS if bins is None else bins, 1, 10_000)
        starts = np.linspace(starts[0], starts[-1], count, endpoint=False)
    places = (np.searchsorted(starts, times, "right") - 1).clip(0)
    return places, starts.astype(np.int64).astype("datetime64[us]") if kind == "dates" else starts


def by_slice(
    column: str, slices: tuple[np.ndarray, Any], labels: np.ndarray, counts: "csr_matrix",
    weighting: Weighting, vocabulary: list[str], n: int, global_tuning: bool,
    evolution_tuning: bool,
) -> "DataFrame":  # fmt: skip
    """A row for each topic in each slice that it has documents in, empty ones aside."""
    import pandas as pd

    (places, names), size, used = slices, weighting.classes.shape[0] - 1, counts.getnnz(1) > 0
    whole, frames, before = scaled(weighting.topics, 1), [], None
    for place in np.unique(places[used]):
        rows = np.flatnonzero(used & (places == place))
        sizes = np.bincount(labels[rows] + 1, minlength=size + 1)[1:]
        own = scaled(weighting(class_counts(counts[rows], labels[rows] + 1, size + 1)[1:]), 1)
        if evolution_tuning and before is not None:
            before.data *= np.repeat(sizes > 0, np.diff(before.indptr))
            own = scaled(own + before, 1)
        before, topics = own, np.flatnonzero(sizes)
        weights = (own + whole if global_tuning else own)[topics]
        cells = {"size": sizes[topics], "share": sizes[topics] / len(rows)}
        words = _joined(weights, vocabulary, n)
        frames.append(
            pd.DataFrame({"topic": topics, column: names[place], **cells, "top_words": words})
        )
    return pd.concat(frames).sort_values("topic", kind="stable", ignore_index=True)


def _joined(weights: "csr_matrix", vocabulary: list[str], n: int) -> list[str]:
    weights.sort_indices()
    top = top_listed_words(weights, torch.zeros(0), n, "probability").tolist()
    return [", ".join(vocabulary[word] for word in own if word >= 0) for own in top]
