"""Running lists of each query's best scores."""

from torch import Tensor

from ..dispatch import implementation


def keep_best(
    fresh: Tensor, queries: Tensor, members: Tensor, scores: Tensor, rows: Tensor, *,
    backend: str | None = None,
) -> None:  # fmt: skip
    """Merge the scores `fresh` (Q, M) of `members` (M,) into the lists of distinct `queries` (Q,).

    The lists are float32 `scores` and int64 `rows`, both (N, count), with the best first.
    """
    implementation(__name__, fresh.device, backend).keep_best(fresh, queries, members, scores, rows)
