"""keyATM's weights, which let rare words count for more, in fixed point."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.block import MAX_DOC_LENGTH

from .tokens import Tokens

WEIGHTINGS = (
    "information-theory",
    "information-theory-normalized",
    "inv-freq",
    "inv-freq-normalized",
)
STEPS = 32  # in the lightest weight, if the longest document leaves room for them


class TermWeights(NamedTuple):
    """`whole`, int32 (V,), is each word's weight times `unit`."""

    whole: Tensor
    unit: float

    @staticmethod
    def of(name: str, tokens: Tokens) -> "TermWeights":
        frequencies = tokens.frequencies
        chance = (frequencies + 1) / (frequencies + 1).sum()
        weights = (1 / chance if name.startswith("inv-freq") else -np.log2(chance)).clip(0.01)
        if name.endswith("normalized"):
            weights *= (frequencies + 1).sum() / (frequencies @ weights)
        # Rounding may raise every weight, hence the half.
        unit = min(STEPS / weights.min(), MAX_DOC_LENGTH / 2 / (tokens.counts @ weights).max())
        whole = (weights * unit).round().clip(1, MAX_DOC_LENGTH).astype(np.int32)
        return TermWeights(torch.from_numpy(whole), float(unit))
