"""Variational EM for the logistic-normal models: over all documents, or by minibatches."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.bags import Bags
from torchtopic_kernels.expected import expected
from torchtopic_kernels.newton import newton
from torchtopic_kernels.newton.reference import shares

from ..data.described import Described
from ..data.whitening import one_of_each
from ..nn.logistic_normal import LogisticNormal
from .blocks import Rows, of_bags
from .history import History
from .loop import Loop, require_finite
from .m_step import Pooled, Statistics, moments, update_prior, update_topics
from .minibatches import minibatches
from .ranks import team


class EM(Loop):
    """Fits `network` in place, to documents that all have tokens.

    An iteration takes one Newton step for each document, from where the last one left it. The
    objective is Laplace's log-likelihood per token. Seeds that have converged leave the batch.
    """

    CHECK_EVERY, MOST = 5, 500
    TOLERANCE = 5e-5  # of the objective, for each iteration
    OVERSHOOT = 0.8  # EM's steps are short and point the same way, so each is lengthened by this
    STATE = ("network", "result", "done", "active", "histories", "unread", "pooled", "carried")
    RECORDS = (Pooled,)

    def __init__(
        self, network: LogisticNormal, documents: Described, multiplicity: Tensor | None = None
    ) -> None:
        """`multiplicity` (S, D) says how many times each seed counts each document."""
        super().__init__(len(network.word_logits))
        self.multiplicity = None if multiplicity is None else multiplicity.to(network.word_logits)
        self.team = team(len(documents))
        # Without it, a level whose few documents all lack a topic has a coefficient of -infinity.
        anchor = one_of_each(documents.design)
        anchor[0] = anchor[:, 0] = 0
        self.anchor = torch.from_numpy(anchor).to(network.word_logits.device)
        self.result, self.documents = network, documents
        self.network = copy.deepcopy(network).requires_grad_(False)
        self.device, self.pooled = network.word_logits.device, Pooled.start(network)
        self.unread: list[tuple[int, Tensor]] = []
        self._prepare()

    def _prepare(self) -> None:
        seeds, _, size = self.network.word_logits.shape
        own = self.team.rows(self.documents.counts.indptr)
        self.blocks = of_bags(self.documents, own, seeds * size, self.device, seeds * size)
        self.carried: Any = self.blocks.by_document(seeds, size - 1)  # eta
        self.blocks.each(
            lambda block, eta: eta.copy_(self.network.mean(block[2])), self.carried, changed=1
        )

    def step(self) -> None:
        sums, table = Statistics.zeros(self.network), self.network.table()
        totals = table.new_zeros(2, len(table), dtype=torch.float64)

        def expect(block: tuple[slice, Bags, Tensor], eta: Tensor) -> None:
            rows, bags, design = block
            if self.multiplicity is not None:
                bags = replace(bags, multiplicity=self.multiplicity[:, rows].contiguous())
            moved, steps = eta.clone(), 1 if self.done else 2
            totals.add_(self._expect(bags, design, table, moved, steps, 0, sums))
            eta.copy_(moved)

        self.blocks.each(expect, self.carried, changed=1)
        self.team.add_up(totals, *vars(sums).values())
        before = [parameter.clone() for parameter in self.network.parameters()]
        self._maximise(sums, 0)
        if self.done > 1:
            for parameter, old in zip(self.network.parameters(), before, strict=True):
                parameter.add_(old.sub_(parameter).clamp_(-1, 1), alpha=-self.OVERSHOOT)
        self.unread.append((self.done + 1, totals[0] / totals[1]))

    def _expect(
        self, bags: Bags, design: Tensor, table: Tensor, eta: Tensor, steps: int, tolerance: float,
        sums: Statistics | None,
    ) -> Tensor:  # fmt: skip
        """Move `eta`, add to `sums`, and return the summed objective and tokens, float64 (2, S)."""
        mean, precision = self.network.mean(design), self.network.precision()
        evidence, spread = newton(
            bags, table, mean, precision, eta, steps, tolerance, spread=bool(sums)
        )
        evidence = evidence.double() + self.network.log_normaliser()[:, None]
        times = bags.times(len(table)).double()
        totals = torch.stack([(times * evidence).sum(1), times @ bags.lengths.double()])
        if sums:
            theta = shares(eta)
            variance = logit_variance(theta, bags.lengths, precision)
            words = expected(bags, theta, variance, table)[..., : theta.shape[2]]
            own = moments(design, eta - mean, self.network.coefficients, bags.multiplicity)
            sums.add(words, *own, spread)
        return totals

    def _maximise(self, sums: Statistics, damping: float) -> None:
        update_topics(self.network, sums.words)
        update_prior(self.network, self.pooled, sums, self.anchor, damping)

    def _record(self) -> None:
        iterations, values = zip(*self.unread, strict=True)
        self.unread, table = [], torch.stack(values, 1).cpu()
        require_finite(table, self.UNIT, self.done)
        for seed, found in zip(self.active, table.tolist(), strict=True):
            before = self.histories[seed]
            objective = before.objective + found
            converged = self._converged(np.array(objective))
            self.histories[seed] = History([*before.iterations, *iterations], objective, converged)

    def _converged(self, objective: np.ndarray) -> bool:
        """Laplace's objective can fall as well as rise, so it is the distance moved that counts."""
        moves = np.abs(np.diff(objective[-1 - self.CHECK_EVERY :]))
        small = self.TOLERANCE * max(1, abs(objective[-1]))
        return bool(len(moves) == self.CHECK_EVERY and moves.mean() < small)

    def _retire(self, finished: list[bool]) -> None:
        places = self._set_aside(self.network, self.result, finished)
        self.active = [seed for seed, done in zip(self.active, finished, strict=True) if not done]
        self.multiplicity = None if self.multiplicity is None else self.multiplicity[places]
        if isinstance(self.carried, Rows):
            self.carried.keep_seeds(places)
        else:
            self.carried = [tensor[places] for tensor in self.carried]
        self.pooled = Pooled(self.pooled.noise[places], self.pooled.slopes[places])


class MinibatchEM(EM):
    """Online EM (Cappe and Moulines 2009), which keeps running statistics and no document's state.

    The objective is that of one fixed sample of the documents. Seeds share their minibatches.
    """

    DOCS_BETWEEN_CHECKS = 40_960
    TOLERANCE = 1e-4  # of the objective, between checks
    UNIT = "minibatch"
    RECENCY = 4  # in the running statistics, minibatch t counts about t to this power
    STEPS, NEAR = 10, 0.3  # of Newton's method, from the prior mean
    SAMPLE = 4096

    def __init__(self, network: LogisticNormal, documents: Described, batch_size: int) -> None:
        self.batch_size = batch_size = min(batch_size, len(documents))
        # Small batches gain little each, and would seem to have converged.
        between = min(self.DOCS_BETWEEN_CHECKS, 4 * len(documents))
        self.CHECK_EVERY = max(20, between // batch_size)
        self.MOST = 250 * self.CHECK_EVERY
        super().__init__(network, documents)

    def _prepare(self) -> None:
        self.batches = enumerate(minibatches(len(self.documents), self.batch_size))
        self.sample = self.documents[next(minibatches(len(self.documents), self.SAMPLE, seed=1))]
        self.carried = list(vars(Statistics.zeros(self.network)).values())

    def step(self) -> None:
        batch = next(rows for turn, rows in self.batches if turn == self.done)  # also on resuming
        sums = Statistics.zeros(self.network)
        if len(own := batch[self.team.rank :: self.team.size]):
            self._infer(self.documents[own], sums)
        self.team.add_up(*vars(sums).values())
        weight = (self.RECENCY + 1) / (self.RECENCY + 1 + self.done)
        scale = len(self.documents) / len(batch)
        for running, new in zip(self.carried, vars(sums).values(), strict=True):
            running.mul_(1 - weight).add_(new, alpha=weight * scale)
        # Until enough documents have been seen, they do not determine the coefficients.
        columns = self.documents.design.shape[1]
        self._maximise(Statistics(*self.carried), weight * columns / len(batch))

    def _infer(self, documents: Described, sums: Statistics | None) -> Tensor:
        table, found = self.network.table(), []

        def expect(block: tuple[slice, Bags, Tensor]) -> None:
            eta = self.network.mean(block[2])
            found.append(self._expect(*block[1:], table, eta, self.STEPS, self.NEAR, sums))

        of_bags(documents, slice(0, len(documents)), table[:, 0].numel(), self.device).each(expect)
        return torch.stack(found).sum(0)

    def _record(self) -> None:
        objective, tokens = self._infer(self.sample, None)
        self.team.agree(objective := objective / tokens)
        self.unread.append((self.done, objective))
        super()._record()

    def _converged(self, objective: np.ndarray) -> bool:
        """The objective is noisy here, so the last checks must fail to beat those before them."""
        small = self.TOLERANCE * max(1, abs(objective[-1]))
        return bool(len(objective) > 2 and objective[-2:].max() - objective[:-2].max() < 2 * small)


def logit_variance(theta: Tensor, lengths: Tensor, precision: Tensor) -> Tensor:
    """That of each topic's logit, given the others and the tokens' topics: (S, D, K)."""
    own = torch.cat([precision.diagonal(0, 1, 2), precision.sum((1, 2))[:, None]], 1)
    stiffness = own.clamp(min=1e-6)[:, None]  # a single topic has none
    return (1 - theta).mul_(theta).mul_(lengths[:, None]).add_(stiffness).reciprocal_()
