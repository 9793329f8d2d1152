"""Variational Bayes for LDA: over all documents, or by minibatches (Hoffman et al. 2010)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtopic_kernels.ascend import FLOOR, Ascent, ascend
from torchtopic_kernels.bags import Bags
from torchtopic_kernels.block import padded
from torchtopic_kernels.expected import expected

from ..data import room
from ..data.described import Described
from ..data.tokens import Tokens
from ..nn.document_priors import SharedAlpha
from ..nn.word_priors import FlatBeta
from . import polya, starts
from .blocks import Blocks, Rows, of_bags
from .checkpoints import Stage
from .history import History
from .loop import require_finite, warn_unconverged
from .minibatches import minibatches
from .progress import progress_bar
from .ranks import team

STEPS, NEAR = 50, 1e-3  # of a document's ascent
DECAY, HEAVIEST = 0.5, 0.5  # update t has the weight t^-DECAY, capped to keep some of the start
BATCHES, FEWEST, LARGEST = 10, 256, 4096  # by default: updates in a pass, and documents in each
SOFT_PASSES, SOFT_UPDATES = 3, 30  # of the start, whichever are fewer
WINDOW, TOLERANCE, MOST = 3, 1e-4, 500  # passes, the objective's gain in each, and passes


@dataclass(frozen=True)
class Posterior:
    """Topic k is Dirichlet(counts_k + beta).

    Attributes
    ----------
    counts : float32 (S, K, V)
    alpha, beta : float32 (S, K) and (S, 1 or V)
    updates : int64 (S,)
    """

    counts: Tensor
    alpha: Tensor
    beta: Tensor
    updates: Tensor

    @property
    def word_prior(self) -> Tensor:
        """(S, V)."""
        return self.beta.expand(-1, self.counts.shape[2])

    def topics(self) -> Tensor:
        """The mean, (S, K, V)."""
        mass = self.counts + self.beta[:, None]
        return mass / mass.sum(2, keepdim=True, dtype=torch.float64).float()

    def expected_logs(self) -> Tensor:
        """(S, K, V)."""
        mass = self.counts + self.beta[:, None]
        return mass.digamma() - mass.sum(2, keepdim=True, dtype=torch.float64).digamma().float()


def check_room(tokens: Tokens, num_topics: int, num_seeds: int, device: torch.device) -> None:
    """Refuse a fit whose tables cannot be held."""
    needed = 56 * num_seeds * padded(num_topics) * len(tokens.vocabulary)
    room.require("This fit", needed, "Lower num_topics or the number of seeds.", device)


class Online:
    """Moves `posterior` a minibatch at a time, and keeps no document's state.

    Seeds share their minibatches, and one that has converged takes steps of length zero. The
    objective is the evidence lower bound per token, each document scored as the pass reaches it.
    `total` is the number of documents that these are a sample of.
    """

    STATE: tuple[str, ...] = ("posterior", "done", "objectives")

    objective: Tensor  # float64 (S,)
    carried: Rows | None = None  # the documents' counts, (S, D, K)

    def __init__(
        self, posterior: Posterior, tokens: Tokens, learn_alpha: bool, learn_beta: bool,
        batch_size: int | None = None, total: int = 0,
    ) -> None:  # fmt: skip
        (seeds, self.size, _), rows = posterior.counts.shape, len(tokens)
        self.posterior, self.learn_alpha, self.learn_beta = posterior, learn_alpha, learn_beta
        self.device, self.num_tokens = posterior.counts.device, len(tokens.words)
        plain = np.zeros((rows, 0), np.float32), np.zeros(rows, np.int64)
        self.documents = Described(tokens.counts, *plain).with_tokens()
        self.total = max(total, len(self.documents))
        self.batch_size = batch_size or min(max(-(-self.total // BATCHES), FEWEST), LARGEST)
        self.per_pass = -(-len(self.documents) // self.batch_size)
        self.batches = minibatches(len(self.documents), self.batch_size)
        self.active = torch.ones(seeds, dtype=torch.bool, device=self.device)
        self.done, self.objectives, self.team = 0, [list[float]() for _ in range(seeds)], team()

    def start(self, seeds: list[int]) -> None:
        """Anchor words, and then updates under the topics' means.

        exp(E log phi) is all but zero where a count is small, so a word hardly leaves the topics
        that it first falls in. The mean lets words move until the topics have taken shape.
        """
        matrix = self.documents.counts
        topics = starts.start("perturbed", matrix, self.size, seeds, self.device).mT.contiguous()
        mass = self.num_tokens * self.total / (len(self.documents) * self.size)
        seen = torch.from_numpy(matrix.getnnz(0) > 0).to(self.device)
        self.posterior = replace(self.posterior, counts=topics * mass * seen)
        for rows in islice(self.batches, min(SOFT_PASSES * self.per_pass, SOFT_UPDATES)):
            table = _table(self.posterior.topics().log())[0]
            words = torch.zeros_like(table)
            self._blocks(self.documents[rows]).each(partial(self._count, table, words))
            self.team.add_up(words)
            self._move_topics(words, len(rows))
        self.batches = minibatches(len(self.documents), self.batch_size, seed=1)

    def step(self) -> None:
        """One pass, which sets `objective`. The host reads nothing from the device."""
        bound = self.active.new_zeros(len(self.active), dtype=torch.float64)
        for blocks, num_docs in self._pass():
            before, logs = self.posterior, self.posterior.expected_logs()
            bound += self._update(blocks, num_docs, logs)
        gain = polya.log_evidence(before.counts, before.word_prior).sum(1)
        divergence = (before.counts * logs).sum((1, 2), dtype=torch.float64) - gain
        self.objective = (bound - divergence * len(self.documents) / self.total) / self.num_tokens

    def run(self, iters: int | None, label: str, progress: bool | None) -> list[History]:
        """Exactly `iters` passes, or by default as many as each seed needs."""
        stage = Stage(self, iters, self.team, (Posterior,))
        for _ in islice(self.batches, self.done * self.per_pass):  # those before a checkpoint
            pass

        def going() -> list[bool]:
            return [iters is not None or not _converged(own) for own in self.objectives]

        with progress_bar(progress, label, iters, "pass", self.done) as bar:
            while any(going()) and self.done < (iters or MOST):
                self.active = torch.tensor(going()).to(self.device)
                self.step()
                self.done += 1
                self.team.agree(self.objective)
                require_finite(found := self.objective.cpu(), "pass", self.done)
                for seed in np.flatnonzero(going()):
                    self.objectives[seed].append(found[seed].item())
                bar.update()
                stage.offer(self.done == (iters or MOST) or not any(going()))
        if iters is None and any(going()):
            warn_unconverged(MOST, "passes")
        return [
            History(list(range(1, len(own) + 1)), own, _converged(own)) for own in self.objectives
        ]

    def least_to_go_on(self) -> int | None:
        return self.done + 1 if min(map(len, self.objectives)) == self.done else None

    def go_on(self, iters: int) -> None:
        """Nothing here depends on the number of passes."""

    def _pass(self) -> Iterator[tuple[Blocks, int]]:
        """Each update's blocks and number of documents."""
        for rows in islice(self.batches, self.per_pass):
            yield self._blocks(self.documents[rows]), len(rows)

    def _blocks(self, documents: Described, kept: int = 0) -> Blocks:
        own = self.team.rows(documents.counts.indptr)
        return of_bags(documents, own, self.size, self.device, kept)

    def _count(self, table: Tensor, words: Tensor, block: Any) -> None:
        words += _by_word(block[1], self._afresh(block[1], table), table)

    def _update(self, blocks: Blocks, num_docs: int, logs: Tensor) -> Tensor:
        """Returns the documents' terms of the bound as they were before it, float64 (S,)."""
        (table, scales), alpha = _table(logs), self.posterior.alpha
        words = torch.zeros_like(table)
        slopes = alpha.new_zeros(2, *alpha.shape, dtype=torch.float64)
        bound = torch.zeros_like(slopes[0, :, 0])

        def expect(block: Any, counts: Tensor | None = None) -> None:
            found, bounds = self._infer(block[1], table, counts)
            by_word, own = _by_word(block[1], found, table), bounds.sum(1)
            if self.learn_alpha:
                slopes.add_(polya.slopes(found.counts, alpha))
            words.add_(by_word)
            bound.add_(own)
            if counts is not None:
                counts.copy_(found.counts)

        blocks.each(expect, *([] if self.carried is None else [self.carried]), changed=1)
        self.team.add_up(words, slopes, bound)
        weight, beta = self._move_topics(words, num_docs), self.posterior.beta
        if self.learn_alpha:
            alpha = _moved(alpha, slopes, weight, SharedAlpha.LEAST, SharedAlpha.MOST)
        if self.learn_beta:
            slopes = polya.slopes(self.posterior.counts, self.posterior.word_prior)
            slopes = slopes.mean(2, keepdim=True) if beta.shape[1] == 1 else slopes
            beta = _moved(beta, slopes, weight, FlatBeta.LEAST, FlatBeta.MOST)
        self.posterior = replace(self.posterior, alpha=alpha, beta=beta)
        return bound + (words.sum(2).double() * scales).sum(1)

    def _infer(self, bags: Bags, table: Tensor, last: Any) -> tuple[Ascent, Tensor]:
        """The E-step from the `last` counts, if any, and each document's bound (S, D)."""
        found = self._afresh(bags, table)
        return found, self._bounds(found)

    def _afresh(self, bags: Bags, table: Tensor) -> Ascent:
        even = table.new_ones(len(table), len(bags), self.size)
        return ascend(bags, table, self.posterior.alpha, even, STEPS, NEAR)

    def _bounds(self, found: Ascent) -> Tensor:
        return found.evidence + polya.log_evidence(found.counts, self.posterior.alpha)

    def _move_topics(self, words: Tensor, num_docs: int) -> Tensor:
        """Towards a batch's counts (S, V, W). Returns the weight that they got, (S, 1)."""
        counts, updates = self.posterior.counts, self.posterior.updates + self.active
        # Never less than the batch's share of the corpus, so the whole corpus replaces the counts.
        # A stream's short chunk counts for less than a full batch.
        weight = (updates.double() ** -DECAY).clamp(max=HEAVIEST) * min(
            1, 2 * num_docs / self.batch_size
        )
        weight = weight.clamp(min=num_docs / self.total)
        weight = (weight.float() * self.active)[:, None]
        scaled = words[..., : self.size].mT * (weight[..., None] * (self.total / num_docs))
        counts = (counts * (1 - weight[..., None])).add_(scaled)
        counts = torch.threshold_(counts, 1e-20, 0)  # subnormal numbers are slow
        self.posterior = replace(self.posterior, counts=counts, updates=updates)
        return weight


class Whole(Online):
    """One update in a pass. After its start, which is the same, the bound never falls."""

    STATE = (*Online.STATE, "carried")

    def start(self, seeds: list[int]) -> None:
        super().start(seeds)
        self.blocks = self._blocks(self.documents, len(seeds) * self.size)
        self.carried = self.blocks.by_document(len(seeds), self.size)

    def _pass(self) -> Iterator[tuple[Blocks, int]]:
        yield self.blocks, len(self.documents)

    def _infer(self, bags: Bags, table: Tensor, last: Any) -> tuple[Ascent, Tensor]:
        """The better of a fresh ascent, which can regain a topic, and a step from the last."""
        found, bounds = super()._infer(bags, table, last)
        if self.done:
            alpha = self.posterior.alpha
            onward = ascend(bags, table, alpha, last + alpha[:, None], 1, 0)
            others = self._bounds(onward)
            better, bounds = others > bounds, torch.maximum(others, bounds)
            found = Ascent(
                torch.where(better[..., None], onward.theta, found.theta),
                torch.where(better[..., None], onward.counts, found.counts),
                torch.where(better, onward.evidence, found.evidence),
            )
        return found, bounds


def _table(logs: Tensor) -> tuple[Tensor, Tensor]:
    """Logs (S, K, V) -> a table (S, V, W) whose rows peak at 1, and the peaks' logs (S, V)."""
    scales, size = logs.amax(1), logs.shape[1]
    table = (logs - scales[:, None]).clamp_(min=FLOOR).exp_()
    return pad(table.mT, (0, padded(size) - size)).contiguous(), scales


def _by_word(bags: Bags, found: Ascent, table: Tensor) -> Tensor:
    return expected(bags, found.theta, None, table)


def _moved(prior: Tensor, slopes: Tensor, weight: Tensor, least: float, most: float) -> Tensor:
    """`weight` of the way along Minka's step."""
    target = (prior * slopes[0] / slopes[1].clamp(min=1e-30)).clamp(least, most).float()
    return prior * (1 - weight) + target * weight


def _converged(objective: list[float]) -> bool:
    """Minibatches make the objective noisy, so the last passes must fail to beat those before."""
    if len(objective) <= WINDOW:
        return False
    gain = max(objective[-WINDOW:]) - max(objective[-2 * WINDOW : -WINDOW])
    return gain < WINDOW * TOLERANCE * max(1, abs(objective[-1]))
