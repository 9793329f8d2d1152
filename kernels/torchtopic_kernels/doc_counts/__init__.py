"""Count each document's tokens by topic."""

from torch import Tensor

from ..block import Block
from ..dispatch import implementation


def add_doc_counts(
    block: Block, topics: Tensor, counts: Tensor, *, backend: str | None = None
) -> None:
    """Add the weights of the tokens' `topics` (S, N) to `counts` (S, D, K), which is contiguous.

    Multiplicities play no part: a document that counts twice is no longer for it.
    """
    implementation(__name__, topics.device, backend).add_doc_counts(block, topics, counts)
