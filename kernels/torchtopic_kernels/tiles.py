"""What the Triton kernels over documents share: a program holds DOCS x WIDTH counts."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .block import Block

CELLS = 256  # for each warp: eight counts a thread stay in registers


def shape_of(block: Block, width: int) -> dict[str, Any]:
    """The compile-time arguments and launch options for a topic axis of `width`."""
    wide = triton.next_power_of_2(width)
    return {
        "W": width,
        "WIDTH": wide,
        "DOCS": max(1, CELLS // wide),
        "WEIGHTED": block.weights is not None,
        "num_warps": min(16, max(1, wide // CELLS)),
    }


def on_device_of(tensor: Tensor) -> Any:
    """Triton launches on the current device, whichever one the tensors are on."""
    return torch.cuda.device_of(tensor)


@triton.jit
def documents(
    offsets: tl.tensor, order: tl.tensor, num_docs: tl.tensor, DOCS: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """This program's seed, and its documents with their first tokens and lengths."""
    groups = tl.cdiv(num_docs, DOCS)
    seed = (tl.program_id(0) // groups).to(tl.int64)
    slot = (tl.program_id(0) % groups).to(tl.int64) * DOCS + tl.arange(0, DOCS)
    real = slot < num_docs
    doc = tl.load(order + slot, real, 0)
    first = tl.load(offsets + doc, real, 0)
    return seed, doc, first, (tl.load(offsets + doc + 1, real, 0) - first).to(tl.int32)


@triton.jit
def weight_of(weights: tl.tensor, word: tl.tensor, WEIGHTED: tl.constexpr) -> tl.tensor:
    return tl.load(weights + word).to(tl.float32) if WEIGHTED else 1.0


@triton.jit
def count_topics(
    words: tl.tensor, weights: tl.tensor, topics: tl.tensor, first: tl.tensor, length: tl.tensor,
    DOCS: tl.constexpr, WIDTH: tl.constexpr, WEIGHTED: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """n_dk, float32 (DOCS, WIDTH), from one seed's `topics`."""
    counts, k = tl.zeros((DOCS, WIDTH), tl.float32), tl.arange(0, WIDTH)[None, :]
    step, longest = 0, tl.max(length)
    while step < longest:
        live = step < length
        found = k == tl.load(topics + first + step, live, -1)[:, None]
        word = tl.load(words + first + step, live, 0)[:, None]
        counts += tl.where(found, weight_of(weights, word, WEIGHTED), 0.0)
        step += 1
    return counts
