"""Entropic transport plans with their exact gradients."""

import torch
from torch import Tensor

from torchtopic_kernels.sinkhorn import sinkhorn
from torchtopic_kernels.sinkhorn.reference import FLOOR, curvature, moved, shares_of

MOST_ROUNDS = 200


def transport(
    logits: Tensor, log_rows: Tensor, log_columns: Tensor, start: Tensor, rounds: int | None = None
) -> tuple[Tensor, Tensor]:
    """The log of each row of the plan over its sum (S, N, K), and the potentials (S, K).

    The arguments are `sinkhorn`'s. Without `rounds` it runs until the marginals hold. The gradient
    comes from the condition that they keep holding, so no iteration is stored.
    """
    with torch.no_grad():
        near = 0 if rounds else torch.finfo(logits.dtype).eps ** 0.75
        found = sinkhorn(logits, log_rows, log_columns, start, rounds or MOST_ROUNDS, near)
    potentials = found
    if torch.is_grad_enabled():
        shares, rows = shares_of(logits, found), log_rows.exp()[:, None]
        gap = log_columns.exp() - (rows @ shares)[:, 0]
        potentials = found + moved(curvature(shares.detach(), rows.detach()), gap - gap.detach())
    return (logits + potentials[:, None]).log_softmax(2).clamp(min=FLOOR), found
