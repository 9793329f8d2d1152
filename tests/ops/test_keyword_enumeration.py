"""keyATM's and SeededLDA's exact sweeps on two documents, against their 64 states written out."""

import itertools

import numpy as np
import pytest
import torch
from scipy.special import betaln, gammaln, logsumexp

from torchtopic.nn.keyword_priors import Cells, KeywordMixture, Seeded
from torchtopic.nn.streams import Stream
from torchtopic_kernels.block import Block
from torchtopic_kernels.sweep import sweep
from torchtopic_kernels.tally import tally

from .test_enumeration import ALPHA, BETA, DOCS, STATES, WORDS, counted, distance

KEYWORD_BETA, EXTRA = 0.4, np.array([[1.5, 0], [0.7, 0], [0, 0]])  # topic 0 has the words 0 and 1


def marginal(counts, prior):
    """Of the words, for counts (V, K) under Dirichlet priors on the columns."""
    prior = prior + 0 * counts
    cells = (gammaln(counts + prior) - gammaln(prior)).sum()
    return cells - (gammaln((counts + prior).sum(0)) - gammaln(prior.sum(0))).sum()


def keyatm(z, switches):
    keyed, free = (
        counted(np.append(WORDS[own], 2), np.append(z[own], 1)) for own in (switches, ~switches)
    )
    keyed[2, 1] -= 1
    free[2, 1] -= 1
    rate = betaln(keyed[:, 0].sum() + 1, free[:, 0].sum() + 1)
    return marginal(free, BETA) + marginal(keyed[:2, :1], KEYWORD_BETA) + rate


def of_words(name, z):
    if name == "seeded":
        return marginal(counted(WORDS, z), BETA + EXTRA)
    choices = [(False, True) if able else (False,) for able in (z == 0) & (WORDS < 2)]
    return logsumexp([keyatm(z, np.array(own)) for own in itertools.product(*choices)])


def prior_of(name, chains):
    cells = Cells(torch.tensor([0, 1]), torch.tensor([0, 0]), torch.tensor([2, 2]), 8)
    start = torch.full((chains, 1), BETA, dtype=torch.float64), torch.ones(chains), cells
    if name == "seeded":
        return Seeded(*start, torch.tensor(EXTRA[:2, 0]))
    return KeywordMixture(*start, None, KEYWORD_BETA)


@pytest.mark.parametrize("name", ["seeded", "keyatm"])
def test_the_exact_sweep_samples_the_posterior(sweeper, monkeypatch, name):
    """To the prior each copy of the corpus is a seed; to the sweep, three more words of one."""
    copies, device, backend = 4096, sweeper.device, sweeper.name
    if sweeper.slow:
        pytest.skip("the interpreter takes minutes over so many documents")
    if backend == "cuda" and device == "cpu":
        monkeypatch.setattr("torchtopic_kernels.tiles.CELLS", 2**16)
        monkeypatch.setattr("torchtopic_kernels.tally.cuda.TOKENS", 2**15)
    words = (WORDS + 3 * np.arange(copies, dtype=np.int32)[:, None]).ravel()
    block = Block.of(words, np.arange(2 * copies + 1) * 3, device)
    prior = prior_of(name, copies).to(device)
    start = np.random.default_rng(0).integers(2, size=(1, len(words)))
    with torch.device(device):
        topics, table = torch.tensor(start, dtype=torch.int16), torch.empty(1, 3 * copies, 8)
        alpha, seeds = ALPHA * (torch.arange(8) < 2)[None, None], torch.arange(copies)
        rest = torch.ones(1, 8), alpha, torch.zeros(1, 1), torch.tensor([2]).int(), seeds[:1]
    seen, by_copy = [], table.view(copies, 3, 8)
    for step in range(150):
        tally(block, topics, counts := torch.zeros_like(table, dtype=torch.int32), backend=backend)
        totals = prior.drawn(counts.view(copies, 3, 8), by_copy, seeds, Stream.TOPICS.at(step))
        by_copy /= totals[:, None]
        sweep(block, topics, table, *rest, Stream.EXACT.at(step), backend=backend)
        seen.append(topics.clone())
    law = np.exp([gammaln(counted(DOCS, z) + ALPHA).sum() + of_words(name, z) for z in STATES])
    assert distance(seen[30:], law / law.sum()) < 0.01


@pytest.mark.parametrize("name", ["seeded", "keyatm"])
def test_the_objective_is_the_likelihood_of_the_words(name):
    z = np.array([0, 0, 1, 0, 0, 1])
    counts = torch.tensor(np.pad(counted(WORDS, z), [(0, 0), (0, 6)])).int()[None]
    wanted = of_words(name, z) if name == "seeded" else keyatm(z, (z == 0) & (WORDS < 2))
    assert prior_of(name, 1).update(counts, torch.ones(1).bool()).item() == pytest.approx(
        wanted, abs=1e-4
    )
