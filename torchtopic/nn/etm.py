"""ETM's parameters and its evidence lower bound."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchtopic_kernels.bags import Bags

from .encoder import Encoder
from .likelihood import log_likelihood
from .sparse import tallied
from .trainable import Sample, Trainable, zeros

FLOOR = -40.0  # of a log probability, so that a product of two is no slow subnormal
# Adam moves every parameter about equally far, so these set how fast each part learns.
TOPIC_PACE, TUNING_PACE, VARIANCE_PACE = 40.0, 0.1, 4.0
PSEUDO_COUNT, MOST_PSEUDO_SHARE = 0.05, 0.1  # for a word in a topic, and of all tokens
RIDGE = 1e-3  # of the whitening


class ETMNetwork(Trainable):
    """Topic k is softmax(background + word vectors @ its vector); shares are softmax(delta).

    Attributes
    ----------
    given : (V, E), or None if the word vectors are learned
    vectors : (S, V, E), or None if they are fixed
        The word vectors, or what fine-tuning adds to the given ones.
    loadings : (S, E, K)
        The topics' vectors, in coordinates that `whitening` (E, E) makes equally easy to learn.
    background, smoothing : (V,)
        The words' log frequencies, and a Dirichlet prior's counts for each document and topic.
    log_variance : (S,)
        Of the normal prior on delta.
    """

    SHARED = frozenset({"given", "whitening", "background", "smoothing"})

    given: Tensor | None
    whitening: Tensor
    background: Tensor
    smoothing: Tensor

    def __init__(
        self, seeds: list[int], size: int, words: int, width: int, given: bool, trained: bool
    ) -> None:
        super().__init__()
        self.register_buffer("given", zeros(words, width) if given else None)
        self.register_buffer("whitening", torch.eye(width, dtype=torch.float32))
        self.register_buffer("background", zeros(words))
        self.register_buffer("smoothing", zeros(words))
        self.vectors = nn.Parameter(zeros(len(seeds), words, width)) if trained else None
        self.loadings = nn.Parameter(zeros(len(seeds), width, size))
        self.log_variance = nn.Parameter(zeros(len(seeds)))
        self.encoder = Encoder(seeds, size, torch.device("cpu"))

    @torch.no_grad()
    def start(
        self, topics: Tensor, frequencies: Tensor, docs: int, given: Tensor | None, noise: Tensor
    ) -> None:
        """Come near `topics` (S, V, K). Learned vectors start from `noise` (S, V + K, E)."""
        _, words, size = topics.shape
        usual = (frequencies + 0.1) / (frequencies + 0.1).sum()
        each = (MOST_PSEUDO_SHARE * frequencies.sum() / size).clamp(max=PSEUDO_COUNT * words)
        self.background.copy_(usual.log())
        self.smoothing.copy_(usual.sqrt() * (each / docs / usual.sqrt().sum()))
        lift = (topics / usual[:, None] + 0.3).log()
        lift -= (usual @ lift)[:, None]
        if self.given is None or given is None:
            assert self.vectors is not None
            width = noise.shape[2]
            # With more topics than coordinates, the later ones start as blends of the earlier.
            mixing = torch.eye(width, size, dtype=lift.dtype, device=lift.device)
            blends = noise[:, words:].mT * (1 - mixing.sum(0)) / width**0.5
            self.loadings.copy_(3 * (mixing + blends))
            self.vectors.copy_(noise[:, :words] * (0.1 / width**0.5) + lift @ mixing.T / 3)
            return
        known = given.any(1, keepdim=True)  # a word without a vector stands at the centre
        weights = (usual[:, None] * known).double()
        centre = (weights * given).sum(0) / weights.sum().clamp(min=1e-30)
        self.given.copy_(torch.where(known, given, centre))
        centred = self.given - centre
        values, axes = torch.linalg.eigh((centred.T @ (weights * centred)).cpu())
        scales = (values + RIDGE * values.mean()).clamp(min=1e-30).rsqrt() * (values.mean() > 0)
        whitening = (axes * scales).to(lift.device)
        pace = TOPIC_PACE / len(values) ** 0.5
        self.whitening.copy_(whitening * pace)
        # Twice the least-squares fit, which the vectors blur.
        self.loadings.copy_(2 / pace * (centred @ whitening).float().T @ (usual[:, None] * lift))

    def word_vectors(self) -> Tensor:
        """(S or 1, V, E)."""
        if self.given is None:
            assert self.vectors is not None
            return self.vectors.to(self.dtype)
        given = self.given.to(self.dtype)[None]
        if self.vectors is None:
            return given
        return given + self.vectors * (TUNING_PACE * (given.var(1, correction=0).sum()).sqrt())

    def topic_vectors(self) -> Tensor:
        """(S, E, K)."""
        loadings = self.loadings.to(self.dtype)
        return loadings if self.given is None else self.whitening.to(loadings) @ loadings

    def log_topics(self) -> Tensor:
        # Along the last axis, softmax sums accurately and fast.
        logits = self.topic_vectors().mT @ self.word_vectors().mT + self.background
        return logits.log_softmax(2).clamp(min=FLOOR).mT

    def posterior(self, counts: Bags | Tensor, log_topics: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance (S, B, K) of delta. The variance is Laplace's, topic by topic."""
        if isinstance(counts, Bags):  # in a fit, the topics learn from the likelihood alone
            summed = tallied(counts, log_topics.detach().softmax(2))
        else:
            summed = counts @ log_topics.softmax(2)
        mean = pad(self.encoder(summed, torch.zeros_like(summed[..., 1:])), (0, 1))
        mean = mean - mean.mean(2, keepdim=True)
        return mean, 1 / (1 / self.variance() + summed.sum(2, keepdim=True) * mean.softmax(2))

    def variance(self) -> Tensor:
        """The prior's, (S, 1, 1)."""
        return (VARIANCE_PACE * self.log_variance.to(self.dtype)).exp()[:, None, None]

    def losses(self, sample: Sample, stepping: bool = False, dense: Tensor | None = None) -> Tensor:
        """Minus the bound, from one draw. Given the counts `dense` too, its gradient is whole."""
        log_topics, prior = self.log_topics().contiguous(), self.variance()
        mean, variance = self.posterior(sample.counts if dense is None else dense, log_topics)
        log_shares = (mean + variance.sqrt() * sample.extra).log_softmax(2).clamp(min=FLOOR)
        ratio = variance / prior
        divergence = (mean.square() / prior + ratio - ratio.log() - 1).sum(2) / 2
        total = (sample.times * divergence).sum(1) - log_likelihood(
            sample.counts, log_shares, log_topics
        )
        smoothed = (log_topics.sum(2) * self.smoothing).sum(1)
        return total / sample.times.sum(1).clamp(min=1) - smoothed
