"""Tables with a header somewhere near the top: delimited text, and workbooks."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import chain, islice
from pathlib import Path
from typing import Any

from . import checks
from .cells import iso
from .pieces import POINTS, SEMICOLONS, WORKBOOK, Piece, in_runs
from .tables import columns_named, text_column

HEADER_WITHIN = 50  # lines
MAX_CELL = 2**28  # characters; a quote that is never closed would make a cell of the whole file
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
        if not isinstance(self.encoding, str | None):
            raise TypeError(f"encoding must be a name; got {checks.describe(self.encoding)}.")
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


def read_delimited(
    lines: Iterator[str], path: Path, reading: Reading, usual: str
) -> Iterator[Piece]:
    """By the csv module, since pandas shifts columns or cuts cells where a row is too long."""
    pieces = _delimited(lines, path, reading, usual)
    while True:
        limit = csv.field_size_limit(MAX_CELL)  # the whole process's, so it is only borrowed
        try:
            piece = next(pieces, None)
        finally:
            csv.field_size_limit(limit)
        if piece is None:
            return
        yield piece


def _delimited(lines: Iterator[str], path: Path, reading: Reading, usual: str) -> Iterator[Piece]:
    top = list(islice(lines, HEADER_WITHIN))
    separator = reading.separator or _separator(top, reading.text) or usual
    skipped = _header(
        csv.reader(top, delimiter=separator, skipinitialspace=True), path, reading.text
    )
    rows = _rows(chain(top, lines), skipped, path, separator, reading.quoted)
    yield from _pieces(rows, path, reading.text, SEMICOLONS if separator == ";" else POINTS)


def read_workbook(path: Path, reading: Reading) -> Iterator[Piece]:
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
    return _pieces((rows[row] for row in kept), path, reading.text, WORKBOOK, exact)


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
    if path.name.lower().removesuffix(".gz").endswith(".txt"):
        raise ValueError(
            f"{path} is read as a table, but has no column {text!r}; it starts {title[0]!r}. If "
            "it is one document, give the folder of such files. If each line is one, add a first "
            f"line that says {text}, and pass quoted=False (--no-quoted). If it is a table, name "
            "its column of texts with text= (--text), and perhaps its separator= (--separator)."
        )
    raise ValueError(
        f"{path} has no column {text!r}; it starts {title[0]!r}. Name the column of texts with "
        "text= (--text) or, if the columns are run together, their separator= (--separator)."
    )


def _rows(
    lines: Iterable[str], skipped: int, path: Path, separator: str, quoted: bool
) -> Iterator[list[str]]:
    """From the header on. An empty row is no document, but in a single column."""
    header: list[str] = []
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True
    )
    line, swallowing = 1, []
    try:
        for _ in islice(reader, skipped):
            line = reader.line_num + 1
        for row in reader:
            usual = len(row) == len(header) > 0 and row[0].strip() and row != header
            if usual and reader.line_num == line:  # none of the checks below could fail
                line += 1
                yield row
                continue
            width, filled = len(header or row), any(map(str.strip, row))
            if any(row[width:]):
                raise ValueError(
                    f"Line {line} of {path} has {len(row)} cells, but the header has {width}. "
                    f"Put double quotes around a text that holds {separator!r}, or name another "
                    "separator= (--separator)."
                )
            if filled and len(row) < width and any(name.strip() for name in header[len(row) :]):
                raise ValueError(
                    f"Line {line} of {path} has {len(row)} cells, but the header has {width}. Fill "
                    "or remove it, or put double quotes around a text that holds a line break."
                )
            if row == header and width > 1:
                raise ValueError(f"Line {line} of {path} repeats the header. Remove it.")
            if filled or width == 1:
                header = header or row
                yield row if len(row) == width else (row + [""] * (width - len(row)))[:width]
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


def _pieces(
    rows: Iterator[list[str]], path: Path, text: str, form: str, exact: Collection[int] = ()
) -> Iterator[Piece]:
    """`exact` are the columns whose numbers the file held as such, so that they have a point."""
    import pandas as pd

    header, *below = islice(rows, 3)
    if len(below) == 2 and all(cell.startswith('{"ImportId"') for cell in below[1]):
        below = []  # Qualtrics puts the questions and their ids below the header
    names = [name.strip() or f"column_{i}" for i, name in enumerate(header)]
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"{path} has several columns named {checks.listing(twice)}. Rename them.")
    column = text_column(text, names)
    unnamed = frozenset(names[i] for i, name in enumerate(header) if not name.strip())
    numbers = frozenset(names[i] for i in exact)
    for run in in_runs(chain(below, rows), lambda row: len(",".join(row))):
        cells = pd.DataFrame(run, columns=names, dtype=object)
        texts = cells.pop(column).tolist()
        yield Piece(texts, cells.astype("string"), form, unnamed, numbers)
