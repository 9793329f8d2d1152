"""The last check of what a model returns."""

import torch
from torch import Tensor


def distributions(name: str, rows: Tensor) -> Tensor:
    """`rows` (..., n), once each is seen to be finite, not negative, and to sum to 1."""
    tolerance = max(1e-3, 4 * torch.finfo(rows.dtype).eps)
    if rows.numel() and not bool(((rows.sum(-1) - 1).abs().max() < tolerance) & (rows.amin() >= 0)):
        raise FloatingPointError(f"{name} are not probabilities. Try settings nearer the defaults.")
    return rows
