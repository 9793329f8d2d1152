"""Top2Vec (Angelov 2020)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..data import checks
from ..data.corpus import Corpus
from ..embedding import merging
from ..embedding.clusterers import Clusterer
from ..embedding.clustering import Clustering
from ..embedding.reducers import Reducer
from ..embedding.vectors import Vectors, vectors_of_words
from ..nn.precision import full_precision
from .clustered import Clustered
from .tables import with_names

if TYPE_CHECKING:
    from pandas import DataFrame
    from scipy.sparse import csr_matrix

MIN_COUNT, TOKENS_PER_COUNT = 50, 20_000  # a smaller corpus gets a lower default
MOST_WORDS = 30_000
TEMPERATURE = 0.1  # turns cosines into the weights of `topic_word`
FEWEST_WORDS = 200  # that the default leaves


class Top2Vec(Clustered):
    """Clusters of documents' embeddings, labelled by the words nearest them in the same space.

    Every document joins its nearest topic. The arguments are `BERTopic`'s, and:

    Parameters
    ----------
    min_count : int, optional
        The fewest times a word must occur to label a topic: 50, or less if few words do.

    Examples
    --------
    >>> texts, vectors = ["apple pear", "bus tram"] * 20, [[1, 0], [0, 1]] * 20
    >>> Top2Vec().fit(texts, vectors).search_topics("tram", 1)["top_words"].tolist()
    ['bus, tram']
    """

    NAME, JOINS_NEAREST = "top2vec", True

    def __init__(
        self,
        *,
        encoder: Any = None,
        reducer: Any = "umap",
        n_neighbors: int = 15,
        n_components: int = 5,
        min_dist: float = 0.0,
        metric: str = "cosine",
        clusterer: Any = None,
        num_clusters: int | None = None,
        min_cluster_size: int = 15,
        min_samples: int | None = None,
        min_count: int | None = None,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        reducing = Reducer.of(reducer, n_neighbors, n_components, min_dist, metric)
        clustering = Clusterer.of(clusterer, num_clusters, min_cluster_size, min_samples)
        super().__init__(encoder, reducing, clustering, seed, device)
        self._min_count = (
            None if min_count is None else checks.whole_number("min_count", min_count, 1)
        )

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, "min_count": self._min_count}

    def search_topics(self, query: str | int, n: int = 5) -> "DataFrame":
        """The topics nearest to some words, or to the training document in that row."""
        table = _nearest("topic", self._fit.sums, self._query(query), n)
        words = self._top_words(5, "probability")[0]
        return self._stacked(
            [table.assign(top_words=[", ".join(words[k]) for k in table["topic"]])]
        )

    def search_words(self, query: str | int, n: int = 10) -> "DataFrame":
        """The words nearest to some words, or to the training document in that row."""
        table, rows = (
            _nearest("word", self._fit.word_vectors, self._query(query), n),
            self._fit.word_rows.cpu().tolist(),
        )
        return table.assign(word=[self._vocabulary[rows[place]] for place in table["word"]])

    def search_documents(
        self, query: str | int, n: int = 10, *, corpus: Any = None, embeddings: Any = None
    ) -> "DataFrame":
        """The training documents nearest to some words, or to the one in that row.

        A loaded model needs those documents as `corpus`, and their `embeddings` or its encoder.
        """
        documents = self._own_documents("search_documents", corpus)
        vectors = self._own_vectors(documents, embeddings)
        table = _nearest("row", vectors, self._query(query, vectors), n)
        table.insert(1, "topic", self._fit.labels.cpu().numpy()[table["row"]])
        texts, table = documents.texts, with_names(table, self.topic_names)
        return table if texts is None else table.assign(text=[texts[row] for row in table["row"]])

    def _query(self, query: Any, vectors: Tensor | None = None) -> Tensor:
        """(E,), on the CPU."""
        if not isinstance(query, str):
            row = checks.whole_number("query, if not a string,", query, 0, len(self.lengths) - 1)
            if vectors is None and not self._remembered.arguments:
                raise ValueError("A saved model holds no documents. Search by the document's text.")
            return (
                self._remembered.arguments["embeddings"].values if vectors is None else vectors
            )[row]
        if self.encoder is not None and query.strip():
            return self._new_vectors([query], None)[0]
        tokens, fit = self._encode([query] if self.text_settings else [query.split()]), self._fit
        known = torch.isin(fit.word_rows.cpu(), torch.from_numpy(tokens.words))
        if not known.any():
            raise ValueError(
                f"The model has a vector for no word of {query!r}. Try more common words."
            )
        return fit.word_vectors.cpu()[known].float().sum(0)

    def _label(self, fit: Clustering, corpus: Corpus, vectors: Vectors) -> None:
        frequencies = corpus.tokens.frequencies
        best = np.argsort(-frequencies, kind="stable")[:MOST_WORDS]
        usual = min(
            frequencies.sum() // TOKENS_PER_COUNT, MIN_COUNT, frequencies[best[:FEWEST_WORDS][-1]]
        )
        least = self._min_count or max(1, usual)
        if not len(words := np.sort(best[frequencies[best] >= least])):
            raise ValueError(f"No word occurs {least:,} times. Lower min_count.")
        if (key := ("words", corpus.tokens.checksum, int(least))) not in vectors.derived:
            vectors.derived[key] = vectors_of_words(vectors, corpus.tokens, words)
        fit.word_rows, fit.word_vectors = (
            torch.from_numpy(words).to(fit.device),
            vectors.derived[key].to(fit.device),
        )

    @full_precision()
    def _weights(self, fit: Clustering) -> "csr_matrix":
        words, topics = fit.word_rows.cpu().numpy(), normalize(fit.sums.cpu().float())
        own, cosines = (
            fit.matrix()[1:][:, words],
            (topics @ fit.word_vectors.cpu().float().T).numpy(),
        )
        weights = np.exp((cosines[own.tocoo().coords] - 1.0) / TEMPERATURE, dtype=np.float64)
        return type(own)((weights, words[own.indices], own.indptr), (len(fit), fit.num_words))

    def _groups(self, fit: Clustering, size: int) -> np.ndarray:
        return merging.smallest_first(fit.exact_sums(), fit.sizes.cpu().numpy(), size)


@full_precision()
def _nearest(column: str, vectors: Tensor, query: Tensor, n: int) -> "DataFrame":
    import pandas as pd

    vectors = vectors.cpu().float()
    cosines = (vectors @ normalize(query, dim=0) / vectors.norm(dim=1).clamp(min=1e-30)).numpy()
    best = np.argsort(-cosines, kind="stable")[: checks.whole_number("n", n, 1)]
    return pd.DataFrame({column: best, "similarity": cosines[best]})
