"""A model's covariates: how they were encoded in the fit."""

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from . import checks
from .design import Design
from .levels import Levels
from .periods import Periods
from .tables import columns_named, reordered, table_of

if TYPE_CHECKING:
    from .corpus import Corpus

FARTHEST = 1e4  # standard deviations; the shares have long been 0 and 1 by then


@dataclass(frozen=True)
class Covariates:
    """The encodings of `prevalence`, `content` and `time`, each None if the model has none.

    `shadowed` names the columns that came from `data` while the corpus had others of that name.
    """

    design: Design | None = None
    levels: Levels | None = None
    shadowed: tuple[str, ...] = ()
    periods: Periods | None = None

    @staticmethod
    def learn(
        corpus: "Corpus", data: Any, prevalence: Any = None, content: Any = None, time: Any = None
    ) -> tuple["Covariates", Any]:
        """From the documents that have tokens. Also returns the table that it read."""
        if data is not None and str not in map(type, (prevalence, content, time)):
            raise ValueError("data is given but nothing reads it. Add a formula, as prevalence=.")
        used, table = ~corpus.empty, table_for(len(corpus), corpus.metadata, data)
        found = Covariates(
            None if prevalence is None else Design.learn("prevalence", prevalence, table, used),
            None if content is None else Levels.learn("content", content, table, used),
            periods=None if time is None else Periods.learn(time, table, used),
        )
        return found._beside(table, corpus.metadata), table

    def _beside(self, table: Any, metadata: Any) -> "Covariates":
        """Having been learned from `table`, note where the corpus's `metadata` says otherwise."""
        read: list[Any] = [part and part.column for part in (self.levels, self.periods)]
        read += self.design.variables if self.design else []

        def differs(name: str) -> bool:
            own, other = (columns_named(name, list(t.columns)) for t in (table, metadata))
            return bool(other) and not table[own[0]].astype(str).equals(
                metadata[other[0]].astype(str)
            )

        shadowed = [] if table is metadata else [name for name in read if name and differs(name)]
        return replace(self, shadowed=tuple(dict.fromkeys(shadowed)))

    def table(self, num_docs: int, metadata: Any, data: Any) -> Any:
        """The table to encode new documents from."""
        if self.shadowed and data is None:
            raise ValueError(
                f"The model was fitted on {checks.listing(self.shadowed)} from data=, which "
                "differed from the corpus's own. Pass data= here too."
            )
        return table_for(num_docs, metadata, data)

    @property
    def num_columns(self) -> int:
        """1 + P."""
        return 1 + (len(self.design.names) if self.design else 0)

    @property
    def num_levels(self) -> int:
        return len(self.levels.labels) if self.levels else 1

    def encode(
        self, used: np.ndarray, table: Any, prevalence: Any, content: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows of the standard design, float32 (D, 1 + P), and levels, int64 (D,)."""
        design = np.ones((len(used), self.num_columns), np.float32)
        levels = np.zeros(len(used), np.int64)
        if self.design is not None:
            source = _source("prevalence", prevalence, self.design.formula, table)
            if self.design.names:
                _require("prevalence", source, self.design.variables)
                design[:, 1:] = self.design.standard(source, used).clip(-FARTHEST, FARTHEST)
        if self.levels is not None:
            column = self.levels.column
            source = _source("content", content, column, table)
            _require("content", source, [] if column is None else [column])
            levels = self.levels.numbers(source, used)
        given = [("prevalence", prevalence, self.design), ("content", content, self.levels)]
        for name, value, encoding in given:
            if value is not None and encoding is None:
                raise ValueError(f"The model was fitted without {name}, so it takes none.")
        return design, levels

    def to_json(self) -> dict[str, Any]:
        parts = {"design": self.design, "levels": self.levels, "periods": self.periods}
        stored = {name: part.to_json() for name, part in parts.items() if part is not None}
        return {**stored, "shadowed": list(self.shadowed)}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Covariates":
        return Covariates(
            Design.from_json(stored["design"]) if "design" in stored else None,
            Levels.from_json(stored["levels"]) if "levels" in stored else None,
            tuple(checks.word_list("shadowed", stored.get("shadowed", []))),
            Periods.from_json(stored["periods"]) if "periods" in stored else None,
        )

    def to_tensor(self) -> Tensor:
        """For a `state_dict`: coefficients mean nothing without their encoding."""
        return torch.tensor(list(json.dumps(self.to_json()).encode()), dtype=torch.uint8)

    def replaced_by(self, state: Tensor) -> "Covariates":
        """The inverse of `to_tensor`, if it has this one's shapes."""
        stored = Covariates.from_json(json.loads(bytes(state.tolist())))
        shapes = [
            (c.num_columns, c.num_levels, c.periods and len(c.periods.values))
            for c in (stored, self)
        ]
        if shapes[0] != shapes[1]:
            raise ValueError(
                "The state has other covariates than this model. Build it with the same "
                "ones, on documents that hold all their levels."
            )
        return stored

    def arguments(self) -> dict[str, str]:
        """Those of `fit` that would give this encoding again, from the corpus's own metadata."""
        parts = {"content": self.levels, "time": self.periods}
        stored = {name: part.column for name, part in parts.items() if part is not None}
        stored |= {"prevalence": self.design.formula} if self.design else {}
        if self.shadowed or None in stored.values():
            raise ValueError(
                "The model was fitted on covariates from outside its corpus, and a saved model "
                "does not hold them. Fit it again in this program."
            )
        return {name: str(value) for name, value in stored.items()}

    @property
    def terms(self) -> list[str]:
        return ["intercept", *(self.design.names if self.design else [])]

    def in_units(self, coefficients: Tensor) -> Tensor:
        """(S, 1 + P, n) on the standard design -> float64 in the user's units, on the CPU."""
        matrix = self.design.in_units if self.design else np.ones((1, 1))
        return torch.from_numpy(matrix) @ coefficients.detach().cpu().double()


def table_for(num_docs: int, metadata: Any, data: Any) -> Any:
    """`data` if it was given, else the documents' own metadata, if any."""
    if data is None:
        return metadata
    checks.same_rows("data", len(table := table_of("data", data)), num_docs)
    shared = [name for name in table if name in getattr(metadata, "columns", ())]
    if len(shared) > 1 and reordered(table[shared], metadata[shared]):
        raise ValueError(
            "data has the rows of the corpus's metadata in another order, but rows are matched "
            "by position. Restore the order or, if you mean it, set corpus.metadata = data."
        )
    return table


def _source(name: str, given: Any, stored: str | None, table: Any) -> Any:
    """The table, for a model that stored a formula or a column's name; else the given values."""
    if isinstance(given, str):
        if stored is None or _bare(given) != _bare(stored):
            raise ValueError(
                f"The model was fitted with {name}={stored!r}, which it applies itself. "
                f"Leave out {name}={given!r}."
                if stored
                else f"The model was fitted with values for {name}, so pass values and no formula."
            )
        return table
    return table if given is None and stored is not None else given


def _bare(formula: str) -> str:
    return "".join(formula.split()).lstrip("~").replace("`", "")


def _require(name: str, source: Any, columns: list[str]) -> None:
    if source is None:
        raise ValueError(
            f"The model's {name} needs the columns {checks.listing(columns)}. Pass a corpus that "
            "has them as metadata, or a table as data=."
            if columns
            else f"The model was fitted with {name}. Pass {name}= for these documents too."
        )
