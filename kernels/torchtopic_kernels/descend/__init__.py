"""Non-negative least squares by coordinate descent, for many rows that share one Gram matrix.

Row x minimises x G x' / 2 - x t' over x >= 0. A sweep sets each coordinate in turn to its best
value given the others. A coordinate whose G_kk is zero has no best value, and stays.
"""

import torch
from torch import Tensor

from ..dispatch import implementation


def descend(
    rows: Tensor, target: Tensor, gram: Tensor, sweeps: int, tolerance: float = 0,
    *, backend: str | None = None,
) -> None:  # fmt: skip
    """Move contiguous `rows` (S, N, K), given target (S, N, K) and gram (S, K, K), all float32.

    A row stops after a sweep that moves it by no more than `tolerance` times its sum.
    """
    diagonal = gram.diagonal(0, 1, 2)
    pace = torch.where(diagonal > 1e-30, 1 / diagonal, 0)
    pull = torch.diag_embed((pace == 0).float()) - pace[..., None] * (gram - diagonal.diag_embed())
    implementation(__name__, rows.device, backend).descend(
        rows, target.contiguous(), pace.contiguous(), pull.contiguous(), sweeps, tolerance
    )
