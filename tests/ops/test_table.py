import numpy as np
import pytest
import torch
from scipy import special, stats

from torchtopic_kernels.evidence import evidence
from torchtopic_kernels.random.reference import bits
from torchtopic_kernels.sums import fixed_point_sum, ordered_sum
from torchtopic_kernels.table import FLOOR, fill_table

PRIOR_SHAPES = [(2, 1, 1), (2, 70, 1), (2, 1, 24), (2, 70, 24)]


def inputs(prior_shape):
    generator = torch.Generator().manual_seed(0)
    counts = (torch.rand(2, 70, 24, generator=generator) ** 20 * 5000).int()
    return counts, torch.rand(prior_shape, generator=generator) + 0.01


def filled(backend, counts, prior, seeds=None, *keys):
    table = torch.empty(counts.shape, device=backend.device)
    seeds = None if seeds is None else torch.tensor(seeds, device=backend.device)
    counts, prior = counts.to(backend.device), prior.to(backend.device)
    totals = fill_table(counts, prior, table, seeds, *keys, backend=backend.name)
    torch.testing.assert_close(totals, table.sum(1), rtol=1e-5, atol=0)
    return table.cpu()


def test_the_generator_is_splitmix64():
    first_outputs = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    found = bits(torch.tensor(1234567), torch.arange(1, 4))
    assert [word % 2**64 for word in found.tolist()] == first_outputs


@pytest.mark.parametrize("prior_shape", PRIOR_SHAPES)
def test_the_mean_table_is_counts_plus_prior(backend, prior_shape):
    counts, prior = inputs(prior_shape)
    assert torch.equal(filled(backend, counts, prior), counts + prior)


@pytest.mark.parametrize("prior_shape", PRIOR_SHAPES)
def test_back_ends_draw_the_same_numbers(backend, prior_shape):
    counts, prior = inputs(prior_shape)
    expected, seeds = torch.empty(counts.shape), [3, 2**62]
    fill_table(counts, prior, expected, torch.tensor(seeds), 5, 2**33, backend="reference")
    close = torch.isclose(filled(backend, counts, prior, seeds, 5, 2**33), expected, 1e-3, 0)
    assert close.float().mean() > 0.999  # rounding may flip a test of acceptance


def test_draws_are_gamma(backend, monkeypatch):
    if backend.name == "cuda" and backend.device == "cpu":
        monkeypatch.setattr("torchtopic_kernels.table.cuda.ROWS", 2**13)
    shapes = torch.tensor([0.01, 0.1, 0.9, 1.0, 1.01, 7.5, 300.0, 4e6])
    draws = filled(backend, torch.zeros(1, 2**16, 8, dtype=torch.int32), shapes[None, None], [1])
    for shape, column in zip(shapes.tolist(), draws[0].T.double().numpy(), strict=True):
        law, above = stats.gamma(shape), column > 1.01 * FLOOR
        floored = law.cdf(FLOOR)
        assert abs(1 - above.mean() - floored) < 0.008
        assert stats.kstest((law.cdf(column[above]) - floored) / (1 - floored), "uniform")[1] > 1e-3


def test_a_draw_follows_its_row_and_not_the_block_or_width(backend):
    counts, prior = inputs((2, 1, 1))
    whole = filled(backend, counts, prior, [1, 2], 9)
    part = filled(backend, counts[1:, 30:, :8].contiguous(), prior[1:], [2], 9, 30)
    torch.testing.assert_close(part, whole[1:, 30:, :8], rtol=1e-5, atol=0)


@pytest.mark.parametrize("prior_shape", PRIOR_SHAPES)
def test_evidence_agrees_with_scipy(backend, prior_shape):
    counts, prior = inputs(prior_shape)
    found = evidence(
        counts.to(backend.device), prior.double().to(backend.device), backend=backend.name
    )
    n, b = counts.numpy(), prior.double().numpy()
    for ours, function in zip(found, [special.gammaln, special.digamma], strict=True):
        np.testing.assert_allclose(ours.cpu(), (function(n + b) - function(b)).sum(-1), 1e-9, 1e-9)


def test_sums_ignore_padding_and_keep_nan():
    terms = torch.randn(3, 37, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    for total in (ordered_sum, fixed_point_sum):
        torch.testing.assert_close(total(terms), terms.sum(-1), rtol=0, atol=1e-4)
        assert torch.equal(total(torch.nn.functional.pad(terms, (0, 100))), total(terms))
        assert total(terms * torch.nan).isnan().all()
