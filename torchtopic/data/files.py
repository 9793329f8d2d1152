"""Read a file, or a folder of text files, as pieces of a table."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import is_zipfile

from . import checks
from .decoding import decoded, lines_of
from .pieces import JSON, Metadata, Piece, in_runs
from .sheets import Reading, read_delimited, read_workbook
from .tables import text_column
from .text import text_list

if TYPE_CHECKING:
    from pandas import DataFrame

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}  # where the header shows none
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TEXT_FILES = (".txt", ".md")


def read_whole(path: Path, reading: Reading) -> tuple[list[str], "DataFrame"]:
    """The texts, and the other columns."""
    texts, metadata = list[str](), Metadata(reading.decimal, reading.dayfirst)
    for piece in read_pieces(path, reading):
        texts += piece.texts
        metadata.add(path, piece)
    return texts, metadata.table()


def require_there(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {str(path)!r}.")


def read_pieces(path: Path, reading: Reading) -> Iterator[Piece]:
    """At least one. A folder gives the column `file`."""
    require_there(path)
    if path.is_dir():
        return _read_folder(path, reading.encoding)
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind in (*SEPARATORS, *JSON_LINES) and path.is_file() and is_zipfile(path):
        raise ValueError(
            f"{path} is a workbook or another zip archive, not text. If it is from Excel, rename "
            "it to end in .xlsx; otherwise unpack it."
        )
    if kind in SEPARATORS:
        return read_delimited(lines_of(path, reading.encoding), path, reading, SEPARATORS[kind])
    if kind in WORKBOOKS:
        if path.suffix.lower() == ".gz":
            raise ValueError(f"{path} is a gzipped workbook. Unpack it, and give {path.stem!r}.")
        return read_workbook(path, reading)
    if kind in JSON_LINES:
        return _read_json_lines(path, reading)
    if kind == ".parquet":
        return _read_parquet(path, reading.text)
    raise ValueError(
        f"The kind of {path.name!r} is not known from its ending. Give a .csv, .tsv, .xlsx, .jsonl "
        "or .parquet file, or a folder of .txt files."
    )


def _read_folder(folder: Path, encoding: str | None) -> Iterator[Piece]:
    import pandas as pd

    found = (p.relative_to(folder) for p in folder.rglob("*") if p.is_symlink() or not p.is_dir())
    shown = sorted(path for path in found if not any(part[0] == "." for part in path.parts))
    names = [path.as_posix() for path in shown if path.suffix.lower() in TEXT_FILES]
    if not names:
        raise ValueError(f"The folder {folder} holds no {' or '.join(TEXT_FILES)} files.")
    if others := [path.as_posix() for path in shown if path.suffix.lower() not in TEXT_FILES]:
        checks.warn(
            f"Only {' and '.join(TEXT_FILES)} files are read, not {checks.listing(others)}."
        )
    rows = ((name, "".join(decoded(folder / name, encoding))) for name in names)
    for run in in_runs(rows, lambda row: len(row[1])):
        cells = pd.DataFrame({"file": [name for name, _ in run]})
        yield Piece([text for _, text in run], cells, folder)


def _read_json_lines(path: Path, reading: Reading) -> Iterator[Piece]:
    """The first piece must name the text column, or all texts would pile up as metadata."""
    import pandas as pd

    lines = (own for own in enumerate(lines_of(path, reading.encoding), 1) if own[1].strip())
    column, first = None, 0
    for run in in_runs(lines, lambda own: len(own[1])):
        if not (records := [_record(line, number, path) for number, line in run]):
            raise ValueError(f"{path} is empty.")
        keys = list(dict.fromkeys(chain.from_iterable(records)))
        column = text_column(reading.text, keys) if column is None else column
        texts = [record.get(column) for record in records]
        cells = {
            key: pd.Series([record.get(key) for record in records], dtype=object)
            for key in keys
            if key != column
        }
        yield Piece(
            text_list(f"The column {column!r} of {path}", texts, first),
            pd.DataFrame(cells, index=range(len(run))),
            JSON,
        )
        first += len(run)


def _record(line: str, number: int, path: Path) -> dict[str, Any]:
    try:
        if isinstance(record := json.loads(line.rstrip("\r\n")), dict):
            return record
        cause = "it is another kind of value"
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", str(error))
    raise ValueError(f"Line {number} of {path} must be one JSON object: {cause}.")


def _read_parquet(path: Path, text: str) -> Iterator[Piece]:
    """The other columns are read at once, so that a Categorical keeps its levels."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        # Without these two options a row group is read whole, and it may be the whole file.
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            names = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            column = text_column(text, names)
            others = [name for name in names if name != column]
            # Nullable, or long ids beside gaps are rounded.
            table = pd.read_parquet(path, columns=others, dtype_backend="numpy_nullable")
            named = [n for n in table.index.names if n not in (None, column, *table.columns)]
            table = table.reset_index(named).reset_index(drop=True)
            table = table.reindex(range(file.metadata.num_rows))  # no columns may give no rows
            batches = file.iter_batches(256, columns=[column], use_threads=False)
            values, first = chain.from_iterable(own[0].to_pylist() for own in batches), 0
            for run in in_runs(values, lambda own: len(own) if isinstance(own, str) else 0):
                texts = text_list(f"The column {column!r} of {path}", run, first)
                yield Piece(texts, table.iloc[first : first + len(run)], path)
                first += len(run)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a whole Parquet file: {error}") from None
