"""What BERTopic and Top2Vec share: encode, reduce, cluster, label."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..data import checks, room
from ..data.batches import Batch
from ..data.corpus import Corpus
from ..embedding import merging
from ..embedding.clusterers import FIXED_K, Clusterer, labels_of
from ..embedding.clustering import Clustering
from ..embedding.ctfidf import distributions, scaled
from ..embedding.reducers import Reducer
from ..embedding.stages import Stages
from ..embedding.vectors import Vectors
from ..inference.history import History
from ..inference.progress import progress_bar
from ..metrics.rankings import top_listed_words
from ..nn.precision import eager, full_precision
from . import allocation, cluster_edits, cluster_tables
from .embedded import Embedded

if TYPE_CHECKING:
    from pandas import DataFrame
    from scipy.sparse import csr_matrix

SEARCHED = ("num_clusters", "min_cluster_size")


class Clustered(Embedded):
    """A model whose topics are clusters of embeddings, numbered from the largest.

    Each seed has a `Clustering`. Nothing of size documents x topics or topics x words is kept.
    """

    GENERATIVE, FINDS_K = False, True
    JOINS_NEAREST: ClassVar[bool]  # whether every document joins a topic, outliers too

    fits: Any

    def __init__(
        self, encoder: Any, reducer: Reducer, clusterer: Clusterer, seed: int | Sequence[int],
        device: str | torch.device | None,
    ) -> None:  # fmt: skip
        super().__init__(1, encoder, seed, device)
        self.num_topics, self._stages = 0, Stages(reducer, clusterer)
        self.register_load_state_dict_post_hook(_count_topics)

    @staticmethod
    def _searched(over: str | None = None, clusterer: Any = None, **_: Any) -> str:
        """The setting that a search's K stands for."""
        return checks.one_of("over", over or SEARCHED[clusterer == "hdbscan"], SEARCHED)

    @classmethod
    def _of_size(cls, size: int | None, over: str | None = None, **settings: Any) -> Self:
        over = cls._searched(over, **settings)
        if size is not None and settings.get(over) is not None:
            raise ValueError(f"The search sets {over}. Leave it out, or search the other by over=.")
        if over == "min_cluster_size" and settings.get("clusterer") in FIXED_K:
            raise ValueError("min_cluster_size is HDBSCAN's. Search over='num_clusters'.")
        settings |= {} if size is None else {over: size}
        return cls(**settings)

    @abstractmethod
    def _label(self, fit: Clustering, corpus: Corpus, vectors: Vectors) -> None:
        """Give a new fit what its topics' words are derived from."""

    @abstractmethod
    def _weights(self, fit: Clustering) -> "csr_matrix":
        """(K, V), listing only the words of each topic's own documents."""

    @abstractmethod
    def _groups(self, fit: Clustering, size: int) -> np.ndarray:
        """The topics (K,) in `size` groups."""

    @property
    def settings(self) -> dict[str, Any]:
        found = {name: value for name, value in super().settings.items() if name != "num_topics"}
        return found | self._stages.settings

    @full_precision()
    @torch.no_grad()
    def fit(
        self, corpus: Any, embeddings: Any = None, *, labels: Any = None,
        progress: bool | None = None,
    ) -> Self:  # fmt: skip
        """Learn from a corpus, texts or token lists, and return the model.

        Parameters
        ----------
        embeddings : (D, E), optional
            The documents' vectors, in place of the encoder's.
        labels : D whole numbers, optional
            Your own clusters, -1 for an outlier, in place of the reducer and the clusterer.
        progress : bool, optional
            By default a bar shows on a terminal or in a notebook.
        """
        corpus = self._training_corpus(corpus)
        labels = None if labels is None else labels_of("labels", labels, len(corpus))
        vectors, fits = self._training_vectors(corpus, embeddings, progress), []
        with progress_bar(progress, type(self).__name__, len(self.seeds), "fit") as bar:
            for seed in self.seeds:
                fit = self._stages.fit(
                    corpus, vectors, labels, seed, self._working_device,
                    nearest=self.JOINS_NEAREST, groups=self._groups,
                )  # fmt: skip
                self._label(fit, corpus, vectors)
                fits.append(fit)
                bar.update()
        if vectors is not embeddings:  # else a search is sharing them
            vectors.derived.clear()

        # The model changes only now, so a fit that fails or is interrupted leaves it as it was.
        allocation.adopt(self, corpus, width=vectors.shape[1])
        self._note_source(vectors)
        self.fits = nn.ModuleList(fits).to(self.device)
        self.histories = [History([1], [float(fit.closeness.mean())], True) for fit in fits]
        self._remembered.arguments = {"embeddings": vectors, "labels": labels}
        return self._counted()

    def build(self, corpus: Any, embeddings: Any = None) -> Self:
        """Take the corpus's vocabulary, with no topics: a model to load a `state_dict` into."""
        vectors = self._training_vectors(corpus := self._training_corpus(corpus), embeddings, None)
        allocation.adopt(self, corpus, width=vectors.shape[1])
        self._note_source(vectors)
        return self._counted()

    @property
    def labels(self) -> Tensor:
        """Each training document's topic, int64 (D,); -1 for an outlier."""
        self._require_fitted()
        return self._by_seed(self._fit.labels[None].clone())

    @property
    def topic_embeddings(self) -> Tensor:
        """The mean embedding of each topic's documents, (K, E)."""
        return self._by_seed((self._fit.sums / self._fit.sizes[:, None])[None])

    @property
    def shares(self) -> Tensor:  # type: ignore[override]
        self._require_room("doc_topic", len(self.lengths))
        return self._fit.shares()[None]

    @full_precision()
    def transform(self, corpus: Any, *, embeddings: Any = None) -> Tensor:
        """Soft memberships (D, K), from the stored prototypes. `predict` gives labels."""
        vectors, fit = self._new_vectors(corpus, embeddings), self._fit
        self._require_room("transform", len(vectors))
        return self._by_seed(room.joined(map(fit, fit.blocks(vectors)), len(vectors))[None])

    @full_precision()
    def predict(self, corpus: Any, *, embeddings: Any = None) -> Tensor:
        """Each document's topic, int64 (D,); -1 if it is as far out as the fit's outliers were."""
        return self._by_seed(self._fit.predict(self._new_vectors(corpus, embeddings))[None])

    @eager
    @full_precision()
    def forward(self, batch: Batch | Tensor) -> Tensor:
        """Soft memberships (B, K) of a batch that has embeddings, or of embeddings (B, E)."""
        return self._by_seed(self._fit(self._batch_vectors(batch))[None])

    def loss(self, batch: Batch | Tensor) -> Tensor:
        raise TypeError(f"{type(self).__name__} has no loss to train. FASTopic has one.")

    def topic_table(self, n: int = 10) -> "DataFrame":
        """A row for each topic: its mean share, its number of documents and its top words."""
        table = super().topic_table(n)
        table.insert(list(table).index("share") + 1, "size", self._fit.sizes.cpu().numpy())
        return table

    def top_documents(self, n: int = 5) -> "DataFrame":
        """Each topic's n own documents nearest its centre, with texts while they are in memory."""
        self._require_fitted()
        texts, n = getattr(self._remembered.corpus, "texts", None), checks.whole_number("n", n, 1)
        return self._stacked([cluster_tables.typical(self._fit, self.lengths, texts, n)])

    def hierarchy(self, n: int = 5) -> "DataFrame":
        """A row for each merge of average linkage. Merge i makes the node numbered K + i."""
        fit, n = self._fit, checks.whole_number("n", n, 1)
        merges, weights = merging.linkage(fit.exact_sums()), scaled(self._weights(fit), 1)
        return cluster_tables.hierarchy(
            merges, fit.sizes.cpu().tolist(), weights, self._vocabulary, n
        )

    def merge_topics(self, topics: Any) -> Self:
        """Join a list of topics, or each of several lists. All are then renumbered by size."""
        self._require_fitted()
        groups = cluster_edits.asked_groups(topics, len(self._fit))
        with self._editing(f"merge_topics({cluster_edits.joined(groups)})") as fit:
            fit.merge(groups)
        return self

    def reduce_topics(self, num_topics: int | str) -> Self:
        """Join the most similar topics until `num_topics` are left; "auto" joins dense groups."""
        self._require_fitted()
        with self._editing(f"reduce_topics({num_topics!r})") as fit:
            if isinstance(num_topics, str) and checks.one_of("num_topics", num_topics, ["auto"]):
                fit.merge(merging.by_density(fit.exact_sums()))
            else:
                fit.merge(self._groups(fit, checks.whole_number("num_topics", num_topics, 1)))
        return self

    def replica(self, i: int) -> Self:
        """The i-th seed's fit as a plain model."""
        self._require_built()
        i = checks.whole_number("i", i, 0, len(self.seeds) - 1)
        one = copy.deepcopy(self, {id(self.fits): copy.deepcopy(self.fits[i : i + 1])})
        one.seed, one.histories = self.seeds[i], self.histories[i : i + 1]
        return one._counted()

    @property
    def _fit(self) -> Clustering:
        self._require_built()
        if len(self.seeds) > 1:
            raise ValueError("Seeds differ in their topics here. Read each by model.replica(i).")
        return self.fits[0]

    @contextmanager
    def _editing(self, call: str) -> Iterator[Clustering]:
        """An edit renumbers the topics, and their names follow them. `call` is for the record."""
        before = self._fit.owners.cpu().tolist()
        yield self._fit
        names = cluster_edits.moved_names(self._names, before, self._fit.owners.cpu().tolist())
        edits = [*self.learned.get("edits", []), [self.num_topics, call]]
        self._counted()._names, self.learned = names, {**self.learned, "edits": edits}

    def _counted(self) -> Self:
        self.num_topics = max(map(len, self.fits))
        return self

    def _require_room(self, name: str, rows: int) -> None:
        remedy = "Use labels, predict or top_words, or fewer topics by reduce_topics."
        room.require(name, 4 * rows * self.num_topics, remedy, self.device)

    def _own_documents(self, method: str, corpus: Any) -> Corpus:
        """The training documents, from memory or as `corpus`, in the model's vocabulary."""
        self._require_fitted()
        if corpus is None:
            return self._training_documents(method)
        if (tokens := self._encode(corpus)).checksum != self.sizes["checksum"]:
            raise ValueError(
                f"{method} needs the documents that the model was fitted on, in order."
            )
        return Corpus(tokens, getattr(corpus, "metadata", None), getattr(corpus, "texts", None))

    def _own_vectors(self, documents: Corpus, embeddings: Any) -> Tensor:
        known = self._remembered.arguments.get("embeddings")
        return self._new_vectors(documents, known if embeddings is None else embeddings)

    @property
    def _unsaved_settings(self) -> dict[str, Any]:
        return {**super()._unsaved_settings, **self._stages.methods}

    def _edit_alike(self, refit: Any, rows: np.ndarray) -> None:
        refit._fit.merge(cluster_edits.like_groups(self._fit, refit._fit, rows))
        refit._counted()

    def _top_numbers(self, n: int, by: str) -> Tensor:
        weights = self._weights(self._fit)
        if by != "probability":
            weights = distributions(weights)
        return top_listed_words(weights, self.word_frequencies, n, by)[None]

    def _topics(self) -> Tensor:
        self._require_room("topic_word", 2 * len(self._vocabulary))
        found = distributions(self._weights(self._fit)).astype(np.float32).toarray()
        found[~found.any(1)] = 1 / found.shape[1]
        return torch.from_numpy(found).to(self.device)[None]

    def _topic_sizes(self) -> Tensor:
        return cluster_tables.mean_shares(self._fit, self.lengths)[None]

    def _create_shares(self) -> None:
        """They are made when asked for."""

    def _create_state(self) -> None:
        sizes = self.sizes["documents"], len(self._vocabulary), self.sizes["width"]
        self.fits = nn.ModuleList(Clustering(*sizes) for _ in self.seeds).to(self.device)

    def _shape_like(self, state: dict[str, Tensor]) -> None:
        for place, fit in enumerate(self.fits):
            fit.shape_like(state, f"fits.{place}.")

    def _restored(self) -> None:
        for fit in self.fits:
            fit.check()
        self._counted()


def _count_topics(model: Clustered, *_: Any) -> None:
    model._counted()
