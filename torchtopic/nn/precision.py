"""Keep a caller's autocast and compiler out of work that they would harm."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


@contextmanager
def full_precision() -> Iterator[None]:
    """A block, or as `@full_precision()` a function, with autocast off."""
    with ExitStack() as stack:
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps", "xpu")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def eager(function: Function) -> Function:
    """`torch.compile` calls it as it is. Unlike `torch.compiler.disable`, this imports nothing."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        own = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        return own(*arguments, **options)

    return cast(Function, call)
