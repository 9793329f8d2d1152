import triton
import triton.language as tl
from torch import Tensor

from ..block import Block
from ..tiles import count_topics, documents, on_device_of, shape_of
from . import FIRST_BIN, SHIFT

_FIRST_BIN, _SHIFT = tl.constexpr(FIRST_BIN), tl.constexpr(SHIFT)


def add_histogram(block: Block, topics: Tensor, histogram: Tensor) -> None:
    if not len(block.words):
        return
    shape = shape_of(block, histogram.shape[1])
    with on_device_of(topics):
        histogram_kernel[(len(topics) * triton.cdiv(block.num_docs, shape["DOCS"]),)](
            block.words, block.offsets, block.order, block.weights, block.multiplicity, topics,
            histogram, block.num_docs, len(block.words), histogram.shape[2],
            RESAMPLED=block.multiplicity is not None, **shape,
        )  # fmt: skip


@triton.jit(do_not_specialize=["num_docs", "num_tokens", "bins"])
def histogram_kernel(
    words: tl.tensor, offsets: tl.tensor, order: tl.tensor, weights: tl.tensor,
    multiplicity: tl.tensor, topics: tl.tensor, histogram: tl.tensor, num_docs: tl.tensor,
    num_tokens: tl.tensor, bins: tl.tensor, W: tl.constexpr, WIDTH: tl.constexpr,
    DOCS: tl.constexpr, WEIGHTED: tl.constexpr, RESAMPLED: tl.constexpr,
) -> None:  # fmt: skip
    seed, doc, first, length = documents(offsets, order, num_docs, DOCS)
    topics += seed * num_tokens
    counts = count_topics(words, weights, topics, first, length, DOCS, WIDTH, WEIGHTED)
    times = tl.full((DOCS, WIDTH), 1, tl.int64)
    if RESAMPLED:
        times *= tl.load(multiplicity + seed * num_docs + doc)[:, None]
    cells = (seed * W + tl.arange(0, WIDTH)[None, :]) * bins
    cells += (counts.to(tl.int32, bitcast=True) >> _SHIFT) - _FIRST_BIN
    tl.atomic_add(histogram + cells, times, counts > 0, sem="relaxed")
