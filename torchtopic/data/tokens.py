"""Documents as flat arrays of word numbers."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress, count, pairwise, repeat
from operator import is_not, ne
from typing import TYPE_CHECKING, Any

import numpy as np

from . import checks
from .room import CPU, Home

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

AT_ONCE = 2**22  # tokens, where a whole corpus's temporaries would be too large


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Lengths (D,) -> int64 (D + 1,)."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def runs(offsets: np.ndarray, size: int, within: slice = slice(None)) -> Iterator[slice]:
    """Runs of whole documents that start within the same `size` tokens of the corpus."""
    first, stop, _ = within.indices(len(offsets) - 1)
    cuts = np.flatnonzero(np.diff(offsets[first:stop] // size)) + 1 + first
    return (slice(*ends) for ends in pairwise([first, *cuts.tolist(), stop]))


def totals(words: np.ndarray, width: int, amounts: np.ndarray | None = None) -> np.ndarray:
    """How often each of `width` words occurs, or the sum of its whole `amounts`: int64."""
    found = np.zeros(width, np.int64)
    for start in range(0, len(words), AT_ONCE):  # bincount copies its input to 64 bits
        part = slice(start, start + AT_ONCE)
        found += np.bincount(words[part], None if amounts is None else amounts[part], width).astype(
            int
        )
    return found


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """start, start + 1, ... for each pair, end to end: int64 (sum of lengths,)."""
    offsets = offsets_of(lengths)
    places = np.repeat(starts - offsets[:-1], lengths)
    places += np.arange(len(places))
    return places


@dataclass(frozen=True, eq=False)
class Tokens:
    """The words of D documents. No method adds, drops or moves a row unless it is asked to.

    Attributes
    ----------
    words : int32 (N,)
        Numbers into `vocabulary`.
    offsets : int64 (D + 1,)
        Document d is words[offsets[d] : offsets[d + 1]].
    positions : int32 (N,), or None where the order is unknown
        Each token's place in its document before filtering, so removed words leave gaps.
        An n-gram stands at its first word.
    spans : int64 (D,), or None likewise
        Each document's number of places.
    """

    vocabulary: list[str]
    words: np.ndarray
    offsets: np.ndarray
    positions: np.ndarray | None = None
    spans: np.ndarray | None = None

    @classmethod
    def in_order(cls, vocabulary: list[str], words: np.ndarray, lengths: np.ndarray) -> "Tokens":
        """Documents from which nothing has been removed yet."""
        positions = ranges(np.zeros_like(lengths), lengths).astype(np.int32)
        return cls(vocabulary, words, offsets_of(lengths), positions, lengths)

    @classmethod
    def from_lists(cls, name: str, documents: list[Any]) -> "Tokens":
        """From lists of strings, left exactly as they are. A missing document is an empty one."""
        lists = [d if type(d) is list else _as_list(d) for d in documents]
        if None in lists:
            rows = [row for row, tokens in enumerate(lists) if tokens is None]
            raise TypeError(
                f"{name} must give a list of words for each document, but rows "
                f"{checks.listing(rows)} do not: the first is "
                f"{checks.describe(documents[rows[0]])}. Raw text goes to Corpus.from_texts."
            )
        numbers: dict[Any, int] = defaultdict(count().__next__)
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        try:
            numbered = map(numbers.__getitem__, chain.from_iterable(lists))
            words = np.fromiter(numbered, np.int32, lengths.sum())
        except TypeError:  # one cannot be hashed
            numbers[None] = 0
        kinds = set(map(type, numbers))
        if not all(issubclass(kind, str) for kind in kinds):
            rows = [row for row, d in enumerate(lists) if not all(isinstance(w, str) for w in d)]
            raise TypeError(
                f"{name} must give words as strings, but rows {checks.listing(rows)} hold other "
                "things. Counts go to Corpus.from_counts."
            )
        return cls.in_order(list(numbers if kinds == {str} else map(str, numbers)), words, lengths)

    @classmethod
    def from_counts(cls, counts: "csr_matrix", vocabulary: list[str]) -> "Tokens":
        offsets = offsets_of(np.asarray(counts.sum(1)).ravel())
        return cls(vocabulary, np.repeat(counts.indices.astype(np.int32), counts.data), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Each word's number of tokens, int64 (V,)."""
        return totals(self.words, len(self.vocabulary))

    @property
    def document_frequencies(self) -> np.ndarray:
        """Each word's number of documents, int64 (V,)."""
        return totals(self.counts.indices, len(self.vocabulary))

    def summed(self, values: np.ndarray) -> np.ndarray:
        """Each document's sum of its tokens' whole `values` (V,): int64 (D,)."""
        found = np.empty(len(self), np.int64)
        for rows in runs(self.offsets, AT_ONCE):
            ends = self.offsets[rows.start : rows.stop + 1]
            running = offsets_of(values[self.words[ends[0] : ends[-1]]])
            found[rows] = np.diff(running[ends - ends[0]])
        return found

    @cached_property
    def counts(self) -> "csr_matrix":
        """Documents by words, int32 (D, V)."""
        from scipy.sparse import csr_matrix

        width, end = len(self.vocabulary), 0
        home = Home.of("The matrix of counts", 8 * len(self.words), CPU, "Use fewer documents.")
        words, amounts = (home.array(len(self.words), np.int32) for _ in range(2))
        sizes = np.empty(len(self), np.int64)
        for rows in runs(self.offsets, max(AT_ONCE, 4 * width)):
            offsets = self.offsets[rows.start : rows.stop + 1]
            own = self.words[offsets[0] : offsets[-1]]
            parts = np.ones(len(own), np.int32), own, offsets - offsets[0]
            by_word = csr_matrix(parts, (len(offsets) - 1, width)).tocsc()  # sorts in O(N)
            by_word.sum_duplicates()
            part = by_word.tocsr()
            entries = slice(end, end := end + part.nnz)
            words[entries], amounts[entries], sizes[rows] = (
                part.indices,
                part.data,
                np.diff(part.indptr),
            )
        return csr_matrix((amounts[:end], words[:end], offsets_of(sizes)), (len(self), width))

    @cached_property
    def checksum(self) -> int:
        """By which a saved model knows its own documents again."""
        words, offsets = (
            np.ascontiguousarray(*pair) for pair in [(self.words, "<i4"), (self.offsets, "<i8")]
        )
        return zlib.crc32(words.data, zlib.crc32(offsets.data))

    def take(self, rows: np.ndarray) -> "Tokens":
        """These documents, over the same vocabulary."""
        lengths = self.lengths[rows]
        places = ranges(self.offsets[rows], lengths)
        return Tokens(
            self.vocabulary,
            self.words[places],
            offsets_of(lengths),
            None if self.positions is None else self.positions[places],
            None if self.spans is None else self.spans[rows],
        )

    def onto(self, vocabulary: list[str], names: Sequence[str | None] | None = None) -> "Tokens":
        """Match each word, or its new name, to `vocabulary`; tokens that have no match go."""
        names = self.vocabulary if names is None else names
        if names == vocabulary:
            same = self.vocabulary == vocabulary  # then what is cached stays so
            return self if same else replace(self, vocabulary=vocabulary)
        return self.renumbered(vocabulary, match(names, vocabulary))

    def renumbered(self, vocabulary: list[str], numbers: np.ndarray) -> "Tokens":
        """Each word gets its one of `numbers` (V,), in `vocabulary`; -1 removes it."""
        words = numbers.take(self.words)
        kept = np.flatnonzero(words >= 0)
        if len(kept) == len(words):
            return replace(self, vocabulary=vocabulary, words=words)
        positions = None if self.positions is None else self.positions.take(kept)
        offsets = np.searchsorted(kept, self.offsets).astype(np.int64)
        return Tokens(vocabulary, words.take(kept), offsets, positions, self.spans)

    def renamed(self, names: Sequence[str | None]) -> "Tokens":
        """Rename each word, in a sorted vocabulary. Equal names merge; None removes the word."""
        given: Any = names
        order = sorted(compress(count(), map(is_not, names, repeat(None))), key=given.__getitem__)
        ordered = [given[word] for word in order]
        new = np.fromiter(map(ne, ordered, [None, *ordered]), bool, len(ordered))
        numbers = np.full(len(names), -1, np.int32)
        numbers[order] = new.cumsum() - 1
        return self.renumbered(list(compress(ordered, new.tolist())), numbers)


def match(words: Sequence[str | None], vocabulary: Sequence[str]) -> np.ndarray:
    """Each word's number in `vocabulary`, or -1: int32."""
    numbers: dict[str | None, int] = dict(zip(vocabulary, count()))
    return np.fromiter(map(numbers.get, words, repeat(-1)), np.int32, len(words))


def _as_list(document: Any) -> Any:
    if checks.is_sequence(document):
        return list(document)
    return [] if checks.is_missing(document) else None
