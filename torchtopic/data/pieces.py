"""Files as runs of rows. Their cells get types only once the whole of each column is known."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from . import checks
from .cells import dated, labels, typed

if TYPE_CHECKING:
    from pandas import DataFrame, Series

PIECE = 2**23  # characters in a run of rows
ROW = 64  # what a row counts for besides, so that empty ones fill a run too
POINTS, SEMICOLONS, WORKBOOK, JSON = "points", "semicolons", "workbook", "json"

Row = TypeVar("Row")


@dataclass(frozen=True, eq=False)
class Piece:
    """Some rows of a file. Pieces of one `form` are typed together, as if they were one file."""

    texts: list[str]
    cells: "DataFrame"  # the other columns
    form: str | Path  # the file itself, if its columns come with their types
    unnamed: frozenset[str] = frozenset()  # columns that go if they are empty
    exact: frozenset[str] = frozenset()  # columns that hold a workbook's own numbers


def in_runs(rows: Iterable[Row], size: Callable[[Row], int]) -> Iterator[list[Row]]:
    """At least one run, so that a file without rows still has its columns."""
    run, filled = list[Row](), 0
    for row in rows:
        if filled >= PIECE:
            yield run
            run, filled = [], 0
        run.append(row)
        filled += size(row) + ROW
    yield run


class Metadata:
    """The columns beside the texts, gathered from pieces in their order."""

    def __init__(self, decimal: str | None, dayfirst: bool | None) -> None:
        self.decimal, self.dayfirst, self.rows = decimal, dayfirst, 0
        self.forms: dict[str | Path, list[Piece]] = {}
        self.named: dict[Path, set[Any]] = {}

    def add(self, path: Path, piece: Piece) -> None:
        if path not in self.named or piece.form != JSON:  # a header is known at once
            self._compare()
        self.named.setdefault(path, set()).update(set(piece.cells) - piece.unnamed)
        cells = piece.cells.set_axis(range(self.rows, self.rows + len(piece.cells)))
        self.forms.setdefault(piece.form, []).append(replace(piece, texts=[], cells=cells))
        self.rows += len(cells)

    def table(self) -> "DataFrame":
        import pandas as pd

        self._compare()
        forms = list(self.forms.values())
        tables = [self._typed(pieces) for pieces in forms]
        if len(tables) == 1:
            return tables[0].reset_index(drop=True)
        texts = {name for table in tables for name in table if _is_text(table[name])}
        for table, pieces in zip(tables, forms, strict=True):
            for name in texts.intersection(table):
                if not _is_text(table[name]):  # a code is no number just because its file has few
                    spelled = [own.cells[name] for own in pieces if name in own.cells]
                    table[name] = labels(pd.concat(spelled).astype("string"))
        return pd.concat(tables).sort_index().reset_index(drop=True)

    def _compare(self) -> None:
        """The latest file with the first. Only its last line completes JSON's columns."""
        if self.named:
            path, last = next(reversed(self.named.items()))
            if odd := last ^ next(iter(self.named.values())):
                raise ValueError(
                    f"{path} and the first file differ in the columns "
                    f"{checks.listing(sorted(odd, key=str))}. Give all files the same header."
                )

    def _typed(self, pieces: Sequence[Piece]) -> "DataFrame":
        import pandas as pd

        form, parts = pieces[0].form, [own.cells for own in pieces]
        if form == JSON:
            keys = dict.fromkeys(chain.from_iterable(parts))
            found = {key: _json_column(key, parts, self.dayfirst) for key in keys}
            index = parts[0].index.append([part.index for part in parts[1:]])
            return pd.DataFrame(found, index=range(len(index))).set_axis(index)
        table = pd.concat(parts)
        if isinstance(form, Path):
            return table
        exact = {name for own in pieces for name in own.exact}
        for decimal, is_exact in [(".", True), (self.decimal, False)]:
            given = [(name, table[name]) for name in table if (name in exact) == is_exact]
            columns = typed(given, decimal, self.dayfirst, form != SEMICOLONS)
            for (name, _), column in zip(given, columns, strict=True):
                table[name] = column
        unnamed = {name for own in pieces for name in own.unnamed}
        return table.drop(columns=[name for name in unnamed if table[name].isna().all()])


def _is_text(column: "Series") -> bool:
    return any(isinstance(value, str) for value in column.dropna().head(1))


def _json_column(name: str, parts: list["DataFrame"], dayfirst: bool | None) -> "Series":
    """Whole numbers stay exact beside gaps, and no text becomes a number."""
    import pandas as pd

    values = list(
        chain.from_iterable(
            own[name].tolist() if name in own else [None] * len(own) for own in parts
        )
    )
    given = [value for value in values if value is not None]
    kinds = set(map(type, given))
    if kinds == {str}:
        return dated(name, pd.Series(values, dtype=object), dayfirst)
    if kinds == {bool} and len(given) == len(values):
        return pd.Series(values, dtype=bool)
    whole = kinds == {int} and max(map(abs, given)) < 2**63
    kind = "Int64" if whole else float if kinds in ({float}, {int, float}) else object
    return pd.Series(values, dtype=kind)
