"""One sweep: each draw follows its conditional, and nothing but its keys."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from torchtopic_kernels.block import Block, padded
from torchtopic_kernels.random.reference import bits, stream_key, uniform
from torchtopic_kernels.sweep import sweep
from torchtopic_kernels.tally import tally

from .conftest import backend_named, random_block


@pytest.fixture
def wide_tiles(sweeper, monkeypatch):
    """The interpreter is quick only with many documents in one program."""
    if sweeper.slow:
        pytest.skip("the interpreter takes minutes over so many documents")
    if sweeper.name == "cuda" and sweeper.device == "cpu":
        monkeypatch.setattr("torchtopic_kernels.tiles.CELLS", 2**17)


def swept(block, topics, width, sizes, backend, *, alpha_rows=1, seeds=(4, 2**62)):
    """The topics after one frozen sweep."""
    device, generator = topics.device, torch.Generator().manual_seed(0)
    counts = torch.zeros(len(topics), 13, width, dtype=torch.int32, device=device)
    tally(replace(block, multiplicity=None), topics, counts, backend="reference")
    sizes, table = torch.tensor(sizes, dtype=torch.int32), counts + 0.3
    alpha = torch.rand(len(topics), alpha_rows, width, generator=generator)
    alpha *= torch.arange(width) < sizes[:, None, None]
    own, topics = torch.ones(len(topics), alpha_rows), topics.clone()
    rest = (tensor.to(device) for tensor in (alpha, own, sizes, torch.tensor(seeds)))
    sweep(block, topics, table, table.sum(1), *rest, 7, backend=backend)
    return topics.cpu()


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("num_topics", [1, 3, 33, 300])
def test_dense_back_ends_draw_what_the_reference_draws(backend, monkeypatch, num_topics, extras):
    monkeypatch.setattr("torchtopic_kernels.sweep.cpu.SPARSE_FROM", 2**14)
    if backend.name == "cuda":
        monkeypatch.setattr("torchtopic_kernels.sweep.cuda.SPARSE_FROM", 2**14)
    lengths = [0, 140, 3, 1, 17] if num_topics > 3 else [5, 0, 1, 9, 2] * 8 + [140]
    options = {"alpha_rows": len(lengths) if extras else 1}
    found = []
    for name, device in [(backend.name, backend.device), ("reference", "cpu")]:
        block, topics, width = random_block(lengths, 13, num_topics, device, extras=extras)
        block = replace(block, first_token=2**33)
        found.append(swept(block, topics, width, [num_topics] * 2, name, **options))
    assert (found[0] == found[1]).float().mean() > 0.99  # they differ by rounding alone
    assert found[0].max() < num_topics


@pytest.mark.parametrize("num_topics", [5, 520])
def test_a_document_that_is_not_in_the_order_stays(backend, num_topics):
    block, topics, width = random_block([9, 30, 0, 7], 13, num_topics, backend.device)
    whole = swept(block, topics, width, [num_topics] * 2, backend.name)
    assert not torch.equal(whole[:, 9:39], topics[:, 9:39].cpu())
    whole[:, 9:39] = topics[:, 9:39]
    others = replace(block, order=block.order[1:])
    assert torch.equal(swept(others, topics, width, [num_topics] * 2, backend.name), whole)


@pytest.mark.parametrize("own", [0, 1])
@pytest.mark.parametrize(("num_topics", "old"), [(5, (4, 4, 1)), (70, (33, 2, 69))])
def test_a_draw_follows_its_conditional(sweeper, wide_tiles, num_topics, old, own):
    copies, width, rng = 20_000, padded(num_topics), np.random.default_rng(1)
    weights = np.array([2, 3, 1], np.int32)
    table, totals, alpha = 0.3 + rng.random((3, width)), 1 + rng.random(width), rng.random(width)
    alpha[num_topics:] = 0
    table[[0, 1, 2], old] += weights

    def on_device(array, kind=torch.float32):
        return torch.tensor(array, dtype=kind, device=sweeper.device)[None]

    block = Block.of(
        np.tile(np.arange(3, dtype=np.int32), copies),
        np.arange(copies + 1) * 3,
        sweeper.device,
        weights=on_device(weights, torch.int32)[0],
    )
    topics = on_device(np.tile(old, copies), torch.int16)
    sweep(
        block, topics, on_device(table), on_device(totals), on_device(alpha[None]),
        on_device([own]), on_device(num_topics, torch.int32), on_device(1, torch.int64), 0,
        backend=sweeper.name,
    )  # fmt: skip

    # Token by token, given the draws before it and the old topics after it.
    new, each = topics.cpu().numpy().reshape(copies, 3), np.eye(width)
    for token in range(3):
        others = [
            (new[:, i] if i < token else [old[i]] * copies, i) for i in range(3) if i != token
        ]
        counts = sum(each[chosen] * weights[i] for chosen, i in others)
        mass = (counts + alpha) * (table[token] - own * weights[token] * each[old[token]]) / totals
        expected = (mass / mass.sum(1, keepdims=True)).sum(0)[:num_topics]
        observed = np.bincount(new[:, token], minlength=num_topics)
        assert stats.chisquare(observed, expected).pvalue > 1e-3


@pytest.mark.parametrize("extras", [False, True])
def test_the_gpus_sparse_draw_falls_in_the_bucket_that_its_number_picks(monkeypatch, extras):
    """The first token's draw, exactly: the document's own topics by slot, then the prior's."""
    backend, size, docs = backend_named("cuda"), 70, 40
    monkeypatch.setattr("torchtopic_kernels.sweep.cuda.SPARSE_FROM", 1)
    block, topics, width = random_block(
        [4] * docs, 13, size, backend.device, extras=extras, seeds=1
    )
    generator, keys = torch.Generator().manual_seed(0), torch.tensor([4])
    table, totals = (
        40 + 40 * torch.rand(1, 13, width, generator=generator),
        1 + torch.rand(1, width, generator=generator),
    )
    alpha = (torch.arange(width) < size) * (1.0 if extras else 0.05) * torch.ones(1, 1, 1)
    given = table, totals, alpha, torch.ones(1, 1), torch.tensor([size]).int(), keys
    new = topics.clone()
    sweep(block, new, *(tensor.to(backend.device) for tensor in given), 7, backend="cuda")
    chances = uniform(bits(stream_key(keys, 7), 4 * torch.arange(docs)))
    rows = (
        own.cpu().view(docs, 4).tolist()
        for own in (topics, block.words, block.token_weights(), new)
    )
    for chance, old, words, weights, drawn in zip(chances, *rows, strict=True):
        row, counts = table[0, words[0]].clone(), dict.fromkeys(old, 0)
        row[old[0]] -= weights[0]
        for topic, weight in zip(old[1:], weights[1:], strict=True):
            counts[topic] += weight
        order = [*counts, *range(size)]
        mass = torch.tensor([*counts.values(), *alpha[0, 0, :size]]) * (row / totals[0])[order]
        assert drawn[0] == order[torch.searchsorted(mass.cumsum(0), chance * mass.sum())]


def test_seeds_may_differ_in_size_or_sit_out(sweeper):
    block, topics, width = random_block([6, 30, 2, 257], 13, 3, sweeper.device)
    found = swept(block, topics, width + 8, [12, 0], sweeper.name)
    assert 3 <= found[0].max() < 12
    assert torch.equal(found[1], topics[1].cpu())


def test_no_tokens_is_no_work(sweeper):
    block, topics, width = random_block([0, 0], 13, 3, sweeper.device)
    assert swept(block, topics, width, [3, 3], sweeper.name).shape == (2, 0)
