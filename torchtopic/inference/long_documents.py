"""Sweep a long document in pieces, side by side.

A document's tokens are drawn in turn, so one book would keep a whole sweep waiting. Given its
shares they are independent. So those are drawn first, which leaves the chain's target as it was,
and stand in for alpha at a weight that drowns each piece's own counts.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.block import Block
from torchtopic_kernels.doc_counts import add_doc_counts
from torchtopic_kernels.table import fill_table

from ..data.tokens import offsets_of
from ..nn.streams import Stream

LONG, PIECE = 4096, 256  # tokens
# Documents that a device sweeps at once. Pieces mix a little more slowly than a whole document, so
# they are only for one that has more than its share of the corpus.
CPU_LANES, DEVICE_LANES = 64, 4096


def long_rows(lengths: np.ndarray, device: torch.device) -> np.ndarray:
    """Of the whole corpus, so that blocks and ranks change nothing."""
    share = lengths.sum() // (CPU_LANES if device.type == "cpu" else DEVICE_LANES)
    return np.flatnonzero(lengths > max(LONG, share))


@dataclass(frozen=True)
class Pieces:
    """A block's L long documents, of which the first is number `first` among the corpus's.

    Attributes
    ----------
    others, rows : int64 (D - L,) and (L,)
        The short documents, in the block's order, and the long ones.
    spans, joined : L slices, and int64 (L + 1,)
        The long ones' tokens in the block, and their offsets when laid end to end.
    offsets, order, owners : int64 (P + 1,), (some of P,) and (P,)
        The block cut anew; the cuts that are pieces; and the long document that each is of.
    """

    first: int
    others: Tensor
    rows: Tensor
    spans: list[slice]
    joined: Tensor
    offsets: Tensor
    order: Tensor
    owners: Tensor

    def sweeps(
        self, block: Block, alpha: Tensor, held: Tensor, topics: Tensor, seeds: Tensor, stream: int
    ) -> list[tuple[Block, Tensor, Tensor]]:
        """The sweeps that together cover `block`, each with its `alpha` and `held`."""
        prior, own = (t if t.shape[1] == 1 else t[:, self.rows] for t in (alpha, held))
        words = torch.cat([block.words[span] for span in self.spans])
        alone = replace(block, words=words, offsets=self.joined, order=self.rows)
        counts = topics.new_zeros(len(seeds), len(self.spans), alpha.shape[2], dtype=torch.int32)
        add_doc_counts(alone, torch.cat([topics[:, span] for span in self.spans], 1), counts)
        mass = torch.empty_like(counts, dtype=torch.float32)
        fill_table(counts, prior.contiguous(), mass, seeds, stream + Stream.LONG, self.first)
        mass *= (prior > 0) * 2.0**40
        pieces = replace(block, offsets=self.offsets, order=self.order, longest=PIECE)
        found = [(pieces, mass[:, self.owners], own if own.shape[1] == 1 else own[:, self.owners])]
        return found + [(replace(block, order=self.others), alpha, held)] * (len(self.others) > 0)


@dataclass(frozen=True)
class WithPieces(Block):
    pieces: Pieces = field(kw_only=True)


def with_pieces(block: Block, offsets: np.ndarray, long: np.ndarray) -> Block:
    """From the corpus's `offsets` and `long` rows."""
    first, stop = np.searchsorted(long, [block.rows.start, block.rows.stop])
    if first == stop:
        return block
    own = long[first:stop]
    starts, stops = offsets[own] - block.first_token, offsets[own + 1] - block.first_token
    within = np.concatenate([np.arange(*ends, PIECE) for ends in zip(starts, stops, strict=True)])
    cuts = np.union1d(within, stops)
    order = np.searchsorted(cuts, within)
    order = order[np.argsort(-np.diff(cuts)[order], kind="stable")]
    rows, every = own - block.first_doc, block.order.cpu().numpy()
    owners = np.searchsorted(starts, cuts[:-1], "right") - 1
    arrays = every[~np.isin(every, rows)], rows, offsets_of(stops - starts), cuts, order, owners
    a, b, *rest = (torch.from_numpy(array).to(block.words.device) for array in arrays)
    spans = [slice(*ends) for ends in zip(starts.tolist(), stops.tolist(), strict=True)]
    return WithPieces(**vars(block), pieces=Pieces(int(first), a, b, spans, *rest))
