"""The design matrix that every model and effect shares: learned once, and stored as JSON."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import checks, variables
from .bases import stored_numbers
from .formulas import MAX_COLUMNS
from .levels import Label
from .terms import Terms
from .whitening import Column, learn_whitening, product


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """How covariates become columns. Make one with `learn` or `from_json`.

    The intercept is implied, and is never a column. Wherever `used`, bool (D,), is taken, a row
    marked False is no evidence: if its values are unfit, it gets the average and no error.

    Attributes
    ----------
    name : str
        The argument's name in messages, such as "prevalence".
    formula : str, or None for a matrix
    names : list of str (P,)
    variables : list of str
        The columns of a table that it reads.
    levels : dict from a column to its levels
        The first is the reference.
    centre, whitening : float64 (P,) and (P, P)
        `standard` is `(columns - centre) @ whitening`.

    Examples
    --------
    >>> table = {"party": list("abab"), "year": [1990, 1990, 1994, 1998]}
    >>> design = Design.learn("prevalence", "~ party + year", table, None)
    >>> design.names, design.columns({"party": ["b"], "year": [2002]}).tolist()
    (['party[b]', 'year'], [[1.0, 2002.0]])
    """

    name: str
    _terms: Terms | None
    _names: tuple[str, ...]
    _by_name: bool  # a matrix that came as a DataFrame
    _centre: np.ndarray
    _whitening: np.ndarray

    @staticmethod
    def learn(name: str, covariates: Any, table: Any, used: Any) -> "Design":
        """From a formula over `table`, or from a (D, P) matrix without an intercept."""
        terms, by_name = None, False
        if isinstance(covariates, str):
            if table is None:
                raise TypeError(f"{name} is a formula, so it needs a table of metadata.")
            source = variables.as_table(name, table)
            used = variables.used_rows(f"The table for {name}", used, len(source))
            terms = Terms.learn(name, covariates, source, used)
            columns = [
                Column(own, tuple(c for f in factors for c in f.columns), len(factors) > 1)
                for own, factors in zip(terms.names, terms.factors_by_column(), strict=True)
            ]
        else:
            source, by_name = covariates, hasattr(covariates, "columns")
            rows, width = _matrix(name, source).shape
            used = variables.used_rows(name, used, rows)
            if width > MAX_COLUMNS:
                raise ValueError(f"{name} may have at most {MAX_COLUMNS:,} columns; got {width:,}.")
            labels = map(str, source.columns) if by_name else (f"x{i}" for i in range(width))
            columns = [Column(label, (label,), False) for label in labels]

        names = tuple(column.name for column in columns)
        draft = Design(name, terms, names, by_name, np.zeros(len(names)), np.zeros(0))
        centre, whitening = learn_whitening(name, draft.columns(source, used)[used], columns)
        return replace(draft, _centre=centre, _whitening=whitening)

    @property
    def formula(self) -> str | None:
        return None if self._terms is None else self._terms.formula.text

    @property
    def names(self) -> list[str]:
        return list(self._names)

    @property
    def variables(self) -> list[str]:
        return [] if self._terms is None else list(self._terms.formula.columns)

    @property
    def levels(self) -> dict[str, list[Label]]:
        levels = {} if self._terms is None else self._terms.levels
        return {column: list(labels) for column, labels in levels.items()}

    @property
    def centre(self) -> np.ndarray:
        return self._centre.copy()

    @property
    def whitening(self) -> np.ndarray:
        return self._whitening.copy()

    @property
    def in_units(self) -> np.ndarray:
        """The matrix (1 + P, 1 + P) that turns coefficients on `standard` into the user's units."""
        matrix = np.eye(1 + len(self._names))
        matrix[1:, 1:] = self._whitening
        matrix[0, 1:] = -self._centre @ self._whitening
        return matrix

    def columns(self, source: Any, used: Any = None) -> np.ndarray:
        """A table, or a matrix if it was learned from one -> float64 (D, P) in the user's units."""
        if self._terms is None:
            matrix = self._given(source)
            used = variables.used_rows(self.name, used, len(matrix))
        else:
            table = variables.as_table(self.name, source)
            used = variables.used_rows(f"The table for {self.name}", used, len(table))
            matrix = self._terms.matrix(table, used)
        return self._finite(matrix, used, self._centre)

    def standard(self, source: Any, used: Any = None) -> np.ndarray:
        """As `columns`, but with mean 0 and covariance I over the used training rows."""
        matrix = self.columns(source, used)
        with np.errstate(all="ignore"):
            matrix -= self._centre
            matrix = product(matrix, self._whitening)
        return self._finite(matrix, variables.used_rows(self.name, used, len(matrix)), 0.0)

    def to_json(self) -> dict[str, Any]:
        """What was learned, in plain lists and dicts. It holds no row of the data."""
        return {
            "name": self.name,
            **({"formula": None} if self._terms is None else self._terms.to_json()),
            "names": self.names,
            "by_name": self._by_name,
            "centre": self._centre.tolist(),
            "whitening": self._whitening.tolist(),
        }

    @staticmethod
    def from_json(stored: Any) -> "Design":
        """The inverse of `to_json`. The formula is checked again, and runs no code."""
        try:
            name, names = stored["name"], checks.word_list("names", stored["names"])
            if not isinstance(name, str) or len(names) > MAX_COLUMNS:
                raise ValueError(f"it needs a name and at most {MAX_COLUMNS:,} columns")
            terms = None if stored["formula"] is None else Terms.from_json(name, stored)
            if terms is not None and terms.names != names:
                raise ValueError(f"the formula does not make the columns {checks.listing(names)}")
            return Design(
                name,
                terms,
                tuple(names),
                checks.flag("by_name", stored["by_name"]),
                stored_numbers(stored["centre"], (len(names),)),
                stored_numbers(stored["whitening"], (len(names), len(names))),
            )
        except (ValueError, TypeError, LookupError, AttributeError, OSError) as error:
            cause = f"{error} is not known or not there" if isinstance(error, KeyError) else error
            raise ValueError(f"The stored design is damaged: {str(cause).rstrip('.')}.") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Design) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash((self.formula, self._names))

    def __repr__(self) -> str:
        return f"Design({self.name}={self.formula or 'matrix'!r}, {len(self._names):,} columns)"

    def _given(self, source: Any) -> np.ndarray:
        if self._by_name and hasattr(source, "columns"):
            table = variables.as_table(self.name, source)
            source = table[variables.find_columns(self.name, self._names, table)]
        matrix = _matrix(self.name, source)
        if matrix.shape[1] != len(self._names):
            raise ValueError(
                f"{self.name} has {matrix.shape[1]:,} columns, but had {len(self._names):,} in the "
                "fit. Give the same columns in the same order, without an intercept."
            )
        return np.array(matrix, np.float64, order="C")

    def _finite(self, matrix: np.ndarray, used: np.ndarray, average: Any) -> np.ndarray:
        if not (finite := np.isfinite(matrix)).all():
            unfit = ~finite.all(1)
            if len(places := np.flatnonzero(~finite[used].all(0))):
                which = checks.listing(self._names[place] for place in places)
                variables.refuse_gaps(f"{self.name} (in {which})", used & unfit)
            matrix[unfit] = average
        return matrix


def _matrix(name: str, value: Any) -> np.ndarray:
    array = checks.array_of(name, value)
    if array.ndim == 2 and array.dtype.kind in "biuf":
        return array
    remedy = "For one covariate, give a single column, (D, 1)." if array.ndim == 1 else ""
    if hasattr(value, "columns"):
        kinds = zip(value.columns, value.dtypes, strict=True)
        others = [column for column, dtype in kinds if getattr(dtype, "kind", "O") not in "biuf"]
        remedy = f"Only a formula can read the columns {checks.listing(others)}."
    raise TypeError(
        f"{name} must be a matrix of numbers, (D, P), unless the fit is given a formula; "
        f"got {checks.describe(value)}. {remedy}".rstrip()
    )
