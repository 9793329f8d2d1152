"""The levels of a factor: learned once, then the only ones accepted."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from . import checks, formulas, variables
from .tables import columns_named

if TYPE_CHECKING:
    from pandas import Series

Label = str | bool | int | float
MAX_LEVELS = 64  # of a `Levels`


def learn_labels(about: str, values: "Series", used: np.ndarray) -> list[Label]:
    """The levels of the used rows: sorted, or in a Categorical's own order."""
    places, items = variables.distinct(about, values)
    labels = [*map(_label, items), None]
    variables.refuse_gaps(about, used & np.array([label is None for label in labels])[places])
    present = (labels[place] for place in np.unique(places[used]))
    found = list({_key(label): label for label in present if label is not None}.values())
    if values.dtype.name == "category":
        return found
    return sorted(found, key=lambda label: (isinstance(label, str), label))


def level_numbers(
    about: str, values: "Series", used: np.ndarray, levels: Sequence[Label]
) -> np.ndarray:
    """Each row's place in `levels`, int64 (D,). An unused row that has none gets -1."""
    places, items = variables.distinct(about, values)
    labels = [*map(_label, items), None]
    known = {_key(level): number for number, level in enumerate(levels)}
    found = np.array([known.get(_key(label), -1) for label in labels], np.int64)[places]
    if (unfit := used & (found < 0)).any():
        variables.refuse_gaps(about, used & np.array([label is None for label in labels])[places])
        unknown = [labels[place] for place in np.unique(places[unfit])]
        raise ValueError(
            f"{about} has {checks.listing(unknown)} in rows {checks.listing(unfit.nonzero()[0])}, "
            f"but the levels in the fit are {checks.listing(levels)}. Recode those rows, or "
            "leave them out."
        )
    return found


def stored_labels(labels: Any) -> list[Label]:
    """Levels out of JSON, checked."""
    if (
        not isinstance(labels, list)
        or not all(isinstance(label, Label) and _label(label) == label for label in labels)
        or not 2 <= len(set(map(_key, labels))) == len(labels)
    ):
        raise ValueError("levels must be a list of two or more different labels")
    return list(labels)


def _label(item: Any) -> Label | None:
    """A value as JSON holds it, or None for a gap. 2.0 is 2, and a date is its ISO text."""
    if isinstance(item, str):
        return str(item) if item.strip() else None
    if isinstance(item, bool | np.bool_):
        return bool(item)
    if isinstance(item, numbers.Integral):
        return int(item)
    if isinstance(item, numbers.Real | Decimal):
        if not math.isfinite(number := float(item)):
            return None
        return int(number) if number.is_integer() else number
    if isinstance(item, datetime) and item.time() == time():
        return item.date().isoformat()
    return str(item)


def _key(label: Label | None) -> tuple[bool, Label | None]:
    return isinstance(label, bool), label  # or True would be 1


@dataclass(frozen=True)
class Levels:
    """One factor, such as STM's content covariate. Values of any type are taken as labels.

    Attributes
    ----------
    column : str, or None if it was learned from a sequence
    labels : list (L,)

    Examples
    --------
    >>> levels = Levels.learn("content", ["yes", "no", "yes"], None, None)
    >>> levels.labels, levels.numbers(["yes"]).tolist()
    (['no', 'yes'], [1])
    """

    name: str = field(compare=False)
    column: str | None
    _labels: tuple[Label, ...]

    @staticmethod
    def learn(name: str, covariate: Any, table: Any, used: Any) -> "Levels":
        """From a column's name, "~ column" or D labels, over the rows marked in `used` (D,)."""
        column, insists = None, True
        if isinstance(covariate, str):
            covariate, text = variables.as_table(name, {} if table is None else table), covariate
            column, insists = _one_column(name, text, covariate.columns.tolist())
        values, about = _values(name, column, covariate), variables.subject(name, column)
        labels = learn_labels(about, values, used := variables.used_rows(name, used, len(values)))
        if column is not None and not insists and values.dtype.name != "category":
            variables.refuse_doubtful(about, column, values, used)
        if not 2 <= len(labels) <= MAX_LEVELS:
            raise ValueError(
                f"{about} must have from 2 to {MAX_LEVELS} levels among the documents that have "
                f"tokens; got {len(labels):,}: {checks.listing(labels)}. "
                + ("Leave it out." if len(labels) < 2 else "Group its values.")
            )
        return Levels(name, column, tuple(labels))

    @property
    def labels(self) -> list[Label]:
        return list(self._labels)

    def numbers(self, source: Any, used: Any = None) -> np.ndarray:
        """A table or D labels -> places in `labels`, int64 (D,); 0 for an unused row with none."""
        values = _values(self.name, self.column, source)
        used = variables.used_rows(self.name, used, len(values))
        about = variables.subject(self.name, self.column)
        return level_numbers(about, values, used, self._labels).clip(0)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "column": self.column, "labels": self.labels}

    @staticmethod
    def from_json(stored: Any) -> "Levels":
        match stored:
            case {"name": str(name), "column": str() | None as column, "labels": list(labels)}:
                if len(labels) <= MAX_LEVELS:
                    return Levels(name, column, tuple(stored_labels(labels)))
        raise ValueError(f"Stored levels need a name, a column and 2 to {MAX_LEVELS} labels.")


def _one_column(name: str, text: str, columns: list[Any]) -> tuple[str, bool]:
    """Its name, and whether it stood in C()."""
    bare = text if text in columns else text.strip().removeprefix("~").strip()
    if columns_named(bare, columns):
        return str(variables.find_column(name, bare, columns)), False
    factors = formulas.parse(name, text, columns).factors
    if len(factors) != 1 or factors[0].form not in ("column", "C"):
        raise ValueError(
            f"{name} takes one column, as in '~ party'; got {text!r}. To cross several, "
            "join them in a new column."
        )
    return factors[0].columns[0], factors[0].form == "C"


def _values(name: str, column: str | None, source: Any) -> "Series":
    import pandas as pd

    if column is not None and isinstance(source, pd.DataFrame | Mapping):
        table = variables.as_table(name, source)
        return table[variables.find_columns(name, [column], table)[0]]
    if not checks.is_sequence(source) or getattr(source, "ndim", 1) != 1:
        raise TypeError(
            f"{name} must be a sequence with one label for each document, such as a list; "
            f"got {checks.describe(source)}."
        )
    if isinstance(source, torch.Tensor):
        source = source.tolist()
    return pd.Series(source) if hasattr(source, "dtype") else pd.Series(list(source), dtype=object)
