"""One seed's clusters: all that a cluster model knows, from which every output is derived."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..nn.kmeans import class_sums
from .ctfidf import class_counts

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

NEAREST = 16  # prototypes whose shares are kept for each training document
CELLS = 2**22  # cosines held at a time
SHARPNESSES, CALIBRATED_ON, NEARLY = np.geomspace(2, 4000, 23).tolist(), 1024, 0.01
NO_THRESHOLD, MARGIN = -2.0, 0.1  # cosines


class Clustering(nn.Module):
    """K topics, each of one or more of the P clusters that the fit found.

    Attributes
    ----------
    prototypes : (P, E), with `owners`, `log_priors` and `thresholds` (P,)
        A cluster's unit mean, its topic, and the least cosine at which a document belongs to it.
        Shares are softmax(`sharpness` * cosines + `log_priors`), summed by topic.
    sums, sizes : (K, E), (K,)
        Of each topic's embeddings, and their number.
    offsets, words, counts
        A CSR matrix (1 + K, V) of the words in the outliers and then in each topic.
    word_rows, word_vectors : (M,), (M, E)
        Unit vectors for some of the words.
    labels, closeness, near, near_shares : (D,), (D,), (D, NEAREST) twice
        Of each training document: its topic, its cosine to that topic, and its largest shares.
    """

    SHAPES = {  # noqa: RUF012
        "prototypes": "PE", "owners": "P", "log_priors": "P", "thresholds": "P", "sharpness": "",
        "sums": "KE", "sizes": "K", "offsets": "R", "words": "N", "counts": "N", "word_rows": "M",
        "word_vectors": "ME", "labels": "D", "closeness": "D", "near": "DL", "near_shares": "DL",
        "num_docs": "",
    }  # fmt: skip
    WHOLE = (
        "owners",
        "sizes",
        "offsets",
        "words",
        "counts",
        "word_rows",
        "labels",
        "near",
        "num_docs",
    )

    prototypes: Tensor
    owners: Tensor
    log_priors: Tensor
    thresholds: Tensor
    sharpness: Tensor
    sums: Tensor
    sizes: Tensor
    offsets: Tensor
    words: Tensor
    counts: Tensor
    num_docs: Tensor  # that have tokens
    word_rows: Tensor
    word_vectors: Tensor
    labels: Tensor
    closeness: Tensor
    near: Tensor
    near_shares: Tensor

    def __init__(self, docs: int, words: int, width: int) -> None:
        """With no topics."""
        super().__init__()
        self.num_words, known = words, {"E": width, "D": docs, "R": 2}
        for name, axes in self.SHAPES.items():
            kind = torch.int64 if name in self.WHOLE else torch.float32
            empty = torch.zeros([known.get(axis, 0) for axis in axes], dtype=kind)
            self.register_buffer(name, empty, persistent="D" not in axes)
        self.labels -= 1

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def device(self) -> torch.device:
        return self.sizes.device

    def find(
        self, labels: np.ndarray, vectors: Tensor, counts: "csr_matrix", nearest: bool
    ) -> None:
        """Take a clusterer's labels. With `nearest`, every document then joins its nearest."""
        own = torch.from_numpy(by_size(labels, np.bincount(labels + 1)[1:])).to(self.device)
        vectors = vectors.to(self.device)
        unit, real = normalize(vectors), vectors.any(1)
        sums, sizes = class_sums(unit, own, int(own.max()) + 1)
        self.prototypes, self.owners = normalize(sums), torch.arange(len(sums), device=self.device)
        self.log_priors = sizes.float().log() * (not nearest)
        if len(sums):
            self._calibrate(unit, own)
            if nearest:
                kept, own[real] = self.best(vectors[real])[0].unique(return_inverse=True)
                self.prototypes, self.log_priors = self.prototypes[kept], self.log_priors[kept]
                self.owners = self.owners[: len(kept)]
            blocks = (self._prototype_shares(block) for block in self.blocks(vectors))
            found = (block.topk(min(NEAREST, len(self.owners))) for block in blocks)
            self.near_shares, self.near = map(torch.cat, zip(*found, strict=True))
        self.sizes = self.sizes.new_zeros(len(self.owners))
        self.relabel(own, vectors, counts)

    def relabel(self, labels: Tensor, vectors: Tensor, counts: "csr_matrix") -> None:
        """Give the documents other labels among the present topics."""
        self.labels, vectors = labels.to(self.device), vectors.to(self.device)
        self.sums, self.sizes = class_sums(vectors, self.labels, len(self))
        self._keep(class_counts(counts, self.labels.cpu().numpy() + 1, len(self) + 1))
        if len(self):
            pairs = zip(vectors.split(2**14), self.labels.split(2**14), strict=True)
            means = normalize(self.sums.float())
            self.closeness = torch.cat([(normalize(a) * means[b]).sum(1) for a, b in pairs])
            best, cosines = (own.cpu().numpy() for own in self.best(vectors))
            found = _thresholds(best, cosines, self.labels.cpu().numpy() >= 0, len(self.owners))
            self.thresholds = torch.from_numpy(found).to(self.prototypes)
        self.merge(np.arange(len(self)))

    def merge(self, groups: np.ndarray) -> None:
        """Join the topics that share a number in `groups` (K,), and renumber all by size."""
        numbers = by_size(groups, np.bincount(groups, self.sizes.cpu().numpy()))
        size, new = int(numbers.max(initial=-1)) + 1, torch.from_numpy(numbers).to(self.device)
        self._keep(class_counts(self.matrix(), np.append(0, numbers + 1), size + 1))
        self.sums = class_sums(self.sums, new, size)[0]
        self.sizes = self.sizes.new_zeros(size).index_add_(0, new, self.sizes)
        self.owners = new[self.owners]
        self.labels = torch.nn.functional.pad(new, (0, 1), value=-1)[self.labels]

    def matrix(self) -> "csr_matrix":
        """(1 + K, V)."""
        from scipy.sparse import csr_matrix

        parts = tuple(own.cpu().numpy() for own in (self.counts, self.words, self.offsets))
        return csr_matrix(parts, (len(self) + 1, self.num_words))

    def forward(self, vectors: Tensor) -> Tensor:
        """Embeddings (B, E) -> shares (B, K), differentiable."""
        shares = self._prototype_shares(vectors)
        if not shares.numel():
            return shares[:, : len(self)]
        return class_sums(shares.T.contiguous(), self.owners, len(self))[0].T

    def predict(self, vectors: Tensor) -> Tensor:
        """Embeddings (B, E) -> labels (B,)."""
        if not len(self):
            return self.sizes.new_full((len(vectors),), -1)
        best, cosines = self.best(vectors)
        belongs = (cosines >= self.thresholds[best]) & vectors.any(1).to(self.device)
        return torch.where(belongs, self.owners[best], -1)

    def best(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Each embedding's likeliest prototype and the cosine to it, (B,) each."""
        found = []
        for block in self.blocks(vectors):
            cosines = self._cosines(block)
            best = (self.sharpness * cosines + self.log_priors).max(1).indices
            found.append((best, cosines.gather(1, best[:, None])[:, 0]))
        best, cosines = map(torch.cat, zip(*found, strict=True))
        return best, cosines

    def shares(self) -> Tensor:
        """The training documents', (D, K). What lies beyond the `NEAREST` is spread evenly."""
        kept = self.near_shares.float()
        rest = (1 - kept.sum(1, keepdim=True)).clamp(min=1e-20) / max(1, len(self))
        found = rest.repeat(1, len(self))
        for prototypes, shares in zip(self.near.T, kept.T, strict=True):  # in a fixed order
            found.scatter_add_(1, self.owners[prototypes, None], shares[:, None])
        return found

    def blocks(self, vectors: Tensor) -> Any:
        rows = CELLS // max(len(self.owners), vectors.shape[1])
        return (block.to(self.device) for block in vectors.split(max(1, rows)))

    def check(self) -> None:
        """Refuse tensors, as from a file, that do not fit together."""
        sizes = {"R": len(self) + 2}
        for name, axes in self.SHAPES.items():
            shape = getattr(self, name).shape
            if tuple(map(sizes.setdefault, axes, shape)) != shape or len(shape) != len(axes):
                raise ValueError(f"the tensor {name!r} does not fit the others.")
        bounds = {
            "owners": len(self),
            "labels": len(self),
            "near": len(self.owners),
            "word_rows": self.num_words,
        }
        for name, bound in bounds.items():
            if ((own := getattr(self, name)) >= bound).any() or (own < -1).any():
                raise ValueError(f"the tensor {name!r} is out of range.")
        self.matrix().check_format()

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        """Sizes are found by a fit, so the buffers take those that come."""
        for name in self.SHAPES:
            if (given := state.get(prefix + name)) is not None:
                setattr(self, name, getattr(self, name).new_empty(given.shape))
        super()._load_from_state_dict(state, prefix, *others)

    def _keep(self, matrix: "csr_matrix") -> None:
        self.counts, self.words, self.offsets = (
            torch.from_numpy(own.astype(np.int64)).to(self.device)
            for own in (matrix.data, matrix.indices, matrix.indptr)
        )

    def _cosines(self, vectors: Tensor) -> Tensor:
        kind = torch.promote_types(self.prototypes.dtype, torch.float32)
        return normalize(vectors.to(kind)) @ self.prototypes.to(kind).T

    def _prototype_shares(self, vectors: Tensor) -> Tensor:
        logits = self.sharpness * self._cosines(vectors) + self.log_priors
        return logits.log_softmax(1).clamp(min=-60).exp()

    def _calibrate(self, unit: Tensor, labels: Tensor) -> None:
        """The least sharpness under which the shares predict the labels about as well as any."""
        rows = (labels >= 0).nonzero()[:, 0]
        rows = rows[:: -(-len(rows) // CALIBRATED_ON)]
        cosines, cross_entropy = self._cosines(unit[rows]), torch.nn.functional.cross_entropy
        cosines = cosines - cosines.amax(1, keepdim=True)
        tried = ((own * cosines).clamp(min=-60) + self.log_priors for own in SHARPNESSES)
        errors = (
            torch.stack([cross_entropy(logits, labels[rows]) for logits in tried]).cpu().numpy()
        )
        self.sharpness = cosines.new_full(
            (), SHARPNESSES[np.argmax(errors <= errors.min() + NEARLY)]
        )


def by_size(labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Labels renumbered from the largest, and among equals the first to appear. -1 stays."""
    used, first = np.unique(labels, return_index=True)
    used, first = used[used >= 0], first[used >= 0]
    numbers = np.full(len(sizes) + 1, -1)
    numbers[used[np.lexsort((first, -sizes[used]))]] = np.arange(len(used))
    return numbers[labels]


def _thresholds(best: np.ndarray, cosines: np.ndarray, member: np.ndarray, size: int) -> np.ndarray:
    """For each prototype, the cosine that best tells the outliers among its nearest documents."""
    found, real = np.full(size, NO_THRESHOLD, np.float32), cosines != 0  # a blank text says nothing
    if member[real].all():
        return found
    order = np.flatnonzero(real)[np.lexsort((cosines[real], best[real]))]
    for prototype, rows in enumerate(np.split(order, np.searchsorted(best[order], range(1, size)))):
        if len(rows):
            own = cosines[rows]
            cuts = np.concatenate([own[:1] - MARGIN, (own[1:] + own[:-1]) / 2, own[-1:] + 1e-3])
            found[prototype] = cuts[np.append(0, np.cumsum(1 - 2 * member[rows])).argmax()]
    return found
