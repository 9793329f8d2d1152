import torch
from torch import Tensor

from ..block import Block
from ..doc_counts.reference import add_doc_counts
from ..random.reference import bits, stream_key, uniform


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
    counts = table.new_zeros(len(seeds), len(block.offsets) - 1, table.shape[2])
    listed = torch.zeros_like(counts[0, :, 0], dtype=torch.bool).index_fill_(0, block.order, True)
    add_doc_counts(block, topics, counts)
    keys, weights = stream_key(seeds, stream)[:, None], block.token_weights()
    each_topic = torch.arange(table.shape[2], device=table.device)
    for step in range(block.longest):  # the step-th token of every document at once
        place = block.offsets[:-1] + step
        live = listed & (place < block.offsets[1:]) & (num_topics[:, None] > 0)  # (S, D)
        place = place.clamp(max=len(block.words) - 1)
        old, weight = topics[:, place], (weights[place] * live)[..., None]
        leaving = weight * (each_topic == old[..., None])
        counts -= leaving
        word = table[:, block.words[place]] - own[..., None] * leaving
        running = ((counts + alpha) / totals[:, None] * word).cumsum(-1)
        target = uniform(bits(keys, block.first_token + place)) * running[..., -1]
        new = (running < target[..., None]).sum(-1).minimum(num_topics[:, None] - 1)
        counts += weight * (each_topic == new[..., None])
        # Adding the change lets finished documents, whose places collide, write nothing.
        topics.index_add_(1, place, ((new - old) * live).to(topics.dtype))
