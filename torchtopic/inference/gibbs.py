"""The Gibbs engine: run a chain through its schedule, one resumable step at a time."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.block import Block, padded
from torchtopic_kernels.doc_counts import add_doc_counts
from torchtopic_kernels.sums import ordered_sum

from ..data import checks, room
from ..data.tokens import Tokens
from ..nn.word_priors import WordPrior
from .chain import Chain, count_type
from .checkpoints import Stage
from .draws import kept_bytes, room_for_draws
from .history import History
from .pilot import Pilot, with_spares
from .progress import progress_bar
from .schedule import Schedule


def check_memory(
    tokens: Tokens, num_topics: int, num_seeds: int, draws: int, device: torch.device
) -> None:
    """Refuse a fit whose tables cannot be held. What grows with the corpus finds its own room."""
    by_word = 16 * (padded(num_topics) + with_spares(num_topics))
    kept = kept_bytes(len(tokens.words), num_topics, draws)
    room.require(
        "This fit",
        num_seeds * (by_word * len(tokens.vocabulary) + kept),
        "Lower num_topics or the number of seeds, or shrink the vocabulary by min_df or max_words.",
        device,
    )


class Gibbs:
    """One fit. All of its state is in its attributes, its chain and its priors.

    A seed whose burn-in has converged waits, unchanged, for the others. Each phase counts its own
    sweeps, so a seed's result is the same alone as in a batch.

    Attributes
    ----------
    kept : (S, draws, N)
        The tokens' topics at each draw; none are kept if unwanted or too large.
    """

    STATE = (
        "chain", "prior", "pilot", "schedule", "burned", "sampled", "draws", "earlier", "burned_by",
        "converged", "active", "objective", "of_words", "recorded_at", "_unread", "word_sums",
        "doc_sums", "kept",
    )  # fmt: skip

    def __init__(
        self, chain: Chain, prior: WordPrior, schedule: Schedule, keep_draws: bool
    ) -> None:
        self.chain, self.prior, self.schedule = chain, prior.to(chain.device), schedule
        seeds = len(chain.seeds)
        self.pilot = Pilot(chain) if schedule.pilot else None
        self.burned = self.earlier = 0  # the second counts exact sweeps before `go_on`
        self.keep_draws = keep_draws
        self.objective, self.of_words = np.empty((2, 0, seeds))
        self.recorded_at: list[tuple[int, int]] = []  # sweeps burned and sampled
        self._unread: list[Tensor] = []
        self._begin()

    def _begin(self) -> None:
        chain, schedule, seeds = self.chain, self.schedule, len(self.chain.seeds)
        self.sampled = self.draws = 0
        self.burned_by = np.zeros(seeds, np.int64)  # 0 while a seed is still burning in
        self.converged = np.zeros(seeds, bool)
        self.active = torch.ones(seeds, dtype=torch.bool, device=chain.device)
        kind = count_type(chain.most_count * schedule.draws)
        self.word_sums = torch.zeros_like(chain.counts, dtype=kind)
        self.doc_sums = chain.blocks.by_document(seeds, chain.width, torch.int32)
        self.kept = room_for_draws(chain, schedule.draws if self.keep_draws else 0)

    @property
    def burning(self) -> bool:
        return self.schedule.burn_in > 0 and not self.burned_by.all()

    def run(self, label: str, progress: bool | None) -> "Gibbs":
        schedule = self.schedule
        total = None if schedule.stops_early else schedule.burn_in + schedule.exact
        stage = Stage(self, total, self.chain.team, (Schedule,))
        with progress_bar(progress, label, total, " sweeps", self.burned + self.sampled) as bar:
            while self.sampled < schedule.exact:
                self.step()
                stage.offer(self.sampled == schedule.exact)
                if bar.total is None and not self.burning:
                    bar.total = self.burned + schedule.exact
                bar.update()
        self._read_objective()
        self.chain.team.add_up(self.kept.view(torch.uint8))  # each byte is one rank's
        if schedule.stops_early and not self.converged.all():
            checks.warn(
                f"{label} was still improving after {schedule.burn_in:,} sweeps. "
                "Pass a larger iters to fit."
            )
        return self

    def least_to_go_on(self) -> int:
        """All sweeps so far become burn-in, which is four fifths of a fit."""
        return (self.burned + self.sampled) * 5 // 4 + 2

    def go_on(self, iters: int) -> None:
        self.schedule = replace(Schedule.of(iters), pilot=0, cooling=0, frozen=self.schedule.frozen)
        self.recorded_at = [(burned + sampled, 0) for burned, sampled in self.recorded_at]
        self.burned, self.earlier = self.burned + self.sampled, self.earlier + self.sampled
        self._begin()

    def step(self) -> None:
        """One sweep. It reads from the device only to end the pilot or to test convergence."""
        chain, schedule = self.chain, self.schedule
        if self.pilot is not None:
            self.pilot.step(self.burned, self.active)
            self.burned += 1
            if self.burned == schedule.pilot:
                self.pilot.hand_over()
                self.pilot = None
            return
        if self.burning:
            chain.burn_in(self.prior, self.burned, schedule.heat(self.burned), self.active)
            self.burned += 1
            if self.burned % schedule.every == 0:
                self._learn()
            if schedule.tests(self.burned):
                self._test()
            return
        if not self.sampled:
            chain.document_prior.begin_sampling()
        if schedule.frozen:
            chain.burn_in(self.prior, schedule.burn_in + self.sampled, 0.0, self.active)
        else:
            chain.exact(self.prior, self.earlier + self.sampled)
        self.sampled += 1
        if self.sampled % schedule.every == 0 or self.sampled == schedule.exact:
            self._learn()
        if schedule.keeps(self.sampled):
            self.word_sums += chain.counts
            chain.blocks.each(self._keep, self.doc_sums, chain.topics, changed=1)
            self.draws += 1
            chain.document_prior.record()
        if self.sampled == schedule.exact:
            chain.document_prior.conclude()

    def _keep(self, block: Block, sums: Tensor, topics: Tensor) -> None:
        if self.draws < self.kept.shape[1]:
            self.kept[:, self.draws, block.tokens] = topics
        add_doc_counts(block, topics, sums)

    def _learn(self) -> None:
        self._unread.append(self.chain.learn(self.prior, self.active))
        self.recorded_at.append((self.burned, self.sampled))

    def _read_objective(self) -> None:
        if self._unread:
            fresh, self._unread = torch.stack(self._unread).cpu().numpy(), []
            self.objective = np.concatenate([self.objective, fresh.sum(1) / self.chain.num_tokens])
            self.of_words = np.concatenate([self.of_words, fresh[:, 1]])
        if not np.isfinite(self.objective).all():
            raise FloatingPointError(
                f"The log-likelihood was not finite by sweep {self.burned + self.sampled}. "
                "Try priors nearer their defaults."
            )

    def _test(self) -> None:
        self._read_objective()
        running = self.burned_by == 0
        self.converged |= running & self.schedule.settled(self.burned, self.objective)
        out_of_sweeps = self.burned == self.schedule.burn_in
        self.burned_by[running & (self.converged | out_of_sweeps)] = self.burned
        waiting = (self.burned_by > 0) & self.burning
        self.active = torch.from_numpy(~waiting).to(self.chain.device)

    def topic_word(self) -> Tensor:
        """The mean over the draws, (S, W, V)."""
        return self.prior.topic_word(self.word_sums.float() / self.draws)

    def doc_topic(self) -> Tensor:
        """The mean over the draws, (S, D, W). An empty document has the prior mean."""
        chain = self.chain
        shares = room.zeros(
            "The matrix of shares", (len(chain.seeds), chain.num_docs, chain.width), chain.device
        )

        def average(block: Block, sums: Tensor) -> None:
            alpha = chain.document_prior.alpha(block) * self.draws
            totals = sums.sum(-1, dtype=torch.int32) + ordered_sum(alpha)
            shares[:, block.rows] = sums.float().add_(alpha).div_(totals[..., None])

        chain.blocks.each(average, self.doc_sums)
        chain.team.join(shares, chain.device)
        return shares

    def histories(self) -> list[History]:
        """Each seed's log p(w, z) per token, without the sweeps that it sat out."""
        burned, sampled = np.array(self.recorded_at).T
        found = []
        for seed, stop in enumerate(self.burned_by):
            mine = (burned <= stop) | (sampled > 0)
            iterations = np.minimum(burned, stop) + sampled
            objective, converged = self.objective[mine, seed], bool(self.converged[seed])
            of_words = self.of_words[sampled > 0, seed].tolist()
            found.append(
                History(iterations[mine].tolist(), objective.tolist(), converged, of_words)
            )
        return found
