"""The E-step of variational LDA: coordinate ascent on each document's Dirichlet(gamma).

A step sets theta = exp(digamma(gamma)), scaled so that its largest is 1; shares each token among
the topics in proportion to theta x table[v]; and sets gamma to alpha plus those counts.
"""

from typing import NamedTuple

from torch import Tensor

from ..bags import Bags
from ..dispatch import implementation

FLOOR = -34.0  # of log theta and of the table's logs, so that their product is a normal float32


class Ascent(NamedTuple):
    """A last step's theta and counts (S, D, K), and the tokens' sum r log(table / r), (S, D)."""

    theta: Tensor
    counts: Tensor
    evidence: Tensor


def ascend(
    bags: Bags, table: Tensor, alpha: Tensor, gamma: Tensor, steps: int, tolerance: float, *,
    backend: str | None = None,
) -> Ascent:  # fmt: skip
    """Step from `gamma` (S, D, K), under table (S, V, W) and alpha (S, K). All are float32.

    A document stops after `steps`, at least 1, or once its gamma moves by less than `tolerance`
    in the mean.
    """
    return implementation(__name__, table.device, backend).ascend(
        bags, table, alpha.contiguous(), gamma.contiguous(), steps, tolerance
    )
