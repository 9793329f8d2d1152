"""The encoder that proposes a document's log ratios in one pass."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

HIDDEN = 128


def votes(table: Tensor) -> Tensor:
    """How a token would be shared among equally likely topics: (..., K) -> (..., K)."""
    return table / table.sum(-1, keepdim=True)


class Encoder(nn.Module):
    """A network from the words' votes, and the covariates' prior mean, to eta.

    Its first layer is the topics themselves. So it has no weights for words, learns in a few
    hundred steps, and follows the topics as they are trained.
    """

    def __init__(self, seeds: list[int], size: int, device: torch.device) -> None:
        super().__init__()
        widths = [3 * size + 1, *[max(HIDDEN, 2 * size)] * 2, size]
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for shape in pairwise(widths):
            drawn = [torch.randn(shape, generator=g, dtype=torch.float32) for g in generators]
            self.weights.append((torch.stack(drawn) / shape[0] ** 0.5).to(device))
            self.biases.append(torch.zeros_like(self.weights[-1][:, :1]))
        self.weights[-1].data.zero_()

    def forward(self, counts: Tensor, mean: Tensor) -> Tensor:
        """Summed votes (S, B, K) and the prior mean (S, B, M) -> eta (S, B, M)."""
        size, length = counts.shape[-1], counts.sum(-1, keepdim=True)
        prior = pad(mean, (0, 1)).log_softmax(-1)
        share = (counts + 1 / size) / (length + 1)
        logs = (share * size).log()
        known = [logs, share * size**0.5, prior - prior.mean(-1, keepdim=True), length.log1p() - 3]
        hidden = torch.cat(known, -1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = (silu(hidden) if layer else hidden) @ weight.to(mean) + bias.to(mean)
        logits = logs + hidden
        # A document without words keeps the prior mean.
        return mean + length / (length + 1) * (logits[..., :-1] - logits[..., -1:])
