"""The log-likelihood of counts under shares times topics, from the non-zero counts alone."""

from typing import NamedTuple

from torch import Tensor

from ..bags import Bags
from ..dispatch import implementation

LEAST = 1e-30  # added to a token's probability


class Mixture(NamedTuple):
    """Each document's log-likelihood (S, D), and the tokens shared among the topics.

    Their sums `by_doc` (S, D, K) and `by_word` (S, V, K) are the gradients of the summed
    log-likelihood in log theta and in log table. All three count the bags' multiplicities.
    """

    logs: Tensor
    by_doc: Tensor
    by_word: Tensor


def mixture(bags: Bags, theta: Tensor, table: Tensor, *, backend: str | None = None) -> Mixture:
    """theta (S, D, K) and table (S, V, K), both float32."""
    return implementation(__name__, table.device, backend).mixture(
        bags, theta.contiguous(), table.contiguous()
    )
