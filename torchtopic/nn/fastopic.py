"""FASTopic's parameters, its two transport plans and its loss."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from .kmeans import kmeans
from .likelihood import log_likelihood
from .trainable import Sample, Trainable, zeros
from .transport import transport

DOC_SHARPNESS, WORD_SHARPNESS = 3.0, 2.0  # of the plans, per unit of squared distance
# The words' marginal is this much uniform and the rest their frequencies. Left to converge, a
# learned one becomes the frequencies, and common words then head every topic.
EVEN_SHARE = 0.5
PACE = 2.0  # Adam moves every parameter about equally far, and these want twice ETM's rate
START_LENGTH, START_STEPS, START_DOCS = 2.0, 10, 2**14
BLOCK = 2**14  # documents


class FASTopicNetwork(Trainable):
    """Documents, topics and words as points, with embeddings centred and scaled to variance 1.

    Attributes
    ----------
    topic_points : (S, K, E), and word_points : (S, V, E), each over `PACE`
    topic_logits : (S, K)
        Of the topics' marginal in the documents' plan.
    word_marginal : (V,)
    centre, scale, covariance : (E,), (), (E, E)
        Of the training documents' unit embeddings; the covariance is of the scaled ones.
    correction : (S, K)
        The log of each topic's mean affinity to those documents, less what their covariance
        predicts. So shares follow the topics under further training, with no documents stored.
    doc_potentials, word_potentials : (S, K)
        Where the plans' solutions start.
    """

    SHARED = frozenset({"word_marginal", "centre", "scale", "covariance"})

    word_marginal: Tensor
    centre: Tensor
    scale: Tensor
    covariance: Tensor
    correction: Tensor
    doc_potentials: Tensor
    word_potentials: Tensor

    def __init__(self, seeds: int, size: int, words: int, width: int, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature
        self.topic_points = nn.Parameter(zeros(seeds, size, width))
        self.word_points = nn.Parameter(zeros(seeds, words, width))
        self.topic_logits = nn.Parameter(zeros(seeds, size))
        shapes = {
            "word_marginal": [words],
            "centre": [width],
            "scale": [],
            "covariance": [width] * 2,
        }
        shapes |= {
            name: [seeds, size] for name in ("correction", "doc_potentials", "word_potentials")
        }
        for name, shape in shapes.items():
            self.register_buffer(name, zeros(*shape))

    @torch.no_grad()
    def start(
        self, embeddings: Tensor, frequencies: Tensor, seeds: list[int], noise: Tensor,
        multiplicity: Tensor | None,
    ) -> None:  # fmt: skip
        """Topics at the k-means centres of `embeddings` (D, E), and words at `noise` (S, V, E)."""
        device, size, used = self.centre.device, self.topic_logits.shape[1], frequencies > 0
        even, usual = used / used.sum(dtype=torch.float32), frequencies / frequencies.sum()
        self.word_marginal.copy_(usual.lerp(even, EVEN_SHARE) + 1e-12)
        blocks = embeddings.split(BLOCK)
        total = sum(normalize(block.to(device)).sum(0) for block in blocks)
        self.centre.copy_(total / embeddings.any(1).sum().clamp(min=1))
        self.scale.fill_(1)
        for points in (self.points(block.to(device)) for block in blocks):
            self.covariance += points.T @ points / len(embeddings)
        self.scale.copy_(self.covariance.diagonal().sum().clamp(min=1e-8).rsqrt())
        self.covariance *= self.scale**2
        self.word_points.copy_(noise * (0.1 / PACE / noise.shape[2] ** 0.5))
        for place, seed in enumerate(seeds):
            rows = torch.arange(len(embeddings))
            rows = (
                rows if multiplicity is None else rows.repeat_interleave(multiplicity[place].long())
            )
            order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))
            points = self.points(embeddings[rows[order[:START_DOCS]]].to(device))
            centres = normalize(kmeans(points, size, seed, START_STEPS)[0], eps=1e-3)
            self.topic_points[place] = centres * (START_LENGTH / PACE)
        # Topics that start at one point would stay together.
        self.topic_points.add_(self.word_points[:, torch.arange(size) % len(used)].roll(1, 2))
        self.settle(embeddings, multiplicity)

    @torch.no_grad()
    def settle(self, embeddings: Tensor, multiplicity: Tensor | None) -> None:
        """Make `correction` exact for the training documents, and solve the words' plan."""
        times = zeros(1, len(embeddings)) + 1 if multiplicity is None else multiplicity.float()
        logs, sums = (times / times.sum(1, keepdim=True)).log(), []
        self.correction.zero_()
        for block, weights in zip(embeddings.split(BLOCK), logs.split(BLOCK, 1), strict=True):
            block, weights = block.to(self.centre.device), weights.to(self.centre.device)
            sums.append((self._affinities(block) + weights[..., None]).logsumexp(1))
        self.correction.copy_(torch.stack(sums).logsumexp(0))
        self.word_potentials.copy_(self._word_plan(None)[2])

    def points(self, embeddings: Tensor) -> Tensor:
        """(B, E) -> (B, E). A row of zeros, such as a blank text's, stands at the centre."""
        unit = normalize(embeddings.to(self.dtype))
        return (unit - self.centre) * (self.scale * unit.any(1, keepdim=True))

    def topics(self) -> Tensor:
        """(S, K, E)."""
        return PACE * self.topic_points.to(self.dtype)

    def logits(self, embeddings: Tensor) -> Tensor:
        """Of the shares (S, B, K): the affinities times the topics' sizes, tempered alike."""
        power = 1 / (DOC_SHARPNESS * self.temperature)
        return self._affinities(embeddings) + power * self._log_sizes()[:, None]

    def _log_sizes(self) -> Tensor:
        return (PACE * self.topic_logits.to(self.dtype)).log_softmax(1)

    def _affinities(self, embeddings: Tensor) -> Tensor:
        """The log of a document's affinity to a topic over all documents' mean, (S, B, K)."""
        slopes = self.topics() * (2 / self.temperature)
        usual = (slopes @ self.covariance.to(slopes) * slopes).sum(2) / 2 + self.correction
        return self.points(embeddings) @ slopes.mT - usual[:, None]

    def log_topics(self) -> Tensor:
        return self._word_plan(None)[0].mT.log_softmax(2).mT

    def losses(self, sample: Sample, stepping: bool = False) -> Tensor:
        """Minus the counts' log-likelihood under the two plans, plus the plans' costs."""
        rounds, topics, points = 1 if stepping else None, self.topics(), self.points(sample.extra)
        rows = (sample.times + 1e-12) / (sample.times + 1e-12).sum(1, keepdim=True)
        columns, products = self._log_sizes(), points @ topics.mT
        log_shares, doc_potentials = transport(
            2 * DOC_SHARPNESS * products,
            rows.log(),
            columns,
            self.doc_potentials.to(topics),
            rounds,
        )
        log_plan, word_cost, word_potentials = self._word_plan(rounds)
        if stepping:
            self.doc_potentials, self.word_potentials = doc_potentials, word_potentials
        # A plan's squared distances, of which only the cross term needs more than its marginals.
        by_doc = points.square().sum(1) - 2 * (log_shares.exp() * products).sum(2)
        cost = (rows * by_doc).sum(1) + (columns.exp() * topics.square().sum(2)).sum(1) + word_cost
        logs = log_likelihood(sample.counts, log_shares, log_plan + math.log(topics.shape[1]))
        return cost - logs / sample.times.sum(1).clamp(min=1)

    def _word_plan(self, rounds: int | None) -> tuple[Tensor, Tensor, Tensor]:
        """Its logarithm (S, V, K), its cost (S,) and its potentials."""
        topics, words = self.topics(), self.word_points.to(self.dtype)
        marginal, products = self.word_marginal.to(words), words @ (PACE * topics).mT
        marginal = marginal.clamp(min=1e-12) / marginal.sum()
        start, rows = self.word_potentials.to(words), marginal.log().expand(len(words), -1)
        even = torch.full_like(start, -math.log(start.shape[1]))
        logs, potentials = transport(2 * WORD_SHARPNESS * products, rows, even, start, rounds)
        by_word = (PACE * words.norm(dim=2)) ** 2 - 2 * (logs.exp() * products).sum(2)
        cost = (by_word * marginal).sum(1) + topics.square().sum(2).mean(1)
        return logs + rows[..., None], cost, potentials
