"""Expected counts: how many of each word's tokens belong to each topic.

At a document's mode a token's shares are r, in proportion to theta x table[v]. But the token has
itself pulled log theta_k up by about r_k times its posterior variance, and the exact expectation
leaves that pull out. So r_k is divided by exp(variance_k r_k), taken to third order, and scaled to
sum to 1 again. Without this, short documents drive every word into a single topic.
"""

from torch import Tensor

from ..bags import Bags
from ..dispatch import implementation


def expected(
    bags: Bags, theta: Tensor, variance: Tensor | None, table: Tensor, *,
    backend: str | None = None,
) -> Tensor:  # fmt: skip
    """theta and variance (S, D, K), table (S, V, W) -> (S, V, W). All are float32.

    No variance is one of zero.
    """
    return implementation(__name__, table.device, backend).expected(
        bags, theta.contiguous(), None if variance is None else variance.contiguous(), table
    )
