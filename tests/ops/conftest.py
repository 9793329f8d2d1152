from dataclasses import dataclass

import numpy as np
import pytest
import torch

from torchtopic_kernels.bags import Bags
from torchtopic_kernels.block import Block, padded
from torchtopic_kernels.layout import Graph


@dataclass
class Backend:
    name: str
    device: str
    slow: bool = False  # the interpreter, at one document a program


@pytest.fixture(params=["reference", "cpu", "cpu-sparse", "cuda", "cuda-sparse"])
def sweeper(request, monkeypatch):
    """Each way that a sweep can run."""
    backend = backend_named(request.param.removesuffix("-sparse"))
    if backend.name != "reference":
        least = 1 if request.param.endswith("-sparse") else 2**14
        monkeypatch.setattr(f"torchtopic_kernels.sweep.{backend.name}.SPARSE_FROM", least)
    backend.slow = request.param == "cuda-sparse" and backend.device == "cpu"
    return backend


@pytest.fixture(params=["reference", "cpu", "cuda"])
def backend(request):
    return backend_named(request.param)


def backend_named(name):
    """Triton runs on the GPU if there is one, else in its interpreter."""
    if name == "cuda":
        pytest.importorskip("triton")
    return Backend(name, "cuda" if name == "cuda" and torch.cuda.is_available() else "cpu")


def random_block(lengths, num_words, num_topics, device="cpu", *, extras=False, seeds=2):
    """A block, its topics (S, N) and W. `extras` adds weights and multiplicities."""
    rng = np.random.default_rng(0)

    def whole(low, high, shape, kind):
        return torch.tensor(rng.integers(low, high, shape), dtype=kind, device=device)

    offsets = np.cumsum([0, *lengths])
    block = Block.of(
        rng.integers(num_words, size=offsets[-1]).astype(np.int32),
        offsets,
        device,
        weights=whole(1, 40, num_words, torch.int32) if extras else None,
        multiplicity=whole(0, 4, (seeds, len(lengths)), torch.int32) if extras else None,
    )
    return block, whole(0, num_topics, (seeds, offsets[-1]), torch.int16), padded(num_topics)


def problem(sizes, num_topics, device="cpu", *, seeds=2, variance=2.0):
    """Bags with these numbers of distinct words, and a table, means and precisions for them."""
    rng, free = np.random.default_rng(0), num_topics - 1
    words = np.concatenate([np.sort(rng.choice(90, size, replace=False)) for size in sizes])
    bags = Bags.of(np.cumsum([0, *sizes]), words, rng.integers(1, 5, len(words)), device)
    table = np.zeros((seeds, 90, padded(num_topics)))
    table[..., :num_topics] = rng.dirichlet([0.3] * 90, (seeds, num_topics)).mT + 1e-9
    root = rng.normal(size=(seeds, free, free)) / num_topics**0.5
    precision = np.linalg.inv(variance * (root @ root.mT + np.eye(free)))
    arrays = table, rng.normal(size=(seeds, len(sizes), free)), precision
    return bags, *(torch.tensor(array, dtype=torch.float32, device=device) for array in arrays)


def random_graph(size, width, steps=1, device="cpu"):
    """Points (C, N), a graph over them, and shifts."""
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(1, 9, size)])
    arrays = (
        rng.normal(size=(width, size)).astype(np.float32),
        offsets,
        rng.integers(size, size=offsets[-1], dtype=np.int32),
        rng.uniform(0.5, 2, size).astype(np.float32),
        rng.integers(2**32, size=size),
        rng.integers(1, size, (steps, 3)),
    )
    points, *graph, shifts = (torch.from_numpy(array).to(device) for array in arrays)
    return points, Graph(*graph), shifts
