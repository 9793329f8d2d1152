"""CSV files that a spreadsheet reads as they are meant, written in blocks of rows."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

if TYPE_CHECKING:
    from pandas import DataFrame, Series

CELLS = 2**19  # written at a time
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_LINE = re.compile(rb'((?:[^"\r]++|"[^"]*+")*+)\r\n')  # a break within quotes is a cell's own


def write_csv(
    table: "DataFrame", path: Path, names: Sequence[str] = (),
    numbers: Callable[[slice], Tensor] | None = None,
) -> None:  # fmt: skip
    """`table`, and after it the columns `names`, whose rows (B, K) come from `numbers`."""
    import pandas as pd

    header, end = [*table.columns, *names], os.linesep.encode()
    # pandas spells a time by the finest one beside it, so blocks on their own would differ.
    columns = [
        (own.astype(str).where(own.notna()), False) if own.dtype.kind in "mM"
        else (own, own.dtype.kind not in "biufc")
        for _, own in table.items()
    ]  # fmt: skip
    step = max(1, CELLS // len(header))
    with path.open("wb") as file:
        file.write("\ufeff".encode())  # without which Excel misreads UTF-8
        file.write(_lines(pd.DataFrame([[*map(_as_text, header)]], dtype=object))[0] + end)
        for first in range(0, len(table), step):
            rows = slice(first, first + step)
            parts = [_guarded(own.iloc[rows]) if text else own.iloc[rows] for own, text in columns]
            lines = _lines(pd.concat(parts, axis=1, ignore_index=True))
            if names and numbers is not None:
                lines = [*map(b",".join, zip(lines, _number_lines(numbers(rows)), strict=True))]
            file.write(end.join(lines) + end)


def _lines(table: "DataFrame") -> list[bytes]:
    text = table.to_csv(index=False, header=False, lineterminator="\r\n")
    return _LINE.findall(text.encode(errors="backslashreplace"))


def _number_lines(block: Tensor) -> list[bytes]:
    """By Arrow, which finds a float's shortest exact spelling far faster than pandas."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = pa.array(block.cpu().numpy().ravel()).cast(pa.string())
    rows = pa.ListArray.from_arrays(np.arange(len(block) + 1) * block.shape[1], cells)
    return pc.binary_join(rows, ",").cast(pa.binary()).to_pylist()


def _guarded(column: "Series") -> "Series":
    import pandas as pd

    return pd.Series([*map(_as_text, column.tolist())], column.index, object)


def _as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
