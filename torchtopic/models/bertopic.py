"""BERTopic (Grootendorst 2022)."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..data import checks, room
from ..data.corpus import Corpus
from ..data.tokens import Tokens
from ..embedding import merging
from ..embedding.clusterers import Clusterer
from ..embedding.clustering import Clustering
from ..embedding.ctfidf import Weighting, diversified
from ..embedding.reducers import Reducer
from ..embedding.vectors import Vectors, vectors_of_words
from ..metrics.rankings import top_listed_words
from ..nn.precision import full_precision
from . import cluster_tables
from .clustered import Clustered

if TYPE_CHECKING:
    from pandas import DataFrame
    from scipy.sparse import csr_matrix

STRATEGIES = ("embeddings", "probabilities", "distributions", "c-tf-idf")
CANDIDATES = 30  # of a topic's words, among which `diversity` chooses
LONG = 30  # tokens in the mean document; in shorter ones a square root favours chance words


class BERTopic(Clustered):
    """Clusters of documents' embeddings, labelled by class-based TF-IDF.

    Parameters
    ----------
    encoder : optional
        A sentence-transformers name, or all else that `TextEncoder` takes. It is used where no
        embeddings are given, and is all-MiniLM-L6-v2 by default.
    reducer : "umap", "umap-learn", "pca", "none", or an object with `fit_transform`
    n_neighbors, n_components, min_dist, metric
        UMAP's. `metric` is "cosine" or "euclidean", and the memberships follow it too.
    clusterer : "hdbscan", "kmeans", "gmm", "agglomerative", or an object with `fit_predict`
        By default HDBSCAN, or k-means if `num_clusters` is given.
    num_clusters : int, optional
        The number of topics. HDBSCAN's clusters are merged down to it.
    min_cluster_size, min_samples : int
        HDBSCAN's.
    reduce_frequent : bool, optional
        Whether to take the root of a word's frequency. By default, unless documents are short.
    bm25 : bool, default=False
    diversity : float from 0 to 1, default=0
        How far `top_words` avoids words that are like those before them.

    Examples
    --------
    >>> texts, vectors = ["apple pear", "bus tram"] * 20, [[1, 0], [0, 1]] * 20
    >>> BERTopic().fit(texts, vectors).top_words()
    [['apple', 'pear'], ['bus', 'tram']]
    """

    NAME, JOINS_NEAREST = "bertopic", False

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
        min_cluster_size: int = 10,
        min_samples: int | None = None,
        reduce_frequent: bool | None = None,
        bm25: bool = False,
        diversity: float = 0.0,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        reducing = Reducer.of(reducer, n_neighbors, n_components, min_dist, metric)
        clustering = Clusterer.of(clusterer, num_clusters, min_cluster_size, min_samples)
        super().__init__(encoder, reducing, clustering, seed, device)
        self._root = (
            None if reduce_frequent is None else checks.flag("reduce_frequent", reduce_frequent)
        )
        self._bm25 = checks.flag("bm25", bm25)
        self._diversity = checks.real_number("diversity", diversity, 0, 1)

    @property
    def settings(self) -> dict[str, Any]:
        own = {"reduce_frequent": self._root, "bm25": self._bm25, "diversity": self._diversity}
        return {**super().settings, **own}

    @property
    def c_tf_idf(self) -> "csr_matrix":
        """The words' weights in each topic, SciPy CSR (K, V). `topic_word` rescales them."""
        return self._weights(self._fit)

    @full_precision()
    def reduce_outliers(
        self, strategy: str = "embeddings", threshold: float = 0.0, *, corpus: Any = None,
        embeddings: Any = None,
    ) -> Self:  # fmt: skip
        """Give each outlier its best topic, if that scores at least `threshold` and above 0.

        Parameters
        ----------
        strategy : "embeddings", "probabilities", "distributions" or "c-tf-idf"
            The score: the cosine with the topic's embedding, the document's `doc_topic`, its
            `approximate_distribution`, or the cosine of its words with the topic's.
        corpus, embeddings : optional
            The training documents and their vectors, which a loaded model needs.
        """
        checks.one_of("strategy", strategy, STRATEGIES)
        threshold, fit = checks.real_number("threshold", threshold, 0, 1), self._fit
        documents = self._own_documents("reduce_outliers", corpus)
        vectors, labels = self._own_vectors(documents, embeddings), fit.labels.cpu().clone()
        rows = ((labels < 0) & vectors.any(1)).nonzero()[:, 0]
        if len(fit) and len(rows):
            blocks = self._scores(
                strategy, threshold, documents.tokens.take(rows.numpy()), vectors[rows]
            )
            best, topics = map(torch.cat, zip(*(own.cpu().max(1) for own in blocks), strict=True))
            least = 0 if strategy == "distributions" else threshold  # which took it for each window
            labels[rows] = torch.where((best > 0) & (best >= least), topics, -1)
            with self._editing(f"reduce_outliers({strategy!r}, {least:g})"):
                fit.relabel(labels, vectors, documents.tokens.counts)
            self.learned = {
                **self.learned,
                "outliers": [*self.learned.get("outliers", []), [strategy, threshold]],
            }
        return self

    def approximate_distribution(
        self, corpus: Any = None, *, window: int = 4, stride: int = 1, min_similarity: float = 0.1
    ) -> Tensor:
        """Shares (D, K) by the words alone, from windows' cosines with the topics.

        A document that has no window as like a topic as `min_similarity` gets zeros.
        """
        own = self._training_documents("approximate_distribution") if corpus is None else corpus
        sizes = (
            checks.whole_number("window", window, 1, 1000),
            checks.whole_number("stride", stride, 1),
        )
        least, tokens = (
            checks.real_number("min_similarity", min_similarity, 0, 1),
            self._encode(own),
        )
        self._require_room("approximate_distribution", len(tokens))
        blocks = self._weighting(self._fit).by_windows(tokens, *sizes, least)
        whole = room.joined((normalize(block, p=1) for block in blocks), len(tokens))
        return self._by_seed(whole.to(self.device)[None])

    def topics_over_time(
        self, time: Any, *, bins: int | None = None, n: int = 5, global_tuning: bool = True,
        evolution_tuning: bool = True, corpus: Any = None,
    ) -> "DataFrame":  # fmt: skip
        """Each topic's documents and words in each period.

        Parameters
        ----------
        time : a column's name, or D numbers or dates
        bins : int, optional
            Periods of equal length. By default each time is one, or 20 if there are over 50.
        global_tuning, evolution_tuning : bool
            Whether a period's words are averaged with the whole topic's, and the last period's.
        """
        own = self._own_documents("topics_over_time", corpus)
        periods = cluster_tables.periods_of(time, own.metadata, ~own.empty, bins)
        tunings = (
            checks.flag("global_tuning", global_tuning),
            checks.flag("evolution_tuning", evolution_tuning),
        )
        return self._by_slice("time", periods, own, n, *tunings)

    def topics_per_class(
        self, classes: Any, *, n: int = 5, global_tuning: bool = True, corpus: Any = None
    ) -> "DataFrame":
        """Each topic's documents and words in each of `classes`: a column's name, or D labels."""
        own = self._own_documents("topics_per_class", corpus)
        found = cluster_tables.classes_of(classes, own.metadata, ~own.empty)
        return self._by_slice(
            "class", found, own, n, checks.flag("global_tuning", global_tuning), False
        )

    def _by_slice(
        self, column: str, slices: Any, own: Corpus, n: int, *tunings: bool
    ) -> "DataFrame":
        parts = self._fit.labels.cpu().numpy(), own.tokens.counts, self._weighting(self._fit)
        return self._stacked(
            [cluster_tables.by_slice(column, slices, *parts, self._vocabulary, n, *tunings)]
        )

    def _scores(
        self, strategy: str, threshold: float, tokens: Tokens, vectors: Tensor
    ) -> Iterator[Tensor]:
        fit, weighting = self._fit, self._weighting(self._fit)
        if strategy == "probabilities":
            return map(fit, fit.blocks(vectors))
        if strategy == "embeddings":
            return (normalize(own) @ normalize(fit.sums.float()).T for own in fit.blocks(vectors))
        if strategy == "distributions":
            return weighting.by_windows(tokens, 4, 1, threshold)
        return weighting.similarities(tokens.counts)

    def _weighting(self, fit: Clustering) -> Weighting:
        is_long = int(fit.counts.sum()) >= LONG * int(fit.num_docs)
        return Weighting.of(fit.matrix(), is_long if self._root is None else self._root, self._bm25)

    def _weights(self, fit: Clustering) -> "csr_matrix":
        return self._weighting(fit).topics

    def _groups(self, fit: Clustering, size: int) -> np.ndarray:
        return merging.by_linkage(fit.exact_sums(), size)

    def _label(self, fit: Clustering, corpus: Corpus, vectors: Vectors) -> None:
        if self._diversity and fit.offsets[-1] > fit.offsets[1]:  # some topic has words
            top = top_listed_words(
                self._weights(fit), torch.zeros(0), 2 * CANDIDATES, "probability"
            )
            fit.word_rows = top[top >= 0].unique().to(fit.device)
            found = vectors_of_words(vectors, corpus.tokens, fit.word_rows.cpu().numpy())
            fit.word_vectors = found.to(fit.device)

    def _top_numbers(self, n: int, by: str) -> Tensor:
        if not self._diversity or by != "probability":
            return super()._top_numbers(n, by)
        fit, top = (
            self._fit,
            super()._top_numbers(max(checks.whole_number("n", n, 1), CANDIDATES), by),
        )
        weights, known = self._weights(fit), fit.word_rows.cpu().numpy()
        vectors = np.pad(fit.word_vectors.cpu().float().numpy(), [(0, 1), (0, 0)])
        places = np.full(len(self._vocabulary), -1)  # a word that an edit brought up has no vector
        places[known] = np.arange(len(known))
        for topic, row in enumerate(top[0].numpy()):
            if len(words := row[:CANDIDATES][row[:CANDIDATES] >= 0]):
                own, near = weights[topic, words].toarray()[0], vectors[places[words]]
                row[: len(words)] = diversified(words, own, near @ near.T, self._diversity)
        return top[..., :n]

    def _edit_alike(self, refit: Any, rows: np.ndarray) -> None:
        super()._edit_alike(refit, rows)
        for strategy, threshold in self.learned.get("outliers", []):
            refit.reduce_outliers(strategy, threshold)
