from torch import Tensor

from ..sums import ordered_sum


def evidence(counts: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    both = counts + prior
    return (
        ordered_sum(both.lgamma() - prior.lgamma()),
        ordered_sum(both.digamma() - prior.digamma()),
    )
