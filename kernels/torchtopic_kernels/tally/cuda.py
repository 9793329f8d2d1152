import triton
import triton.language as tl
from torch import Tensor

from ..block import Block
from ..tiles import on_device_of

TOKENS = 1024  # for each program


def tally(block: Block, topics: Tensor, counts: Tensor) -> None:
    if not len(block.words):
        return
    resampled = block.multiplicity is not None
    with on_device_of(topics):
        tally_kernel[(len(topics) * triton.cdiv(len(block.words), TOKENS),)](
            block.words, block.weights, block.token_docs() if resampled else None,
            block.multiplicity, topics, counts, block.num_docs, len(block.words), counts.shape[1],
            counts.shape[2], TOKENS, block.weights is not None, resampled,
        )  # fmt: skip


@triton.jit(do_not_specialize=["num_docs", "num_tokens", "num_words", "width"])
def tally_kernel(
    words: tl.tensor, weights: tl.tensor, docs: tl.tensor, multiplicity: tl.tensor,
    topics: tl.tensor, counts: tl.tensor, num_docs: tl.tensor, num_tokens: tl.tensor,
    num_words: tl.tensor, width: tl.tensor, TOKENS: tl.constexpr, WEIGHTED: tl.constexpr,
    RESAMPLED: tl.constexpr,
) -> None:  # fmt: skip
    tiles = tl.cdiv(num_tokens, TOKENS)
    seed = (tl.program_id(0) // tiles).to(tl.int64)
    place = (tl.program_id(0) % tiles).to(tl.int64) * TOKENS + tl.arange(0, TOKENS)
    live = place < num_tokens
    word = tl.load(words + place, live, 0)
    amount = tl.full((TOKENS,), 1, counts.dtype.element_ty)
    if WEIGHTED:
        amount *= tl.load(weights + word)
    if RESAMPLED:
        amount *= tl.load(multiplicity + seed * num_docs + tl.load(docs + place, live, 0))
    cell = (seed * num_words + word) * width + tl.load(topics + seed * num_tokens + place, live, 0)
    tl.atomic_add(counts + cell, amount, live, sem="relaxed")  # integers: the order is no matter
