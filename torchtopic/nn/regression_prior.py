"""A Dirichlet for each document that depends on its covariates, with the coefficients sampled."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtopic_kernels.block import Block, padded
from torchtopic_kernels.random.reference import bits, stream_key, uniform
from torchtopic_kernels.seat import seat
from torchtopic_kernels.sums import ordered_sum
from torchtopic_kernels.table import fill_table

from ..data.whitening import one_of_each
from .document_priors import DocumentPrior
from .streams import Stream

PAIR_CELLS = 2**23


class RegressionAlpha(DocumentPrior):
    """alpha_dk = exp(x_d . lambda_k) u_gk, for a document d in cluster g (Mimno and McCallum 2008).

    Given the tokens drawn from the prior, t_dk, and w_d = -log Beta(sum of alpha_d, N_d), each
    topic is a Poisson regression of t on x with exposure w. Its coefficients are drawn from
    Laplace's approximation; a cluster's u is gamma, with mean 1, and is drawn exactly.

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
    seeds: Tensor

    def __init__(
        self, design: np.ndarray, start: Tensor, seeds: list[int], used: np.ndarray, *,
        clusters: np.ndarray | None = None, noisy: bool = True,
    ) -> None:  # fmt: skip
        super().__init__()
        x, start = _rounded(torch.from_numpy(design).double(), 8), start.cpu().double()
        self.noisy, self.updates, self.size = noisy, 0, start.shape[1]
        self._alphas: dict[int, Tensor] = {}
        self._all_pairs: Tensor | None = None
        precision = _rounded(torch.from_numpy(one_of_each(design[used])), 16) / self.SCALE**2
        centre = pad(_rounded(start.log(), 20)[:, None], (0, 0, 0, x.shape[1] - 1))
        groups = 0 if clusters is None else int(clusters.max()) + 1
        tensors = {
            "design": x,
            "precision": (precision + precision.T) / 2,
            "centre": centre,
            "coefficients": centre.clone(),  # (S, 1 + P, K)
            "boosts": torch.ones(len(start), groups, self.size, dtype=torch.float32),  # u
            "clusters": None if clusters is None else torch.from_numpy(clusters),
            "upper": torch.triu_indices(x.shape[1], x.shape[1]),
            "seeds": torch.tensor(seeds),
        }
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    def alpha(self, block: Block) -> Tensor:
        if block.first_doc not in self._alphas:
            spare = 0, padded(self.size) - self.size
            logs = (self.design[block.rows] @ pad(self.coefficients, spare)).float()
            found = self._alphas[block.first_doc] = logs.clamp_(self.LOWEST, self.HIGHEST).exp_()
            found[..., self.size :] = 0
            if self.clusters is not None:
                found *= pad(self.boosts, spare)[:, self.clusters[block.rows]]
        return self._alphas[block.first_doc]

    def statistics(self, block: Block, topics: Tensor) -> Tensor:
        """Float64 sums (S, ., K) of t and the rates alpha w: by cluster, or times x and x x'."""
        alpha, x = self.alpha(block), self.design[block.rows]
        fresh = seat(block, topics, alpha, self.seeds, Stream.SEATS.at(self.updates))
        exposure = self._exposure(block, alpha.sum(-1, keepdim=True))
        rates = (alpha[..., : self.size] * (exposure * 2**14)).round_().double()
        fresh = fresh[..., : self.size].double()
        if block.multiplicity is not None:
            fresh *= block.multiplicity[..., None]
            rates *= block.multiplicity[..., None]
        if self.clusters is not None and self._clusters_turn:
            sums = [torch.zeros_like(self.boosts, dtype=torch.float64) for _ in range(2)]
            for total, terms in zip(sums, (fresh, rates), strict=True):
                total.index_add_(1, self.clusters[block.rows], terms)
            return torch.cat([sums[0], sums[1] * 2.0**-14], 1)
        curvature: Any = sum(pairs @ rates[:, rows] for rows, pairs in self._pairs(block))
        return torch.cat([x.T @ fresh, curvature * 2.0**-14], 1)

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
        """Draw lambda or, in turn, u. Returns the Poisson log-likelihood, less a constant."""
        draw = self._draw_boosts if self._clusters_turn else self._draw_coefficients
        name = "boosts" if self._clusters_turn else "coefficients"
        new, likelihood = draw(statistics)
        setattr(self, name, torch.where(active[:, None, None], new, getattr(self, name)))
        self.updates, self._alphas = self.updates + 1, {}
        return likelihood

    @property
    def _clusters_turn(self) -> bool:
        """Not at once with lambda, for each would make up the same shortfall."""
        return self.clusters is not None and self.updates % 2 == 1

    def _exposure(self, block: Block, total: Tensor) -> Tensor:
        """w (S, D, 1), as a ratio of two gamma draws; 0 for a document without tokens."""
        lengths = block.offsets.diff()[:, None]
        shapes = torch.cat([total, lengths.expand_as(total).clamp(min=1).float()], 2)
        draws, none = torch.empty_like(shapes), torch.zeros_like(shapes, dtype=torch.int32)
        fill_table(
            none, shapes, draws, self.seeds, Stream.EXPOSURE.at(self.updates), block.first_doc
        )
        return (draws[..., 1:] / draws[..., :1]).log1p() * (lengths > 0)

    def _draw_coefficients(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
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
        likelihood = (seen * self.coefficients).sum((1, 2)) - curvature[:, 0].sum(1)
        return _rounded(self.coefficients + step, 20), likelihood

    def _draw_boosts(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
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
        likelihood = (seen * self.boosts.log() - rates).sum((1, 2))
        return (mass / (shape + exposed)).float().clamp(1e-4, 1e4), likelihood


def _rounded(values: Tensor, places: int) -> Tensor:
    return (values * 2.0**places).round() * 2.0**-places
