"""A corpus on disk: flat .npy arrays that are memory-mapped, two Parquet tables and JSON."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import checks, folders
from .filters import Removal
from .stored_texts import read_texts, write_texts
from .tables import metadata_of
from .text import TextSettings, Tokenizer
from .tokens import Tokens

if TYPE_CHECKING:
    from .corpus import Corpus

MANIFEST, TEXTS, METADATA = "corpus.json", "texts.parquet", "metadata.parquet"
ARRAYS = {"words": np.int32, "offsets": np.int64, "positions": np.int32, "spans": np.int64}
FILES = [MANIFEST, TEXTS, METADATA, *(f"{name}.npy" for name in ARRAYS)]


def save(corpus: "Corpus", folder: Path) -> None:
    with folders.writing(folder, FILES, MANIFEST) as scratch:
        if corpus.texts is not None:
            write_texts(scratch / TEXTS, [corpus.texts])
        for name in ARRAYS:
            if (array := getattr(corpus.tokens, name)) is not None:
                np.save(scratch / f"{name}.npy", array)
        describe(scratch, corpus.metadata, corpus.vocabulary, corpus.text_settings, corpus.removals)


def describe(
    folder: Path, metadata: Any, vocabulary: list[str], settings: TextSettings | None,
    removals: list[Removal],
) -> None:  # fmt: skip
    """Complete a folder that has its arrays and texts."""
    if len(metadata.columns):
        _write_table(metadata, folder / METADATA)
    content = {"vocabulary": vocabulary, "text_settings": settings and settings.to_json()}
    folders.write_manifest(folder, MANIFEST, {**content, "removals": removals})


def _write_table(table: Any, path: Path) -> None:
    import pyarrow as pa

    try:
        table.to_parquet(path)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise ValueError(
            f"The metadata cannot be saved: {error}. Give each column one type of value, for "
            "example with .astype(str)."
        ) from None


def load(folder: Path, tokenizer: Tokenizer | None) -> dict[str, Any]:
    """The arguments of `Corpus`."""
    import pandas as pd

    with folders.reading(folder, MANIFEST) as saved:
        arrays = {
            name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c"))
            for name in ARRAYS
            if f"{name}.npy" in saved["files"]
        }
        tokens = Tokens(checks.word_list("vocabulary", saved["vocabulary"]), **arrays)
        # The kernels index by these arrays unchecked.
        if not (
            all(array.dtype == ARRAYS[name] and array.ndim == 1 for name, array in arrays.items())
            and (tokens.offsets[0], tokens.offsets[-1]) == (0, len(tokens.words))
            and tokens.lengths.min(initial=0) >= 0
            and tokens.words.min(initial=0) >= 0
            and tokens.words.max(initial=-1) < len(tokens.vocabulary)
        ):
            raise ValueError("its arrays and its vocabulary do not agree.")
        texts = None
        if TEXTS in saved["files"]:
            texts = read_texts(folder / TEXTS)
            checks.same_rows(TEXTS, len(texts), len(tokens))
        metadata = pd.read_parquet(folder / METADATA) if METADATA in saved["files"] else None
        settings = saved["text_settings"]
        return {
            "tokens": tokens,
            "metadata": metadata_of(metadata, len(tokens)),
            "texts": texts,
            "text_settings": settings and TextSettings.from_json(settings, tokenizer),
            "removals": [Removal(*removal) for removal in saved["removals"]],
        }
