"""Coordinate descent for NMF, against SciPy and from one back end to the other."""

import numpy as np
import pytest
import torch
from scipy.optimize import nnls

from torchtopic_kernels.descend import descend


def problem(count, size, device="cpu"):
    rng = np.random.default_rng(0)
    basis, points = rng.random((2, 90, size)) ** 4, rng.normal(0.3, 1, (2, count, 90))
    arrays = rng.random((2, count, size)), points @ basis, basis.mT @ basis
    return basis, points, *(torch.tensor(a, dtype=torch.float32, device=device) for a in arrays)


@pytest.mark.parametrize(("count", "size"), [(0, 3), (1, 1), (70, 33), (130, 8)])
@pytest.mark.parametrize("sweeps", [1, 3])
def test_sweeps_equal_the_reference(backend, count, size, sweeps):
    _, _, rows, target, gram = problem(count, size, backend.device)
    wanted = rows.cpu().clone()
    descend(wanted, target.cpu(), gram.cpu(), sweeps, backend="reference")
    descend(rows, target, gram, sweeps, backend=backend.name)
    torch.testing.assert_close(rows.cpu(), wanted, rtol=1e-4, atol=1e-5)


def test_it_ends_at_scipys_solution(backend):
    basis, points, rows, target, gram = problem(70, 12, backend.device)
    descend(rows, target, gram, 500, 1e-6, backend=backend.name)
    wanted = [[nnls(basis[s], point)[0] for point in points[s]] for s in range(2)]
    np.testing.assert_allclose(rows.cpu(), wanted, atol=1e-4)


def test_a_coordinate_without_weight_stays(backend):
    _, _, rows, target, gram = problem(5, 4, backend.device)
    gram[:, 2] = gram[:, :, 2] = target[..., 2] = 0
    before = rows.clone()
    descend(rows, target, gram, 2, backend=backend.name)
    assert torch.equal(rows[..., 2], before[..., 2])


def test_a_row_depends_on_neither_others_nor_threads(threads):
    _, _, rows, target, gram = problem(200, 9)
    few = rows[:, 77:80].clone()
    threads(2)
    descend(rows, target, gram, 500, 1e-3)
    threads(1)
    descend(few, target[:, 77:80], gram, 500, 1e-3)
    assert torch.equal(few, rows[:, 77:80])
