"""Where arrays that grow with the corpus are kept: on the device, in host memory, or in a file."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import checks

CPU = torch.device("cpu")
SMALL = 2**26  # bytes, below which nothing is asked of the system
LAZY = 2**22  # bytes, from which NumPy asks for large pages, and its zeros cost far less
SHARE = 0.5  # of the free memory; the rest is for temporaries and results
CAP = "TORCHTOPIC_MEMORY_GIB"


def free(device: torch.device) -> int:
    """Bytes. `CAP` lowers them, since the system does not report a job scheduler's limit."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        found = torch.cuda.mem_get_info(device)[0] + cached
    else:
        import psutil

        found = psutil.virtual_memory().available
    try:
        return min(found, int(float(os.environ.get(CAP) or 2**30) * 2**30))
    except (ValueError, OverflowError):
        raise ValueError(f"{CAP} must be a number, such as 16; got {os.environ[CAP]!r}.") from None


def require(job: str, needed: int, remedy: str, device: torch.device | None = None) -> None:
    """Refuse a job, before it starts, that needs more bytes of memory than are free."""
    if needed >= SMALL and needed > (left := free(device or CPU)):
        raise ValueError(f"{job} needs about {_size(needed)}, but {_gib(left)} are free. {remedy}")


@dataclass(frozen=True)
class Home:
    """A place for tensors. Those `on_disk` are CPU tensors, mapped from a file with no name."""

    device: torch.device = CPU
    on_disk: bool = False

    @staticmethod
    def of(what: str, needed: int, device: torch.device, remedy: str) -> "Home":
        """The nearest to `device` in which `needed` bytes keep to the budget."""
        if needed < SMALL or needed <= SHARE * (left := free(device)):
            return Home(device)
        over = f"{what} needs about {_size(needed)}, over half of the {_gib(left)} free on {device}"
        if device != CPU and needed <= SHARE * free(CPU):
            checks.warn(f"{over}, so it is kept in host memory, which is slower.")
            return Home()
        folder = tempfile.gettempdir()
        if needed > SHARE * (left := shutil.disk_usage(folder).free):
            raise ValueError(f"{over} and of the {_gib(left)} in TMPDIR, {folder}. {remedy}")
        checks.warn(f"{over}, so it is kept in a temporary file in {folder}, which is slower.")
        return Home(on_disk=True)

    def zeros(self, shape: Any, dtype: torch.dtype) -> Tensor:
        size = math.prod(shape) * dtype.itemsize
        if self.device != CPU or size < (1 if self.on_disk else LAZY):
            return torch.zeros(shape, dtype=dtype, device=self.device)
        array = self.array(size + 64, np.uint8)
        skip = -array.ctypes.data % 64  # as torch aligns, since a product's rounding follows it
        found = torch.from_numpy(array[skip : skip + size]).view(dtype).view(shape)
        return found.detach()  # or autograd would take it for a view

    def array(self, length: int, dtype: Any) -> np.ndarray:
        """Zeros on the host, which take memory only once they are written."""
        if not (self.on_disk and (size := length * np.dtype(dtype).itemsize)):
            return np.zeros(length, dtype)
        with tempfile.TemporaryFile() as file:
            # Written out, since a full disk under a memory map would kill the process.
            for start in range(0, size, 2**24):
                file.write(bytes(min(2**24, size - start)))
            file.flush()
            return np.asarray(np.memmap(file, dtype, "r+", shape=length))


def zeros(
    what: str, shape: Any, device: torch.device, dtype: torch.dtype = torch.float32
) -> Tensor:
    """A result with a row for each document, in its own `Home`."""
    remedy = "Pass fewer documents at a time, or ask for fewer topics, seeds or draws."
    return Home.of(what, math.prod(shape) * dtype.itemsize, device, remedy).zeros(shape, dtype)


def joined(parts: Iterable[Tensor], length: int, axis: int = 0) -> Tensor:
    """`torch.cat` of one or more parts to a known `length`, which holds one of them at a time."""
    stop = 0
    for place, part in enumerate(parts):
        if not place:
            if part.shape[axis] == length:
                return part
            shape = *part.shape[:axis], length, *part.shape[axis + 1 :]
            whole = Home(part.device).zeros(shape, part.dtype)
        whole.narrow(axis, stop, part.shape[axis]).copy_(part)
        stop += part.shape[axis]
    return whole


def _size(count: int) -> str:
    return f"{count:,} bytes ({_gib(count)})"


def _gib(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB"
