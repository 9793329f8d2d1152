"""Curves of one variable: the splines of `s(x)` and the polynomials of `poly(x, n)`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import variables
from .formulas import BASES, Factor

DEFAULT_DF = 10


@dataclass(frozen=True)
class Spline:
    """B-splines without the first, which the intercept stands for. Cubic where df allows."""

    knots: tuple[float, ...]  # the two boundaries, and the interior knots between them
    degree: int

    @staticmethod
    def learn(x: np.ndarray, points: np.ndarray, df: int) -> "Spline":
        """`points` are the distinct values of `x`."""
        degree = min(3, df)
        shares = np.linspace(0, 1, df - degree + 2)
        spline = Spline(tuple(np.quantile(x, shares).tolist()), degree)
        if (np.diff(spline.knots) > 0).all():
            basis = spline._all(points)
            spread = np.linalg.eigvalsh(basis.T @ basis)
            if spread[0] > 1e-10 * spread[-1]:
                return spline
        # Ties left too few values between knots, which quantiles of the distinct values cannot.
        return Spline(tuple(np.quantile(points, shares).tolist()), degree)

    @property
    def width(self) -> int:
        return len(self.knots) + self.degree - 2

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(D,) -> (D, width). Beyond a boundary, the curve stays at its value there."""
        return self._all(x.clip(self.knots[0], self.knots[-1]))[:, 1:]

    def _all(self, x: np.ndarray) -> np.ndarray:
        from scipy.interpolate import BSpline

        knots = np.pad(self.knots, self.degree, mode="edge")
        return BSpline(knots, np.eye(self.width + 1), self.degree)(x)

    def to_json(self) -> dict[str, Any]:
        return {"knots": list(self.knots), "degree": self.degree}


@dataclass(frozen=True)
class Polynomial:
    """Polynomials orthonormal over the training values, by their recurrence's coefficients."""

    alpha: tuple[float, ...]
    norms: tuple[float, ...]

    @staticmethod
    def learn(x: np.ndarray, degree: int) -> "Polynomial":
        from formulaic.transforms import poly

        state: dict[str, Any] = {}
        poly(x, degree, _state=state)
        alpha, norms = (
            [float(n) for _, n in sorted(state[k].items())] for k in ("alpha", "norms2")
        )
        return Polynomial(tuple(alpha), tuple(norms))

    @property
    def width(self) -> int:
        return len(self.alpha)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(D,) -> (D, width)."""
        from formulaic.transforms import poly

        alpha, norms = (dict(enumerate(np.array(part))) for part in (self.alpha, self.norms))
        return np.asarray(poly(x, self.width, _state={"alpha": alpha, "norms2": norms}))

    def to_json(self) -> dict[str, Any]:
        return {"alpha": list(self.alpha), "norms": list(self.norms)}


Basis = Spline | Polynomial


def learn_basis(about: str, factor: Factor, x: np.ndarray) -> Basis:
    """From the used rows' values (N,)."""
    if len(points := np.unique(x)) < 2:
        raise variables.constant(about)
    size = factor.size or min(DEFAULT_DF, len(points) - 1)
    if size >= len(points):
        raise ValueError(
            f"{about} has {len(points):,} distinct values to go on, so its "
            f"{BASES[factor.form][0]} must be at most {len(points) - 1:,}."
        )
    with np.errstate(all="ignore"):
        return Spline.learn(x, points, size) if factor.form == "s" else Polynomial.learn(x, size)


def stored_basis(factor: Factor, stored: Any) -> Basis | None:
    """A factor's basis out of JSON, checked."""
    basis: Basis
    match factor.form, stored:
        case form, None if form not in BASES:
            return None
        case "s", {"knots": [_, _, *_] as knots, "degree": int(degree)} if 1 <= degree <= 3:
            basis = Spline(tuple(stored_numbers(knots, (len(knots),)).tolist()), degree)
            fit = bool((np.diff(basis.knots) > 0).all())
        case "poly", {"alpha": list(alpha), "norms": norms}:
            basis = Polynomial(
                tuple(stored_numbers(alpha, (len(alpha),)).tolist()),
                tuple(stored_numbers(norms, (len(alpha) + 1,)).tolist()),
            )
            fit = min(basis.norms) > 0
        case _:
            fit = False
    if not fit or basis.width != (factor.size or min(basis.width, DEFAULT_DF)):
        raise ValueError(f"the basis does not match {factor.text}")
    return basis


def stored_numbers(stored: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Nested lists out of JSON as float64, checked."""
    array = np.zeros(shape) if stored == [] and 0 in shape else np.array(stored)
    if array.dtype.kind not in "if" or array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"finite numbers of shape {shape} were expected")
    return array.astype(np.float64)
