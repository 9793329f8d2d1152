"""The E-step of the logistic-normal models: damped Newton steps to each document's mode.

With M = K - 1, theta = softmax(eta, 0), P the prior's precision and r_v the topics' shares of
word v, a document's objective and its derivatives in the first M topics are

    F = (eta - mean)' P (eta - mean) / 2 - sum_v c_v log(theta . table_v)
    gradient = P (eta - mean) + g,  where g = -sum_v c_v (r_v - theta)
    H = P + sum_v c_v (r_v - theta)(r_v - theta)' + sum_k g_k (e_k - theta)(e_k - theta)'.

Written so, nothing large cancels, and only a negative g_k can make H indefinite. Where H is
indefinite or nearly so, those terms are left out, which gives a matrix above both H and P.
"""

import torch
from torch import Tensor

from ..bags import Bags
from ..dispatch import implementation

MAX_TOPICS = 1024  # a CPU thread works on 3 x 16 matrices of K x K
FLATTEST = 0.05  # H is nearly indefinite when one of its pivots is under this share of P's
LONGEST_STEP = 2.0  # in any coordinate
TRIALS, SHRINK = 6, 0.3  # of the line search
ROUNDING = 2e-6  # of F: a rise this small is float32's, and does not reject a step
INFORMATIVE = 0.3  # of a topic's tokens: roughly the curvature that they add to the prior's
LEAST_BEND = 1e-12  # a step times the gradient's change, under which it shows no curvature


def newton(
    bags: Bags,
    table: Tensor,
    mean: Tensor,
    precision: Tensor,
    eta: Tensor,
    steps: int,
    tolerance: float = 0.0,
    *,
    spread: bool = False,
    backend: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Move `eta` in place, by up to `steps` steps, until a step is no longer than `tolerance`.

    Parameters
    ----------
    table : float32 (S, V, W)
        The topics: positive, and zero in the padding.
    mean, eta : float32 (S, D, M), contiguous
    precision : float32 (S, M, M)

    Returns
    -------
    evidence : float32 (S, D)
        -F - log|H| / 2, where H is that of the last step.
    spread : float64 (S, M, M)
        The sum of the documents' inverse H if asked for, else zeros.
    """
    return implementation(__name__, table.device, backend).newton(
        bags, table, mean, precision.contiguous(), eta, steps, tolerance, spread
    )


def approach(
    bags: Bags, table: Tensor, mean: Tensor, precision: Tensor, eta: Tensor, steps: int, *,
    backend: str | None = None,
) -> None:  # fmt: skip
    """Move `eta` towards the mode by steps of K^2 work, where Newton's are K^3.

    It is BFGS with a memory of one step, from a guess at the curvature of each topic's logit. A
    step is one trial: where it fails, the next is shorter. All are as for `newton`.
    """
    implementation(__name__, table.device, backend).approach(
        bags, table, mean, precision.contiguous(), eta, steps
    )


def deviate(
    bags: Bags, table: Tensor, mean: Tensor, precision: Tensor, eta: Tensor, noise: Tensor, *,
    backend: str | None = None,
) -> None:  # fmt: skip
    """Give standard normal `noise` (S, D, draws, M), in place, the inverse of H at `eta` as its
    covariance. All are as for `newton`.
    """
    implementation(__name__, table.device, backend).deviate(
        bags, table, mean, precision.contiguous(), eta, noise
    )


def least_pivots(precision: Tensor) -> Tensor:
    """(S, M, M) -> (S, M)."""
    return FLATTEST * torch.linalg.cholesky_ex(precision).L.diagonal(0, -2, -1) ** 2
