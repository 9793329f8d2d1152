"""Copies between the host and a device that overlap the device's work."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor


class Ferry:
    """Plain copies, each finished when it returns."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def send(self, cargo: Any) -> Callable[[], Any]:
        """Start to copy tensors to the device. The result gives them, once it is their turn."""
        copies = mapped(self._sent, cargo)
        return lambda: copies

    def fetch(self, tensor: Tensor, home: Tensor) -> Callable[[], Any]:
        """Start to copy `tensor` into `home`. The result waits until it is there."""
        home.copy_(tensor)
        return lambda: None

    def _sent(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device).contiguous()


class CudaFerry(Ferry):
    """On a stream for each direction, through pinned buffers, which torch's allocator reuses."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.up, self.down = torch.cuda.Stream(device), torch.cuda.Stream(device)

    def send(self, cargo: Any) -> Callable[[], Any]:
        working, plain = torch.cuda.current_stream(self.device), super()._sent

        def sent(tensor: Tensor) -> Tensor:
            if tensor.device == self.device:
                return plain(tensor)
            staged = self._pinned_like(tensor).copy_(tensor)
            with torch.cuda.stream(self.up):
                copy = staged.to(self.device, non_blocking=True)
            copy.record_stream(working)  # or its memory could be reused while it is still read
            return copy

        copies, arrived = mapped(sent, cargo), self.up.record_event()
        earlier = working.record_event()

        def delivered() -> Any:
            earlier.synchronize()  # or the host would run ahead, and fill the device with copies
            working.wait_event(arrived)
            return copies

        return delivered

    def fetch(self, tensor: Tensor, home: Tensor) -> Callable[[], Any]:
        if home.device == self.device:
            return super().fetch(tensor, home)
        staged = self._pinned_like(tensor)
        self.down.wait_stream(torch.cuda.current_stream(self.device))
        with torch.cuda.stream(self.down):
            staged.copy_(tensor, non_blocking=True)
        tensor.record_stream(self.down)
        return partial(self._unload, self.down.record_event(), staged, home)

    @staticmethod
    def _unload(arrived: Any, staged: Tensor, home: Tensor) -> None:
        arrived.synchronize()
        home.copy_(staged)

    @staticmethod
    def _pinned_like(tensor: Tensor) -> Tensor:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)


@cache
def ferry_to(device: torch.device) -> Ferry:
    """One for each device, since CUDA's allocator keeps a pool for each stream."""
    return (CudaFerry if device.type == "cuda" else Ferry)(device)


def mapped(change: Callable[[Tensor], Tensor], cargo: Any) -> Any:
    """`cargo`, with each tensor in its tuples, lists and dataclasses changed."""
    if isinstance(cargo, Tensor):
        return change(cargo)
    if isinstance(cargo, tuple | list):
        return type(cargo)(mapped(change, own) for own in cargo)
    if is_dataclass(cargo) and not isinstance(cargo, type):
        return replace(
            cargo, **{f.name: mapped(change, vars(cargo)[f.name]) for f in fields(cargo)}
        )
    return cargo
