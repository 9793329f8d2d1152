"""A whole fit of a logistic-normal model, and what is read from one, block by block."""

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.newton import least_pivots
from torchtopic_kernels.newton.reference import CELLS, shares

from ..data import checks
from ..data.described import Described
from ..nn.laplace import Laplace
from ..nn.logistic_normal import LogisticNormal, even_covariance
from .ranks import ALONE, Team
from .starts import start

START_VARIANCE = 2.0  # of each topic's logit


def started(
    documents: Described, size: int, levels: int, init: str, seeds: list[int], device: torch.device,
    multiplicity: Tensor | None = None,
) -> LogisticNormal:  # fmt: skip
    """A network at its starting values, for documents that all have tokens."""
    words, columns = documents.counts.shape[1], documents.design.shape[1]
    # Topics with their statistics and temporaries; eta and the shares; the words.
    needed = len(seeds) * size * (40 * levels * words + 12 * len(documents))
    remedy = "Lower num_topics or the number of seeds, or shrink the vocabulary by min_df."
    checks.memory("This fit", needed + 12 * documents.counts.nnz, remedy, device)
    if levels * words >= 2**31:
        raise ValueError("Words times levels of content must be under 2^31. Raise min_df.")
    network = LogisticNormal(len(seeds), size, words, columns, levels, device)
    topics = start(init, documents.counts, size, seeds, device, multiplicity)
    network.word_logits.data.copy_(topics.log())
    network.set_covariance(START_VARIANCE * even_covariance(size - 1, device))
    network.level_shares.copy_(torch.from_numpy(np.bincount(documents.levels) / len(documents)))
    return network


@torch.no_grad()
def shares_of(laplace: Laplace, documents: Described, team: Team = ALONE) -> Tensor:
    """float32 (S, D, K)."""
    seeds, device = len(laplace.table), laplace.table.device
    found = torch.zeros(seeds, len(documents), laplace.size, dtype=torch.float32, device=device)
    own = team.rows(documents.counts.indptr)
    for rows, bags, design in documents.blocks(seeds * laplace.size, device, own):
        found[:, rows] = shares(laplace.log_ratios(bags, design))
    team.add_up(found)
    return found


@torch.no_grad()
def draws_of(laplace: Laplace, documents: Described, num_draws: int, seeds: list[int]) -> Tensor:
    """Shares from a normal around each document's mode, by its own Hessian: (S, draws, D, K)."""
    size, device = laplace.size, laplace.table.device
    shape = len(seeds), num_draws, len(documents), size
    checks.memory(
        "Drawing", 4 * int(np.prod(shape)), "Lower num_draws, or pass fewer rows.", device
    )
    found = torch.empty(shape, dtype=torch.float32, device=device)
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    least = least_pivots(laplace.precision)
    # Blocks do not depend on the number of seeds, so that a replica draws what its batch does.
    for rows, bags, design in documents.blocks(size, device):
        modes = laplace.log_ratios(bags, design)
        for docs, words, amounts in bags.padded(CELLS // (4 * size), max(size, num_draws)):
            eta = modes[:, docs].to(least)
            factor = laplace.objective(words, amounts, design[docs]).factor(eta, least)
            each = len(docs), size - 1, num_draws
            noise = [torch.randn(each, generator=g, dtype=torch.float32) for g in generators]
            offsets = torch.linalg.solve_triangular(
                factor.mT, torch.stack(noise).to(eta), upper=True
            )
            found[:, :, docs + rows.start] = shares(eta[:, None] + offsets.movedim(3, 1)).float()
    return found
