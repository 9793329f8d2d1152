"""Choose an op's back end from the device."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch

BY_DEVICE = {"cpu": "cpu", "cuda": "cuda"}


def implementation(op: str, device: torch.device, backend: str | None) -> Any:
    """The module that runs the package `op`: `backend` if named, else the device's own."""
    return _module(op, backend or BY_DEVICE.get(device.type, "reference"))


@cache
def _module(op: str, backend: str) -> Any:
    # Imported late so that importing never loads Numba and a CPU install never needs Triton.
    if backend not in ("reference", *BY_DEVICE):
        raise ValueError(f"backend must be 'reference', 'cpu' or 'cuda'; got {backend!r}.")
    return import_module(f".{backend if find_spec(f'{op}.{backend}') else 'reference'}", op)
