"""The hierarchical Dirichlet process, truncated to L slots.

Each slot's alpha is Gamma(gamma / L, 1). Their shares are then the process's Dirichlet(gamma / L)
weights, and their sum is its concentration. Slots that lose their tokens hardly ever revive, so
all start full, and a seed that keeps too many is run again with twice as many.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.block import padded

from ..data import checks, room
from ..data.whitening import product
from ..nn.document_priors import SharedAlpha, even_alpha
from ..nn.seated_priors import GammaAlpha
from ..nn.word_priors import FlatBeta
from .history import History
from .sampling import Job, Outcome, sample, with_topics_fixed
from .schedule import Schedule

FIRST_SLOTS, MOST_SLOTS, FULL = 64, 1024, 0.9
LEAST_SHARE = 0.05  # of an even share of the tokens: a slot with less is no topic
EVERY = 2  # sweeps from one draw of alpha to the next


def sample_hdp(job: Job, most: int | None, eta: float, gamma: float, schedule: Schedule) -> Outcome:
    """With `most` slots, or as many as each seed needs. Topics are numbered by size."""
    slots, found = most or FIRST_SLOTS, dict[int, tuple[Tensor, Tensor, Tensor]]()
    histories: dict[int, History] = {}
    while rows := [row for row in range(len(job.seeds)) if row not in found]:
        times = None if job.multiplicity is None else job.multiplicity[rows]
        seeds, sizes = [job.seeds[row] for row in rows], [slots] * len(rows)
        own = replace(job, sizes=sizes, seeds=seeds, multiplicity=times, keep_draws=False)
        own.check_memory(schedule)
        needed = (24 + 8 * len(job.seeds)) * slots * len(job.tokens)  # to choose and join topics
        room.require("HDP", needed, "Pass a smaller num_topics, or fit a sample of the documents.")
        prior = GammaAlpha(
            even_alpha([slots])[0, :slots], torch.full((slots,), gamma / slots), seeds
        )
        words = FlatBeta(own.for_each_seed(eta), own.mean_count, learn=False)
        run = sample(own, prior, words, replace(schedule, every=min(EVERY, schedule.every)))
        for place, row in enumerate(rows):
            used = _used(run.shares[place].cpu(), job.tokens.lengths)
            filled = most is None and len(used) > FULL * slots
            if filled and slots == MOST_SLOTS:
                checks.warn(f"The topics nearly fill {MOST_SLOTS:,} slots. Raise eta for fewer.")
            if not filled or slots == MOST_SLOTS:
                parts = (
                    run.topics[place, used].T,
                    run.shares[place, :, used],
                    prior.value[place, :, used],
                )
                tokens = job.tokens.lengths * (1 if times is None else times[place].numpy())
                found[row] = _merged(*parts, tokens, eta)
                histories[row] = run.histories[place]
        slots *= 2

    sizes = [len(found[row][0]) for row in range(len(job.seeds))]
    shape = len(sizes), padded(max(sizes)), len(job.tokens.vocabulary)
    topics = run.topics.new_full(shape, 1 / shape[2])
    alpha = torch.zeros(shape[:2], dtype=torch.float64)
    shares = run.shares.new_zeros(len(sizes), len(job.tokens), shape[1])
    for row, size in enumerate(sizes):
        topics[row, :size], shares[row, :, :size], alpha[row, :size] = found[row]
    shared = SharedAlpha(alpha, job.tokens.lengths, learn=True, multiplicity=job.multiplicity)
    ordered = [histories[row] for row in range(len(sizes))]
    kept = replace(run, topics=topics, shares=shares, document_prior=shared, histories=ordered)
    return with_topics_fixed(replace(job, sizes=sizes), kept, 10)


def _used(shares: Tensor, lengths: np.ndarray) -> Tensor:
    """The slots that are topics, from their shares (D, W)."""
    tokens = (shares * torch.from_numpy(lengths)[:, None] * 16).round().long().sum(0)
    sizes, order = tokens.sort(descending=True, stable=True)
    even = sizes.cumsum(0) / torch.arange(1, len(sizes) + 1)  # the mean of those up to each
    return order[: max(1, int((sizes > LEAST_SHARE * even).cumprod(0).sum()))]


def _merged(
    topics: Tensor, shares: Tensor, alpha: Tensor, tokens: np.ndarray, eta: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Join topics whose words are likelier as one topic than as two, which sweeps do too slowly.

    From (V, K), (D, K), (1, K) and each document's `tokens` (D,): (K', V), (D, K') and (K',),
    largest first.
    """
    from scipy.special import gammaln

    words, total = len(topics), eta * len(topics)
    means, by_doc, prior = (
        t.cpu().double().numpy() for t in (topics, shares, alpha.clamp(min=1e-4))
    )
    counts = (means * ((tokens[:, None] * by_doc).sum(0) + total) - eta).clip(0)
    stacked = np.vstack([counts, by_doc + 1e-12, prior])

    def evidence(own: np.ndarray) -> np.ndarray:
        cells = torch.from_numpy(own + eta).lgamma_().numpy().sum(0) - words * gammaln(eta)
        return cells - gammaln(own.sum(0) + total) + gammaln(total)

    while (counts := stacked[:words]).shape[1] > 1:
        roots = (16 * np.sqrt(counts)).round()  # whole, so that the products are exact
        alike = (gram := product(roots.T, roots)) / np.sqrt(gram.diagonal() + 1)
        nearest, alone = np.where(np.eye(len(gram)), -1, alike).argmax(1), evidence(counts)
        gains = evidence(counts + counts[:, nearest]) - alone - alone[nearest]
        free, kept = np.ones((2, len(gains)), bool)
        for topic in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > -1e-6)]:
            if free[pair := [topic, nearest[topic]]].all():
                stacked[:, nearest[topic]] += stacked[:, topic]
                free[pair], kept[topic] = False, False
        if kept.all():
            break
        stacked = stacked[:, kept]
    stacked = stacked[:, np.argsort(-stacked[:words].sum(0), kind="stable")]
    masses = (stacked[:words] + eta).T, stacked[words:-1]
    first, second = (torch.from_numpy(m / m.sum(1, keepdims=True)).float() for m in masses)
    return first, second, torch.from_numpy(stacked[-1])
