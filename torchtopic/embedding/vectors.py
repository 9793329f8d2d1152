"""A model's vectors, given or encoded, and what they came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data import checks
from ..data.corpus import Corpus
from ..data.counts import is_matrix
from ..data.inputs import as_corpus
from .encoders import TextEncoder


@dataclass(frozen=True, eq=False)
class Vectors:
    """Float32 (D, E) on the CPU; `encoder` is None if they were given.

    `derived` keeps what is costly to compute from them, for the fits of a search to share.
    """

    values: Tensor
    encoder: TextEncoder | None = None
    derived: dict[Any, Any] = field(default_factory=dict)

    @property
    def shape(self) -> torch.Size:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> "Vectors":
        return Vectors(self.values[rows], self.encoder)


def given_vectors(embeddings: Any, num_docs: int) -> Vectors:
    if isinstance(embeddings, Vectors):
        checks.same_rows("embeddings", len(embeddings), num_docs)
        return embeddings
    values = checks.per_document("embeddings", embeddings, num_docs)
    if not values.shape[1]:
        raise ValueError("embeddings has no columns.")
    return Vectors(values)


def texts_of(documents: Any) -> list[str]:
    """What an encoder reads: the raw texts, or else the supplied words in their order."""
    corpus = None if is_matrix(documents) else as_corpus(documents)
    if corpus is not None and corpus.texts is not None:
        return corpus.texts
    if corpus is None or not corpus.has_order:
        raise ValueError("Counts hold no text to encode. Pass embeddings, a row for each document.")
    return _joined(corpus)


def _joined(corpus: Corpus) -> list[str]:
    words = np.array(corpus.vocabulary, object)[corpus.tokens.words]
    return [" ".join(own) for own in np.split(words, corpus.tokens.offsets[1:])[:-1]]


def word_vectors(name: str, vectors: Any, vocabulary: list[str]) -> Vectors:
    """From a matrix (V, E), or anything that maps words to vectors; words it lacks get zeros."""
    if isinstance(vectors, Vectors):
        return vectors
    if (hasattr(vectors, "keys") and not hasattr(vectors, "shape")) or hasattr(
        vectors, "key_to_index"
    ):
        rows = [row for row, word in enumerate(vocabulary) if word in vectors]
        if not rows:
            raise ValueError(
                f"{name} has a vector for none of the corpus's words. Spell them alike."
            )
        known = checks.per_document(name, [vectors[vocabulary[row]] for row in rows], len(rows))
        values = known.new_zeros(len(vocabulary), known.shape[1])
        values[rows] = known
        if lacking := [word for word in vocabulary if word not in vectors]:
            checks.warn(
                f"{name} lacks the words {checks.listing(lacking)}, which no topic can favour."
            )
        return Vectors(values)
    if checks.is_sequence(vectors) and len(vectors) != len(vocabulary):
        raise ValueError(
            f"{name} has {len(vectors):,} rows but the corpus has {len(vocabulary):,} words. Give "
            "a vector for each word of corpus.vocabulary, or a dict from words to vectors."
        )
    return Vectors(checks.per_document(name, vectors, len(vocabulary)))
