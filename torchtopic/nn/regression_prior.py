"""A Dirichlet for each document that depends on its covariates, with the coefficients sampled."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtopic_kernels.block import Block
from torchtopic_kernels.random.reference import bits, stream_key, uniform
from torchtopic_kernels.sums import ordered_sum
from torchtopic_kernels.table import fill_table

from ..data.whitening import one_of_each
from .seated_priors import SeatedPrior, rounded
from .streams import Stream

PAIR_CELLS = 2**23
HELD_CELLS = 2**27  # of alpha; that of later documents is computed for each sweep


class RegressionAlpha(SeatedPrior):
    """alpha_dk = exp(x_d . lambda_k) u_gk, for a document d in cluster g (Mimno and McCallum 2008).

    Each topic is a Poisson regression of the seated tokens t on x, with exposure w. Its
    coefficients are drawn from Laplace's approximation;
    a cluster's u is gamma, with mean 1, and is drawn exactly.

    Every factor of a sum is rounded to a binary grid, so float64 adds them exactly, in any order.

    Parameters
    ----------
    design : (D, 1 + P)
        Whitened, after a column of ones.
    start : (S, K)
        The alpha about which the coefficients' prior is centred.
    used : bool (D,)
        The documents that it learns from.
    clusters : int64 (D,), optional
    noisy : bool
        If not, it climbs to the likelihood's peak and does not sample about it.
    """

    AVERAGED, by_document = ("coefficients",), True
    SCALE = 2.0  # a priori, the standard deviation of log alpha at a level of a factor
    LONGEST_STEP = 1.0  # in that same change of log alpha
    LOWEST, HIGHEST = -12.0, 10.0  # of log alpha

    design: Tensor
    precision: Tensor
    centre: Tensor
    coefficients: Tensor
    boosts: Tensor
    clusters: Tensor | None
    upper: Tensor

    def __init__(
        self, design: np.ndarray, start: Tensor, seeds: list[int], used: np.ndarray, *,
        clusters: np.ndarray | None = None, noisy: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(seeds, start.shape[1])
        x, start = self.on_grid(design), start.cpu().double()
        self.noisy = noisy
        self._alphas: dict[tuple[int, int], Tensor] = {}
        self._all_pairs: Tensor | None = None
        precision = rounded(torch.from_numpy(one_of_each(design[used])), 16) / self.SCALE**2
        centre = pad(rounded(start.log(), 20)[:, None], (0, 0, 0, x.shape[1] - 1))
        groups = 0 if clusters is None else int(clusters.max()) + 1
        tensors = {
            "design": x,
            "precision": (precision + precision.T) / 2,
            "centre": centre,
            "coefficients": centre.clone(),  # (S, 1 + P, K)
            "boosts": torch.ones(len(start), groups, self.size, dtype=torch.float32),  # u
            "clusters": None if clusters is None else torch.from_numpy(clusters),
            "upper": torch.triu_indices(x.shape[1], x.shape[1]),
        }
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    @staticmethod
    def on_grid(design: np.ndarray) -> Tensor:
        return rounded(torch.from_numpy(design).double(), 8)

    def alpha(self, block: Block) -> Tensor:
        if (found := self._alphas.get(key := (block.first_doc, block.num_docs))) is not None:
            return found
        logs = (self.design[block.rows] @ pad(self.coefficients, self.spare)).float()
        found = logs.clamp_(self.LOWEST, self.HIGHEST).exp_()
        found[..., self.size :] = 0
        if self.clusters is not None:
            found *= pad(self.boosts, self.spare)[:, self.clusters[block.rows]]
        if not self._alphas or block.rows.stop * found[:, 0].numel() <= HELD_CELLS:
            self._alphas[key] = found
        return found

    def statistics(self, block: Block, topics: Tensor) -> Tensor:
        """Float64 sums (S, ., K) of t and the rates alpha w: by cluster, or times x and x x'.

        The last row is log p(z).
        """
        alpha, x = self.alpha(block), self.design[block.rows]
        fresh, exposure, logs = self._seated(block, topics, alpha)
        rates = (alpha[..., : self.size] * (exposure * 2**14)).round_().double()
        fresh, last = fresh.double(), logs.sum(1, keepdim=True).expand(-1, 1, self.size)
        if self.clusters is not None and self._clusters_turn:
            sums = [torch.zeros_like(self.boosts, dtype=torch.float64) for _ in range(2)]
            for total, terms in zip(sums, (fresh, rates), strict=True):
                total.index_add_(1, self.clusters[block.rows], terms)
            return torch.cat([sums[0], sums[1] * 2.0**-14, last], 1)
        curvature: Any = sum(pairs @ rates[:, rows] for rows, pairs in self._pairs(block))
        return torch.cat([x.T @ fresh, curvature * 2.0**-14, last], 1)

    def _pairs(self, block: Block) -> Iterator[tuple[slice, Tensor]]:
        """Runs of the block's rows, and the upper triangle of their x x'. A lone run is kept."""
        x, (first, second) = self.design[block.rows].T, self.upper
        step = max(1, PAIR_CELLS // len(first))
        if step >= len(self.design) == block.num_docs:
            self._all_pairs = x[first] * x[second] if self._all_pairs is None else self._all_pairs
            yield slice(None), self._all_pairs
            return
        for rows in (slice(start, start + step) for start in range(0, block.num_docs, step)):
            yield rows, x[:, rows][first] * x[:, rows][second]

    def update(self, statistics: Tensor, active: Tensor) -> Tensor:
        """Draw lambda or, in turn, u."""
        draw = self._draw_boosts if self._clusters_turn else self._draw_coefficients
        name = "boosts" if self._clusters_turn else "coefficients"
        new = draw(statistics[:, :-1])
        setattr(self, name, torch.where(active[:, None, None], new, getattr(self, name)))
        self.updates, self._alphas = self.updates + 1, {}
        return statistics[:, -1, 0]

    def conclude(self) -> None:
        super().conclude()
        self.coefficients, self._alphas = rounded(self.coefficients, 20), {}

    @property
    def _clusters_turn(self) -> bool:
        """Not at once with lambda, for each would make up the same shortfall."""
        return self.clusters is not None and self.updates % 2 == 1

    def _draw_coefficients(self, statistics: Tensor) -> Tensor:
        columns = len(self.precision)
        seen, curvature = statistics[:, :columns], statistics[:, columns:]
        gradient = (
            seen - curvature[:, :columns] - self.precision @ (self.coefficients - self.centre)
        )
        hessian = curvature.new_zeros(len(curvature), self.size, columns, columns)
        first, second = self.upper
        hessian[..., first, second] = hessian[..., second, first] = curvature.mT
        root = torch.linalg.cholesky_ex(hessian + self.precision).L
        half = torch.linalg.solve_triangular(root, gradient.mT[..., None], upper=False)
        if self.noisy:
            keys = stream_key(self.seeds, Stream.PRIOR.at(self.updates))[:, None]
            chance = uniform(bits(keys, torch.arange(columns * self.size, device=keys.device)))
            half += 2**0.5 * (2 * chance.double() - 1).erfinv().view_as(half)
        step = torch.linalg.solve_triangular(root.mT, half, upper=True)[..., 0].mT
        reach = self.SCALE * ((self.precision @ step * step).sum(1, keepdim=True) / columns).sqrt()
        step *= self.LONGEST_STEP / reach.clamp(min=self.LONGEST_STEP)
        return rounded(self.coefficients + step, 20)

    def _draw_boosts(self, statistics: Tensor) -> Tensor:
        seen, rates = statistics.chunk(2, 1)
        exposed = rates / self.boosts
        # The variance of u, by moments. Too little would shrink the clusters together, so a topic
        # takes the larger of its own and that of all topics.
        excess, size = (ordered_sum(t.mT) for t in ((seen - exposed) ** 2 - seen, exposed**2))
        common = ordered_sum(excess)[:, None] / ordered_sum(size)[:, None]
        shape = 1 / torch.maximum(excess / (size + 1e-9), common).clamp(1e-3, 4)[:, None]
        mass = torch.empty_like(self.boosts)
        keys = self.seeds if self.noisy else None
        fill_table(seen.long(), shape.float(), mass, keys, Stream.PRIOR.at(self.updates))
        return (mass / (shape + exposed)).float().clamp(1e-4, 1e4)
