"""Tables with a header somewhere near the top: delimited text, and workbooks."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import checks
from .cells import iso, typed
from .tables import columns_named

if TYPE_CHECKING:
    from pandas import DataFrame

HEADER_WITHIN = 50  # lines
SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Reading:
    """`Corpus.from_file`'s options."""

    text: str
    encoding: str | None
    separator: str | None
    quoted: bool
    decimal: str | None
    dayfirst: bool | None
    sheet: str | None

    def __post_init__(self) -> None:
        checks.flag("quoted", self.quoted)
        if self.decimal is not None:
            checks.one_of("decimal", self.decimal, [".", ","])
        if self.dayfirst is not None:
            checks.flag("dayfirst", self.dayfirst)
        if self.separator is not None and not (
            isinstance(self.separator, str) and len(self.separator) == 1
        ):
            raise ValueError(
                f"separator must be one character; got {checks.describe(self.separator)}."
            )


def read_delimited(content: str, path: Path, reading: Reading, usual: str) -> "DataFrame":
    """By the csv module, since pandas shifts columns or cuts cells where a row is too long."""
    lines, limit = io.StringIO(content, newline=""), csv.field_size_limit(2**31 - 1)
    try:
        top = list(islice(lines, HEADER_WITHIN))
        separator = reading.separator or _separator(top, reading.text) or usual
        skipped = _header(
            csv.reader(top, delimiter=separator, skipinitialspace=True), path, reading.text
        )
        lines.seek(0)
        rows = _rows(lines, skipped, path, separator, reading.quoted)
    finally:
        csv.field_size_limit(limit)
    return _table(rows, reading, separator != ";")


def read_workbook(path: Path, reading: Reading) -> "DataFrame":
    """The sheet that has the text column. A formula gives its stored value."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            names = (
                names if reading.sheet is None else [checks.one_of("sheet", reading.sheet, names)]
            )
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
                for name in names
            }
    except CalamineError as error:
        raise ValueError(f"{path} is not a whole workbook: {error}") from None
    named = [
        name
        for name, rows in sheets.items()
        if any(columns_named(reading.text, row) for row in rows[:HEADER_WITHIN])
    ]
    if len(named) > 1:
        raise ValueError(
            f"The sheets {checks.listing(named)} of {path} all have a column {reading.text!r}. "
            "Choose one with sheet= (--sheet)."
        )
    cells = sheets[(named or names)[0]]
    rows = [list(map(_spelled, row)) for row in cells]
    skipped = _header(rows[:HEADER_WITHIN], path, reading.text)
    kept = [row for row in range(skipped, len(rows)) if any(rows[row]) or len(rows[row]) == 1]
    exact = {
        i for i in range(len(rows[0])) if any(isinstance(cells[row][i], float) for row in kept[1:])
    }
    return _table([rows[row] for row in kept], reading, True, exact)


def _spelled(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return iso(cell) if isinstance(cell, date) else str(cell)


def _separator(top: list[str], text: str) -> str | None:
    """That of the first line in which the text column's name stands as a cell."""
    from clevercsv import Detector

    name = r"[\s_]+".join(map(re.escape, re.split(r"[\s_]+", str(text).strip())))
    cell = re.compile(rf'(?:^|[{SEPARATORS}])[\s"]*{name}[\s"]*(?:[{SEPARATORS}]|$)', re.I)
    line = next(filter(cell.search, top), "")
    dialect = Detector().detect(line, list(SEPARATORS), method="consistency") if line else None
    return dialect.delimiter if dialect else None


def _header(rows: Iterable[list[str]], path: Path, text: str) -> int:
    """The number of rows above the first that names the text column."""
    title, widths = list[str](), set[int]()
    for skipped, row in enumerate(rows):
        filled = [cell.strip() for cell in row if cell.strip()]
        if columns_named(text, row):
            if len(row) in widths:  # below a full row of its width, it is data that holds the name
                raise ValueError(
                    f"{path} has no column {text!r} in its header, {title[0]!r}, though row "
                    f"{skipped + 1} holds that name. If the rows above it are a title, remove them."
                )
            if title:
                checks.warn(
                    f"Skipped as a title above the header of {path}: {checks.listing(title)}."
                )
            return skipped
        full = len(filled) > max(2, len(row) // 2) or 1 < len(filled) == len(row)
        if full and not filled[0].endswith(":"):  # a title, as "Exported:" beside a date
            widths.add(len(row))
        title += [", ".join(filled)[:200]] if filled else []
    if not title:
        raise ValueError(f"{path} is empty.")
    raise ValueError(
        f"{path} has no column {text!r}; it starts {title[0]!r}. Name the column of texts with "
        "text= (--text) or, if the columns are run together, their separator= (--separator)."
    )


def _rows(
    lines: Iterable[str], skipped: int, path: Path, separator: str, quoted: bool
) -> list[list[str]]:
    """From the header on. An empty row is no document, but in a single column."""
    rows: list[list[str]] = []
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True
    )
    line, swallowing = 1, []
    try:
        for _ in islice(reader, skipped):
            line = reader.line_num + 1
        for row in reader:
            width, filled = len(rows[0]) if rows else len(row), any(cell.strip() for cell in row)
            if any(row[width:]):
                raise ValueError(
                    f"Line {line} of {path} has {len(row)} cells, but the header has {width}. "
                    f"Put double quotes around a text that holds {separator!r}, or name another "
                    "separator= (--separator)."
                )
            if filled and len(row) < width and any(name.strip() for name in rows[0][len(row) :]):
                raise ValueError(
                    f"Line {line} of {path} has {len(row)} cells, but the header has {width}. Fill "
                    "or remove it, or put double quotes around a text that holds a line break."
                )
            if rows and row == rows[0] and width > 1:
                raise ValueError(f"Line {line} of {path} repeats the header. Remove it.")
            if filled or width == 1:
                rows.append((row + [""] * (width - len(row)))[:width])
            if (
                reader.line_num > line
                and separator == "\t"
                and any("\t" in c and "\n" in c for c in row)
            ):
                swallowing.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"The row at line {line} of {path} has a stray quote ({error}). Double the quotes "
            "inside quoted cells or, if no cell is quoted, pass quoted=False (--no-quoted)."
        ) from None
    if swallowing:
        checks.warn(
            f"Quoted cells at lines {checks.listing(swallowing)} of {path} hold tabs and line "
            "breaks. If those are rows of their own, pass quoted=False (--no-quoted)."
        )
    return rows


def _table(rows: list[list[str]], reading: Reading, points: bool, exact: Any = ()) -> "DataFrame":
    """`exact` are the columns whose numbers the file held as such, so that they have a point."""
    import pandas as pd

    names = [name.strip() or f"column_{i}" for i, name in enumerate(rows[0])]
    if len(rows) > 2 and all(cell.startswith('{"ImportId"') for cell in rows[2]):
        rows = [rows[0], *rows[3:]]  # Qualtrics puts the questions and their ids below the header
    table = pd.DataFrame(rows[1:], columns=range(len(names)), dtype=object)
    others = [i for i, name in enumerate(names) if not columns_named(reading.text, [name])]
    for decimal, is_exact in [(".", True), (reading.decimal, False)]:
        own = [i for i in others if (i in exact) == is_exact]
        found = typed([(names[i], table[i]) for i in own], decimal, reading.dayfirst, points)
        for i, column in zip(own, found, strict=True):
            table[i] = column
    unused = [i for i, name in enumerate(rows[0]) if not name.strip() and table[i].isna().all()]
    return table.drop(columns=unused).rename(columns=dict(enumerate(names)))
