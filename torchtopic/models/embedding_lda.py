"""LDA seeded by clusters of word vectors."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..data import checks
from ..data.corpus import Corpus
from ..data.tokens import match
from ..inference.sampling import Job
from ..nn.keyword_priors import Seeded
from ..nn.seated_priors import GivenAlpha
from ..nn.word_clusters import clustered, unit
from ..nn.word_priors import START_BETA
from .arguments import beta_of
from .keyworded import cells_of
from .resuming import resumable
from .sampler import Prepared, Sampler

KEYWORDS = 20  # for each topic


class EmbeddingLDA(Sampler):
    """Seeded LDA whose keywords are the central words of K clusters of word vectors.

    Parameters
    ----------
    num_topics : int
    embeddings : (words, E), and vocabulary : its words
        Words of the corpus that have no vector are no keywords, but are modelled as any other.
    weight : float, default=0.1
        A keyword's extra count is 100 times this.
    alpha, beta : float, default=0.1 and 0.01
    doc_anchor : float, default=1
        Given document vectors, alpha gains this times their cosine with a cluster, if positive.

    Examples
    --------
    >>> model = EmbeddingLDA(2, embeddings=[[1, 0], [0, 1]], vocabulary=["apple", "bus"])
    >>> sorted(model.fit(["apple pear plum", "bus tram ferry"] * 20).keywords)
    [['apple'], ['bus']]
    """

    NAME, PILOT = "embeddinglda", False

    def __init__(
        self,
        num_topics: int,
        *,
        embeddings: Any = None,
        vocabulary: Sequence[str] | None = None,
        weight: float = 0.1,
        alpha: float = 0.1,
        beta: float = START_BETA,
        doc_anchor: float = 1.0,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(num_topics, seed, device)
        self._words, self._vectors = None, None
        if embeddings is not None or vocabulary is not None:
            self._words = checks.word_list("vocabulary", vocabulary)
            if checks.is_sequence(embeddings) and len(embeddings) != len(self._words):
                raise ValueError(
                    f"embeddings has {len(embeddings):,} rows but vocabulary has "
                    f"{len(self._words):,} words. Give one vector for each word."
                )
            self._vectors = checks.per_document("embeddings", embeddings, len(self._words)).numpy()
        self._own = {
            "weight": checks.real_number("weight", weight, 1e-6, 1e4),
            "alpha": beta_of("alpha", alpha),
            "beta": beta_of("beta", beta),
            "doc_anchor": checks.real_number("doc_anchor", doc_anchor, 0, 1e4),
        }

    @resumable
    def fit(
        self,
        corpus: Any,
        embeddings: Any = None,
        *,
        iters: int | None = None,
        progress: bool | None = None,
        keep_theta_draws: bool = True,
        checkpoint: str | PathLike[str] | None = None,
    ) -> Self:
        """As `LDA.fit`. `embeddings` (D, E) are the documents', in the words' space."""
        prepared = self._prepare(corpus, embeddings)
        return self._fit_together([self], prepared, iters, progress, keep_theta_draws)

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, **self._own}

    @property
    def keywords(self) -> list[list[str]]:
        """Each topic's."""
        self._require_built()
        return [checks.word_list("keywords", own) for own in self.learned["keywords"]]

    @property
    def _unsaved_settings(self) -> dict[str, Any]:
        return {"embeddings": self._vectors, "vocabulary": self._words}

    def _prepare(self, corpus: Any, embeddings: Any = None) -> Prepared:
        learned = self._clusters(corpus := self._training_corpus(corpus))
        rows = None if embeddings is None else self._anchors(embeddings, len(corpus), learned)
        return Prepared(corpus, rows=rows, learned=learned, arguments={"embeddings": embeddings})

    def _clusters(self, corpus: Corpus) -> dict[str, Any]:
        if self._vectors is None or self._words is None:
            if self.learned and corpus.vocabulary == self._vocabulary:  # a loaded model
                return self.learned
            raise ValueError(
                "EmbeddingLDA needs word vectors. Make it with embeddings= and vocabulary=."
            )
        rows = match(corpus.tokens.vocabulary, self._words)
        known = np.flatnonzero(
            (rows >= 0) & (corpus.tokens.frequencies > 0) & self._vectors[rows].any(1)
        )
        if not len(known):
            raise ValueError(
                "vocabulary has a vector for none of the corpus's words. Spell them alike."
            )
        centres, members = clustered(unit(self._vectors[rows[known]]), self.num_topics, KEYWORDS)
        keywords = [[corpus.tokens.vocabulary[word] for word in known[own]] for own in members]
        if bare := [topic for topic, own in enumerate(keywords) if not own]:
            checks.warn(
                f"Topics {checks.listing(bare)} have no keywords: too few words' vectors differ."
            )
        return {"keywords": keywords, "centres": centres.tolist()}

    def _anchors(self, embeddings: Any, num_docs: int, learned: dict[str, Any]) -> np.ndarray:
        """alpha (D, K)."""
        vectors = checks.per_document("embeddings", embeddings, num_docs).double().numpy()
        if vectors.shape[1] != (centres := np.array(learned["centres"])).shape[1]:
            raise ValueError(
                f"embeddings has {vectors.shape[1]} columns but the word vectors have "
                f"{centres.shape[1]}. Embed the documents as the words were."
            )
        return self._own["alpha"] + self._own["doc_anchor"] * (unit(vectors) @ centres.T).clip(0)

    def _fit_arguments(self) -> dict[str, Any]:
        if self.sizes["alphas"] and not self._remembered.arguments:
            raise ValueError(
                "A saved model holds no document vectors. Fit it again in this program."
            )
        return super()._fit_arguments()

    def _rows(self, used: np.ndarray, documents: Any, **given: Any) -> np.ndarray | None:
        if not self.sizes["alphas"]:
            return super()._rows(used, documents, **given)
        vectors = given.pop("embeddings", None)
        super()._rows(used, documents, **given)
        if (
            vectors := getattr(documents, "embeddings", None) if vectors is None else vectors
        ) is None:
            raise ValueError("The model was fitted with document vectors. Pass embeddings= too.")
        return self._anchors(vectors, len(used), self.learned)

    def _alpha_of(self, rows: np.ndarray | None) -> Tensor:
        if rows is None:
            return super()._alpha_of(rows)
        return torch.from_numpy(rows).float().to(self.concentration).expand(len(self.seeds), -1, -1)

    def _priors(self, job: Job, prepared: Prepared) -> tuple[GivenAlpha, Seeded]:
        cells = cells_of(job, prepared.learned["keywords"])
        extra = torch.full((len(cells.words),), 100 * self._own["weight"])
        alpha = (
            np.full((1, self.num_topics), self._own["alpha"])
            if prepared.rows is None
            else prepared.rows
        )
        return (
            GivenAlpha(torch.from_numpy(alpha).repeat(len(job.seeds), 1, 1), job.seeds),
            Seeded(job.for_each_seed(self._own["beta"]), job.mean_count, cells, extra),
        )

    def _take_priors(self, document_prior: Any, word_prior: Any, rows: slice) -> None:
        self.concentration.fill_(self._own["alpha"])
