"""The mathematics of X ~ W H'. W is (S, D, K) and H is (S, V, K), so both have a row's K together.

Errors are on scikit-learn's scale: the Frobenius norm, or the root of twice the divergence.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtopic_kernels.bags import Bags
from torchtopic_kernels.block import padded
from torchtopic_kernels.descend import descend
from torchtopic_kernels.expected import expected

from .sparse import TINY, Matrix, times

FLOOR = 1e-12  # a multiplicative step never leaves zero, and a logarithm cannot take it
SWEEPS, NEAR = 500, 1e-6  # of coordinate descent, for new documents
FOLD_STEPS = 50  # multiplicative steps for new documents, each half as long again
RIDGE = 1e-6


def topics_of(logits: Tensor) -> Tensor:
    """(S, V, K) -> H, whose columns sum to 1. Along the last axis, softmax sums accurately."""
    return logits.mT.softmax(2).mT.contiguous()


def inner(a: Tensor, b: Tensor) -> Tensor:
    """(S, N, K) twice -> float64 (S,)."""
    return (a * b).sum(-1).double().sum(-1)


def frobenius_error(square: float, own: Tensor, target: Tensor, gram: Tensor) -> Tensor:
    """|X - W H'|, float64 (S,), from |X|^2 and W, X H, H'H; or from H, X'W, W'W."""
    return (square + inner(own, target.baddbmm(own, gram, beta=-2))).clamp(min=0).sqrt()


def divergence_error(matrix: Matrix, w: Tensor, h: Tensor) -> Tensor:
    """The root of twice the generalised Kullback-Leibler divergence of W H' from X: (S,)."""
    total = (w.sum(1).double() * h.sum(1).double()).sum(1) - matrix.total
    cells = 2**19 if w.device.type == "cpu" else 2**26
    for docs, words, amounts in matrix.by_doc.padded(cells // w.shape[2]):
        for seed, (own, topics) in enumerate(zip(w, h, strict=True)):
            gathered = torch.nn.functional.embedding(words, topics)
            fitted = gathered.mul_(own[docs, None]).sum(2).clamp_(min=TINY)
            total[seed] += (amounts * (amounts / fitted).clamp_(min=TINY).log_()).double().sum()
    return (2 * total).clamp(min=0).sqrt()


def least_squares(target: Tensor, gram: Tensor) -> Tensor:
    """The W >= 0 nearest to X, from X H (S, D, K) and H'H, differentiable in both."""
    device = "cpu" if target.device.type == "mps" else target.device
    found = torch.zeros(target.shape, dtype=torch.float32, device=device)
    descend(found, target.detach().to(found), gram.detach().to(found), SWEEPS, NEAR)
    found = found.to(target)
    if not (target.requires_grad or gram.requires_grad):
        return found
    # At the optimum the positive coordinates solve a linear system, whose gradient is theirs.
    free, gram_now, slack = (found > 0).to(found), gram.detach(), target - found @ gram
    system = gram_now[:, None] * free[..., None] * free[..., None, :]
    system = system + (1 - free + RIDGE * gram_now.diagonal(0, 1, 2)[:, None]).diag_embed()
    return found + torch.linalg.solve_ex(system, (slack - slack.detach()) * free).result


def apportioned(bags: Bags, other: Tensor, own: Tensor) -> Tensor:
    """The entries of X shared among the topics, summed for each row of `own`, and its shape.

    `bags` has a row for each of `other`'s: by document to sum for H, by word to sum for W.
    """
    size = own.shape[2]
    table = own.contiguous() if size == padded(size) else pad(own, (0, padded(size) - size))
    return expected(bags, other, None, table)[..., :size]


def folded_in(rows: Matrix | Tensor, h: Tensor) -> Tensor:
    """The W of least divergence, for an H whose columns sum to 1. Dense rows are differentiable."""
    w = h.new_full((len(h), rows.shape[0], h.shape[2]), 1 / h.shape[2])
    for step in range(FOLD_STEPS):
        if isinstance(rows, Matrix):
            new = apportioned(rows.by_word, h, w)
        else:
            new = w * ((rows / (w @ h.mT)) @ h)
        new = new.clamp(min=FLOOR)
        lengthened = 0 < step < FOLD_STEPS - 1
        w = new * (new / w).sqrt() if lengthened else new
    return w


def class_posterior(rows: Matrix | Tensor, logits: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    """Responsibilities (S, D, K) and each document's log-likelihood (S, D).

    From the topics' logits (S, V, K) and the classes' shares (S, K).
    """
    logs = logits.mT.log_softmax(2).mT
    # Each word's mean is taken out, so that long documents keep the digits that tell classes apart.
    level = logs.mean(2, keepdim=True)
    table = torch.cat([logs - level, level], 2)
    sums = times(rows, table)
    scores = sums[..., :-1] + prior.log()[:, None]
    best = scores.detach().amax(2, keepdim=True)
    odds = scores.sub_(best).clamp_(min=-60).exp_()  # smaller ones would breed slow subnormals
    total = odds.sum(2, keepdim=True)
    return odds / total, (best + total.log())[..., 0] + sums[..., -1]
