"""A model's covariates: how they were encoded in the fit, and documents that carry them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.bags import Bags

from . import checks
from .design import Design
from .levels import Levels
from .tables import columns_named, table_of
from .tokens import runs

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

CPU_CELLS = 2**18
FARTHEST = 1e4  # standard deviations; the shares have long been 0 and 1 by then


@dataclass(frozen=True)
class Covariates:
    """The encodings of `prevalence` and `content`, each None if the model has no such thing.

    `shadowed` names the columns that came from `data` while the corpus had others of that name.
    """

    design: Design | None = None
    levels: Levels | None = None
    shadowed: tuple[str, ...] = ()

    @staticmethod
    def learn(used: np.ndarray, table: Any, prevalence: Any, content: Any) -> "Covariates":
        """From the documents marked in `used` (D,)."""
        return Covariates(
            None if prevalence is None else Design.learn("prevalence", prevalence, table, used),
            None if content is None else Levels.learn("content", content, table, used),
        )

    def beside(self, table: Any, metadata: Any) -> "Covariates":
        """Having been learned from `table`, note where the corpus's `metadata` says otherwise."""
        read = [*(self.design.variables if self.design else []), self.levels and self.levels.column]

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
        parts = {"design": self.design, "levels": self.levels}
        stored = {name: part.to_json() for name, part in parts.items() if part is not None}
        return {**stored, "shadowed": list(self.shadowed)}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Covariates":
        return Covariates(
            Design.from_json(stored["design"]) if "design" in stored else None,
            Levels.from_json(stored["levels"]) if "levels" in stored else None,
            tuple(checks.word_list("shadowed", stored.get("shadowed", []))),
        )


def table_for(num_docs: int, metadata: Any, data: Any) -> Any:
    """`data` if it was given, else the documents' own metadata, if any."""
    if data is None:
        return metadata
    checks.same_rows("data", len(table := table_of("data", data)), num_docs)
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


@dataclass(frozen=True)
class Described:
    """Documents with their covariates, in host memory.

    Attributes
    ----------
    counts : CSR (D, V)
    design : float32 (D, 1 + P)
    levels : int64 (D,)
    """

    counts: "csr_matrix"
    design: np.ndarray
    levels: np.ndarray

    def __len__(self) -> int:
        return len(self.levels)

    def __getitem__(self, rows: np.ndarray) -> "Described":
        return Described(self.counts[rows], self.design[rows], self.levels[rows])

    def with_tokens(self) -> "Described":
        rows = np.flatnonzero(np.diff(self.counts.indptr))
        return self if len(rows) == len(self) else self[rows]

    def on(self, device: torch.device, rows: slice = slice(None)) -> tuple[Bags, Tensor]:
        """Bags in which word v at level a is number a V + v, and the design."""
        start, stop, _ = rows.indices(len(self))
        offsets = self.counts.indptr[start : stop + 1]
        entries = slice(offsets[0], offsets[-1])
        words, levels = self.counts.indices[entries], self.levels[rows]
        if levels.any():
            words = words + np.repeat(levels * self.counts.shape[1], np.diff(offsets))
        bags = Bags.of(offsets - offsets[0], words, self.counts.data[entries], device)
        return bags, torch.from_numpy(self.design[rows]).to(device)

    def blocks(self, width: int, device: torch.device) -> Iterator[tuple[slice, Bags, Tensor]]:
        """Runs of documents whose temporaries, of `width` numbers each, stay small.

        On a CPU they should fit the cache, yet outweigh the pass over the topics that each costs.
        """
        docs = max(CPU_CELLS // width, 2048, self.counts.shape[1] // 2)
        cells = self.counts.indptr // 16 + width * np.arange(len(self) + 1)
        for rows in runs(cells, min(docs * width, 2**22) if device.type == "cpu" else 2**26):
            yield rows, *self.on(device, rows)
