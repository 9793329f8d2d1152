"""A run of whole documents, as the sampler's ops take it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

CHUNK = 8  # topic axes are padded to a multiple of this
MAX_TOPICS = 8192
MAX_DOC_LENGTH = 2**24  # a document's counts are held in float32, which is exact up to here

_SHORT, _WINDOW = 64, 4096


def padded(num_topics: int) -> int:
    """W, the width of a topic axis that holds `num_topics`."""
    return -(-num_topics // CHUNK) * CHUNK


@dataclass(frozen=True)
class Block:
    """Consecutive documents of a corpus, on one device.

    Attributes
    ----------
    words : int32 (N,)
    offsets : int64 (D + 1,)
        Document d is words[offsets[d] : offsets[d + 1]].
    order : int64 (D,)
        The documents arranged so that neighbours have like lengths. It changes no result,
        but the op `sweep` leaves a document that is not in it as it was.
    longest : int
        The greatest length.
    first_doc, first_token : int
        The block's place in the whole corpus. Random numbers follow it.
    weights : int32 (V,) or None
        What a token of each word adds to a count, in the caller's fixed-point unit.
    multiplicity : int32 (S, D) or None
        How many times each seed counts each document.
    """

    words: Tensor
    offsets: Tensor
    order: Tensor
    longest: int
    first_doc: int = 0
    first_token: int = 0
    weights: Tensor | None = None
    multiplicity: Tensor | None = None

    @classmethod
    def of(
        cls,
        words: np.ndarray,
        offsets: np.ndarray,
        device: torch.device | str = "cpu",
        *,
        first_doc: int = 0,
        weights: Tensor | None = None,
        multiplicity: Tensor | None = None,
    ) -> "Block":
        """The documents at `offsets` (D + 1,) in the whole corpus's `words`."""
        lengths = np.diff(offsets)
        # Short documents are sorted within windows, so that neighbours share cache lines.
        window = np.where(lengths < _SHORT, np.arange(len(lengths)) // _WINDOW, -1)
        return cls(
            words=torch.from_numpy(words[offsets[0] : offsets[-1]]).to(device),
            offsets=torch.from_numpy(offsets - offsets[0]).to(device),
            order=torch.from_numpy(np.lexsort((-lengths, window))).to(device),
            longest=int(lengths.max(initial=0)),
            first_doc=first_doc,
            first_token=int(offsets[0]),
            weights=weights,
            multiplicity=multiplicity,
        )

    @property
    def num_docs(self) -> int:
        return len(self.order)

    @property
    def rows(self) -> slice:
        """The block's documents in the whole corpus."""
        return slice(self.first_doc, self.first_doc + self.num_docs)

    @property
    def tokens(self) -> slice:
        """Likewise its tokens."""
        return slice(self.first_token, self.first_token + len(self.words))

    def token_docs(self) -> Tensor:
        """Each token's document, int64 (N,)."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.words))

    def token_weights(self) -> Tensor:
        """Each token's weight, int32 (N,)."""
        return torch.ones_like(self.words) if self.weights is None else self.weights[self.words]
