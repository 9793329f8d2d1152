"""Run Numba kernels on torch's number of threads."""

import threading
from typing import Any

import numba as nb
import numpy as np
import torch
from torch import Tensor

from .compiling import Decorator, cached

GRAIN = 100_000  # nanoseconds; for less, waking a thread costs more than it saves

_launching = threading.Lock()  # Numba's fallback pool aborts when two threads enter it

serial: Decorator = cached(nogil=True, error_model="numpy")
inlined: Decorator = nb.njit(inline="always", error_model="numpy")
parallel: Decorator = cached(nogil=True, parallel=True)


def count(work: int) -> int:
    """How many threads to use for about `work` nanoseconds."""
    allowed = min(torch.get_num_threads(), nb.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return max(1, min(allowed, work // GRAIN))


def launch(loop: Any, threads: int, *arguments: Any) -> None:
    """Run `loop(threads, arguments)`, a `parallel` function that is one prange over threads."""
    arguments = tuple(a.numpy() if isinstance(a, Tensor) else a for a in arguments)
    if threads <= 1:  # no pool is started, so a forked worker is safe
        loop.py_func(threads, arguments)
        return
    with _launching:
        wanted, before = torch.get_num_threads(), nb.get_num_threads()
        if torch.get_num_threads() != wanted:  # starting Numba's pool resets a shared OpenMP
            torch.set_num_threads(wanted)
        nb.set_num_threads(threads)
        try:
            loop(threads, arguments)
        finally:
            nb.set_num_threads(before)


def or_empty(tensor: Tensor | None, ndim: int, dtype: type = np.int32) -> np.ndarray:
    """An empty array stands for None, so that an option needs no second compilation."""
    return np.empty((0,) * ndim, dtype) if tensor is None else tensor.contiguous().numpy()


@inlined
def share(total: int, part: int, parts: int) -> tuple[int, int]:
    """The range of `total` items that falls to one of `parts` equal parts."""
    return total * part // parts, total * (part + 1) // parts


@serial
def share_of_documents(offsets: np.ndarray, part: int, parts: int) -> tuple[int, int]:
    """The range of documents that start in this part's share of the tokens."""
    first, last = share(offsets[-1], part, parts)
    start = stop = 0
    for doc in range(len(offsets) - 1):
        start += offsets[doc] < first
        stop += offsets[doc] < last
    return start, stop
