import torch
from torch import Tensor

from ..block import Block
from ..doc_counts.reference import add_doc_counts
from . import FIRST_BIN, SHIFT


def bin_of(counts: Tensor) -> Tensor:
    """The bin of each count, int64; that of 1 for a count of 0."""
    return (counts.clamp(min=1).float().view(torch.int32) >> SHIFT).long() - FIRST_BIN


def add_histogram(block: Block, topics: Tensor, histogram: Tensor) -> None:
    counts = histogram.new_zeros(len(topics), block.num_docs, histogram.shape[1])
    add_doc_counts(block, topics, counts)
    amounts = (counts > 0).long()
    if block.multiplicity is not None:
        amounts *= block.multiplicity[..., None]
    histogram.scatter_add_(2, bin_of(counts).mT, amounts.mT)
