"""How many of a document's tokens in each topic were drawn from its prior.

In the Polya urn a token that follows n others of its topic comes from the prior with probability
alpha / (alpha + n). Given these counts, the likelihood of alpha is Poisson's (Teh et al. 2006).
"""

from torch import Tensor

from ..block import Block
from ..dispatch import implementation


def seat(
    block: Block, topics: Tensor, alpha: Tensor, seeds: Tensor, stream: int, *,
    backend: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """From topics (S, N) and alpha, float32 (S, D, W). Tokens weigh 1.

    Returns a draw, float32 (S, D, W), and each document's sum of log(alpha + n), float64 (S, D),
    which is the numerator of its log p(z).
    """
    return implementation(__name__, topics.device, backend).seat(
        block, topics, alpha, seeds, stream
    )
