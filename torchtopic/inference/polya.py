"""Expected counts (S, rows, n) under one Dirichlet prior (S, n) for each seed, in float64."""

from torch import Tensor


def log_evidence(counts: Tensor, prior: Tensor) -> Tensor:
    """Each row's log-probability as a sequence, with its distribution integrated out: (S, rows)."""
    counts, prior = counts.double(), prior.double()[:, None]
    total = prior.sum(2)
    cells = ((counts + prior).lgamma() - prior.lgamma()).sum(2)
    return cells - (counts.sum(2) + total).lgamma() + total.lgamma()


def slopes(counts: Tensor, prior: Tensor) -> Tensor:
    """Two terms (2, S, n) that add up over rows. Minka's step scales the prior by their ratio."""
    counts, prior = counts.double(), prior.double()[:, None]
    total = prior.sum(2)
    found = prior.new_empty(2, len(prior), prior.shape[2])
    found[0] = ((counts + prior).digamma() - prior.digamma()).sum(1)
    found[1] = ((counts.sum(2) + total).digamma() - total.digamma()).sum(1, keepdim=True)
    return found
