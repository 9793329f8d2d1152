"""Expected counts: each token shared among the topics in proportion to theta_dk x table[v, k]."""

from torch import Tensor

from ..bags import Bags
from ..dispatch import implementation


def add_expected(
    bags: Bags, theta: Tensor, table: Tensor, totals: Tensor, *, backend: str | None = None
) -> None:
    """Add to `totals`, float64 (S, V, K), from float32 theta (S, D, K) and table (S, V, W)."""
    implementation(__name__, table.device, backend).add_expected(bags, theta, table, totals)
