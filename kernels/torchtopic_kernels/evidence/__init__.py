"""The counts' side of a Dirichlet-multinomial likelihood, and its slope in the prior."""

from torch import Tensor

from ..dispatch import implementation


def evidence(counts: Tensor, prior: Tensor, *, backend: str | None = None) -> tuple[Tensor, Tensor]:
    """For counts n (S, V, W) and a float64 prior b (S, 1 or V, 1 or W), two float64 (S, V).

    They are the sums over topics of lgamma(n + b) - lgamma(b), and of the same in digamma.
    """
    return implementation(__name__, counts.device, backend).evidence(counts, prior)
