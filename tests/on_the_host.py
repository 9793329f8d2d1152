"""Where there is a GPU the models run on it, and the tests compare their results on the host."""

import inspect
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

ROOT = Path(__file__).parents[1]
FOLDERS = ("tests", "torchtopic", "kernels", "benchmarks", "examples")


class ComparedOnTheHost(TorchFunctionMode):
    """Repeats on the CPU a test's own call that mixed devices. The package gets no such help."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        try:
            return function(*args, **(kwargs or {}))
        except (TypeError, RuntimeError) as error:
            if "cuda" not in str(error).lower() or caller() != "tests":
                raise
        args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.cpu, (args, kwargs or {}))
        return function(*args, **kwargs)


def caller():
    """The folder of the innermost frame that is ours."""
    frame = inspect.currentframe()
    while frame := frame.f_back:
        path = Path(frame.f_code.co_filename)
        for folder in FOLDERS:
            if path.is_relative_to(ROOT / folder) and path != Path(__file__):
                return folder
    return None
