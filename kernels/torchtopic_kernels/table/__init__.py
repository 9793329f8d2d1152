"""Counts plus a prior, or a gamma draw of that shape: unnormalised Dirichlet means or draws."""

from torch import Tensor

from ..dispatch import implementation

FLOOR = 1e-20  # a draw's least value, which keeps the sweep's products out of the subnormals
ATTEMPTS = 6  # of Marsaglia and Tsang's method; all fail for under 1 cell in 10^7
ROW_STRIDE = 2**14  # counters from one row to the next; it exceeds any width
SERIES_BELOW = 0.1  # where the acceptance test would lose its digits to cancellation


def fill_table(
    counts: Tensor,
    prior: Tensor,
    table: Tensor,
    seeds: Tensor | None = None,
    stream: int = 0,
    first_row: int = 0,
    *,
    backend: str | None = None,
) -> Tensor:
    """Fill `table` with counts + prior or, given `seeds` (S,), with Gamma(counts + prior) draws.

    Parameters
    ----------
    counts : int32 or int64 (S, R, W)
    prior : float32 (S, 1 or R, 1 or W)
    table : float32 (S, R, W)
    stream, first_row : int
        With the seed and the cell's row and column, they fix the draw.

    Returns
    -------
    The column sums, float32 (S, W), added in an order that depends on R alone.
    """
    return implementation(__name__, counts.device, backend).fill_table(
        counts, prior, table, seeds, stream, first_row
    )
