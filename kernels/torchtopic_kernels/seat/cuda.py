import torch
import triton
import triton.language as tl
from torch import Tensor

from ..block import Block
from ..random.cuda import bits, stream_key, uniform
from ..tiles import documents, on_device_of, shape_of


def seat(
    block: Block, topics: Tensor, alpha: Tensor, seeds: Tensor, stream: int
) -> tuple[Tensor, Tensor]:
    found, shape = torch.zeros_like(alpha), shape_of(block, alpha.shape[2])
    logs = alpha.new_zeros(alpha.shape[:2], dtype=torch.float64)
    del shape["WEIGHTED"]
    if len(block.words):
        with on_device_of(topics):
            seat_kernel[(len(seeds) * triton.cdiv(block.num_docs, shape["DOCS"]),)](
                block.offsets, block.order, topics, alpha, found, logs, seeds, stream,
                block.first_token, block.num_docs, len(block.words), **shape,
            )  # fmt: skip
    return found, logs


@triton.jit(do_not_specialize=["stream", "first_token", "num_docs", "num_tokens"])
def seat_kernel(
    offsets: tl.tensor, order: tl.tensor, topics: tl.tensor, alpha: tl.tensor, found: tl.tensor,
    logs: tl.tensor, seeds: tl.tensor, stream: tl.tensor, first_token: tl.tensor,
    num_docs: tl.tensor, num_tokens: tl.tensor, W: tl.constexpr, WIDTH: tl.constexpr,
    DOCS: tl.constexpr,
) -> None:  # fmt: skip
    seed, doc, first, length = documents(offsets, order, num_docs, DOCS)
    k, key = tl.arange(0, WIDTH)[None, :], stream_key(tl.load(seeds + seed), stream)
    cells, real = (seed * num_docs + doc)[:, None] * W + k, (length > 0)[:, None] & (k < W)
    own = tl.load(alpha + cells, real, 0.0)
    before, fresh = tl.zeros_like(own), tl.zeros_like(own)
    step, longest, total = 0, tl.max(length), tl.zeros((DOCS,), tl.float64)
    while step < longest:
        here = k == tl.load(topics + seed * num_tokens + first + step, step < length, -1)[:, None]
        chance = uniform(bits(key, first_token + first + step), 41)[:, None]
        fresh += (here & (chance * (own + before) <= own)).to(tl.float32)
        mass = tl.sum(tl.where(here, own + before, 0.0), 1)
        total += tl.log(tl.where(step < length, mass, 1.0)).to(tl.float64)
        before += here.to(tl.float32)
        step += 1
    tl.store(found + cells, fresh, real)
    tl.store(logs + seed * num_docs + doc, total, length > 0)
