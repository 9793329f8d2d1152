"""Floating-point sums whose value does not depend on threads or on the other rows."""

import torch
from torch import Tensor


def ordered_sum(terms: Tensor) -> Tensor:
    """Sum (..., n) over its last axis by halving. Zeros at the end change no bit of it."""
    size = 1 << max(terms.shape[-1] - 1, 0).bit_length()
    terms = torch.nn.functional.pad(terms, (0, size - terms.shape[-1]))
    while size > 1:
        size //= 2
        terms = terms[..., :size] + terms[..., size:]
    return terms[..., 0]


def fixed_point_sum(terms: Tensor, bits: int = 20) -> Tensor:
    """Sum float64 (..., n) over its last axis, each term rounded to 2^-bits, in a few launches.

    The sum must stay under 2^(63 - bits).
    """
    exact = (terms * 2.0**bits).round_().sum(-1, dtype=torch.int64)
    return terms.sum(-1).mul_(0).add_(exact, alpha=2.0**-bits)  # NaN has no integer, and must stay
