"""A model's vectors, given or encoded, and what they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchtopic_kernels.bags import Bags

from ..data import checks
from ..data.corpus import Corpus
from ..data.counts import is_matrix
from ..data.inputs import as_corpus
from ..data.tokens import Tokens
from ..nn.sparse import tallied
from .encoders import TextEncoder


@dataclass(frozen=True, eq=False)
class Vectors:
    """Float32 (D, E) on the CPU; `encoder` is None if they were given.

    `derived` keeps what is costly to compute from them, for the fits of a search to share.
    """

    values: Tensor
    encoder: TextEncoder | None = None
    derived: dict[Any, Any] = field(default_factory=dict)
    words: dict[str, Tensor] = field(default_factory=dict)  # encoded so far; subsets share it

    @property
    def shape(self) -> torch.Size:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows (N,) of the different vectors but zeros, and each document's among them, or -1.

        They come in the order of their bytes, so the documents' own order plays no part.
        """
        values, real = self.values.contiguous().numpy(), np.flatnonzero(self.values.any(1))
        raw = values.view(f"V{values.shape[1] * values.itemsize}")[:, 0]
        _, first, numbers = np.unique(raw[real], return_index=True, return_inverse=True)
        places = np.full(len(values), -1)
        places[real] = numbers
        return real[first], places

    def __getitem__(self, rows: np.ndarray) -> "Vectors":
        return Vectors(self.values[rows], self.encoder, words=self.words)


def given_vectors(embeddings: Any, num_docs: int, texts: Sequence[str] | None = None) -> Vectors:
    """A blank one of `texts` gets zeros, as from our encoder, whatever another made of it."""
    if isinstance(embeddings, Vectors):
        checks.same_rows("embeddings", len(embeddings), num_docs)
        return embeddings
    values = checks.per_document("embeddings", embeddings, num_docs)
    if not values.shape[1]:
        raise ValueError("embeddings has no columns.")
    if blank := [row for row, text in enumerate(texts or ()) if not text or text.isspace()]:
        values = values.index_fill(0, torch.tensor(blank), 0)
    return Vectors(values)


def texts_of(documents: Any) -> list[str]:
    """What an encoder reads: the raw texts, or else the supplied words in their order."""
    corpus = None if is_matrix(documents) else as_corpus(documents)
    if corpus is not None and corpus.texts is not None:
        return list(corpus.texts)
    if corpus is None or not corpus.has_order:
        raise ValueError("Counts hold no text to encode. Pass embeddings, a row for each document.")
    return _joined(corpus)


def _joined(corpus: Corpus) -> list[str]:
    words = np.array(corpus.vocabulary, object)[corpus.tokens.words]
    return [" ".join(own) for own in np.split(words, corpus.tokens.offsets[1:])[:-1]]


def vectors_of_words(documents: Vectors, tokens: Tokens, words: np.ndarray) -> Tensor:
    """Unit vectors (M, E) in the documents' space: the encoder's, if it is known.

    Otherwise a word lies where its documents do, seen from the centre of all documents.
    """
    if documents.encoder is not None:
        spelled, known = [tokens.vocabulary[word] for word in words], documents.words
        if new := [word for word in spelled if word not in known]:
            known.update(zip(new, normalize(documents.encoder(new)), strict=True))
        return torch.stack([known[word] for word in spelled])
    unit, present = normalize(documents.values), tokens.counts[:, words].sign().T.tocsr()
    bags = Bags.of(present.indptr, present.indices, present.data, "cpu")
    return normalize(tallied(bags, (unit - unit.mean(0))[None])[0], eps=1e-4)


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
