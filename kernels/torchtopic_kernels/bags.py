"""Documents as counts of their distinct words, as the variational ops take them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

SLACK = 32  # words of padding that are cheaper than another group


def entries_of(counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where counts (B, V) are not zero: offsets (B + 1,), and each entry's row and column."""
    if counts.is_cpu and counts.dtype == torch.float32:  # NumPy scans several times as fast
        rows = counts.detach().split(max(1, 2**19 // max(1, counts.shape[1])))
        starts = accumulate((own.numel() for own in rows), initial=0)
        found = [np.flatnonzero(a.numpy() != 0) + b for a, b in zip(rows, starts, strict=False)]
        docs, words = map(torch.from_numpy, np.divmod(np.concatenate(found), counts.shape[1]))
    else:
        docs, words = counts.nonzero(as_tuple=True)
    return (
        torch.searchsorted(docs.contiguous(), torch.arange(len(counts) + 1).to(docs)),
        docs,
        words,
    )


@dataclass(frozen=True)
class Bags:
    """The rows of a CSR matrix of counts, on one device.

    Attributes
    ----------
    offsets : int64 (D + 1,)
    words, amounts : int32 (E,), float32 (E,)
    order : int64 (D,)
        The documents from most distinct words to fewest. It changes no result.
    sizes : int64 (D,), in host memory
        Those numbers, in that order.
    multiplicity : float32 (S, D) or None
        How many times each seed counts each document in a sum over documents.
    """

    offsets: Tensor
    words: Tensor
    amounts: Tensor
    order: Tensor
    sizes: np.ndarray
    multiplicity: Tensor | None = None

    @classmethod
    def of(
        cls, offsets: np.ndarray, words: np.ndarray, amounts: np.ndarray, device: torch.device | str
    ) -> "Bags":
        sizes = np.diff(offsets).astype(np.int64)
        narrow = np.min_scalar_type(-1 - sizes.max(initial=0))  # up to 16 bits are sorted by radix
        order = np.argsort(-sizes.astype(narrow), kind="stable")
        arrays = [(offsets, np.int64), (words, np.int32), (amounts, np.float32), (order, np.int64)]
        a, b, c, d = (torch.from_numpy(np.ascontiguousarray(*pair)).to(device) for pair in arrays)
        return cls(a, b, c, d, sizes[order])

    @classmethod
    def of_dense(cls, counts: Tensor, levels: Tensor) -> "Bags":
        """From (B, V), numbering word v of a document at level a as a V + v."""
        offsets, rows, words = entries_of(counts)
        parts = (
            offsets,
            words + levels[rows] * counts.shape[1],
            counts.detach()[rows, words].float(),
        )
        a, b, c = (part.cpu().numpy() for part in parts)
        return cls.of(a, b, c, counts.device)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def lengths(self) -> Tensor:
        """Each document's number of tokens, float32 (D,)."""
        running = torch.nn.functional.pad(self.amounts.cumsum(0, dtype=torch.float64), (1, 0))
        return running[self.offsets].diff().float()

    def times(self, seeds: int) -> Tensor:
        """`multiplicity`, or ones."""
        given = self.multiplicity
        return self.amounts.new_ones(seeds, len(self)) if given is None else given.contiguous()

    def word_ranges(self, parts: int, num_words: int) -> np.ndarray:
        """Cuts (parts + 1,) of the vocabulary with about as many entries each, on the CPU."""
        sample = np.sort(self.words.numpy()[:: 1 + len(self.words) // 1021])
        cuts = [0, *sample[np.arange(1, parts) * len(sample) // parts], num_words]
        return np.array(cuts, np.int64)

    def padded(self, budget: int, least: int = 1) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Groups of like size as (documents (B,), words (B, E), amounts (B, E)), padded with zeros.

        A group has at most about `budget` entries, where a document counts as at least `least`.
        """
        start = 0
        while start < len(self):
            size = int(self.sizes[start])
            stop = start + max(1, budget // max(size, least, 1))
            alike = np.count_nonzero(2 * self.sizes[start:stop] + SLACK >= size)
            docs = self.order[start : start + alike]
            yield docs, *self._rows(self.offsets[docs], self.offsets[docs + 1], size)
            start += len(docs)

    def rectangle(self) -> tuple[Tensor, Tensor]:
        """The words and amounts (D, E) of all documents, padded with zeros."""
        return self._rows(self.offsets[:-1], self.offsets[1:], int(self.sizes.max(initial=0)))

    def _rows(self, starts: Tensor, stops: Tensor, size: int) -> tuple[Tensor, Tensor]:
        places = starts[:, None] + torch.arange(size, device=starts.device)
        real = places < stops[:, None]
        return self.words[places * real].long(), self.amounts[places * real] * real
