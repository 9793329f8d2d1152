"""Whole chains on two documents, against all 64 states written out."""

import itertools

import numpy as np
import pytest
import torch
from scipy.special import gammaln

from torchtopic.data.tokens import Tokens
from torchtopic.inference.chain import Chain
from torchtopic.nn.document_priors import SharedAlpha
from torchtopic.nn.word_priors import FlatBeta
from torchtopic_kernels.block import Block
from torchtopic_kernels.sweep import sweep
from torchtopic_kernels.table import fill_table
from torchtopic_kernels.tally import tally

WORDS, DOCS = np.array([0, 1, 0, 1, 2, 2], np.int32), np.array([0, 0, 0, 1, 1, 1])
ALPHA, BETA = 0.5, 0.1
STATES = np.array(list(itertools.product([0, 1], repeat=6)))


def counted(rows, topics):
    counts = np.zeros((rows.max() + 1, 2))
    np.add.at(counts, (rows, topics), 1)
    return counts


def posterior():
    logs = [
        gammaln(counted(DOCS, z) + ALPHA).sum()
        + gammaln(counted(WORDS, z) + BETA).sum()
        - gammaln(counted(WORDS, z).sum(0) + 3 * BETA).sum()
        for z in STATES
    ]
    return np.exp(logs) / np.exp(logs).sum()


def frozen_stationary():
    """The fixed point of the burn-in sweep's own transition matrix."""
    matrix = np.ones((64, 64))
    for (a, start), (b, end) in itertools.product(enumerate(STATES), repeat=2):
        table = counted(WORDS, start) + BETA
        for i in range(6):
            own, now = np.eye(2)[start[i]], np.concatenate([end[:i], start[i:]])
            mass = (counted(DOCS, now)[DOCS[i]] - own + ALPHA) * (table[WORDS[i]] - own)
            mass /= table.sum(0)
            matrix[a, b] *= mass[end[i]] / mass.sum()
    return np.linalg.matrix_power(matrix, 1000)[0]


def distance(topics, law):
    """Total variation between the states (..., 6) seen and their law."""
    numbers = torch.cat(topics).cpu().numpy().reshape(-1, 6) @ 2 ** np.arange(5, -1, -1)
    return np.abs(np.bincount(numbers, minlength=64) / len(numbers) - law).sum() / 2


def test_the_enumeration_has_the_known_marginal():
    assert posterior()[STATES[:, 1] == STATES[:, 3]].sum() == pytest.approx(0.7641, abs=1e-4)


def test_the_exact_sweep_samples_the_posterior(sweeper, monkeypatch):
    """Each copy of the corpus has its own three words, so that one seed holds many chains."""
    copies, device, name = 4096, sweeper.device, sweeper.name
    if sweeper.slow:
        pytest.skip("the interpreter takes minutes over so many documents")
    if name == "cuda" and device == "cpu":
        monkeypatch.setattr("torchtopic_kernels.tiles.CELLS", 2**16)
        monkeypatch.setattr("torchtopic_kernels.tally.cuda.TOKENS", 2**15)
        monkeypatch.setattr("torchtopic_kernels.table.cuda.ROWS", 2**12)
        monkeypatch.setattr("torchtopic_kernels.table.cuda.COLUMNS", 8)
    words = (WORDS + 3 * np.arange(copies, dtype=np.int32)[:, None]).ravel()
    block = Block.of(words, np.arange(2 * copies + 1) * 3, device)
    start = np.random.default_rng(0).integers(2, size=(1, len(words)))
    with torch.device(device):
        topics, table = torch.tensor(start, dtype=torch.int16), torch.empty(1, 3 * copies, 8)
        alpha, beta = ALPHA * (torch.arange(8) < 2)[None, None], torch.full((1, 1, 1), BETA)
        sizes, seeds = torch.tensor([2], dtype=torch.int32), torch.tensor([1])
        totals, own, seen = torch.ones(1, 8), torch.zeros(1, 1), []
    for step in range(150):
        counts = torch.zeros_like(table, dtype=torch.int32)
        tally(block, topics, counts, backend=name)
        fill_table(counts, beta, table, seeds, 2 * step, backend=name)
        by_copy = table.view(copies, 3, 8)
        by_copy /= by_copy.sum(1, keepdim=True)
        sweep(block, topics, table, totals, alpha, own, sizes, seeds, 2 * step + 1, backend=name)
        seen.append(topics.clone())
    assert distance(seen[30:], posterior()) < 0.01


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def test_the_engine_samples_its_law(device, exact):
    chains, tokens = 8192, Tokens(["a", "b", "c"], WORDS, np.array([0, 3, 6]))
    alpha = ALPHA * (torch.arange(8) < 2).expand(chains, 8)
    prior = SharedAlpha(alpha, tokens.lengths, learn=False)
    chain = Chain(tokens, [2] * chains, range(chains), prior, torch.device(device))
    beta = FlatBeta(torch.full((chains, 1), BETA), torch.ones(chains), learn=False).to(device)
    everyone, seen = torch.ones(chains, dtype=torch.bool, device=device), []
    for step in range(110):
        chain.exact(beta, step) if exact else chain.burn_in(beta, step, 0, everyone)
        seen.append(chain.topics[0].clone())
    assert distance(seen[30:], posterior() if exact else frozen_stationary()) < 0.01


@pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])
@pytest.mark.parametrize("rows", [[0], [1], [0, 1]])
def test_long_documents_in_pieces_leave_the_law_as_it_is(device, rows, monkeypatch):
    monkeypatch.setattr("torchtopic.inference.chain.long_rows", lambda *_: np.array(rows))
    monkeypatch.setattr("torchtopic.inference.long_documents.PIECE", 2)
    test_the_engine_samples_its_law(device, exact=True)
