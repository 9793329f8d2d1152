"""Minibatches of documents for a training loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from .text import TextSettings
from .tokens import Tokens

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass
class Batch:
    """Some documents of a corpus.

    Attributes
    ----------
    rows : int64 (B,)
        Their rows in the corpus.
    counts : float32 (B, V)
    vocabulary : tuple of str
        The columns of `counts`, by which a model matches them to its own.
    text_settings : TextSettings or None
        How the corpus was read, which a model holds against its own.
    covariates, embeddings : float32 (B, P) and (B, E), or None
    metadata : DataFrame, or None if the corpus has no columns
        Their rows of the corpus's, to which a model applies its own formula.
    exact_covariates : NumPy float64 (B, P), or None
        What a model reads, since float32 loses a covariate whose origin is far away.
    """

    rows: Tensor
    counts: Tensor
    vocabulary: tuple[str, ...] = field(repr=False)
    text_settings: TextSettings | None = field(repr=False)
    covariates: Tensor | None = None
    embeddings: Tensor | None = None
    metadata: "DataFrame | None" = field(default=None, repr=False)
    exact_covariates: np.ndarray | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Batch":
        return self._with_each(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> "Batch":
        """What a DataLoader calls under `pin_memory=True`."""
        return self._with_each(Tensor.pin_memory)

    def _with_each(self, move: Callable[[Tensor], Tensor]) -> "Batch":
        moved: dict[str, Any] = {
            name: move(value) for name, value in vars(self).items() if isinstance(value, Tensor)
        }
        return replace(self, **moved)


class Documents(Dataset[int]):
    """An item is a row number, and `collate` makes the batch: one slice, not B of them."""

    def __init__(
        self,
        tokens: Tokens,
        text_settings: TextSettings | None,
        covariates: np.ndarray | None,
        embeddings: Tensor | None,
        metadata: "DataFrame",
    ) -> None:
        self.counts, self.vocabulary = tokens.counts, tuple(tokens.vocabulary)
        self.text_settings, self.covariates, self.embeddings = text_settings, covariates, embeddings
        # Taking every row once joins Arrow's chunks, which each batch would otherwise do again.
        self.metadata = metadata.take(np.arange(len(metadata))) if metadata.shape[1] else None

    def __len__(self) -> int:
        return self.counts.shape[0]

    def __getitem__(self, row: int) -> int:
        return row

    def collate(self, items: Sequence[int]) -> Batch:
        rows = torch.tensor(items, dtype=torch.int64)
        exact = None if self.covariates is None else self.covariates[rows.numpy()]
        return Batch(
            rows,
            torch.from_numpy(self.counts[rows.numpy()].astype(np.float32).toarray()),
            self.vocabulary,
            self.text_settings,
            None if exact is None else torch.from_numpy(exact).float(),
            None if self.embeddings is None else self.embeddings[rows],
            None if self.metadata is None else self.metadata.take(rows.numpy()),
            exact,
        )
