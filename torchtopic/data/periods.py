"""The ordered periods of a dynamic model: learned once, and stored as JSON."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import checks, variables
from .bases import stored_numbers

MAX_PERIODS = 2000


@dataclass(frozen=True)
class Periods:
    """The distinct values of `time` in the fit, ascending: numbers, or dates in microseconds."""

    column: str | None
    kind: str
    values: tuple[float, ...]

    @staticmethod
    def learn(time: Any, table: Any, used: np.ndarray) -> "Periods":
        column = variables.find_column("time", time, list(table)) if isinstance(time, str) else None
        series = variables.column_of("time", time, table, len(used))
        about = variables.subject("time", column)
        if (kind := variables.kind_of(about, series, used)) not in ("numbers", "dates"):
            raise ValueError(
                f"{about} must hold numbers, or dates such as 2020-12-31, to have an order."
            )
        values = np.unique(variables.numbers_of(about, series, used, kind, None)[used])
        if len(values) > MAX_PERIODS:
            raise ValueError(
                f"{about} has {len(values):,} different values, and the most is {MAX_PERIODS:,}. "
                "Round them, to days or months."
            )
        return Periods(column, kind, tuple(values.tolist()))

    @property
    def labels(self) -> np.ndarray:
        values = np.array(self.values)
        if self.kind == "dates":
            return values.astype(np.int64).astype("datetime64[us]")
        return (
            values.astype(np.int64)
            if all(v.is_integer() and abs(v) < 2**53 for v in self.values)
            else values
        )

    def numbers(self, time: Any, table: Any, used: np.ndarray) -> np.ndarray:
        """Each row's period, int64 (D,): the last that began by its time, or else the first."""
        if time is None and (self.column is None or table is None):
            raise ValueError("The model was fitted with time. Pass time= for these documents too.")
        about = variables.subject("time", self.column)
        series = variables.column_of(
            "time", self.column if time is None else time, table, len(used)
        )
        found = variables.numbers_of(about, series, used, self.kind, None)
        variables.refuse_gaps(about, used & np.isnan(found))
        return (np.searchsorted(self.values, found, "right") - 1).clip(0)

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column, "kind": self.kind, "values": list(self.values)}

    @staticmethod
    def from_json(stored: Any) -> "Periods":
        values = stored_numbers(stored["values"], (len(stored["values"]),))
        kind = checks.one_of("The kind of time", stored["kind"], ("numbers", "dates"))
        return Periods(stored["column"] and str(stored["column"]), kind, tuple(values.tolist()))
