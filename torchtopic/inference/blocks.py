"""A fit's documents and their state in blocks, which go to the device as they are needed.

The blocks depend on the corpus alone, and so does a checkpoint's layout. A device that runs out of
memory gets pieces of them.
"""

import math
import weakref
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.bags import Bags

from ..data.described import Described
from ..data.room import CPU, Home
from .ferry import ferry_to

ALIGNED = 64  # elements; Triton would compile again for a tensor that starts off such a boundary
STATE, REMEDY = "This fit's state", "Lower num_topics or the number of seeds."
HALVINGS_AT_HOME = 2  # before the state leaves the device, which costs more than small pieces
MOST_HALVINGS = 10


class Rows(list[Tensor]):
    """A tensor for each block: (S, N) by token, or (S, D, W) by document."""

    def keep_seeds(self, places: Tensor) -> None:
        """In place, since a copy would not be in the same home."""
        for number, own in enumerate(self):
            self[number] = own[: len(places)].copy_(own[places.to(own.device)])


class Blocks:
    """`runs` of the documents at `offsets` (D + 1,), kept in `home` and worked on at `device`.

    `cut(rows, device)` makes what an op takes for some documents. With no `home`, they are for
    one pass, and none is kept.
    """

    def __init__(
        self, cut: Callable[[slice, torch.device], Any], runs: Iterable[slice],
        offsets: np.ndarray, device: torch.device, home: Home | None,
    ) -> None:  # fmt: skip
        self.cut, self.runs, self.offsets = cut, list(runs), offsets
        self.device, self.home, self.halvings = device, home or Home(device), 0
        self.reused = home is not None
        self.pieces = list(enumerate(self.runs))
        self._made: dict[int, Any] = {}
        self._states: list[weakref.ref[Rows]] = []

    @property
    def streamed(self) -> bool:
        return self.home.device != self.device

    def by_token(self, seeds: int, dtype: torch.dtype) -> Rows:
        ends = (self.offsets[[rows.start, rows.stop]].tolist() for rows in self.runs)
        return self._zeros([(seeds, stop - start) for start, stop in ends], dtype)

    def by_document(self, seeds: int, width: int, dtype: torch.dtype = torch.float32) -> Rows:
        return self._zeros([(seeds, rows.stop - rows.start, width) for rows in self.runs], dtype)

    def _zeros(self, shapes: list[Any], dtype: torch.dtype) -> Rows:
        """As parts of one array, since each mapped file stays open."""
        starts = [0, *accumulate(-(-math.prod(shape) // ALIGNED) * ALIGNED for shape in shapes)]
        flat = self.home.zeros((starts[-1],), dtype)
        pairs = zip(starts, shapes, strict=False)
        rows = Rows(flat[start : start + math.prod(shape)].view(shape) for start, shape in pairs)
        self._states.append(weakref.ref(rows))
        return rows

    def each(self, work: Callable[..., Any], *states: Rows, changed: int = 0) -> None:
        """Call `work(block, *its states)` in order. It may write to the first `changed` states.

        Work that runs out of memory is called again on halves, so it must allocate all that it
        needs before it changes anything.
        """
        self._next_doc = 0
        while True:
            try:
                return self._visit(work, states, changed)
            except torch.OutOfMemoryError:
                if self.halvings == MOST_HALVINGS:
                    raise
            self._shrink()  # outside the handler, whose traceback holds the failed tensors

    def _visit(self, work: Callable[..., Any], states: tuple[Rows, ...], changed: int) -> None:
        if self.reused and not (self.streamed or self.halvings):  # nothing travels
            for rows, *tensors in zip(self.runs, *states, strict=True):
                work(self._block(rows), *tensors)
                self._next_doc = rows.stop
            return
        pieces = [piece for piece in self.pieces if piece[1].start >= self._next_doc]
        ferry = ferry_to(self.device)
        homes = [[self._part(state[n], n, rows) for state in states] for n, rows in pieces]
        sent = (ferry.send((self._block(p[1]), own)) for p, own in zip(pieces, homes, strict=True))
        coming, returning = next(sent, None), list[Callable[[], Any]]()
        try:
            for (_, rows), at_home in zip(pieces, homes, strict=True):
                assert coming is not None
                (block, tensors), coming = coming(), next(sent, None)
                work(block, *tensors)
                self._next_doc, earlier = rows.stop, len(returning)
                for copy, own in zip(tensors[:changed], at_home, strict=False):
                    if copy is not own:
                        returning.append(ferry.fetch(copy, own))
                for _ in range(earlier):
                    returning.pop(0)()
        finally:
            for wait in returning:
                wait()

    def _block(self, rows: slice) -> Any:
        if (block := self._made.get(rows.start)) is None:
            block = self.cut(rows, self.home.device)
            if self.reused and not self.home.on_disk:
                self._made[rows.start] = block
        return block

    def _part(self, state: Tensor, number: int, rows: slice) -> Tensor:
        if rows == (run := self.runs[number]):
            return state
        ends = np.array([run.start, rows.start, rows.stop])
        first, start, stop = (self.offsets[ends] if state.ndim == 2 else ends).tolist()
        return state[:, start - first : stop - first]

    def _shrink(self) -> None:
        self.halvings, self._made = self.halvings + 1, {}
        self.pieces = [
            (number, slice(start, stop))
            for number, rows in self.pieces
            for middle in [(rows.start + rows.stop) // 2]
            for start, stop in [(rows.start, middle), (middle, rows.stop)]
            if start < stop
        ]
        if self.halvings > HALVINGS_AT_HOME and self.home.device != CPU:
            states = [state for reference in self._states if (state := reference())]
            needed = sum(own.nbytes for state in states for own in state)
            self.home = Home.of(STATE, needed, CPU, REMEDY)
            for state in states:
                moved = self._zeros([own.shape for own in state], state[0].dtype)
                state[:] = map(Tensor.copy_, moved, state)


def of_bags(
    documents: Described, own: slice, width: int, device: torch.device, kept: int = 0
) -> Blocks:
    """The `own` documents as (rows, bags, design), in a home with room for `kept` numbers each."""

    def cut(rows: slice, where: torch.device) -> tuple[slice, Bags, Tensor]:
        return rows, *documents.on(where, rows)

    offsets, by_doc = documents.counts.indptr, 4 * (kept + documents.design.shape[1]) + 16
    needed = 8 * int(offsets[own.stop] - offsets[own.start]) + by_doc * (own.stop - own.start)
    home = Home.of(STATE, needed, device, REMEDY) if kept else None
    runs = documents.runs(width, device, own) if own.start < own.stop else ()
    return Blocks(cut, runs, offsets, device, home)
