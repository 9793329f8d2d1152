"""The DataFrames that describe a fit, one for each seed. Empty documents count in none."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..metrics.rankings import largest

if TYPE_CHECKING:
    from pandas import DataFrame


def mean_shares(shares: Tensor, lengths: Tensor) -> Tensor:
    """(S, D, K) -> float64 (S, K), on the CPU."""
    real = lengths.cpu().numpy()[:, None] > 0
    return torch.from_numpy(shares.cpu().float().numpy().mean(1, dtype=np.float64, where=real))


def topic_tables(sizes: Tensor, ranked: dict[str, list[list[list[str]]]]) -> list["DataFrame"]:
    """From sizes (S, K), and for each column of words S x K lists."""
    import pandas as pd

    means = sizes.cpu().double().numpy()
    return [
        pd.DataFrame(
            {"topic": range(len(mean)), "share": mean}
            | {name: [", ".join(words) for words in lists[seed]] for name, lists in ranked.items()}
        )
        for seed, mean in enumerate(means)
    ]


def document_tables(
    shares: Tensor, lengths: Tensor, texts: Sequence[str] | None, n: int
) -> list["DataFrame"]:
    import pandas as pd

    real, frames = lengths.cpu().nonzero()[:, 0], []
    for of_seed in shares.cpu():
        rows = np.stack([real[largest(of_topic[real], n)].numpy() for of_topic in of_seed.T])
        topic, rank = (index.ravel() for index in np.indices(rows.shape))
        rows = rows.ravel()
        columns = {"topic": topic, "rank": rank, "row": rows}
        frame = pd.DataFrame({**columns, "share": of_seed[rows, topic].float().numpy()})
        frames.append(frame if texts is None else frame.assign(text=[texts[row] for row in rows]))
    return frames


def content_tables(
    labels: list[Any], ranked: dict[str, list[list[list[str]]]]
) -> list["DataFrame"]:
    """From, for each column of words, (S A) x K lists."""
    import pandas as pd

    any_lists = next(iter(ranked.values()))
    return [
        pd.DataFrame(
            {"topic": topic, "level": label}
            | {name: ", ".join(lists[first + level][topic]) for name, lists in ranked.items()}
            for topic in range(len(any_lists[0]))
            for level, label in enumerate(labels)
        )
        for first in range(0, len(any_lists), len(labels))
    ]


def state_tables(
    times: np.ndarray, occupancy: Tensor, alpha: Tensor, names: list[str]
) -> list["DataFrame"]:
    """From each period's time (T,), its states' probabilities (S, T, R) and its alpha (S, T, K)."""
    import pandas as pd

    frames = []
    for chances, own in zip(
        occupancy.cpu().float().numpy(), alpha.cpu().float().numpy(), strict=True
    ):
        states = pd.DataFrame(
            {"time": times, "state": chances.argmax(1), "probability": chances.max(1)}
        )
        frames.append(
            pd.concat(
                [states, pd.DataFrame(own / own.sum(1, keepdims=True), columns=names)], axis=1
            )
        )
    return frames


def with_names(table: "DataFrame", names: list[str] | None) -> "DataFrame":
    """With a column `name` after `topic`, if there are names. A sum such as "0+2" joins them."""
    if names is not None:
        parts = (str(topic).split("+") for topic in table["topic"])
        column = [" + ".join(names[int(topic)] for topic in own) for own in parts]
        table.insert(list(table).index("topic") + 1, "name", column)
    return table


def with_seeds(frames: list["DataFrame"], seeds: list[int]) -> "DataFrame":
    """One table, whose first column is the seed."""
    import pandas as pd

    return pd.concat(frames, keys=seeds, names=["seed"]).reset_index(0).reset_index(drop=True)
