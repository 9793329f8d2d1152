"""Count each word's tokens by topic."""

from torch import Tensor

from ..block import Block
from ..dispatch import implementation


def tally(block: Block, topics: Tensor, counts: Tensor, *, backend: str | None = None) -> None:
    """Add the tokens' `topics` (S, N) to `counts`, int32 or int64 (S, V, W).

    A token adds its weight times its document's multiplicity.
    """
    implementation(__name__, topics.device, backend).tally(block, topics, counts)
