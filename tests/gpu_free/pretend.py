"""A device that lives in CPU memory but is as strict as CUDA, and counts reads by the host.

Registering it changes torch for the whole process, so only a process of its own imports this.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
torch.pretend.get_amp_supported_dtype = lambda: [torch.float16]
DEVICE = torch.device("pretend", 0)
aten = torch.ops.aten
INDEXING = {aten.index.Tensor, aten.index_put_.default}
WAITING = {aten._local_scalar_dense.default, aten.nonzero.default, aten.bincount.default}


class Far(torch.Tensor):
    """A tensor on the device; `near` holds its values."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, near):
        layout = {"strides": near.stride(), "storage_offset": near.storage_offset()}
        far = cls._make_wrapper_subclass(cls, near.shape, **layout, dtype=near.dtype, device=DEVICE)
        far.near = near
        return far

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.near = other.near

    def __repr__(self):
        return f"Far({self.near})"

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        raise RuntimeError(f"{op} was called outside Pretending")


class Pretending(TorchDispatchMode):
    reads = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        far = {id(tensor.near): tensor for tensor in tensors if isinstance(tensor, Far)}
        stays_far = bool(far)
        if kwargs.get("device") is not None:
            stays_far, kwargs["device"] = kwargs["device"].type == DEVICE.type, torch.device("cpu")
        if op is aten.copy_.default:
            stays_far = isinstance(args[0], Far)
        elif far:
            # CUDA lets CPU scalars in, and CPU indices into a device tensor.
            operands = [args[0], *args[2:3]] if op in INDEXING else tensors
            if any(
                not isinstance(t, Far) and (t.ndim or (t is args[0] and op in INDEXING))
                for t in operands
            ):
                raise RuntimeError(f"{op} mixes CPU and device tensors")
        masked = op in INDEXING and any(i is not None and i.dtype == torch.bool for i in args[1])
        unsized = op is aten.repeat_interleave.Tensor and kwargs.get("output_size") is None
        self.reads += bool(far) and (op in WAITING or masked or unsized or not stays_far)

        args, kwargs = tree_map_only(Far, lambda tensor: tensor.near, (args, kwargs))
        result = op(*args, **kwargs)
        if not stays_far:
            return result
        return tree_map_only(torch.Tensor, lambda t: far[id(t)] if id(t) in far else Far(t), result)
