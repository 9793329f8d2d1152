"""A corpus's texts in a Parquet file: as bytes, since its strings refuse half an emoji."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from .tokens import offsets_of

GROUP = 2048  # texts that are read together
MOST_HELD = 2**28  # bytes; more are left on disk


def write_texts(path: Path, parts: Iterable[Sequence[str] | Path]) -> None:
    """From lists of texts, or files that this wrote."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([("text", pa.large_binary())])
    with pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False) as writer:
        for part in parts:
            if isinstance(part, Path):
                writer.write_table(pq.read_table(part), GROUP)
                part.unlink()
                continue
            for first in range(0, len(part), GROUP):
                own = [
                    text.encode("utf-8", "surrogatepass") for text in part[first : first + GROUP]
                ]
                writer.write_table(pa.table([own], schema=schema))


def read_texts(path: Path) -> Sequence[str]:
    stored = StoredTexts(path)
    return stored if stored.size > MOST_HELD else list(stored)


class StoredTexts(Sequence[str]):
    """Texts that are read when they are asked for."""

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet as pq

        self.path, self.file = path.resolve(), pq.ParquetFile(path)
        groups = [self.file.metadata.row_group(i) for i in range(self.file.num_row_groups)]
        self.starts = offsets_of(np.array([group.num_rows for group in groups], np.int64))
        self.size, self.last = sum(group.total_byte_size for group in groups), (-1, list[str]())

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, index: Any) -> Any:
        if isinstance(row := range(len(self))[index], range):
            return [self[own] for own in row]
        group = int(np.searchsorted(self.starts, row, "right")) - 1
        if (last := self.last)[0] != group:
            self.last = last = group, self._group(group)
        return last[1][row - self.starts[group]]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(self._group, range(len(self.starts) - 1)))

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return StoredTexts, (self.path,)

    def _group(self, group: int) -> list[str]:
        encoded = self.file.read_row_group(group, ["text"])["text"].to_pylist()
        return [text.decode("utf-8", "surrogatepass") for text in encoded]
