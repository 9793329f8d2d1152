import triton
import triton.language as tl
from torch import Tensor

from ..block import Block
from ..random.cuda import bits, stream_key, uniform
from ..tiles import count_topics, documents, on_device_of, shape_of


def sweep(
    block: Block,
    topics: Tensor,
    table: Tensor,
    totals: Tensor,
    alpha: Tensor,
    own: Tensor,
    num_topics: Tensor,
    seeds: Tensor,
    stream: int,
) -> None:
    if not len(block.words):
        return
    shape = shape_of(block, table.shape[2])
    with on_device_of(topics):
        sweep_kernel[(len(seeds) * triton.cdiv(block.num_docs, shape["DOCS"]),)](
            block.words, block.offsets, block.order, block.weights, topics, table,
            totals.contiguous(), alpha.contiguous(), own.contiguous(), num_topics, seeds, stream,
            block.first_token, block.num_docs, len(block.words), table.shape[1],
            alpha.shape[1], own.shape[1], **shape,
        )  # fmt: skip


@triton.jit(do_not_specialize=["stream", "first_token", "num_docs", "num_tokens", "num_words"])
def sweep_kernel(
    words: tl.tensor, offsets: tl.tensor, order: tl.tensor, weights: tl.tensor, topics: tl.tensor,
    table: tl.tensor, totals: tl.tensor, alpha: tl.tensor, own: tl.tensor, num_topics: tl.tensor,
    seeds: tl.tensor, stream: tl.tensor, first_token: tl.tensor, num_docs: tl.tensor,
    num_tokens: tl.tensor, num_words: tl.tensor, alpha_rows: tl.tensor, own_rows: tl.tensor,
    W: tl.constexpr, WIDTH: tl.constexpr, DOCS: tl.constexpr, WEIGHTED: tl.constexpr,
) -> None:  # fmt: skip
    seed, doc, first, length = documents(offsets, order, num_docs, DOCS)
    size = tl.load(num_topics + seed)
    length = tl.where(size > 0, length, 0)
    topics += seed * num_tokens
    table += seed * num_words * W
    k = tl.arange(0, WIDTH)[None, :]
    scale = 1 / tl.load(totals + seed * W + k, k < W, 1.0)
    alpha_row = seed * alpha_rows + tl.minimum(doc, alpha_rows - 1)
    base = tl.load(alpha + alpha_row[:, None] * W + k, k < W, 0.0) * scale
    held = tl.load(own + seed * own_rows + tl.minimum(doc, own_rows - 1))[:, None]
    key = stream_key(tl.load(seeds + seed), stream)
    counts = count_topics(words, weights, topics, first, length, DOCS, WIDTH, WEIGHTED)

    step, longest = 0, tl.max(length)
    while step < longest:
        live, place = step < length, first + step
        word = tl.load(words + place, live, 0)
        weight = (tl.load(weights + word) * live if WEIGHTED else live).to(tl.float32)[:, None]
        leaving = tl.where(k == tl.load(topics + place, live, -1)[:, None], weight, 0.0)
        counts -= leaving
        row = tl.load(table + word.to(tl.int64)[:, None] * W + k, k < W, 0.0) - held * leaving
        running = tl.cumsum((counts * scale + base) * row, 1)
        target = uniform(bits(key, first_token + place), 41) * tl.max(running, 1)
        new = tl.minimum(tl.sum((running < target[:, None]).to(tl.int32), 1), size - 1)
        counts += tl.where(k == new[:, None], weight, 0.0)
        tl.store(topics + place, new.to(tl.int16), live)
        step += 1
