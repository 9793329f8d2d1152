"""Find a table's columns, and read them as numbers or dates without guessing."""

import math
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np
import torch

from . import checks
from .cells import MONTH
from .tables import GAP_MARKS, columns_named, table_of

if TYPE_CHECKING:
    from pandas import DataFrame, Series

KINDS = ("numbers", "booleans", "dates")
NUMBER, BOOLEAN, DATE, OTHER, MISSING = range(5)
DAY = 86_400e6  # dates are read as microseconds from 1970

_EPOCH, _TICK = datetime(1970, 1, 1), timedelta(microseconds=1)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d.*)?")
_LIKE_A_NUMBER = re.compile(r"[-+\u2212($€£ ]*[.,]?\d[\d.,'\s]*(?:e[-+]?\d+)?[%$€£) ]*", re.I)
_LIKE_A_DATE = re.compile(
    r"(?:\d{1,4}([-/.]) ?\d\d?\1 ?\d{1,4}(?:[T ,].*)?|\d{4}[-/](?:0?[1-9]|1[0-2])|\d\d?[-/]\d{4}"
    rf"|\d{{4}}[- ]?[QW]\d\d?|Q\d[- ]\d{{4}}|\d{{4}}年\d.*|(?:\w+,? )?(?:\d+\w*[-/. ]*)?{MONTH}"
    r"[-/., ]*\d.*)",
    re.I,
)


def as_table(name: str, table: Any) -> "DataFrame":
    """As `table_of`, but a DataFrame is not copied."""
    import pandas as pd

    return table if isinstance(table, pd.DataFrame) else table_of(f"The table for {name}", table)


def used_rows(name: str, used: Any, rows: int) -> np.ndarray:
    """Which of `name`'s rows count, bool (D,). None means all."""
    if used is None:
        return np.ones(rows, bool)
    mask = used.cpu().numpy() if isinstance(used, torch.Tensor) else np.asarray(used)
    if mask.ndim != 1 or (mask.size and mask.dtype != bool):
        raise TypeError(f"used must be True or False for each row; got {checks.describe(used)}.")
    checks.same_rows(name, rows, len(mask))
    return mask.astype(bool)


def find_column(name: str, wanted: str, columns: Sequence[Any], remedy: str = "") -> Any:
    if len(found := columns_named(wanted, columns)) > 1:
        raise ValueError(
            f"{name} needs the column {wanted!r}, but there are several: "
            f"{checks.listing(found)}. Rename them."
        )
    if not found:
        there = f"the columns are {checks.listing(columns)}" if columns else "there are no columns"
        raise ValueError(f"{name} needs the column {wanted!r}, but {there}.{remedy}")
    return found[0]


def find_columns(name: str, wanted: Sequence[str], table: "DataFrame") -> list[Any]:
    """The table's own name for each wanted column."""
    columns = table.columns.tolist()
    exact = set(columns) if table.columns.is_unique else set()
    found = [one if one in exact else find_column(name, one, columns) for one in wanted]
    if len(set(found)) < len(found):
        alike = [one for one, own in zip(wanted, found, strict=True) if found.count(own) > 1]
        raise ValueError(
            f"{name} needs the columns {checks.listing(alike)}, but only one is there."
        )
    return found


def subject(name: str, column: str | None) -> str:
    """How a message starts."""
    return name if column is None else f"The column {column!r} of {name}"


def refuse_gaps(about: str, gaps: np.ndarray) -> None:
    if gaps.any():
        raise ValueError(
            f"{about} has missing or infinite values in rows {checks.listing(gaps.nonzero()[0])}. "
            "Fill them in, or leave those documents out."
        )


def constant(about: str) -> ValueError:
    return ValueError(
        f"{about} is constant over the documents that have tokens. "
        "Leave it out: the intercept is added for you."
    )


def distinct(about: str, values: "Series") -> tuple[np.ndarray, list[Any]]:
    """Each row's place (D,) among the distinct values, or -1; a Categorical keeps its order."""
    import pandas as pd

    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.array.codes, values.dtype.categories.tolist()
    try:
        places, found = values.array.factorize()
    except (TypeError, NotImplementedError):
        raise TypeError(f"{about} must hold one value in each row, not lists or dicts.") from None
    return places, found.tolist()


def zone_of(values: "Series") -> str | None:
    """The named time zone of a column, whose clock makes each day one unit long all year."""
    if values.dtype.kind != "M" or isinstance(values.dtype, np.dtype):
        return None
    zone = getattr(values.dropna().iloc[0], "tzinfo", None)
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def read(about: str, values: "Series", zone: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's kind (D,) and its number, float64 (D,), which is NaN if it has none."""
    import pandas as pd

    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif isinstance(values.dtype, pd.DatetimeTZDtype):
        values = values.dt.tz_convert(ZoneInfo(zone) if zone else UTC).dt.tz_localize(None)

    if values.dtype.kind in "biuf":
        kind = BOOLEAN if values.dtype.kind == "b" else NUMBER
        found = values.to_numpy(np.float64, na_value=np.nan)
    elif isinstance(values.dtype, np.dtype) and values.dtype.kind == "M":
        times = values.to_numpy().astype("datetime64[us]")
        kind, found = DATE, np.where(np.isnat(times), np.nan, times.view(np.int64))
    else:
        places, items = distinct(about, values)
        pairs = np.array([*(_read_one(item, zone) for item in items), (MISSING, np.nan)])
        return pairs[places, 0].astype(np.int8), pairs[places, 1]
    finite = np.isfinite(found)
    return np.where(finite, kind, MISSING), np.where(finite, found, np.nan)


def _read_one(item: Any, zone: str | None) -> tuple[int, float]:
    if isinstance(item, str):
        if not _ISO.fullmatch(text := item.strip()):
            return OTHER if text else MISSING, math.nan
        try:
            item = datetime.fromisoformat(text)
        except ValueError:
            return OTHER, math.nan
    elif isinstance(item, bool | np.bool_):
        return BOOLEAN, float(item)
    elif isinstance(item, numbers.Real | Decimal):
        return (NUMBER, float(item)) if math.isfinite(item) else (MISSING, math.nan)
    elif isinstance(item, np.datetime64):
        item = item.astype("datetime64[us]").item()

    item = getattr(item, "start_time", item)  # of a Period
    if not isinstance(item, date):
        return OTHER, math.nan
    if not isinstance(item, datetime):
        item = datetime(item.year, item.month, item.day)
    elif item.tzinfo is not None:
        item = item.astimezone(ZoneInfo(zone) if zone else UTC).replace(tzinfo=None)
    return DATE, float((item - _EPOCH) // _TICK)


def kind_of(about: str, values: "Series", used: np.ndarray) -> str | None:
    """Which of KINDS all the used rows hold, or None for labels."""
    kinds = read(about, values, None)[0]
    refuse_gaps(about, used & (kinds == MISSING))
    present = np.unique(kinds[used])
    return KINDS[present[0]] if len(present) == 1 and present[0] != OTHER else None


def numbers_of(
    about: str, values: "Series", used: np.ndarray, kind: str, zone: str | None
) -> np.ndarray:
    """A column of a known kind as float64 (D,). An unused row that is unfit gets NaN."""
    kinds, found = read(about, values, zone)
    if (unfit := kinds != KINDS.index(kind)).any():
        if len(rows := np.flatnonzero(used & unfit & (kinds != MISSING))):
            raise ValueError(
                f"{about} held {kind} in the fit, but rows {checks.listing(rows)} hold "
                f"{checks.listing(values.iloc[rows[:10]])}. Convert them to {kind}."
            )
        refuse_gaps(about, used & unfit)
        found[unfit] = np.nan
    return found


def refuse_misread(about: str, column: str, values: "Series", used: np.ndarray) -> None:
    """Refuse labels that are mostly numbers or dates: each value would become a level."""
    places, items = distinct(about, values)
    counts = np.bincount(places[used], minlength=len(items))
    texts = [str(item).strip()[:100] for item in items]
    insist = f"If each value is meant as a level, write C({_written(column)})."

    def mostly(pattern: re.Pattern[str]) -> np.ndarray | None:
        like = np.array([bool(pattern.fullmatch(text)) for text in texts]) & (counts > 0)
        by_rows = like.sum() > 1 and 2 * counts[like].sum() > counts.sum()
        return like if by_rows or 2 * like.sum() > np.count_nonzero(counts) else None

    def shown(odd: np.ndarray) -> str:
        rows = np.flatnonzero(odd if odd.any() else used)
        return f"rows {checks.listing(rows)} hold {checks.listing(values.iloc[rows[:10]])}"

    if mostly(_LIKE_A_DATE) is not None:
        odd = used & (read(about, values, None)[0] != DATE)
        raise ValueError(
            f"{about} looks like dates, but {shown(odd)}. Write dates as 2020-12-31, or read "
            f"the file with dayfirst=True or False (--dayfirst, --no-dayfirst). {insist}"
        )
    if mostly(_LIKE_A_NUMBER) is not None:
        import pandas as pd

        found = pd.to_numeric(np.array(texts, object), errors="coerce")
        odd, spelled = used & pd.isna(found)[places], dict[float, str]()
        for place in () if odd.any() else np.flatnonzero(counts):
            if (twin := spelled.setdefault(found[place], texts[place])) != texts[place]:
                raise ValueError(
                    f"{about} looks like numbers but is text, in which {twin!r} and "
                    f"{texts[place]!r} differ. If they are one number, write it in one way. "
                    + insist
                )
        raise ValueError(
            f"{about} looks like numbers but is text: {shown(odd)}. Write plain numbers with a "
            f"decimal point, or read the file with decimal=',' or '.' (--decimal). {insist}"
        )
    strange = [not isinstance(item, str | bool | np.bool_ | numbers.Real) for item in items]
    if (odd := used & np.array(strange)[places]).any():
        raise ValueError(
            f"{about} must hold numbers, dates or text, but {shown(odd)}. Convert them. {insist}"
        )
    refuse_doubtful(about, column, values, used)


def refuse_doubtful(about: str, column: str, values: "Series", used: np.ndarray) -> None:
    """Refuse labels that may be marks for a gap, or one label spelled in two ways."""
    places, items = distinct(about, values)
    present = [items[place] for place in np.unique(places[used]) if place >= 0]
    labels = [item for item in present if isinstance(item, str) and item.strip()]
    spellings = Counter(map(_bare, labels))
    insist = f"If each is meant as a level, write C({_written(column)})."
    if marks := [label for label in labels if label.strip() in GAP_MARKS]:
        rows = np.flatnonzero(used & values.isin(marks).to_numpy())
        raise ValueError(
            f"{about} has {checks.listing(marks)}, which may mean a missing value, in rows "
            f"{checks.listing(rows)}. Fill them in, or leave those rows out. {insist}"
        )
    if alike := [label for label in labels if spellings[_bare(label)] > 1]:
        raise ValueError(
            f"{about} has levels that differ only in case, spaces or form: "
            f"{checks.listing(sorted(alike))}. Spell them alike. {insist}"
        )


def _bare(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def _written(column: str) -> str:
    return column if column.replace(".", "_").isidentifier() else f"`{column}`"


def column_of(name: str, given: Any, table: Any, num_docs: int) -> Any:
    """A Series, from a column's name or from one value for each document."""
    import pandas as pd

    if not isinstance(given, str):
        if getattr(given, "ndim", 1) > 1:
            raise TypeError(f"{name} must have one value a document; got {checks.describe(given)}.")
        checks.same_rows(name, len(values := values_of(name, given)), num_docs)
        return given.reset_index(drop=True) if isinstance(given, pd.Series) else pd.Series(values)
    if table is None:
        raise ValueError(f"{name}={given!r} names a column, but there is no table. Pass data=.")
    return table[find_column(name, given, table.columns.tolist())]


def values_of(name: str, given: Any) -> list[Any]:
    """A sequence's items; NumPy's dates stay dates."""
    dates = isinstance(given, np.ndarray) and given.dtype.kind == "M"
    return checks.sequence(name, given.astype("datetime64[us]") if dates else given, "values")
