"""Centre and whiten a design's columns, and name those that add nothing to the others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from . import checks, variables

BLOCK = 16_384  # rows
ROUNDING = 1e-3  # the most that float64's rounding may move a whitened value
# The least part of a column that is its own: a copy stored as float32 differs by less.
OWN_PART = 1e-6


class Column(NamedTuple):
    name: str
    sources: tuple[str, ...]  # the user's columns that it is made from
    is_product: bool


def learn_whitening(
    name: str, matrix: np.ndarray, columns: Sequence[Column]
) -> tuple[np.ndarray, np.ndarray]:
    """The used rows (N, P), which are overwritten -> centre (P,) and whitening (P, P).

    The whitening is triangular, so each column keeps what the earlier ones do not span. Shifting
    or stretching a variable then leaves the result as it was, not just up to a rotation.
    """
    rows, width = matrix.shape
    if width == 0:
        return np.zeros(0), np.zeros((0, 0))
    if width >= rows:
        sources = dict.fromkeys(source for column in columns for source in column.sources)
        raise ValueError(
            f"{name} makes {width:,} columns and an intercept from {checks.listing(sources)}, but "
            f"only {rows:,} rows have tokens. Use fewer covariates, levels or interactions."
        )

    # Powers of two scale exactly, and keep squares from overflowing.
    unit = np.ldexp(1.0, np.frexp(np.maximum(matrix.max(0), -matrix.min(0)))[1] - 1)
    matrix /= unit
    centre = matrix.mean(0)
    centre += (matrix - centre).mean(0)  # what the first sum rounded away
    matrix -= centre
    spread = np.sqrt(np.einsum("np,np->p", matrix, matrix) / rows)
    rounding = np.finfo(float).eps * np.hypot(centre, spread)
    if len(flat := np.flatnonzero(rounding >= ROUNDING * spread)):
        raise _constant(name, columns[flat[0]])
    matrix /= spread * rows**0.5

    upper = _triangle(matrix)
    inverse = _inverse(name, upper, rounding / spread, columns)
    if np.abs(inverse).max() > 1e3:  # a second pass removes the rounding that this magnifies
        upper = _triangle(matrix, inverse) @ upper
        inverse = _inverse(name, upper, rounding / spread, columns)
    return centre * unit, np.ascontiguousarray(inverse / (spread * unit)[:, None])


def _triangle(matrix: np.ndarray, times: np.ndarray | None = None) -> np.ndarray:
    """R (P, P) of the QR of `matrix @ times`. A covariance would square the condition number."""
    upper: Any = matrix[:0]
    for start in range(0, len(matrix), BLOCK):
        block = matrix[start : start + BLOCK]
        stacked = np.vstack([upper, block if times is None else product(block, times)])
        upper = torch.linalg.qr(torch.from_numpy(stacked), "r").R.numpy()
    return upper * np.where(upper.diagonal() < 0, -1, 1)[:, None]


def _inverse(
    name: str, upper: np.ndarray, rounding: np.ndarray, columns: Sequence[Column]
) -> np.ndarray:
    """The inverse of R, or an error for the first column that follows from those before it."""
    # A product with a far origin is rightly close to its factors, so only rounding limits it.
    least = np.where([column.is_product for column in columns], 1e-14, OWN_PART)
    sound = int(np.argmax(np.append(upper.diagonal() < least, True)))
    part, identity = torch.from_numpy(upper[:sound, :sound]), torch.from_numpy(np.eye(sound))
    inverse = torch.linalg.solve_triangular(part, identity, upper=True).numpy()
    noise = rounding[:sound] @ np.abs(inverse)
    sound = int(np.argmax(np.append(~(noise <= ROUNDING), True)))
    if sound < len(columns):
        weights = np.abs(inverse[:sound, :sound] @ upper[:sound, sound])
        others = np.flatnonzero(weights > 1e-5 * weights.max()).tolist()
        raise _dependent(name, columns[sound], [columns[other] for other in others])
    return inverse


def _constant(name: str, column: Column) -> ValueError:
    if not column.is_product:
        return variables.constant(variables.subject(name, column.name))
    return ValueError(
        f"The interaction of {checks.listing(column.sources)} in {name} cannot be estimated: "
        f"{column.name!r} is constant, as when no document has that combination. Merge levels, or "
        "leave the interaction out."
    )


def _dependent(name: str, column: Column, others: list[Column]) -> ValueError:
    sources = dict.fromkeys(source for one in (*others, column) for source in one.sources)
    remedy = "Leave one of them out."
    if column.is_product:
        remedy = (
            "If a combination of levels has too few documents, merge levels or leave the "
            "interaction out. If the numbers lie far from 0, subtract a typical value first."
        )
    elif len(sources) == 1:
        remedy = "Use fewer terms of it, and write powers as poly(x, n)."
    return ValueError(
        f"{name} cannot tell apart the effects of {checks.listing(sources)}: {column.name!r} "
        f"follows from {checks.listing(one.name for one in others)} and the intercept. {remedy}"
    )


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """By torch: NumPy's own threads would go on spinning, and slow the work that follows."""
    return (torch.from_numpy(left) @ torch.tensor(right)).numpy()


def one_of_each(design: np.ndarray) -> np.ndarray:
    """The Gram matrix (P, P) of a whitened design (D, P) with its rows weighted by leverage.

    That is about one row for each level of a factor, whatever the levels' sizes and coding.
    """
    rows = design.astype(np.float64)
    return product((rows * (rows**2).sum(1, keepdims=True)).T, rows) / len(rows)
