"""Topics to start from: by anchor words (Arora et al. 2013), or at random.

The words' co-occurrence matrix is never formed. Sparse products give its leading K directions,
which hold the topics and little of the noise, and the anchors are sought there.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.bags import Bags

from ..data.tokens import totals
from ..nn.sparse import tallied

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

STARTS = ("spectral", "perturbed", "random")
MOST_ENTRIES, FEWEST_DOCS, MOST_WORDS = 2**22, 5000, 20_000  # a sample of this size is enough
SPARE, ROUNDS = 10, 8  # of the subspace iteration
# A rare word looks extreme by chance, and so would be taken as an anchor. Each word is drawn
# towards the mean as if it were in 20 more documents that are average, and the rarest words, which
# together make up a tenth of the entries, are no candidates. Neither depends on a corpus's shape.
AVERAGE_DOCS, CANDIDATES = 20, 0.9
UNMIXING_STEPS = 60
# EM blurs topics that are too sharp within a few iterations. Blurred topics fit as well as the true
# ones, with more extreme shares, so it sharpens them only over hundreds. Hence a sharp start.
SHARPNESS = 2
BACKGROUND = 0.01  # of each topic, so that EM can still move any word into it


def start(
    name: str, counts: "csr_matrix", size: int, seeds: list[int], device: torch.device,
    multiplicity: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Topics, float32 (S, V, K), for documents that all have tokens. "spectral" ignores seeds.

    `multiplicity` (S, D), on the CPU, weights the documents in place of any perturbation.
    """
    summed = totals(counts.indices, counts.shape[1], counts.data).astype(np.float32)
    frequencies = torch.from_numpy(summed + 0.01).to(device)
    cooccurrence = None if name == "random" else Cooccurrence(counts, device)

    def one(seed: int, times: Tensor | None) -> Tensor:
        generator = torch.Generator().manual_seed(seed)
        noise = torch.randn(len(frequencies), size, generator=generator, dtype=torch.float32)
        topics = frequencies[:, None] * (noise.to(device) * (0.1 if cooccurrence else 1)).exp()
        topics /= topics.sum(0)
        if cooccurrence is not None:
            words, mass = cooccurrence.words, cooccurrence.unmixed(size, generator, name, times)
            mass *= frequencies[words, None]
            topics *= BACKGROUND
            topics[words, : mass.shape[1]] += (1 - BACKGROUND) * mass / mass.sum(0).clamp(min=1e-20)
        return topics / topics.sum(0)

    if multiplicity is not None:
        return torch.stack([one(*pair) for pair in zip(seeds, multiplicity, strict=True)])
    if name == "spectral":
        return one(0, None).expand(len(seeds), -1, -1)
    return torch.stack([one(seed, None) for seed in seeds])


class Cooccurrence:
    """Q = sum_d (c_d c_d' - diag c_d) / (N_d - 1), over the most widespread words, those first."""

    def __init__(self, counts: "csr_matrix", device: torch.device) -> None:
        docs = max(FEWEST_DOCS, counts.shape[0] * MOST_ENTRIES // counts.nnz)
        self.rows = np.sort(np.random.default_rng(0).permutation(counts.shape[0])[:docs])
        if docs < counts.shape[0]:
            counts = counts[self.rows]
        by_word = counts.T.tocsr()
        spread = np.diff(by_word.indptr)
        words = np.argsort(-spread, kind="stable")[: min(MOST_WORDS, np.count_nonzero(spread))]
        by_word, spread = by_word[words], spread[words]
        self.by_word, self.by_doc = (
            Bags.of(rows.indptr, rows.indices, rows.data, device)
            for rows in (by_word, by_word.T.tocsr())
        )
        self.words = torch.from_numpy(words).to(device)
        self.trust = torch.from_numpy(spread / (spread + AVERAGE_DOCS)).float().to(device)[:, None]
        self.candidates = int(np.searchsorted(spread.cumsum(), CANDIDATES * spread.sum()))

    def unmixed(
        self, size: int, generator: torch.Generator, name: str, times: Tensor | None = None
    ) -> Tensor:
        """Each word's shares of up to `size` topics, (words, K or fewer)."""
        device, size = self.words.device, min(size, len(self.words))
        weights = torch.ones(len(self.by_doc), 1, dtype=torch.float32)
        if times is not None:
            weights *= times[self.rows, None]
        elif name == "perturbed":  # a Bayesian bootstrap of the documents
            weights.exponential_(generator=generator)
        shape = len(self.words), min(size + SPARE, len(self.words))
        basis = torch.randn(shape, generator=generator, dtype=torch.float32).to(device)
        points = self._points(self._product(weights.to(device)), basis, size)
        return _convex_weights(points, _corners(points[: max(self.candidates, 5 * size)], size))

    def _product(self, weights: Tensor) -> Callable[[Tensor], Tensor]:
        def times(bags: Bags, x: Tensor) -> Tensor:
            return tallied(bags, x.contiguous()[None])[0]

        lengths = times(self.by_doc, torch.ones_like(self.trust))
        weights = weights * (lengths > 1) / (lengths - 1).clamp(min=1)
        own = times(self.by_word, weights)
        return lambda x: times(self.by_word, weights * times(self.by_doc, x)) - own * x

    def _points(self, product: Callable[[Tensor], Tensor], basis: Tensor, size: int) -> Tensor:
        """Each word's row of Q, over its sum, in the leading directions: (words, size)."""
        sums = product(torch.ones_like(self.trust)).clamp(min=1e-6)
        # Without the mean, a few rare words that share one document would make a direction.
        scale = (sums + sums.mean()).rsqrt()
        for _ in range(ROUNDS):
            basis = torch.linalg.qr(scale * product(scale * basis)).Q
        image = product(scale * basis)
        leading = image @ torch.linalg.eigh(basis.T @ (scale * image)).eigenvectors[:, -size:]
        return torch.lerp(leading.sum(0) / sums.sum(), leading / sums, self.trust)


def _corners(points: Tensor, size: int) -> Tensor:
    """`size` rows of `points`, each the farthest from the span of those before it."""
    rest, chosen = points.clone(), []
    for _ in range(size):
        length, row = rest.norm(dim=1).max(0, keepdim=True)
        along = rest[row] / length.clamp(min=1e-20)
        rest.addmm_(rest @ along.T, along, alpha=-1)
        chosen.append(row)
    return points[torch.cat(chosen)]


def _convex_weights(points: Tensor, corners: Tensor) -> Tensor:
    """Non-negative least squares by Nesterov's projected gradient, scaled to sum to 1."""
    lengths = corners.norm(dim=1).clamp(min=1e-20)
    corners = corners / lengths[:, None]
    gram, target = corners @ corners.T, points @ corners.T
    pace = 1 / torch.linalg.eigvalsh(gram)[-1].clamp(min=1)
    identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    ahead = weights = (target @ torch.linalg.inv(gram + 1e-4 * identity)).clamp(min=0)
    target, decay = pace * target, identity - pace * gram
    for step in range(UNMIXING_STEPS):
        before, weights = weights, torch.addmm(target, ahead, decay).clamp_(min=0)
        ahead = torch.lerp(weights, before, -step / (step + 3))
    weights = (weights / lengths) ** SHARPNESS
    return weights / weights.sum(1, keepdim=True).clamp(min=1e-20)
