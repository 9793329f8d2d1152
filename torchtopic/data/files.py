"""Read a file, or a folder of text files, as a table."""

import codecs
import gzip
import json
import re
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import error as BadCompression

from . import checks
from .cells import dated
from .sheets import Reading, read_delimited, read_workbook
from .tables import columns_named

if TYPE_CHECKING:
    from pandas import DataFrame, Series

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}  # where the header shows none
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "ascii"]
ENCODINGS += [f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949)] + ["gb18030"]  # Windows'
TEXT_FILES = (".txt", ".md")


def read_table(path: Path, reading: Reading) -> "DataFrame":
    """A row for each document. A folder gives the columns `file` and `text`."""
    import pandas as pd

    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {str(path)!r}.")
    if path.is_dir():
        return _read_folder(path, reading.text, reading.encoding)
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind in SEPARATORS:
        return read_delimited(_decoded(path, reading.encoding), path, reading, SEPARATORS[kind])
    if kind in WORKBOOKS:
        return read_workbook(path, reading)
    if kind in (".jsonl", ".ndjson"):
        lines = re.split(r"\r\n?|\n", _decoded(path, reading.encoding))
        if not (
            records := [_record(line, n, path) for n, line in enumerate(lines, 1) if line.strip()]
        ):
            raise ValueError(f"{path} is empty.")
        keys = dict.fromkeys(chain.from_iterable(records))
        return pd.DataFrame(
            {key: _json_column(key, [r.get(key) for r in records], reading) for key in keys}
        )
    if kind == ".parquet":
        try:
            table = pd.read_parquet(path, dtype_backend="numpy_nullable")  # or long ids are rounded
        except (ValueError, OSError) as error:
            raise ValueError(f"{path} is not a whole Parquet file: {error}") from None
        return table.reset_index([n for n in table.index.names if n not in (None, *table.columns)])
    raise ValueError(
        f"The kind of {path.name!r} is not known from its ending. Give a .csv, .tsv, .xlsx, .jsonl "
        "or .parquet file, or a folder of .txt files."
    )


def _decoded(path: Path, encoding: str | None) -> str:
    import chardet

    try:
        raw = (
            gzip.decompress(path.read_bytes())
            if path.suffix.lower() == ".gz"
            else path.read_bytes()
        )
    except (EOFError, gzip.BadGzipFile, BadCompression) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None
    name = (
        encoding
        or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=ENCODINGS)["encoding"]
    )
    try:
        content = raw.decode(name or "utf-8").removeprefix("\ufeff")
    except UnicodeError:
        raise ValueError(
            f"{path} is not {name or 'Unicode'} text. Name its encoding: Excel on Windows saves "
            "encoding='cp1252' in Western Europe and the Americas (--encoding)."
        ) from None
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not an encoding that Python knows.") from None
    guessed = not encoding and not codecs.lookup(name or "utf-8").name.startswith("utf")
    if guessed and not content.isascii() and (odd := re.search(r"[^\x00-\x7f]", content)):
        word = re.findall(
            r"\w{0,12}[^\x00-\x7f]\w{0,12}", content[max(0, odd.start() - 12) : odd.end() + 12]
        )
        checks.warn(
            f"{path} does not say its encoding, and is read as {name}, which gives {word[0]!r}. "
            "If that is wrong, pass encoding= (--encoding)."
        )
    return content


def _read_folder(folder: Path, text: str, encoding: str | None) -> "DataFrame":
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
    texts = [_decoded(folder / name, encoding) for name in names]
    return pd.DataFrame({"file": names, text: texts})


def _record(line: str, number: int, path: Path) -> dict[str, Any]:
    try:
        if isinstance(record := json.loads(line), dict):
            return record
        cause = "it is another kind of value"
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", str(error))
    raise ValueError(f"Line {number} of {path} must be one JSON object: {cause}.")


def _json_column(name: str, values: list[Any], reading: Reading) -> "Series":
    """Whole numbers stay exact beside gaps, and no text becomes a number."""
    import pandas as pd

    given = [value for value in values if value is not None]
    kinds = set(map(type, given))
    if kinds == {str} and not columns_named(reading.text, [name]):
        return dated(name, pd.Series(values, dtype=object), reading.dayfirst)
    whole = kinds == {int} and max(map(abs, given)) < 2**63
    kind = "Int64" if whole else float if kinds in ({float}, {int, float}) else object
    return pd.Series(values, dtype=kind)
