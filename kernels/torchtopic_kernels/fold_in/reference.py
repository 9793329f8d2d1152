"""The fold-in in torch, which is also its differentiable form."""

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from . import PACE, STEPS

CELLS, DEVICE_CELLS = 2**19, 2**24  # soft assignments held at a time: in cache, or a GPU's fill


def fold_in(
    offsets: Tensor,
    words: Tensor,
    amounts: Tensor,
    table: Tensor,
    alpha: Tensor,
    absent: Tensor | None = None,
) -> Tensor:
    """`absent` (D, V) is all zeros, and takes the gradient of the counts that are not listed."""
    lengths, order = offsets.diff().sort(descending=True, stable=True)
    on_host, found, done = lengths.cpu(), [], 0
    fill = table.is_cuda and absent is None
    room = (DEVICE_CELLS if fill else CELLS) // table[:, 0].numel()
    while done < len(order):
        longest = int(on_host[done])
        batch = slice(done, done + max(1, room // max(longest, 1)))
        steps = torch.arange(longest, device=offsets.device)
        real = steps < lengths[batch, None]
        entries = torch.where(real, offsets[order[batch], None] + steps, 0)
        own = alpha if alpha.shape[1] == 1 else alpha[:, order[batch]]
        inputs = amounts[entries] * real, words[entries], table, own
        if absent is None:
            found.append(_iterate(*inputs, None))
        else:
            found.append(checkpoint(_iterate, *inputs, absent[order[batch]], use_reentrant=False))
        done = batch.stop
    if not found:
        return table.new_zeros(len(table), 0, table.shape[2])
    return torch.cat(found, 1)[:, order.argsort()]


def _iterate(
    amounts: Tensor, words: Tensor, table: Tensor, alpha: Tensor, absent: Tensor | None
) -> Tensor:
    """Documents padded to one length: amounts and words (B, L) -> counts (S, B, W)."""
    likelihood = table[:, words]  # (S, B, L, W)
    amounts = amounts[..., None]
    own, soft = amounts.clamp(max=1), torch.zeros_like(likelihood)
    counts = soft.sum(2)
    for step in range(STEPS):
        mass = likelihood * ((counts[:, :, None] - own * soft).clamp(min=0) + alpha[:, :, None])
        soft = soft.lerp(mass / mass.sum(-1, keepdim=True), PACE if step else 1.0)
        before, counts = (counts + alpha).detach(), (amounts * soft).sum(2)
        if absent is not None:  # adds zero
            counts = counts + before * ((absent / (before @ table.mT)) @ table)
    return counts
