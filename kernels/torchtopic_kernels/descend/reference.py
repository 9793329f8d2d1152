import torch
from torch import Tensor

CHECK_EVERY = 10


def descend(
    rows: Tensor, target: Tensor, pace: Tensor, pull: Tensor, sweeps: int, tolerance: float
) -> None:
    own, aim = rows.mT.contiguous(), (target * pace[:, None]).mT.contiguous()  # (S, K, N)
    moving = torch.ones_like(own[:, :1], dtype=torch.bool)
    for sweep in range(1, sweeps + 1):
        before = own.clone()
        for k in range(own.shape[1]):
            at = slice(k, k + 1)
            torch.clamp(aim[:, at].baddbmm(pull[:, at], own), min=0, out=own[:, at])
        if tolerance:
            own = torch.where(moving, own, before)
            moving = (own - before).abs().sum(1, True) > tolerance * own.sum(1, True)
            if sweep % CHECK_EVERY == 0 and not moving.any():
                break
    rows.copy_(own.mT)
