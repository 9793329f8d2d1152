"""Build a corpus folder from many files, holding only a few of them at a time."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from . import checks, corpus_folder, folders
from .files import read_table
from .filters import Filters, Removal
from .sheets import Reading
from .stored_texts import write_texts
from .tables import text_column
from .text import TextSettings, text_list
from .tokens import Tokens, match, offsets_of

if TYPE_CHECKING:
    from pandas import DataFrame

IN_PARALLEL_FROM = 2**26  # bytes of files, below which starting processes costs more than it gains
BY_TOKEN = ("words", "positions")


@dataclass
class _Part:
    """What stays in memory of one file. `removed` has each setting's words and their tokens."""

    vocabulary: list[str]
    frequencies: np.ndarray
    documents: np.ndarray
    offsets: np.ndarray
    spans: Any
    metadata: "DataFrame"
    removed: dict[str, tuple[set[str], int]]
    warnings: list[str]


def prepare(
    paths: list[Path], folder: Path, reading: Reading, settings: TextSettings, filters: Filters
) -> None:
    """Each file is split into words on its own, and renumbered once the vocabulary is known."""
    import pandas as pd
    from joblib import Parallel, delayed

    size = sum(path.stat().st_size for path in paths)
    workers = min(len(paths), torch.get_num_threads()) if size >= IN_PARALLEL_FROM else 1
    with folders.writing(folder, corpus_folder.FILES, corpus_folder.MANIFEST) as scratch:
        with TemporaryDirectory(dir=scratch.parent) as held:
            places = [Path(held, str(number)) for number in range(len(paths))]
            jobs = (
                delayed(_split)(*pair, reading, settings)
                for pair in zip(paths, places, strict=True)
            )
            tally = _Tally()
            for path, part in zip(
                paths, Parallel(workers, return_as="generator")(jobs), strict=True
            ):
                tally.add(path, part)
            vocabulary, total, removals = tally.chosen(filters)
            write_texts(scratch / corpus_folder.TEXTS, (p.with_suffix(".parquet") for p in places))
            _join(_renumbered(tally, places, vocabulary), total, scratch)
        metadata = pd.concat(tally.tables, ignore_index=True)
        corpus_folder.describe(scratch, metadata, vocabulary, settings, removals)


def _split(path: Path, place: Path, reading: Reading, settings: TextSettings) -> _Part:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        table = read_table(path, reading)
        column = text_column(reading.text, list(table.columns))
        texts = text_list(f"The column {column!r} of {path}", table.pop(column))
        tokens, removed = settings.sifted(texts)
    write_texts(place.with_suffix(".parquet"), [texts])
    np.savez(place, words=tokens.words, positions=np.asarray(tokens.positions))
    said = [str(own.message) for own in caught if own.category is UserWarning]
    counts = tokens.frequencies, tokens.document_frequencies
    return _Part(tokens.vocabulary, *counts, tokens.offsets, tokens.spans, table, removed, said)


class _Tally:
    """The files so far. Each word is spelled once, and a file keeps its words' numbers."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.counts = np.zeros((2, 0), np.int64)  # each word's tokens and documents
        self.files: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self.tables: list[DataFrame] = []
        self.removed, self.lost = dict[str, set[str]](), Counter[str]()

    def add(self, path: Path, part: _Part) -> None:
        for message in part.warnings:
            checks.warn(message if str(path) in message else f"{path}: {message}")
        if self.tables and (odd := set(part.metadata) ^ set(self.tables[0])):
            raise ValueError(
                f"{path} and the first file differ in the columns {checks.listing(sorted(odd))}. "
                "Give all files the same header."
            )
        known = self.numbers
        own = np.array([known.setdefault(word, len(known)) for word in part.vocabulary], np.int32)
        self.counts = np.pad(self.counts, [(0, 0), (0, len(known) - self.counts.shape[1])])
        self.counts[:, own] += [part.frequencies, part.documents]
        self.files.append((own, part.offsets, part.spans))
        self.tables.append(part.metadata)
        for setting, (words, tokens) in part.removed.items():
            self.removed.setdefault(setting, set()).update(words)
            self.lost[setting] += tokens

    def chosen(self, filters: Filters) -> tuple[list[str], int, list[Removal]]:
        """The sorted vocabulary, its number of tokens, and what was removed."""
        words = sorted(self.numbers)
        tokens, documents = self.counts[:, [self.numbers[word] for word in words]]
        with_words = sum(np.count_nonzero(np.diff(offsets)) for _, offsets, _ in self.files)
        kept, removals = filters.choose(tokens, lambda: documents, int(with_words))
        first = [Removal(name, len(own), self.lost[name]) for name, own in self.removed.items()]
        return [words[i] for i in np.flatnonzero(kept)], int(tokens[kept].sum()), first + removals


def _renumbered(tally: _Tally, places: list[Path], vocabulary: list[str]) -> Iterator[Tokens]:
    numbers = match(list(tally.numbers), vocabulary)
    for place, (own, offsets, spans) in zip(places, tally.files, strict=True):
        with np.load(place.with_suffix(".npz")) as saved:
            tokens = Tokens([], saved["words"], offsets, saved["positions"], spans)
        place.with_suffix(".npz").unlink()
        yield tokens.renumbered(vocabulary, numbers[own])


def _join(parts: Iterator[Tokens], total: int, folder: Path) -> None:
    """By plain writes, since a full disk under a memory map would kill the process."""
    lengths, spans = [], []
    with ExitStack() as stack:
        files = {n: stack.enter_context((folder / f"{n}.npy").open("wb")) for n in BY_TOKEN}
        header = {"descr": np.dtype(np.int32).str, "fortran_order": False, "shape": (total,)}
        for file in files.values():
            np.lib.format.write_array_header_1_0(file, header)
        for tokens in parts:
            for name, file in files.items():
                file.write(np.ascontiguousarray(getattr(tokens, name), np.int32).data)
            lengths.append(tokens.lengths)
            spans.append(np.asarray(tokens.spans, np.int64))
    np.save(folder / "offsets.npy", offsets_of(np.concatenate(lengths)))
    np.save(folder / "spans.npy", np.concatenate(spans))
