"""A document's topics lie in up to eight spans, so that few lanes share it and few shuffles run."""

import triton
import triton.language as tl
from torch import Tensor

from .. import tiles
from ..block import Block
from ..random.cuda import bits, stream_key, uniform
from ..tiles import documents, on_device_of, weight_of
from . import cuda_sparse

SPARSE_FROM = 513  # topics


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
    width, totals, alpha = table.shape[2], totals.contiguous(), alpha.contiguous()
    span = max(8, triton.next_power_of_2(width) // 8)
    docs = max(1, tiles.CELLS // 2 // span)
    sparse_from = SPARSE_FROM if alpha.shape[1] == 1 else width + 1
    shared = (
        block.words, block.offsets, block.order, block.weights, topics, table, totals, alpha,
        own.contiguous(), num_topics, seeds, stream, block.first_token, block.num_docs,
        len(block.words), table.shape[1], own.shape[1], sparse_from,
    )  # fmt: skip
    with on_device_of(topics):
        if width >= sparse_from:
            cuda_sparse.sweep(block, table, totals, alpha, shared)
        sweep_kernel[(len(seeds) * triton.cdiv(block.num_docs, docs),)](
            *shared, alpha.shape[1], W=width, SPANS=triton.cdiv(width, span), SPAN=span, DOCS=docs,
            WEIGHTED=block.weights is not None, num_warps=max(1, span // 128), maxnreg=255,
        )  # fmt: skip


@triton.jit(do_not_specialize=cuda_sparse.SIZES)
def sweep_kernel(
    words: tl.tensor, offsets: tl.tensor, order: tl.tensor, weights: tl.tensor, topics: tl.tensor,
    table: tl.tensor, totals: tl.tensor, alpha: tl.tensor, own: tl.tensor, num_topics: tl.tensor,
    seeds: tl.tensor, stream: tl.tensor, first_token: tl.tensor, num_docs: tl.tensor,
    num_tokens: tl.tensor, num_words: tl.tensor, own_rows: tl.tensor, sparse_from: tl.tensor,
    alpha_rows: tl.tensor, W: tl.constexpr, SPANS: tl.constexpr, SPAN: tl.constexpr,
    DOCS: tl.constexpr, WEIGHTED: tl.constexpr,
) -> None:  # fmt: skip
    seed, doc, first, length = documents(offsets, order, num_docs, DOCS)
    doc, first, length = doc[:, None], first[:, None], length[:, None]
    size = tl.load(num_topics + seed)
    length = tl.where((size == 0) | cuda_sparse.takes(size, length, sparse_from), 0, length)
    longest, k = tl.max(length), tl.arange(0, SPAN)[None, :]
    if longest == 0:
        return
    topics += seed * num_tokens + first
    words += first
    table += seed * num_words * W + k
    alpha += (seed * alpha_rows + tl.minimum(doc, alpha_rows - 1)) * W + k
    held = tl.load(own + seed * own_rows + tl.minimum(doc, own_rows - 1))
    key = stream_key(tl.load(seeds + seed), stream)
    scale = ()
    base = ()
    counts = ()
    for r in tl.static_range(SPANS):
        scale += (1 / tl.load(totals + seed * W + r * SPAN + k, k < W - r * SPAN, 1.0),)
        base += (tl.load(alpha + r * SPAN, k < W - r * SPAN, 0.0) * scale[r],)
        counts += (tl.zeros((DOCS, SPAN), tl.float32),)
    step = 0
    while step < longest:
        weight = weight_of(weights, tl.load(words + step, step < length, 0), WEIGHTED)
        counts = _added(counts, tl.load(topics + step, step < length, -1) - k, weight, SPANS, SPAN)
        step += 1

    step, coming = 0, tl.load(words, length > 0, 0)
    while step < longest:
        word, coming = coming, tl.load(words + step + 1, step + 1 < length, 0)
        weight = weight_of(weights, word, WEIGHTED)
        old = tl.load(topics + step, step < length, -1) - k
        counts = _added(counts, old, -weight, SPANS, SPAN)
        mass = ()
        ends = (tl.zeros((DOCS, 1), tl.float32),)
        for r in tl.static_range(SPANS):
            row = tl.load(table + word.to(tl.int64) * W + r * SPAN, k < W - r * SPAN, 0.0)
            row = tl.where(old == r * SPAN, row - held * weight, row)
            mass += ((counts[r] * scale[r] + base[r]) * row,)
            ends += (ends[r] + tl.sum(mass[r], 1, keep_dims=True),)
        target = uniform(bits(key, first_token + first + step), 41) * ends[SPANS]
        chosen, before, new = mass[0], ends[0], tl.zeros((DOCS, 1), tl.int32)
        for r in tl.static_range(1, SPANS):
            past = ends[r] < target
            chosen, before = tl.where(past, mass[r], chosen), tl.where(past, ends[r], before)
            new = tl.where(past, r * SPAN, new)
        new += tl.sum((tl.cumsum(chosen, 1) < target - before).to(tl.int32), 1, keep_dims=True)
        new = tl.minimum(new, size - 1)
        counts = _added(counts, new - k, weight, SPANS, SPAN)
        tl.store(topics + step, new.to(tl.int16), step < length)
        step += 1


@triton.jit
def _added(
    counts: tl.tuple, place: tl.tensor, weight: tl.tensor, SPANS: tl.constexpr, SPAN: tl.constexpr
) -> tl.tuple:
    """With `weight` more where `place`, a topic less each lane's number, is a span's start."""
    found = ()
    for r in tl.static_range(SPANS):
        found += (tl.where(place == r * SPAN, counts[r] + weight, counts[r]),)
    return found
