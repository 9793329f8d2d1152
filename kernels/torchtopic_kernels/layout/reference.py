import torch
from torch import Tensor

from . import GOLDEN, LONGEST, NEAR, TOUCHING, Graph


def layout(
    points: Tensor, graph: Graph, shifts: Tensor, rates: list[float], a: float, b: float
) -> Tensor:
    rows, sizes = torch.arange(points.shape[1], device=points.device), graph.offsets.diff()
    for step, rate in enumerate(rates):
        places = graph.offsets[:-1] + (graph.phases + step * GOLDEN) % 2**32 * sizes // 2**32
        others = torch.cat(
            [graph.targets[places][None], (rows + shifts[step, :, None]) % len(rows)]
        )
        gaps = points[:, None] - points[:, others]
        squares = gaps.square().sum(0) + TOUCHING
        power = a * squares**b
        pull = -2 * b * power[:1] / (squares[:1] * (1 + power[:1]))
        push = 2 * b / ((NEAR + squares[1:]) * (1 + power[1:]))
        forces = (torch.cat([pull, push]) * gaps).clamp(-LONGEST, LONGEST)
        # An edge pulls once from each of its ends.
        points = points + rate * graph.pace * (forces.sum(1) + forces[:, 0])
    return points
