"""The bookkeeping of an edit: which topics join, and what becomes of their names."""

from typing import Any

import numpy as np

from ..data import checks
from ..embedding.clustering import Clustering


def asked_groups(topics: Any, size: int) -> np.ndarray:
    """Groups (K,) from a list of topics, or from several lists, which may overlap."""
    listed, groups = checks.sequence("topics", topics, "topics"), np.arange(size)
    for own in listed if listed and checks.is_sequence(listed[0]) else [listed]:
        own = checks.sequence("topics", own, "topics")
        own = [checks.whole_number("Each of topics", k, 0, size - 1) for k in own]
        groups[np.isin(groups, groups[own])] = groups[own].min(initial=size)
    return groups


def joined(groups: np.ndarray) -> list[list[int]]:
    """The topics of each group that has several."""
    members = (np.flatnonzero(groups == own).tolist() for own in np.unique(groups))
    return [own for own in members if len(own) > 1]


def like_groups(fit: Clustering, refit: Clustering, rows: np.ndarray) -> np.ndarray:
    """Groups of a `refit` to these `rows`: topics that mostly lie in one merged topic of `fit`."""
    table = np.zeros((len(refit) + 1, len(fit) + 1))
    np.add.at(table, (refit.labels.cpu().numpy(), fit.labels.cpu().numpy()[rows]), 1)
    best = table[:-1].argmax(1)
    merged = np.bincount(fit.owners.cpu().numpy(), None, len(fit) + 1) > 1
    return np.where(merged[best], best, len(fit) + np.arange(len(refit)))


def moved_names(names: dict[int, str], before: list[int], after: list[int]) -> dict[int, str]:
    """From each cluster's topic before and after an edit. Names that meet are joined by " + "."""
    moved, found = dict(zip(before, after, strict=True)), dict[int, list[str]]()
    for topic, name in sorted(names.items()):
        found.setdefault(moved[topic], []).append(name)
    return {topic: " + ".join(own) for topic, own in found.items()}
