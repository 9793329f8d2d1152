"""One seed's clusters: all that a cluster model knows, from which every output is derived."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..nn.kmeans import class_sums
from . import calibration
from .ctfidf import class_counts

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

NEAREST = 16  # prototypes whose shares are kept for each training document
CPU_CELLS, DEVICE_CELLS = 2**19, 2**22  # likenesses held at a time
NO_THRESHOLD = -2.0  # below every cosine
TIGHTEST = 1e-2  # the least `scale`, as a share of all points' spread, that float32 resolves


class Clustering(nn.Module):
    """K topics, each of one or more of the P clusters that the fit found.

    The likeness of two vectors is their cosine or, if there is an `origin`, 1 - distance^2 / 2 in
    units of `scale`. The two agree on the unit sphere.

    Attributes
    ----------
    prototypes : (P, E), with `owners`, `log_priors` and `thresholds` (P,)
        A cluster's mean, its topic, and the least likeness at which a document belongs to it.
        Shares are softmax(`sharpness` * likenesses + `log_priors`), summed by topic.
    origin, scale : (E,), (), or None
        The members' mean, and their root mean square distance from their own cluster's.
    sums, sizes : (K, E), (K,)
        Of each topic's embeddings, and their number.
    offsets, words, counts
        A CSR matrix (1 + K, V) of the words in the outliers and then in each topic.
    word_rows, word_vectors : (M,), (M, E)
        Unit vectors for some of the words.
    labels, closeness, near, near_shares : (D,), (D,), (D, NEAREST) twice
        Of each training document: its topic, its likeness to that topic, and its largest shares.
    """

    SHAPES = {  # noqa: RUF012
        "prototypes": "PE", "owners": "P", "log_priors": "P", "thresholds": "P", "sharpness": "",
        "sums": "KE", "sizes": "K", "offsets": "R", "words": "N", "counts": "N", "word_rows": "M",
        "word_vectors": "ME", "labels": "D", "closeness": "D", "near": "DL", "near_shares": "DL",
        "num_docs": "", "origin": "E", "scale": "",
    }  # fmt: skip
    EUCLIDEAN = ("origin", "scale")
    INTEGERS = (
        "owners", "sizes", "offsets", "words", "counts", "word_rows", "labels", "near", "num_docs",
    )  # fmt: skip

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
    origin: Tensor | None
    scale: Tensor

    def __init__(self, docs: int, words: int, width: int) -> None:
        """With no topics."""
        super().__init__()
        self.num_words, known = words, {"E": width, "D": docs, "R": 2}
        for name, axes in self.SHAPES.items():
            kind = torch.int64 if name in self.INTEGERS else torch.float32
            empty = torch.zeros([known.get(axis, 0) for axis in axes], dtype=kind)
            self.register_buffer(name, None if name in self.EUCLIDEAN else empty, "D" not in axes)
        self.labels -= 1

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def device(self) -> torch.device:
        return self.sizes.device

    def find(
        self, labels: np.ndarray, vectors: Tensor, counts: "csr_matrix", nearest: bool, metric: str
    ) -> None:
        """Take a clusterer's labels. With `nearest`, every document then joins its nearest."""
        own = torch.from_numpy(by_size(labels, np.bincount(labels + 1)[1:])).to(self.device)
        vectors, size = vectors.to(self.device), int(own.max()) + 1
        real = vectors.any(1)
        if metric == "euclidean" and size:
            self.prototypes = self._measure(vectors, own.where(real, -1), size)
        else:
            self.prototypes = normalize(class_sums(normalize(vectors), own, size)[0])
        self.owners, sizes = torch.arange(size, device=self.device), (own + 1).bincount()[1:]
        self.log_priors = sizes.float().log() * (not nearest)
        if size:
            rows = calibration.sampled_members(own)
            likenesses = self._to_prototypes(vectors[rows])
            self.sharpness = calibration.sharpness(likenesses, self.log_priors, own[rows])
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
        self._keep_counts(class_counts(counts, self.labels.cpu().numpy() + 1, len(self) + 1))
        if len(self):
            pairs = zip(vectors.split(2**14), self.labels.split(2**14), strict=True)
            means = self._placed(self.sums / self.sizes[:, None].clamp(min=1))
            placed = ((self._placed(a), means[b]) for a, b in pairs)
            self.closeness = torch.cat([self._likeness((a * b).sum(1), a, b) for a, b in placed])
            best, likeness = (own.cpu().numpy() for own in self.best(vectors))
            lowest = NO_THRESHOLD if self.origin is None else -np.inf
            member = self.labels.cpu().numpy() >= 0
            found = calibration.thresholds(best, likeness, member, len(self.owners), lowest)
            self.thresholds = torch.from_numpy(found).to(self.prototypes)
        self.merge(np.arange(len(self)))

    def merge(self, groups: np.ndarray) -> None:
        """Join the topics that share a number in `groups` (K,), and renumber all by size."""
        numbers = by_size(groups, np.bincount(groups, self.sizes.cpu().numpy()))
        size, new = int(numbers.max(initial=-1)) + 1, torch.from_numpy(numbers).to(self.device)
        self._keep_counts(class_counts(self.matrix(), np.append(0, numbers + 1), size + 1))
        self.sums = class_sums(self.sums, new, size)[0]
        self.sizes = self.sizes.new_zeros(size).index_add_(0, new, self.sizes)
        self.owners = new[self.owners]
        self.labels = torch.nn.functional.pad(new, (0, 1), value=-1)[self.labels]

    def exact_sums(self) -> np.ndarray:
        """`sums` in float64, for the rules that join topics."""
        return self.sums.cpu().double().numpy()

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
        best, likeness = self.best(vectors)
        belongs = (likeness >= self.thresholds[best]) & vectors.any(1).to(self.device)
        return torch.where(belongs, self.owners[best], -1)

    def best(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Each embedding's likeliest prototype and the likeness to it, (B,) each."""
        found = []
        for block in self.blocks(vectors):
            own = self._to_prototypes(block)
            best = (self.sharpness * own + self.log_priors).max(1).indices
            found.append((best, own.gather(1, best[:, None])[:, 0]))
        best, likeness = map(torch.cat, zip(*found, strict=True))
        return best, likeness

    def shares(self, rows: slice = slice(None)) -> Tensor:
        """The training documents', (D, K). What lies beyond the `NEAREST` is spread evenly."""
        kept = self.near_shares[rows].float()
        rest = (1 - kept.sum(1, keepdim=True)).clamp(min=1e-20) / max(1, len(self))
        found = rest.repeat(1, len(self))
        for prototypes, shares in zip(self.near[rows].T, kept.T, strict=True):  # in a fixed order
            found.scatter_add_(1, self.owners[prototypes, None], shares[:, None])
        return found

    def blocks(self, vectors: Tensor) -> Any:
        cells = CPU_CELLS if self.device.type == "cpu" else DEVICE_CELLS
        rows = cells // max(len(self.owners), vectors.shape[1])
        return (block.to(self.device) for block in vectors.split(max(1, rows)))

    def check(self) -> None:
        """Refuse tensors, as from a file, that do not fit together."""
        sizes = {"R": len(self) + 2}
        if (self.origin is None) != (self.scale is None):
            raise ValueError("the tensors 'origin' and 'scale' must come together.")
        for name, tensor in self.named_buffers():
            shape, axes = tensor.shape, self.SHAPES[name]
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

    def shape_like(self, state: dict[str, Tensor], prefix: str) -> None:
        """A fit decides the sizes and the metric, so the buffers take those that come."""
        for name in self.SHAPES:
            own = self.prototypes if name in self.EUCLIDEAN else getattr(self, name)
            if (given := state.get(prefix + name)) is not None:
                setattr(self, name, own.new_empty(given.shape))
            elif name in self.EUCLIDEAN and prefix + "prototypes" in state:
                setattr(self, name, None)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        self.shape_like(state, prefix)
        super()._load_from_state_dict(state, prefix, *others)

    def _keep_counts(self, matrix: "csr_matrix") -> None:
        self.counts, self.words, self.offsets = (
            torch.from_numpy(own.astype(np.int64)).to(self.device)
            for own in (matrix.data, matrix.indices, matrix.indptr)
        )

    def _measure(self, vectors: Tensor, labels: Tensor, size: int) -> Tensor:
        """Set `origin` and `scale`, and return the clusters' means (P, E) in those terms."""
        points, labels = vectors[labels >= 0], labels[labels >= 0]
        self.origin = points.sum(0) / max(1, len(points))
        points -= self.origin  # far from the origin, products would lose the distances
        sums, sizes = class_sums(points, labels, size)
        means = sums / sizes[:, None].clamp(min=1)
        spread = points.norm()
        within = points.sub_(means[labels]).norm().maximum(TIGHTEST * spread)
        self.scale = torch.where(within > 0, within / max(1, len(points)) ** 0.5, 1)
        return means / self.scale

    def _placed(self, vectors: Tensor) -> Tensor:
        """Embeddings in the prototypes' terms."""
        vectors = vectors.to(torch.promote_types(self.prototypes.dtype, torch.float32))
        return normalize(vectors) if self.origin is None else (vectors - self.origin) / self.scale

    def _likeness(self, products: Tensor, left: Tensor, right: Tensor) -> Tensor:
        """Of placed vectors (..., E), from their inner `products`."""
        if self.origin is None:
            return products
        return products + 1 - (left.square().sum(-1) + right.square().sum(-1)) / 2

    def _to_prototypes(self, vectors: Tensor) -> Tensor:
        """Likenesses (B, P). A blank text's zeros are no place, and get 0 under either metric."""
        placed = self._placed(vectors)
        prototypes = self.prototypes.to(placed.dtype)
        found = self._likeness(placed @ prototypes.T, placed[:, None], prototypes)
        return found if self.origin is None else found * vectors.any(1, keepdim=True)

    def _prototype_shares(self, vectors: Tensor) -> Tensor:
        logits = self.sharpness * self._to_prototypes(vectors) + self.log_priors
        return logits.log_softmax(1).clamp(min=-60).exp()


def by_size(labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Labels renumbered from the largest, and among equals the first to appear. -1 stays."""
    used, first = np.unique(labels, return_index=True)
    used, first = used[used >= 0], first[used >= 0]
    numbers = np.full(len(sizes) + 1, -1)
    numbers[used[np.lexsort((first, -sizes[used]))]] = np.arange(len(used))
    return numbers[labels]
