"""Entropic transport between N rows and a few columns, in the log domain.

The plan is rows[n] * softmax_k(logits[n, k] + potentials[k]), so its row sums are always right, and
K potentials are all that is sought. Sinkhorn's update alone crawls once the plan is sharp, so each
round follows it with a Newton step, whose matrix also gives the plan's gradient.
"""

from torch import Tensor

from ..dispatch import implementation


def sinkhorn(
    logits: Tensor, log_rows: Tensor, log_columns: Tensor, potentials: Tensor, rounds: int,
    tolerance: float = 0.0, *, backend: str | None = None,
) -> Tensor:  # fmt: skip
    """Better potentials (S, K), for logits (S, N, K) and marginals (S, N), (S, K) that sum to 1.

    It stops early once the column sums are within `tolerance` in all, or stall near it. Without a
    tolerance the host reads nothing from the device. Memory does not depend on `rounds`.
    """
    return implementation(__name__, logits.device, backend).sinkhorn(
        logits, log_rows, log_columns, potentials, rounds, tolerance
    )
