"""The checks that every public call puts its arguments through, and their wording."""

import contextlib
import functools
import math
import numbers
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Mapping, Set
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import torch

# The package, and the decorators and modules that its calls go through.
_PASSED_OVER: tuple[str, ...] = tuple(
    os.path.join(folder, "") for folder in (Path(__file__).parents[1], Path(torch.__file__).parent)
)
_PASSED_OVER += (contextlib.__file__, functools.__file__)


def warn(message: str) -> None:
    """Warn from the user's own line, however deep the cause was found."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PASSED_OVER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def listing(items: Iterable[Any]) -> str:
    """The first ten items, quoted if they are text, and the total if there are more."""
    items = items.tolist() if isinstance(items, np.ndarray) else list(items)
    shown = ", ".join(map(repr, items[:10]))
    return shown if len(items) <= 10 else f"{shown}, ... ({len(items):,} in all)"


def describe(value: Any) -> str:
    """What came, for an error message."""
    if value is None or isinstance(value, numbers.Number):
        return str(value)
    if isinstance(value, str | bytes):
        return f"the string {value[:40]!r}"
    shape = f" of shape {tuple(value.shape)}" if hasattr(value, "shape") else ""
    return f"a {type(value).__name__}{shape}"


def whole_number(name: str, value: Any, least: int, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number; got {describe(value)}.")
    if not least <= int(value) <= most:
        limit = f"at least {least:,}" if int(value) < least else f"at most {most:,}"
        raise ValueError(f"{name} must be {limit}; got {value}.")
    return int(value)


def real_number(name: str, value: Any, least: float, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number; got {describe(value)}.")
    if not (least <= float(value) <= most and math.isfinite(value)):
        raise ValueError(f"{name} must be finite and from {least:g} to {most:g}; got {value}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {describe(value)}.")
    return bool(value)


def one_of(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        allowed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {allowed}; got {describe(value)}.")
    return value


def is_sequence(value: Any) -> bool:
    """Whether iterating gives items in an order of the user's making: not letters, not keys."""
    unfit = isinstance(value, str | bytes | Mapping | Set) or hasattr(value, "columns")
    return isinstance(value, Iterable) and not unfit and getattr(value, "ndim", 1) > 0


def sequence(name: str, value: Any, of: str) -> list[Any]:
    """The items by position, whatever index they had."""
    if not is_sequence(value):
        raise TypeError(
            f"{name} must be a sequence of {of}, such as a list; got {describe(value)}."
        )
    listed = getattr(value, "tolist", None) or getattr(value, "to_pylist", None)  # NumPy, Arrow
    return listed() if listed else list(value)


def word_list(name: str, value: Any) -> list[str]:
    words = sequence(name, value, "words")
    if others := [word for word in words if not isinstance(word, str)]:
        raise TypeError(f"{name} must hold strings alone; got {listing(others)}.")
    return [str(word) for word in words]


def is_missing(value: Any) -> bool:
    import pandas as pd

    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def same_rows(name: str, rows: int, num_docs: int) -> None:
    if rows != num_docs:
        raise ValueError(
            f"{name} has {rows:,} rows but the corpus has {num_docs:,} documents. "
            "Give one row for each document, in the same order."
        )


def per_document(name: str, value: Any, num_docs: int) -> torch.Tensor:
    """A finite matrix with a row for each document, as a CPU tensor (D, P)."""
    array = array_of(name, value)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a matrix of numbers, (D, P); got {describe(value)}.")
    same_rows(name, len(array), num_docs)
    with np.errstate(over="ignore"):
        array = array.astype(np.float32)
    if len(rows := np.flatnonzero(~np.isfinite(array).all(1))):
        raise ValueError(f"{name} has missing or infinite values in rows {listing(rows)}.")
    return torch.from_numpy(array)


def array_of(name: str, value: Any) -> np.ndarray:
    """Nested lists, a tensor or a table as an array; a table's gaps become NaN."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().double().numpy()
    if hasattr(value, "columns") and all(getattr(t, "kind", "O") in "biuf" for t in value.dtypes):
        return value.to_numpy(float, na_value=np.nan)
    try:
        return np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths.") from None


def keywords(owner: str, given: Iterable[str], known: Collection[str], hint: str = "") -> None:
    if unknown := sorted(set(given) - set(known)):
        raise TypeError(f"{owner} takes no {listing(unknown)}. It takes {listing(known)}.{hint}")
