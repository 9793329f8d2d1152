from torch import Tensor

from ..block import Block


def add_doc_counts(block: Block, topics: Tensor, counts: Tensor) -> None:
    first_cells, weights = block.token_docs() * counts.shape[2], block.token_weights()
    weights = weights.to(counts.dtype).expand(topics.shape)
    counts.view(len(counts), -1).scatter_add_(1, first_cells + topics, weights)
