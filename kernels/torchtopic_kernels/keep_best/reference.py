import torch
from torch import Tensor

GROUP = 16  # scores whose greatest stands for them in the first of two selections


def keep_best(
    fresh: Tensor, queries: Tensor, members: Tensor, scores: Tensor, rows: Tensor
) -> None:
    values, places = _greatest(fresh, min(scores.shape[1], len(members)))
    values, order = torch.cat([scores[queries], values], 1).topk(scores.shape[1])
    scores[queries] = values
    rows[queries] = torch.cat([rows[queries], members[places]], 1).gather(1, order)


def _greatest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` of (Q, M). The best lie in the best groups, and a maximum is far cheaper to take."""
    groups, size = scores.shape[1] // GROUP, scores.shape[1]
    if groups < 4 * count:
        return scores.topk(count)
    best = _greatest(scores[:, : groups * GROUP].unflatten(1, (GROUP, groups)).amax(1), count)[1]
    starts = groups * torch.arange(GROUP, device=best.device)[:, None]
    left = torch.arange(groups * GROUP, size, device=best.device).expand(len(best), -1)
    places = torch.cat([(best[:, None] + starts).flatten(1), left], 1)
    values, order = scores.gather(1, places).topk(count)
    return values, places.gather(1, order)
