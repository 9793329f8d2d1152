"""Few scores beat a list's last, so runs of them are passed over with one vector comparison."""

from typing import Any

import numba as nb
import numpy as np
from torch import Tensor

from .. import threads

RUN = 16
U64: Any = np.uint64


def keep_best(
    fresh: Tensor, queries: Tensor, members: Tensor, scores: Tensor, rows: Tensor
) -> None:
    given = (own.contiguous() for own in (fresh, queries, members))
    threads.launch(_keep_best, threads.count(2 * fresh.numel()), *given, scores, rows)


@threads.parallel
def _keep_best(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _keep_best_part(np.int64(part), parts, *arguments)


@threads.serial
def _keep_best_part(
    part: int, parts: int, fresh: np.ndarray, queries: np.ndarray, members: np.ndarray,
    scores: np.ndarray, rows: np.ndarray,
) -> None:  # fmt: skip
    size, last = len(members), scores.shape[1] - 1
    for i in range(*threads.share(len(queries), part, parts)):
        query = queries[i]
        for first in range(0, size, RUN):
            least, better = scores[query, last], first + RUN > size
            if not better:
                for j in range(U64(RUN)):
                    better |= fresh[i, U64(first) + j] > least
            for j in range(first, min(first + RUN, size) if better else first):
                value, place = fresh[i, j], last
                if value > scores[query, last]:
                    while place and value > scores[query, place - 1]:
                        scores[query, place], rows[query, place] = (
                            scores[query, place - 1],
                            rows[query, place - 1],
                        )
                        place -= 1
                    scores[query, place], rows[query, place] = value, members[j]
