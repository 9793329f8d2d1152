"""Tables of metadata, taken by position."""

import html
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import checks

if TYPE_CHECKING:
    from pandas import DataFrame

GAP_MARKS = ["", "NA", "N/A", "NaN", "nan", "NULL", "null", "#N/A"]  # as files write a gap


def table_of(name: str, table: Any) -> "DataFrame":
    """A copy of a table or of a dict of columns, with rows numbered from 0."""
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
        table = _through_arrow(name, table)
    if twice := [column for column, times in Counter(table.columns).items() if times > 1]:
        raise ValueError(f"{name} has several columns named {checks.listing(twice)}. Rename them.")
    return table.reset_index(drop=True).copy()


def _through_arrow(name: str, table: Any) -> "DataFrame":
    import pandas as pd
    import pyarrow as pa

    features = getattr(table, "features", {})  # of a Hugging Face data set
    own = table.with_format("arrow")[:] if features and hasattr(table, "__len__") else table
    if not (hasattr(own, "__arrow_c_stream__") and len(getattr(own, "shape", ())) == 2):
        raise TypeError(
            f"{name} must be a DataFrame (pandas or Polars), an Arrow or Hugging Face table, or a "
            f"dict of columns; got {checks.describe(table)}."
        )
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}  # beside gaps too
    found = pa.table(own).to_pandas(types_mapper=exact.get, ignore_metadata=True)
    for column, feature in features.items():
        if hasattr(feature, "int2str"):  # a class's number is no quantity
            found[column] = pd.Categorical.from_codes(found[column].fillna(-1), feature.names)
    return found


def metadata_of(metadata: Any, num_docs: int) -> "DataFrame":
    import pandas as pd

    if metadata is None:
        return pd.DataFrame(index=range(num_docs))
    table = table_of("metadata", metadata)
    checks.same_rows("metadata", len(table), num_docs)
    return table


def same_order(texts: Any, metadata: Any) -> None:
    """Refuse a Series of texts beside its own table in another order."""
    import pandas as pd

    both = isinstance(texts, pd.Series) and isinstance(metadata, pd.DataFrame)
    if both and texts.name in metadata and reordered(texts.to_frame(), metadata[[texts.name]]):
        raise ValueError(
            f"metadata has the texts, in {texts.name!r}, in another order, but rows are matched "
            "by position. Use Corpus.from_dataframe on that table."
        )


def reordered(table: Any, other: Any) -> bool:
    """Whether they have the same rows in different orders."""
    if table.reset_index(drop=True).equals(other.reset_index(drop=True)):
        return False
    own, theirs = row_hashes(table), row_hashes(other)
    return not np.array_equal(own, theirs) and np.array_equal(np.sort(own), np.sort(theirs))


def columns_named(wanted: Any, columns: Sequence[Any]) -> list[Any]:
    """The column of that name, or else those that differ in case, spaces and _ alone."""
    exact = [column for column in columns if column == wanted]
    return exact or [column for column in columns if _plain(column) == _plain(wanted)]


def _plain(name: Any) -> list[str]:
    return str(name).casefold().replace("_", " ").split()


def text_column(wanted: Any, columns: Sequence[Any]) -> Any:
    if not isinstance(wanted, str | int):
        raise TypeError(f"text must be the name of one column; got {checks.describe(wanted)}.")
    if len(found := columns_named(wanted, columns)) != 1:
        raise ValueError(
            f"text={wanted!r} must name one column, but the columns are {checks.listing(columns)}."
        )
    return found[0]


def notebook_html(heading: str, table: "DataFrame") -> str:
    """Users' words are escaped, and hidden from MathJax, for which $ starts a formula."""
    top = f"<pre>{html.escape(heading)}</pre>"
    cells = table.to_html(index=False, max_rows=60, float_format="{:.4g}".format)
    return f'<div class="tex2jax_ignore mathjax_ignore">{top}{cells}</div>'


def row_hashes(table: Any) -> np.ndarray:
    from pandas.util import hash_pandas_object

    lists = dict.fromkeys(table.columns[table.dtypes == np.dtype(object)], str)
    return hash_pandas_object(table.astype(lists), index=False).to_numpy()
