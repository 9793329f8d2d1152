"""One Gibbs sweep against a table that stays fixed, so that documents are independent."""

from torch import Tensor

from ..block import Block
from ..dispatch import implementation


def sweep(
    block: Block,
    topics: Tensor,
    table: Tensor,
    totals: Tensor,
    alpha: Tensor,
    own: Tensor,
    num_topics: Tensor,
    seeds: Tensor,
    stream: int,
    *,
    backend: str | None = None,
) -> None:
    """Redraw each token's topic in place, in order within its document.

    A token of word w and weight m, last in topic j, takes topic k in proportion to

        (n_dk + alpha_dk) * (table[w, k] - own_d * m * [k = j]) / totals[k],

    where n_dk sums the weights of the document's other tokens in topic k.

    Parameters
    ----------
    topics : int16 (S, N)
    table : float32 (S, V, W)
    totals : float32 (S, W)
        Positive, in the padding too.
    alpha : float32 (S, 1 or D, W)
        Zero in the padding.
    own : float32 (S, 1 or D)
        1 where the table holds the document's own counts, 0 where it is a draw or fixed.
    num_topics : int32 (S,)
        Each seed's K. A seed with 0 is left as it is.
    seeds : int64 (S,)
    stream : int
        With the seed and the token's place in the corpus, it fixes the random number.
    """
    implementation(__name__, topics.device, backend).sweep(
        block, topics, table, totals, alpha, own, num_topics, seeds, stream
    )
