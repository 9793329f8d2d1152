"""Tables of metadata, taken by position."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import checks

if TYPE_CHECKING:
    from pandas import DataFrame

GAP_MARKS = ["", "NA", "N/A", "NaN", "nan", "NULL", "null", "#N/A"]  # as files write a gap


def table_of(name: str, table: Any) -> "DataFrame":
    """A copy of a DataFrame or of a dict of columns, with rows numbered from 0."""
    import pandas as pd

    if isinstance(table, Mapping):
        columns = {
            key: column.reset_index(drop=True)
            if isinstance(column, pd.Series)
            else checks.sequence(f"{name}[{key!r}]", column, "values")
            for key, column in table.items()
        }
        if len({len(column) for column in columns.values()}) > 1:
            sizes = ", ".join(f"{key!r} has {len(column):,}" for key, column in columns.items())
            raise ValueError(f"The columns of {name} must have the same number of rows: {sizes}.")
        table = pd.DataFrame(columns)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(
            f"{name} must be a pandas DataFrame or a dict of columns; got {checks.describe(table)}."
        )
    if twice := [column for column, times in Counter(table.columns).items() if times > 1]:
        raise ValueError(f"{name} has several columns named {checks.listing(twice)}. Rename them.")
    return table.reset_index(drop=True).copy()


def metadata_of(metadata: Any, num_docs: int) -> "DataFrame":
    import pandas as pd

    if metadata is None:
        return pd.DataFrame(index=range(num_docs))
    table = table_of("metadata", metadata)
    checks.same_rows("metadata", len(table), num_docs)
    return table


def columns_named(wanted: Any, columns: Sequence[Any]) -> list[Any]:
    """The column of that name or, failing it, those that differ in case or outer spaces alone."""
    plain = str(wanted).strip().casefold()
    exact = [column for column in columns if column == wanted]
    return exact or [column for column in columns if str(column).strip().casefold() == plain]


def text_column(wanted: Any, columns: Sequence[Any]) -> Any:
    if not isinstance(wanted, str | int):
        raise TypeError(f"text must be the name of one column; got {checks.describe(wanted)}.")
    if len(found := columns_named(wanted, columns)) != 1:
        raise ValueError(
            f"text={wanted!r} must name one column, but the columns are {checks.listing(columns)}."
        )
    return found[0]
