"""Fit the rules for shares and outliers to a clusterer's labels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

SHARPNESSES, CALIBRATED_ON, NEARLY = np.geomspace(2, 4000, 23).tolist(), 1024, 0.01
MARGIN = 0.1  # a likeness


def sampled_members(labels: Tensor) -> Tensor:
    """Evenly spaced rows among those of `labels` (D,) that are no outliers."""
    rows = (labels >= 0).nonzero()[:, 0]
    return rows[:: -(-len(rows) // CALIBRATED_ON)]


def sharpness(likenesses: Tensor, log_priors: Tensor, labels: Tensor) -> Tensor:
    """The least under which the shares predict the labels about as well as any.

    Likenesses (B, P), log priors (P,) and labels (B,) -> ().
    """
    gaps = likenesses - likenesses.amax(1, keepdim=True)
    tried = ((own * gaps).clamp(min=-60) + log_priors for own in SHARPNESSES)
    errors = torch.stack([cross_entropy(logits, labels) for logits in tried]).cpu().numpy()
    return gaps.new_full((), SHARPNESSES[np.argmax(errors <= errors.min() + NEARLY)])


def thresholds(
    best: np.ndarray, likeness: np.ndarray, member: np.ndarray, size: int, lowest: float
) -> np.ndarray:
    """For each prototype, the likeness that best tells the outliers among its nearest documents.

    Each document's `best` prototype, `likeness` to it and being a `member`, (D,) each -> (P,).
    """
    found, real = np.full(size, lowest, np.float32), likeness != 0  # a blank text says nothing
    if member[real].all():
        return found
    order = np.flatnonzero(real)[np.lexsort((likeness[real], best[real]))]
    for prototype, rows in enumerate(np.split(order, np.searchsorted(best[order], range(1, size)))):
        if len(rows):
            own = likeness[rows]
            cuts = np.concatenate([own[:1] - MARGIN, (own[1:] + own[:-1]) / 2, own[-1:] + 1e-3])
            found[prototype] = cuts[np.append(0, np.cumsum(1 - 2 * member[rows])).argmax()]
    return found
