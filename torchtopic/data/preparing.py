"""Build a corpus folder from files of any size, holding only a few pieces of them at a time."""

import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
import torch

from . import checks, corpus_folder, folders
from .files import read_pieces, require_there
from .filters import Filters, Removal
from .pieces import Metadata, Piece
from .sheets import Reading
from .stored_texts import write_texts
from .text import TextSettings
from .tokens import Tokens, match, offsets_of

IN_PARALLEL_FROM = 2**26  # bytes of files, below which starting processes costs more than it gains
SHARED_FROM = 2**26  # bytes of a file, below which one worker reads all of it
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
BY_TOKEN = ("words", "positions")
TOKENS = "tokens.npz"


@dataclass
class _Part:
    """What stays in memory of one piece. `removed` has each setting's words and their tokens."""

    path: Path
    piece: Piece  # without its texts, which lie in `place` with the tokens
    place: Path
    vocabulary: list[str]
    frequencies: np.ndarray
    documents: np.ndarray
    offsets: np.ndarray
    spans: Any
    removed: dict[str, tuple[set[str], int]]
    warnings: list[str]


Job = Callable[[], tuple[list[_Part], list[str]]]  # gives parts, and the warnings from reading


def prepare(
    paths: list[Path], folder: Path, reading: Reading, settings: TextSettings, filters: Filters
) -> None:
    """Each piece is split into words on its own, and renumbered once the vocabulary is known."""
    for path in paths:
        require_there(path)
    sizes = [path.stat().st_size for path in paths]
    workers = torch.get_num_threads() if sum(sizes) >= IN_PARALLEL_FROM else 1
    tally, metadata = _Tally(), Metadata(reading.decimal, reading.dayfirst)
    with folders.writing(folder, corpus_folder.FILES, corpus_folder.MANIFEST) as scratch:
        with TemporaryDirectory(dir=scratch.parent) as held:
            jobs = chain.from_iterable(
                _jobs(path, workers > 1 and size < SHARED_FROM, reading, settings, held)
                for path, size in zip(paths, sizes, strict=True)
            )
            with closing(_results(jobs, workers)) as results:
                for parts, said in results:
                    for message in said:
                        checks.warn(message)
                    for part in parts:
                        metadata.add(part.path, part.piece)
                        tally.add(part)
                        filters.foresee(tally.counts[1])
            table = metadata.table()
            vocabulary, total, removals = tally.chosen(filters)
            texts = (place / corpus_folder.TEXTS for place, *_ in tally.parts)
            write_texts(scratch / corpus_folder.TEXTS, texts)
            _join(_renumbered(tally, vocabulary), total, scratch)
        corpus_folder.describe(scratch, table, vocabulary, settings, removals)


def _jobs(
    path: Path, whole: bool, reading: Reading, settings: TextSettings, held: str
) -> Iterator[Job]:
    """Only one process can read a file, since a line break may lie within a cell."""
    if whole and path.is_file():
        yield partial(_split_file, path, reading, settings, held)
        return
    first = 0
    for piece in read_pieces(path, reading):
        yield partial(_split_piece, path, piece, first, settings, held)
        first += len(piece.texts)


def _results(jobs: Iterable[Job], workers: int) -> Generator[Any, None, None]:
    """In order. joblib's `Parallel` would read on in another thread, however much lay waiting."""
    if workers == 1:
        yield from (job() for job in jobs)
        return
    from joblib.externals.loky import ProcessPoolExecutor

    pool, waiting = ProcessPoolExecutor(workers, env=ONE_THREAD), deque[Any]()
    try:
        for job in jobs:
            waiting.append(pool.submit(job))
            if len(waiting) >= 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for own in waiting:
            own.cancel()
        pool.shutdown()


@contextmanager
def _recorded() -> Iterator[list[str]]:
    """The warnings within, which a worker must hand back for its user to see them."""
    said: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield said
    said += [str(own.message) for own in caught if own.category is UserWarning]


def _split_file(
    path: Path, reading: Reading, settings: TextSettings, held: str
) -> tuple[list[_Part], list[str]]:
    with _recorded() as said:
        parts = [part for job in _jobs(path, False, reading, settings, held) for part in job()[0]]
    return parts, said


def _split_piece(
    path: Path, piece: Piece, first: int, settings: TextSettings, held: str
) -> tuple[list[_Part], list[str]]:
    try:
        with _recorded() as said:
            tokens, removed = settings.sifted(piece.texts)
    except Exception as error:
        error.add_note(f"Here row 0 is row {first:,} of {path}.")
        raise
    place = Path(mkdtemp(dir=held))
    write_texts(place / corpus_folder.TEXTS, [piece.texts])
    np.savez(place / TOKENS, words=tokens.words, positions=np.asarray(tokens.positions))
    words = tokens.vocabulary, tokens.frequencies, tokens.document_frequencies
    rest = replace(piece, texts=[])
    return [_Part(path, rest, place, *words, tokens.offsets, tokens.spans, removed, said)], []


class _Tally:
    """The pieces so far. Each word is spelled once, and a piece keeps its words' numbers."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.counts = np.zeros((2, 0), np.int64)  # each word's tokens and documents
        self.parts: list[tuple[Path, np.ndarray, np.ndarray, np.ndarray]] = []
        self.removed, self.lost = dict[str, set[str]](), Counter[str]()
        self.warned = False

    def add(self, part: _Part) -> None:
        for message in () if self.warned else part.warnings:  # every piece would say the same
            self.warned = True
            checks.warn(f"{part.path}: {message}")
        known = self.numbers
        own = np.array([known.setdefault(word, len(known)) for word in part.vocabulary], np.int32)
        self.counts = np.pad(self.counts, [(0, 0), (0, len(known) - self.counts.shape[1])])
        self.counts[:, own] += [part.frequencies, part.documents]
        self.parts.append((part.place, own, part.offsets, part.spans))
        for setting, (words, tokens) in part.removed.items():
            self.removed.setdefault(setting, set()).update(words)
            self.lost[setting] += tokens

    def chosen(self, filters: Filters) -> tuple[list[str], int, list[Removal]]:
        """The sorted vocabulary, its number of tokens, and what was removed."""
        words = sorted(self.numbers)
        tokens, documents = self.counts[:, [self.numbers[word] for word in words]]
        with_words = sum(np.count_nonzero(np.diff(offsets)) for *_, offsets, _ in self.parts)
        kept, removals = filters.choose(tokens, lambda: documents, int(with_words))
        steps = sorted(self.removed, key=lambda name: name != "stopwords")
        first = [Removal(name, len(self.removed[name]), self.lost[name]) for name in steps]
        return [words[i] for i in np.flatnonzero(kept)], int(tokens[kept].sum()), first + removals


def _renumbered(tally: _Tally, vocabulary: list[str]) -> Iterator[Tokens]:
    numbers = match(list(tally.numbers), vocabulary)
    for place, own, offsets, spans in tally.parts:
        with np.load(place / TOKENS) as saved:
            tokens = Tokens([], saved["words"], offsets, saved["positions"], spans)
        (place / TOKENS).unlink()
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
