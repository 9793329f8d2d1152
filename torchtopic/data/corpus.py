"""The corpus: documents as numbers, with their texts and metadata, row for row."""

from collections import Counter
from collections.abc import Iterable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from . import checks, corpus_folder, folders, preparing
from .batches import Documents
from .counts import bags_of_words, count_matrix
from .design import Design
from .files import read_whole
from .filters import Filters, Removal
from .sheets import Reading
from .tables import metadata_of, notebook_html, same_order, table_of, text_column
from .text import TextSettings, Tokenizer, text_list
from .tokens import Tokens

if TYPE_CHECKING:
    from pandas import DataFrame
    from scipy.sparse import csr_matrix


class Corpus:
    """Documents ready for a model. Make one with a `from_` method or with `load`.

    Row i in is row i out: a document left with no tokens stays, and is flagged in `empty`.

    Attributes
    ----------
    metadata : DataFrame
        A row for each document.
    texts : list of str, or None if tokens or counts were supplied
        A loaded corpus with over 256 MiB of them has a sequence that reads them from its folder.
    tokens : Tokens
        The flat arrays: word numbers, offsets and positions.
    text_settings : TextSettings or None
        How `texts` became tokens.
    removals : list of Removal
        What each filter took out.

    Examples
    --------
    >>> corpus = Corpus.from_texts(["The rain, the fog", None, "Rain and snow"])
    >>> corpus.vocabulary, corpus.empty.tolist()
    (['fog', 'rain', 'snow'], [False, True, False])
    """

    def __init__(
        self,
        tokens: Tokens,
        metadata: "DataFrame | None" = None,
        texts: Sequence[str] | None = None,
        text_settings: TextSettings | None = None,
        removals: Sequence[Removal] = (),
    ) -> None:
        if not isinstance(tokens, Tokens):
            raise TypeError(
                "Make a Corpus with Corpus.from_dataframe, from_file, from_texts, from_documents "
                "or from_counts."
            )
        self.tokens, self.texts, self.text_settings = tokens, texts, text_settings
        self.metadata, self.removals = metadata, list(removals)

    @staticmethod
    def from_texts(
        texts: Iterable[str | None],
        metadata: Any = None,
        *,
        stopwords: str | Iterable[str] | None = "english",
        lowercase: bool = True,
        stem: str | None = None,
        ngrams: int = 1,
        tokenizer: Tokenizer | None = None,
        min_length: int = 1,
        min_df: float = 1,
        max_df: float = 1.0,
        max_words: int | None = None,
    ) -> "Corpus":
        """From raw texts. A word is a run of letters, marks and digits in any script, after NFC.

        Parameters
        ----------
        metadata : DataFrame or dict of columns, optional
        stopwords : a language, a list of words, or None
        stem : a language, optional
        ngrams : int
            Also count runs of up to this many adjacent words, such as "united states".
        tokenizer : function from a text to its words, optional
            It replaces the splitting alone; the other settings still apply.
        min_length : int
            The fewest characters in a word, before stemming.
        min_df, max_df : int or float
            The fewest and most documents a word may be in: a number, or as a float a share.
        max_words : int, optional
            Keep this many of the most frequent words.
        """
        listed = text_list("texts", texts)
        same_order(texts, metadata)
        metadata, filters = metadata_of(metadata, len(listed)), Filters(min_df, max_df, max_words)
        settings = TextSettings.from_options(
            stopwords, lowercase, stem, ngrams, tokenizer, min_length
        )
        tokens, by_word = settings.tokenize(listed)
        tokens, by_frequency = filters.apply(tokens)
        return Corpus(tokens, metadata, listed, settings, by_word + by_frequency)

    @staticmethod
    def from_dataframe(table: Any, text: str = "text", **options: Any) -> "Corpus":
        """From the column `text` of a pandas, Polars, Arrow or Hugging Face table.

        The other columns become `metadata`. Options are `from_texts`'s.
        """
        table = table_of("table", table)
        column = text_column(text, list(table.columns))
        texts = text_list(f"The column {column!r}", table[column])
        return Corpus.from_texts(texts, table.drop(columns=column), **options)

    @staticmethod
    def from_file(
        path: str | PathLike[str],
        text: str = "text",
        *,
        encoding: str | None = None,
        separator: str | None = None,
        quoted: bool = True,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        sheet: str | None = None,
        **options: Any,
    ) -> "Corpus":
        """From CSV, TSV, JSON Lines (each may be gzipped), Excel, Parquet or a folder of texts.

        Where a file can be read in two ways, a message names the option that settles it. Other
        options are `from_texts`'s.

        Parameters
        ----------
        encoding, separator : str, optional
        quoted : bool
            False reads the quotes in a CSV or TSV file as ordinary characters.
        decimal : "." or ",", optional
        dayfirst : bool, optional
            Whether 01/02/2024 is in February.
        sheet : str, optional
        """
        reading = Reading(text, encoding, separator, quoted, decimal, dayfirst, sheet)
        return Corpus.from_texts(*read_whole(folders.path_of(path), reading), **options)

    @staticmethod
    def prepare(
        paths: Iterable[str | PathLike[str]] | str | PathLike[str],
        folder: str | PathLike[str],
        text: str = "text",
        *,
        encoding: str | None = None,
        separator: str | None = None,
        quoted: bool = True,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        sheet: str | None = None,
        stopwords: str | Iterable[str] | None = "english",
        lowercase: bool = True,
        stem: str | None = None,
        ngrams: int = 1,
        tokenizer: Tokenizer | None = None,
        min_length: int = 1,
        min_df: float = 1,
        max_df: float = 1.0,
        max_words: int | None = None,
    ) -> "Corpus":
        """From a large file, or many with the same columns, into a `folder` that `load` opens.

        Only the metadata, the vocabulary and a few runs of rows are in memory at a time, though a
        workbook is read whole. Options are `from_file`'s.
        """
        given = paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
        if not (listed := [folders.path_of(own) for own in given]):
            raise ValueError("paths is empty. Name at least one file.")
        preparing.prepare(
            listed,
            folders.path_of(folder),
            Reading(text, encoding, separator, quoted, decimal, dayfirst, sheet),
            TextSettings.from_options(stopwords, lowercase, stem, ngrams, tokenizer, min_length),
            Filters(min_df, max_df, max_words),
        )
        return Corpus.load(folder, tokenizer=tokenizer)

    @staticmethod
    def from_documents(
        token_lists: Iterable[Iterable[str]],
        metadata: Any = None,
        *,
        min_df: float = 1,
        max_df: float = 1.0,
        max_words: int | None = None,
    ) -> "Corpus":
        """From a list of words for each document. Only the filters touch them."""
        lists = checks.sequence("token_lists", token_lists, "documents")
        metadata, filters = metadata_of(metadata, len(lists)), Filters(min_df, max_df, max_words)
        tokens = Tokens.from_lists("token_lists", lists)
        tokens, removals = filters.apply(tokens.renamed(tokens.vocabulary))
        return Corpus(tokens, metadata, removals=removals)

    @staticmethod
    def from_counts(
        matrix: Any,
        vocabulary: Iterable[str],
        metadata: Any = None,
        *,
        min_df: float = 1,
        max_df: float = 1.0,
        max_words: int | None = None,
    ) -> "Corpus":
        """From raw counts (D, V) in SciPy, NumPy or torch, and a word for each column.

        Columns keep their order, unused ones too. The corpus has no word order.
        """
        words = checks.word_list("vocabulary", vocabulary)
        filters = Filters(min_df, max_df, max_words)
        if twice := [word for word, times in Counter(words).items() if times > 1]:
            raise ValueError(f"vocabulary repeats {checks.listing(twice)}. Merge those columns.")
        labels = list(getattr(matrix, "columns", ()))
        if labels and labels != words and set(labels) == set(words):
            raise ValueError("The columns of matrix and vocabulary are in different orders.")
        counts = count_matrix("matrix", matrix, len(words))
        metadata = metadata_of(metadata, counts.shape[0])
        tokens, removals = filters.apply(Tokens.from_counts(counts, words))
        return Corpus(tokens, metadata, removals=removals)

    @staticmethod
    def from_gensim(bags: Any, dictionary: Any, metadata: Any = None, **filters: Any) -> "Corpus":
        """From a gensim corpus, which gives (word id, count) pairs, and its `Dictionary`."""
        return Corpus.from_counts(*bags_of_words(bags, dictionary), metadata, **filters)

    @staticmethod
    def load(path: str | PathLike[str], *, tokenizer: Tokenizer | None = None) -> "Corpus":
        """Open a folder that `save` wrote. Pass `tokenizer` again if it was made with one."""
        return Corpus(**corpus_folder.load(folders.path_of(path), tokenizer))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the corpus, with its texts and metadata, as a folder."""
        corpus_folder.save(self, folders.path_of(path))

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def metadata(self) -> "DataFrame":
        return self._metadata

    @metadata.setter
    def metadata(self, table: Any) -> None:
        self._metadata = metadata_of(table, len(self))

    @property
    def vocabulary(self) -> list[str]:
        """The words by number: a copy, so that sorting it relabels nothing."""
        return list(self.tokens.vocabulary)

    @property
    def doc_lengths(self) -> np.ndarray:
        """Tokens kept in each document, int64 (D,)."""
        return self.tokens.lengths

    @property
    def empty(self) -> np.ndarray:
        """Which documents have no tokens, bool (D,)."""
        return self.tokens.lengths == 0

    @property
    def counts(self) -> "csr_matrix":
        """Documents by words, (D, V): a copy, which is yours to change."""
        return self.tokens.counts.copy()

    @property
    def has_order(self) -> bool:
        """Whether the order of the words is known. It is not for a corpus made from counts."""
        return self.tokens.positions is not None

    def __getitem__(self, rows: Any) -> "Corpus":
        """Some documents, by a slice, row numbers or a mask, over the same vocabulary."""
        rows = self._row_numbers(rows)
        texts = None
        if self.texts is not None:
            found = {row: self.texts[row] for row in np.sort(rows).tolist()}  # in a file's order
            texts = [found[row] for row in rows.tolist()]
        removals = [own._replace(tokens=0) for own in self.removals]  # its share is not known
        metadata = self.metadata.iloc[rows]
        return Corpus(self.tokens.take(rows), metadata, texts, self.text_settings, removals)

    def _row_numbers(self, rows: Any) -> np.ndarray:
        every = np.arange(len(self))
        if isinstance(rows, slice):
            return every[rows]
        chosen = np.atleast_1d(rows.cpu() if isinstance(rows, torch.Tensor) else rows)
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biu"):
            raise TypeError(
                f"A corpus takes a slice, row numbers or a mask; got {checks.describe(rows)}."
            )
        if chosen.dtype == bool:
            checks.same_rows("The mask", len(chosen), len(self))
        elif len(outside := chosen[(chosen < -len(self)) | (chosen >= len(self))]):
            raise IndexError(
                f"The corpus has {len(self):,} documents, so no rows {checks.listing(outside)}."
            )
        return every[chosen] if chosen.size else every[:0]

    def loader(
        self,
        batch_size: int,
        prevalence: Any = None,
        embeddings: Any = None,
        *,
        shuffle: bool = False,
        seed: int = 0,
        **options: Any,
    ) -> DataLoader[Any]:
        """A DataLoader of `Batch`es, with the matching rows of `prevalence` and `embeddings`.

        `prevalence` is a formula over `metadata` or a matrix (D, P). `seed` fixes the order under
        `shuffle`. Other options go to the DataLoader.
        """
        if isinstance(prevalence, str):
            design = Design.learn("prevalence", prevalence, self.metadata, ~self.empty)
            prevalence = design.columns(self.metadata, ~self.empty)
        covariates, vectors = (
            None if value is None else checks.per_document(name, value, len(self))
            for name, value in [("prevalence", prevalence), ("embeddings", embeddings)]
        )
        exact = (
            None if covariates is None else checks.array_of("prevalence", prevalence).astype(float)
        )
        documents = Documents(self.tokens, self.text_settings, exact, vectors, self.metadata)
        generator = torch.Generator().manual_seed(checks.whole_number("seed", seed, 0))
        return DataLoader(
            documents,
            checks.whole_number("batch_size", batch_size, 1),
            checks.flag("shuffle", shuffle) and len(self) > 0,
            **{"collate_fn": documents.collate, "generator": generator, **options},
        )

    def _repr_html_(self) -> str:
        first = self.metadata.head().assign(tokens=self.doc_lengths[:5])
        shown = first if self.texts is None else first.assign(text=[t[:80] for t in self.texts[:5]])
        return notebook_html(repr(self), shown)

    def __repr__(self) -> str:
        lines = [
            f"Corpus: {len(self):,} documents ({self.empty.sum():,} empty), "
            f"{len(self.vocabulary):,} words, {len(self.tokens.words):,} tokens"
            + ("" if self.has_order else ", no word order")
        ]
        lines += [
            f"  {s} removed {w:,} words" + f", {t:,} tokens" * (t > 0) for s, w, t in self.removals
        ]
        if len(self.metadata.columns):
            lines.append(f"  metadata: {checks.listing(self.metadata.columns)}")
        return "\n".join(lines)
