"""How topics split and merge as K grows."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import Tensor

from ..data import checks
from ..data.tokens import match
from ..metrics.alignment import similarities
from ..models import TopicModel

if TYPE_CHECKING:
    from pandas import DataFrame

RELATED = 0.3  # the least cosine between a topic and one that it comes from
COLUMNS = ["from_k", "from_topic", "k", "topic", "relation", "similarity", "from_words", "words"]


class Topics(NamedTuple):
    """What is kept of a fit's first seed: weights (K, V) on the CPU, and a label for each topic."""

    weights: Tensor
    vocabulary: list[str]
    labels: list[str]

    @staticmethod
    def of(model: TopicModel) -> "Topics":
        labels = [", ".join(words) for words in model._top_words(5, "probability")[0]]
        if model.topic_names is not None:
            labels = [
                f"{name}: {words}" for name, words in zip(model.topic_names, labels, strict=True)
            ]
        return Topics(model._word_weights()[0].detach().cpu().clone(), model._vocabulary, labels)


def topic_lineage(models: Any) -> "DataFrame":
    """A row for each link between the topics of fitted models at one K and the next.

    Each topic is linked to the most similar one, by cosine, at the K before and at the K after.
    `relation` is "same", "split" (its source has other heirs), "merge" (it has other sources),
    "split and merge", or "new" or "lost" for a topic with nothing like it on the other side.
    """
    listed = checks.sequence("models", models, "fitted models")
    if len(listed) < 2 or not all(isinstance(m, TopicModel) and len(m.seeds) == 1 for m in listed):
        raise TypeError("models must be two or more fitted models, each with one seed.")
    return lineage([Topics.of(model) for model in sorted(listed, key=lambda m: m.num_topics)])


def lineage(fits: list[Topics]) -> "DataFrame":
    import pandas as pd

    rows = [row for before, after in pairwise(fits) for row in _links(before, after)]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"from_topic": "Int64", "topic": "Int64"})


def _links(before: Topics, after: Topics) -> list[tuple[Any, ...]]:
    words = list(dict.fromkeys([*before.vocabulary, *after.vocabulary]))
    alike = similarities(_onto(before, words), _onto(after, words), "cosine")
    linked = (alike == alike.max(0)) | (alike == alike.max(1, keepdims=True))
    linked &= alike >= RELATED
    heirs, sources, (fewer, more) = linked.sum(1), linked.sum(0), alike.shape
    rows: list[tuple[Any, ...]] = []
    for i, j in np.argwhere(linked).tolist():
        relation = (
            " and ".join(["split"] * int(heirs[i] > 1) + ["merge"] * int(sources[j] > 1)) or "same"
        )
        rows.append((fewer, i, more, j, relation, alike[i, j], before.labels[i], after.labels[j]))
    for i in np.flatnonzero(heirs == 0).tolist():
        rows.append((fewer, i, more, None, "lost", alike[i].max(), before.labels[i], None))
    for j in np.flatnonzero(sources == 0).tolist():
        rows.append((fewer, None, more, j, "new", alike[:, j].max(), None, after.labels[j]))
    return rows


def _onto(topics: Topics, words: list[str]) -> Tensor:
    wide = topics.weights.new_zeros(len(topics.weights), len(words))
    wide[:, match(topics.vocabulary, words)] = topics.weights
    return wide
