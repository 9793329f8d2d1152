"""A whole fit of a logistic-normal model, and what is read from one, block by block."""

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.bags import Bags
from torchtopic_kernels.newton.reference import shares

from ..data import room
from ..data.described import Described
from ..data.tokens import runs
from ..nn.laplace import Laplace
from ..nn.logistic_normal import LogisticNormal, even_covariance
from .blocks import of_bags
from .ranks import ALONE, Team
from .starts import start

START_VARIANCE = 2.0  # of each topic's logit
CPU_CELLS, DEVICE_CELLS = 2**21, 2**26  # of one seed's draws, at a time


def started(
    documents: Described, size: int, levels: int, init: str, seeds: list[int], device: torch.device,
    multiplicity: Tensor | None = None,
) -> LogisticNormal:  # fmt: skip
    """A network at its starting values, for documents that all have tokens."""
    words, columns = documents.counts.shape[1], documents.design.shape[1]
    needed = 40 * len(seeds) * size * levels * words  # topics, statistics and temporaries
    remedy = "Lower num_topics or the number of seeds, or shrink the vocabulary by min_df."
    room.require("This fit", needed, remedy, device)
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
    found = room.zeros("The matrix of shares", (seeds, len(documents), laplace.size), device)

    def infer(block: tuple[slice, Bags, Tensor]) -> None:
        found[:, block[0]] = shares(laplace.log_ratios(*block[1:]))

    of_bags(documents, team.rows(documents.counts.indptr), seeds * laplace.size, device).each(infer)
    team.join(found, device)
    return found


@torch.no_grad()
def draws_of(laplace: Laplace, documents: Described, num_draws: int, seeds: list[int]) -> Tensor:
    """Shares from a normal around each document's mode, by its own Hessian: (S, draws, D, K)."""
    size, device = laplace.size, laplace.table.device
    shape = len(seeds), num_draws, len(documents), size
    found = room.zeros("Holding the draws", shape, device)
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    cells = CPU_CELLS if device.type == "cpu" else DEVICE_CELLS
    # Blocks do not depend on the number of seeds, so that a replica draws what its batch does.
    for rows in runs(np.arange(len(documents) + 1), max(1, cells // (size * num_draws))):
        each = rows.stop - rows.start, num_draws, size - 1
        noise = [torch.randn(each, generator=g, dtype=torch.float32) for g in generators]
        eta = laplace.drawn(*documents.on(device, rows), torch.stack(noise).to(device))
        found[:, :, rows] = shares(eta).transpose(1, 2)
    return found
