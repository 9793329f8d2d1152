"""Boruvka's method on a k-d tree. Node n has the children 2 n and 2 n + 1, and the root is 1."""

from typing import Any

import numba as nb
import numpy as np

from .. import threads
from ..lanes import claim
from .tree import root

LEAF = 32  # points, at most
RUN = 256  # points that share a bound. It is fixed, so that threads change no tie.
INF = np.float32(np.inf)


def spanning_tree(points: np.ndarray, samples: int) -> tuple[np.ndarray, ...]:
    size, (order, starts, boxes) = len(points), _kd_tree(points)
    axes, parts = np.ascontiguousarray(points[order].T), threads.count(1000 * size)
    groups, partners = np.arange(size), np.zeros(size, np.int64)
    cores, found, floors = np.zeros((3, size), np.float32)

    def search(count: int) -> None:
        of_nodes = (_by_node(how, own, starts) for how, own in summaries)
        state = groups, cores, floors, found, partners, np.zeros(1, np.int64)
        threads.launch(_search, parts, count, axes, starts, boxes, *of_nodes, *state)

    summaries: Any = [(np.minimum, groups), (np.maximum, groups), (np.minimum, cores)]
    search(samples)
    cores[:] = floors[:] = found
    ends, squares, done = np.zeros((size - 1, 2), np.int64), np.zeros(size - 1, np.float32), 0
    while done < size - 1:
        search(0)
        done = _join(groups, found, partners, np.full(size, -1), ends, squares, done)
    return order[ends], squares, cores[np.argsort(order)]


def _kd_tree(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points' order, where each of the L leaves starts in it, and the boxes (2 L, 2, C)."""
    size = len(points)
    leaves = 1 << ((size - 1) // LEAF).bit_length()
    slots: Any = np.arange(-(-size // leaves) * leaves)  # the last few stand for points again
    rows = (slots * size // len(slots))[None]
    slots, first = slots[None], np.diff(rows[0], prepend=-1) > 0
    while len(slots) < leaves:
        own = rows[0][slots]
        widest = np.ptp(points[own[:, :: max(1, own.shape[1] // 16)]], axis=1).argmax(1)
        halves = np.argpartition(points[own, widest[:, None]], own.shape[1] // 2)
        slots = np.take_along_axis(slots, halves, 1).reshape(2 * len(slots), -1)
    order, starts = rows[0][slots[first[slots]]], np.cumsum([0, *first[slots].sum(1)])
    bounds = [_by_node(how, points[order], starts) for how in (np.minimum, np.maximum)]
    return order, starts, np.stack(bounds, 1)


def _by_node(how: Any, values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    levels = [how.reduceat(np.concatenate([values, values[-1:]]), starts[:-1])]
    while len(levels[0]) > 1:
        levels.insert(0, how(levels[0][::2], levels[0][1::2]))
    return np.concatenate([levels[0], *levels])


@threads.parallel
def _search(parts: int, arguments: tuple[Any, ...]) -> None:
    for _ in nb.prange(parts):
        _search_part(*arguments)


@threads.inlined
def _to_box(axes: np.ndarray, point: int, boxes: np.ndarray, node: int) -> Any:
    square = np.float32(0)
    for c in range(len(axes)):
        gap = max(
            boxes[node, 0, c] - axes[c, point], axes[c, point] - boxes[node, 1, c], np.float32(0)
        )
        square += gap * gap
    return square


@threads.serial
def _search_part(
    count: int, axes: np.ndarray, starts: np.ndarray, boxes: np.ndarray, lowest: np.ndarray,
    highest: np.ndarray, densest: np.ndarray, groups: np.ndarray, cores: np.ndarray,
    floors: np.ndarray, found: np.ndarray, partners: np.ndarray, counter: np.ndarray,
) -> None:  # fmt: skip
    """Each point's reachability to its `count`-th nearest of another group or, for 0, its nearest.

    In the second case a point gives up where one before it, of its group, has done as well; and
    `floors` keeps what it cannot beat, for later rounds.
    """
    leaves, last = len(starts) - 1, max(count, 1) - 1
    nodes, gaps = np.zeros(64, np.int64), np.zeros(64, np.float32)
    best, squares = np.zeros(last + 1, np.float32), np.zeros(LEAF, np.float32)
    while True:
        first = claim(counter, 0) * RUN
        if first >= len(groups):
            break
        bounds, owners = np.full(64, INF), np.full(64, -1)
        for i in range(first, min(first + RUN, len(groups))):
            group, slot, partner = groups[i], groups[i] % 64, -1
            best[:] = bounds[slot] if not count and owners[slot] == group else INF
            nodes[0], gaps[0], depth = 1, 0, 1
            while depth and best[last] > floors[i]:
                depth -= 1
                node = nodes[depth]
                if (
                    max(gaps[depth], densest[node]) >= best[last]
                    or lowest[node] == group == highest[node]
                ):
                    continue
                if node < leaves:
                    left, right = (
                        _to_box(axes, i, boxes, 2 * node),
                        _to_box(axes, i, boxes, 2 * node + 1),
                    )
                    nodes[depth], nodes[depth + 1] = (
                        2 * node + (left <= right),
                        2 * node + (left > right),
                    )
                    gaps[depth], gaps[depth + 1], depth = (
                        max(left, right),
                        min(left, right),
                        depth + 2,
                    )
                    continue
                start, held = (
                    starts[node - leaves],
                    np.uint64(starts[node - leaves + 1] - starts[node - leaves]),
                )
                squares[:] = 0
                for c in range(len(axes)):
                    own = axes[c, i]
                    for j in range(held):
                        squares[j] += (axes[c, np.uint64(start) + j] - own) ** 2
                for other in range(start, start + np.int64(held)):
                    reach, place = max(squares[other - start], cores[other], cores[i]), last
                    if reach < best[last] and groups[other] != group:
                        while place and reach < best[place - 1]:
                            best[place], place = best[place - 1], place - 1
                        best[place], partner = reach, other
            found[i], partners[i] = best[last] if partner >= 0 else INF, partner
            floors[i], bounds[slot], owners[slot] = max(floors[i], best[last]), best[last], group


@threads.serial
def _join(
    groups: np.ndarray, found: np.ndarray, partners: np.ndarray, chosen: np.ndarray,
    ends: np.ndarray, squares: np.ndarray, done: int,
) -> int:  # fmt: skip
    """Add each group's shortest edge, and return the number of edges so far."""
    for i in range(len(groups)):
        if partners[i] >= 0 and (chosen[groups[i]] < 0 or found[i] < found[chosen[groups[i]]]):
            chosen[groups[i]] = i
    for i in chosen:
        if i >= 0 and root(groups, i) != root(groups, partners[i]):
            ends[done, 0], ends[done, 1], squares[done] = i, partners[i], found[i]
            groups[root(groups, i)], done = root(groups, partners[i]), done + 1
    for i in range(len(groups)):
        groups[i] = root(groups, i)
    return done
