import torch
from torch import Tensor

LONGEST_STEP = 1.0  # over this distance the dual's curvature changes by a bounded factor
FLOOR = -40.0  # of a log share: a product of two is then no slow subnormal


def sinkhorn(
    logits: Tensor, log_rows: Tensor, log_columns: Tensor, potentials: Tensor, rounds: int,
    tolerance: float,
) -> Tensor:  # fmt: skip
    rows, columns = log_rows.exp()[:, None], log_columns.exp()
    last = torch.full_like(columns[:, 0], torch.inf)
    for _ in range(rounds):
        shares = shares_of(logits, potentials)
        sums = (rows @ shares)[:, 0]
        if tolerance:
            # Newton's steps converge fast once near, so a small gap that stays is rounding.
            gap = (sums - columns).abs().sum(1)
            if bool(((gap <= tolerance) | ((gap < 100 * tolerance) & (gap > last / 2))).all()):
                break
            last = gap
        shares *= (scales := columns / sums)[:, None]  # Sinkhorn's update, with no second exp
        shares /= shares.sum(2, keepdim=True)
        step = moved(curvature(shares, rows), columns - (rows @ shares)[:, 0])
        step /= (step.abs().amax(1, keepdim=True) / LONGEST_STEP).clamp(min=1)
        potentials = potentials + scales.log() + step
    return potentials


def shares_of(logits: Tensor, potentials: Tensor) -> Tensor:
    """Each row of the plan over its sum, (S, N, K)."""
    return (logits + potentials[:, None]).log_softmax(2).clamp(min=FLOOR).exp_()


def curvature(shares: Tensor, rows: Tensor) -> Tensor:
    """The slopes (S, K, K) of the column sums in the potentials, made invertible."""
    overlap = (shares * rows.mT).mT @ shares
    sums = overlap.sum(2)
    ridge = 16 * torch.finfo(shares.dtype).eps  # for a plan that has fallen into blocks
    # A shift of all potentials changes nothing, and the last term pins it.
    return (sums * (1 + ridge)).diag_embed() - overlap + sums[:, None] * sums[..., None]


def moved(slopes: Tensor, gap: Tensor) -> Tensor:
    """The change in the potentials (S, K) that changes the column sums by `gap`."""
    return torch.linalg.solve_ex(slopes, gap[..., None]).result[..., 0]
