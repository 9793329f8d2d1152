import torch
from torch import Tensor

from ..block import Block
from ..random.reference import bits, stream_key, uniform


def seat(
    block: Block, topics: Tensor, alpha: Tensor, seeds: Tensor, stream: int
) -> tuple[Tensor, Tensor]:
    cells, places = (block.token_docs() * alpha.shape[2] + topics).sort(stable=True)
    before = torch.arange(cells.shape[1], device=cells.device) - torch.searchsorted(cells, cells)
    own = alpha.flatten(1).gather(1, cells)
    chance = uniform(bits(stream_key(seeds, stream)[:, None], block.first_token + places))
    fresh = (chance * (own + before) <= own).float()
    found = torch.zeros_like(alpha).flatten(1).scatter_add_(1, cells, fresh).view_as(alpha)
    running = torch.nn.functional.pad((own + before).double().log().cumsum(1), (1, 0))
    return found, running[:, block.offsets].diff()
