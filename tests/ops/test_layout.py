import pytest
import torch

from torchtopic_kernels.keep_best import keep_best
from torchtopic_kernels.layout import layout

from .conftest import random_graph


def test_a_step_follows_the_cross_entropys_gradient(backend):
    points, graph, shifts = random_graph(40, 3, device=backend.device)
    points, a, b = 3 * points, 1.9, 0.8
    moved = layout(points, graph, shifts, [0.5], a, b, backend=backend.name)
    own = points.double().requires_grad_()

    def similarity(others):
        return 1 / (1 + a * ((own - points[:, others]).square().sum(0) + 1e-12) ** b)

    first = graph.targets[graph.offsets[:-1] + (graph.phases / 2**32 * graph.offsets.diff()).long()]
    rows = torch.arange(40, device=backend.device)
    gain = 2 * similarity(first).log() + sum(
        (1 - similarity((rows + s) % 40)).log() for s in shifts[0]
    )
    wanted = points + 0.5 * graph.pace * torch.autograd.grad(gain.sum(), own)[0]
    torch.testing.assert_close(moved, wanted.float(), rtol=0, atol=5e-3)


@pytest.mark.parametrize(("size", "width"), [(2, 1), (255, 5), (700, 2), (30, 20)])
def test_back_ends_agree(backend, size, width):
    found = [
        layout(
            *random_graph(size, width, 3, device), [0.03, 0.02, 0.01], 1.9, 0.8, backend=name
        ).cpu()
        for name, device in [(backend.name, backend.device), ("reference", "cpu")]
    ]
    torch.testing.assert_close(*found, rtol=0, atol=1e-3)


def test_threads_change_no_bit(threads):
    found = []
    for count in (1, 2):
        threads(count)
        found.append(layout(*random_graph(1000, 5, 70), [0.3] * 70, 1.9, 0.8))
    assert torch.equal(*found)


@pytest.mark.parametrize("size", [3, 40, 20_005])
def test_the_best_scores_are_kept(backend, size):
    every = torch.randn(4, 2 * size, generator=torch.Generator().manual_seed(0)).to(backend.device)
    scores, rows = every.new_full((6, 5), -torch.inf), every.new_zeros(6, 5, dtype=torch.int64)
    queries = rows.new_tensor([5, 0, 2, 3])
    for members in torch.arange(2 * size, device=backend.device).split(size):
        keep_best(every[:, members], queries, members, scores, rows, backend=backend.name)
    assert all(map(torch.equal, (scores[queries], rows[queries]), every.topk(5)))
    assert scores[1].isinf().all()
