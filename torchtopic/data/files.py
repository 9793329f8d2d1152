"""Read a file, or a folder of text files, as a table."""

import csv
import gzip
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from zlib import error as BadCompression

from . import checks
from .tables import GAP_MARKS, columns_named

if TYPE_CHECKING:
    from pandas import DataFrame, Series

SEPARATORS = {".csv": ",;\t|", ".tsv": "\t,;|"}  # the usual one first
TEXT_FILES = (".txt", ".md")
HEADER_WITHIN = 50  # lines


def read_table(path: Path, text: str, encoding: str, quoted: bool) -> "DataFrame":
    """A row for each document. A folder gives the columns `file` and `text`."""
    import pandas as pd

    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {str(path)!r}.")
    if path.is_dir():
        return _read_folder(path, text, encoding)
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind in SEPARATORS:
        with _opened(path, encoding) as file:
            return _read_delimited(file, path, text, SEPARATORS[kind], quoted)
    if kind in (".jsonl", ".ndjson"):
        with _opened(path, encoding) as file:
            records = [_record(line, n, path) for n, line in enumerate(file, 1) if line.strip()]
        if not records:
            raise ValueError(f"{path} is empty.")
        keys = dict.fromkeys(chain.from_iterable(records))
        return pd.DataFrame({key: _json_column([r.get(key) for r in records]) for key in keys})
    if kind == ".parquet":
        try:
            table = pd.read_parquet(path, dtype_backend="numpy_nullable")  # or long ids are rounded
        except (ValueError, OSError) as error:
            raise ValueError(f"{path} is not a whole Parquet file: {error}") from None
        return table.reset_index([n for n in table.index.names if n not in (None, *table.columns)])
    raise ValueError(
        f"The kind of {path.name!r} is not known from its ending. Give a .csv, .tsv, .jsonl or "
        ".parquet file, or a folder of .txt files."
    )


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[IO[str]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            yield file
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Name its encoding: Excel on "
            "Windows saves encoding='cp1252', or 'utf-16' for Unicode text (--encoding)."
        ) from None
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not an encoding that Python knows.") from None
    except (EOFError, gzip.BadGzipFile, BadCompression) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None


def _read_folder(folder: Path, text: str, encoding: str) -> "DataFrame":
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
    texts = []
    for name in names:
        with _opened(folder / name, encoding) as file:
            texts.append(file.read())
    return pd.DataFrame({"file": names, text: texts})


def _record(line: str, number: int, path: Path) -> dict[str, Any]:
    try:
        if isinstance(record := json.loads(line), dict):
            return record
        cause = "it is another kind of value"
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", str(error))
    raise ValueError(f"Line {number} of {path} must be one JSON object: {cause}.")


def _json_column(values: list[Any]) -> "Series":
    """Whole numbers stay exact beside gaps, and text stays as it came."""
    import pandas as pd

    given = [value for value in values if value is not None]
    kinds = set(map(type, given))
    whole = kinds == {int} and max(map(abs, given)) < 2**63
    kind = "Int64" if whole else float if kinds in ({float}, {int, float}) else object
    return pd.Series(values, dtype=kind)


def _read_delimited(
    file: IO[str], path: Path, text: str, separators: str, quoted: bool
) -> "DataFrame":
    """By the csv module, since pandas shifts columns or cuts cells where a row is too long."""
    import pandas as pd

    top = list(islice(file, HEADER_WITHIN))
    rows: list[list[str]] = []
    swallowing = []
    limit = csv.field_size_limit(2**31 - 1)
    try:
        skipped, separator = _find_header(top, path, text, separators)
        quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        lines = chain(top[skipped:], file)
        reader = csv.reader(lines, delimiter=separator, quoting=quoting, strict=True)  # type: ignore[arg-type]
        line = skipped + 1
        for row in reader:
            width = len(rows[0]) if rows else len(row)
            if any(row[width:]):
                raise ValueError(
                    f"Line {line} of {path} has {len(row)} cells, but the header has {width}. "
                    f"Put double quotes around a text that holds {separator!r}."
                )
            if 0 < len(row) < width and any(cell.strip() for cell in row):
                raise ValueError(
                    f"Line {line} of {path} has {len(row)} cells, but the header has {width}. Fill "
                    "or remove it, or put double quotes around a text that holds a line break."
                )
            if len(row) > 1 or width == 1:  # in a single column, a blank line is a document
                rows.append((row + [""] * (width - len(row)))[:width])
            several_lines = skipped + reader.line_num > line
            if several_lines and separator == "\t" and any("\t" in c and "\n" in c for c in row):
                swallowing.append(line)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"The row at line {line} of {path} has a stray quote ({error}). Double the quotes "
            "inside quoted cells or, if no cell is quoted, pass quoted=False (--no-quoted)."
        ) from None
    finally:
        csv.field_size_limit(limit)

    if swallowing:
        checks.warn(
            f"Quoted cells at lines {checks.listing(swallowing)} of {path} hold tabs and line "
            "breaks. If those are rows of their own, pass quoted=False (--no-quoted)."
        )
    names = [name.strip() or f"column_{i}" for i, name in enumerate(rows[0])]
    table = pd.DataFrame(rows[1:], columns=range(len(names)), dtype=object)
    for i, name in enumerate(names):
        if not columns_named(text, [name]):
            table[i] = _typed(table[i])
    unused = [i for i, name in enumerate(rows[0]) if not name.strip() and table[i].isna().all()]
    return table.drop(columns=unused).rename(columns=dict(enumerate(names)))


def _find_header(top: list[str], path: Path, text: str, separators: str) -> tuple[int, str]:
    """The first line that names the text column, and the separator with which it does."""
    found = []
    for rank, separator in enumerate(separators):
        reader, start, widths = csv.reader(top, delimiter=separator), 0, set()
        for row in reader:
            if columns_named(text, row):
                # Below a full row of its width, it is data that happens to hold the name.
                if len(row) not in widths:
                    found.append((start, rank))
                break
            if sum(bool(cell.strip()) for cell in row) > max(1, len(row) // 2):
                widths.add(len(row))
            start = reader.line_num
    if found:
        start, rank = min(found)
        if title := [line.strip()[:60] for line in top[:start] if line.strip(separators + " \r\n")]:
            checks.warn(f"Skipped as a title above the header of {path}: {checks.listing(title)}.")
        return start, separators[rank]
    if not (first := next((line.strip() for line in top if line.strip()), "")):
        raise ValueError(f"{path} is empty.")
    remedy = "Name the column of texts with text= (--text)."
    if "\0" in first:
        remedy = "It looks like UTF-16: pass encoding='utf-16-le' or 'utf-16-be' (--encoding)."
    raise ValueError(f"{path} has no column {text!r}; it starts {first[:200]!r}. {remedy}")


def _typed(cells: "Series") -> "Series":
    """Numbers where all cells are numbers. Codes such as 007, and the country NA, stay text."""
    import pandas as pd

    trimmed = cells.astype("string").str.strip()
    if not trimmed.str.match(r"-?0\d|\+\d|-?\d{16,}$").any():
        try:
            numbers = pd.to_numeric(trimmed.mask(trimmed.isin(GAP_MARKS)))
            if numbers.notna().any():
                return numbers if numbers.hasnans else numbers.astype(numbers.dtype.numpy_dtype)
        except ValueError:
            pass
    return cells.mask(cells == "").infer_objects()
