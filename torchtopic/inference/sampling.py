"""A whole Gibbs fit, from priors to results."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..data.term_weights import TermWeights
from ..data.tokens import Tokens
from ..nn.document_priors import DocumentPrior, SharedAlpha, even_alpha
from ..nn.word_priors import FixedTopics, WordPrior
from .chain import Chain
from .gibbs import Gibbs, check_memory
from .history import History
from .ranks import team
from .schedule import Schedule

SETTLING, FIXED_SWEEPS = 30, 50  # with the topics fixed, before and while draws are kept


@dataclass(frozen=True)
class Job:
    """What to sample: a row for each of `seeds`, with its own K in `sizes`."""

    tokens: Tokens
    sizes: list[int]
    seeds: list[int]
    device: torch.device
    keep_draws: bool = False
    multiplicity: Tensor | None = None
    weights: TermWeights | None = None
    progress: bool | None = False
    label: str = ""

    @property
    def mean_count(self) -> Tensor:
        """Tokens for each cell of each seed's table, (S,)."""
        tokens, words = len(self.tokens.words), len(self.tokens.vocabulary)
        return torch.tensor([tokens / (words * size) for size in self.sizes], dtype=torch.float64)

    def check_memory(self, schedule: Schedule) -> None:
        """Call it before making the priors, which grow with the seeds too."""
        draws = schedule.draws * self.keep_draws
        check_memory(self.tokens, max(self.sizes), len(self.seeds), draws, self.device)

    def for_each_seed(self, value: float) -> Tensor:
        """float64 (S, 1)."""
        return torch.full((len(self.seeds), 1), value, dtype=torch.float64)

    def shared_alpha(self, each: float | None) -> SharedAlpha:
        """Fixed at `each`, or learned."""
        start, lengths = even_alpha(self.sizes, each), self.tokens.lengths
        return SharedAlpha(start, lengths, learn=each is None, multiplicity=self.multiplicity)

    def chain(self, prior: DocumentPrior) -> Chain:
        options: Any = {
            "weights": self.weights and self.weights.whole,
            "multiplicity": self.multiplicity,
            "team": team(len(self.tokens)),
        }
        return Chain(self.tokens, self.sizes, self.seeds, prior, self.device, **options)


@dataclass(frozen=True)
class Outcome:
    """Topics (S, W, V), shares (S, D, W) and kept states (S, draws, N); `sizes` are the K."""

    topics: Tensor
    shares: Tensor
    kept: Tensor
    draws: int
    histories: list[History]
    sizes: list[int]
    document_prior: Any
    word_prior: Any


def sample(
    job: Job, document_prior: DocumentPrior, word_prior: WordPrior, schedule: Schedule
) -> Outcome:
    """Weighted counts match no generative model, and would make the shares seem too certain.

    So a weighted job finds its topics by frozen sweeps alone, and the rest without weights.
    """
    weighted = job.weights is not None
    keep = job.keep_draws and not weighted
    chain = job.chain(document_prior)
    if (first := word_prior.first_shares(job.tokens)) is not None:
        chain.start_from(chain.table.mT, first.to(job.device).expand(len(job.seeds), -1, -1))
        chain.recount()
    run = Gibbs(chain, word_prior, replace(schedule, frozen=weighted), keep)
    run.run(job.label, job.progress)
    results = run.topic_word(), run.doc_topic(), run.kept, schedule.draws * keep, run.histories()
    found = Outcome(*results, job.sizes, document_prior, word_prior)
    del run, chain
    return (
        with_topics_fixed(replace(job, weights=None), found, schedule.every) if weighted else found
    )


def with_topics_fixed(job: Job, found: Outcome, every: int) -> Outcome:
    """The shares, the draws and the document prior anew, under the topics that were `found`."""
    chain, prior = job.chain(found.document_prior), FixedTopics(found.topics)
    everyone, totals = chain.num_topics > 0, chain.start_from(found.topics, found.shares)
    for step in range(SETTLING):
        chain.given_table(totals, FIXED_SWEEPS + step)
        if step % 3 == 2:
            chain.document_prior.update(chain.document_statistics(), everyone)
    schedule = Schedule(0, 0, 0, FIXED_SWEEPS, every, False)
    run = Gibbs(chain, prior, schedule, job.keep_draws).run("", False)
    draws = schedule.draws * job.keep_draws
    return replace(found, shares=run.doc_topic(), kept=run.kept, draws=draws, sizes=job.sizes)
