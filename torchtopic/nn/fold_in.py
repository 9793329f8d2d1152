"""Topic shares for new documents under a sampler's fitted topics."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtopic_kernels.bags import entries_of
from torchtopic_kernels.block import padded
from torchtopic_kernels.fold_in import fold_in, reference

from ..data import room
from ..data.tokens import Tokens, runs

BLOCK_CELLS = 2**26  # words of documents, times topics, between two chances for Ctrl-C


def shares_of_tokens(tokens: Tokens, topic_word: Tensor, alpha: Tensor) -> Tensor:
    """Topics (S, K, V) and alpha (S, 1 or D, K) -> shares (S, D, K)."""
    table, prior = _padded(topic_word.float(), alpha.float())
    counts, shape = tokens.counts, (len(alpha), len(tokens), alpha.shape[2])
    shares = room.zeros("The matrix of shares", shape, alpha.device, alpha.dtype)
    for rows in runs(counts.indptr, max(1, BLOCK_CELLS // table[:, 0].numel())):
        part = counts[rows]
        arrays = part.indptr.astype(np.int64), part.indices.astype(np.int32), part.data.astype("f4")
        offsets, words, amounts = (torch.from_numpy(array).to(table.device) for array in arrays)
        own = prior if prior.shape[1] == 1 else prior[:, rows].contiguous()
        found = fold_in(offsets, words, amounts, table, own)
        shares[:, rows] = _shares(found, own[..., : alpha.shape[2]])
    return shares


def shares_of_counts(counts: Tensor, topic_word: Tensor, alpha: Tensor) -> Tensor:
    """The same for dense counts (B, V), differentiable in them."""
    kind = torch.promote_types(torch.promote_types(counts.dtype, alpha.dtype), torch.float32)
    counts, (table, prior) = counts.to(kind), _padded(topic_word.to(kind), alpha.to(kind))
    offsets, rows, words = entries_of(counts)
    listed = offsets, words.int().contiguous(), counts[rows, words]
    with torch.autocast(counts.device.type, enabled=False):
        if listed[2].requires_grad:
            found = reference.fold_in(*listed, table, prior, counts * (counts == 0))
        else:
            backend = None if kind == torch.float32 else "reference"
            found = fold_in(*listed, table, prior, backend=backend)
    return _shares(found, alpha)


def _padded(topic_word: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
    spare = 0, padded(alpha.shape[2]) - alpha.shape[2]
    return pad(topic_word.mT, spare).contiguous(), pad(alpha, spare).contiguous()


def _shares(counts: Tensor, alpha: Tensor) -> Tensor:
    mass = counts[..., : alpha.shape[2]] + alpha
    return mass / mass.sum(-1, keepdim=True)
