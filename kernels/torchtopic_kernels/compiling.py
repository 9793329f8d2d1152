"""Compile Numba kernels once for a machine, and say why the first call is slow."""

import logging
from collections.abc import Callable
from typing import Any

import numba as nb
from numba.core import event

Decorator = Callable[[Callable[..., Any]], Any]
FIRST = "torchtopic is compiling its CPU kernels, which takes some seconds. "
KEPT = "They are kept for later runs."
NOT_KEPT = "To keep them, set NUMBA_CACHE_DIR to a folder that you can write in."


def cached(**options: Any) -> Decorator:
    """`numba.njit`, with a cache wherever Numba finds a folder that it can write in."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return nb.njit(cache=True, **options)(function)
        except RuntimeError:  # neither the package's folder nor the user's
            _notice.text = FIRST + NOT_KEPT
            return nb.njit(**options)(function)

    return decorate


class _Notice(event.Listener):
    """Numba sends this event only when its cache has no answer."""

    text, said = FIRST + KEPT, False

    def on_start(self, sent: Any) -> None:
        module = sent.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith("torchtopic_kernels."):
            self.said = True
            logging.getLogger("torchtopic").warning(self.text)

    def on_end(self, sent: Any) -> None:
        pass


event.register("numba:compile", _notice := _Notice())
