from torch import Tensor

from ..block import Block


def tally(block: Block, topics: Tensor, counts: Tensor) -> None:
    amounts = block.token_weights().to(counts.dtype).expand(topics.shape)
    if block.multiplicity is not None:
        amounts = amounts * block.multiplicity[:, block.token_docs()]
    cells = block.words.long() * counts.shape[2] + topics
    counts.view(len(counts), -1).scatter_add_(1, cells, amounts)
