"""Documents with their encoded covariates, and their blocks on a device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.bags import Bags

from .tokens import runs

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

CPU_CELLS, DEVICE_CELLS = 2**18, 2**26


@dataclass(frozen=True)
class Described:
    """Documents with their covariates, in host memory.

    Attributes
    ----------
    counts : CSR (D, V)
    design : float32 (D, 1 + P)
    levels : int64 (D,)
    """

    counts: "csr_matrix"
    design: np.ndarray
    levels: np.ndarray

    def __len__(self) -> int:
        return len(self.levels)

    def __getitem__(self, rows: np.ndarray) -> "Described":
        return Described(self.counts[rows], self.design[rows], self.levels[rows])

    def with_tokens(self) -> "Described":
        rows = np.flatnonzero(np.diff(self.counts.indptr))
        if len(rows) == len(self):
            return self
        own = self.counts  # whose entries are shared, since no empty row has any
        parts = own.data, own.indices, own.indptr[np.append(rows, len(self))]
        return Described(
            type(own)(parts, (len(rows), own.shape[1])), self.design[rows], self.levels[rows]
        )

    def on(self, device: torch.device, rows: slice = slice(None)) -> tuple[Bags, Tensor]:
        """Bags in which word v at level a is number a V + v, and the design."""
        start, stop, _ = rows.indices(len(self))
        offsets = self.counts.indptr[start : stop + 1]
        entries = slice(offsets[0], offsets[-1])
        words, levels = self.counts.indices[entries], self.levels[rows]
        if levels.any():
            words = words + np.repeat(levels * self.counts.shape[1], np.diff(offsets))
        bags = Bags.of(offsets - offsets[0], words, self.counts.data[entries], device)
        return bags, torch.from_numpy(self.design[rows]).to(device)

    def runs(
        self, width: int, device: torch.device, within: slice = slice(None)
    ) -> Iterator[slice]:
        """Documents whose temporaries, of `width` numbers each, stay small.

        On a CPU they should fit the cache, yet outweigh the pass over the topics that each costs.
        """
        docs = max(CPU_CELLS // width, 2048, self.counts.shape[1] // 2)
        cells = self.counts.indptr // 16 + width * np.arange(len(self) + 1)
        return runs(
            cells, min(docs * width, 2**22) if device.type == "cpu" else DEVICE_CELLS, within
        )

    def blocks(
        self, width: int, device: torch.device, within: slice = slice(None)
    ) -> Iterator[tuple[slice, Bags, Tensor]]:
        return ((rows, *self.on(device, rows)) for rows in self.runs(width, device, within))
