"""Topic shares of documents under fixed topics, with no random numbers.

This is collapsed variational Bayes of order zero (Asuncion et al. 2009). Each word holds soft
assignments r, in proportion to topic_word * (alpha + n_d - r). Leaving a token's own share out, as
the sampler does, keeps short documents near their posterior mean.
"""

from torch import Tensor

from ..dispatch import implementation

STEPS = 40
PACE = 0.85  # of a full update; at 1 the two words of a short document can swap for ever


def fold_in(
    offsets: Tensor,
    words: Tensor,
    amounts: Tensor,
    table: Tensor,
    alpha: Tensor,
    *,
    backend: str | None = None,
) -> Tensor:
    """The expected counts n_dk, float32 (S, D, W).

    Parameters
    ----------
    offsets : int64 (D + 1,)
    words, amounts : int32 (E,), float32 (E,)
        With `offsets`, the rows of a CSR matrix of counts.
    table : float32 (S, V, W)
        The topics, each summing to 1 over the words; zero in the padding.
    alpha : float32 (S, 1 or D, W)
    """
    return implementation(__name__, table.device, backend).fold_in(
        offsets, words, amounts, table, alpha
    )
