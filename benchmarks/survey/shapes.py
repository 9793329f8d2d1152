"""The survey's corpora, and what its jobs need of each."""

import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import torchtopic as tt
from torchtopic.data.tokens import Tokens, offsets_of

from .. import corpora

# Documents, their mean length, words and topics.
SHAPES = {
    "answers": (300, 12, 1000, 5),
    "posts": (20_000, 25, 10_000, 30),
    "large": (300_000, 25, 10_000, 30),
    "tweets": (40_000, 8, 20_000, 30),
    "books": (20_000, 40, 10_000, 30),
    "wide": (10_000, 80, 200_000, 30),
    "K=3": (20_000, 40, 10_000, 3),
    "K=500": (1000, 200, 5000, 500),
}
WARM_UP = (3000, 40, 1000, 5)
BOOKS, PAGES = 4, 4500  # of "books": so many documents are each made of so many of the others
WIDTH = 128  # of the embeddings


class Shape:
    """A job's parameters name these attributes, which are made before its clock starts."""

    def __init__(self, name: str) -> None:
        self.name, self.held = name, tempfile.TemporaryDirectory()
        docs, length, words, self.k = SHAPES.get(name, WARM_UP)
        self.folder, themes = Path(self.held.name), min(self.k, 100)
        beta = 0.3 if name == "wide" else 0.02  # so that nearly all of its words occur
        self.planted = tt.datasets.make_corpus(docs, themes, words, length, beta=beta, seed=7)
        tokens, table = self.planted.tokens, self.planted.metadata
        if name == "books":
            rows = np.r_[: BOOKS * PAGES : PAGES, BOOKS * PAGES : docs]
            lengths = np.add.reduceat(tokens.lengths, rows)
            tokens, table = (
                Tokens(tokens.vocabulary, tokens.words, offsets_of(lengths)),
                table.iloc[rows],
            )
        self.lists = corpora.token_lists(tt.Corpus(tokens))
        self.table = table.assign(year=np.arange(len(table)) % 20).reset_index(drop=True)
        self.design = self.table[["treatment", "x"]].to_numpy(float)
        self.ks = [max(2, self.k // 2), self.k]

    @cached_property
    def corpus(self) -> tt.Corpus:
        corpus = tt.Corpus.from_documents(self.lists, self.table)
        corpus.texts = self.texts
        return corpus

    @property
    def fresh(self) -> tt.Corpus:
        """The corpus, with nothing cached."""
        return tt.Corpus(replace(self.corpus.tokens), self.table)

    @property
    def counted(self) -> tt.Corpus:
        """The corpus with its matrix of counts, for a peer that starts from one."""
        _ = self.counts
        return self.corpus

    @cached_property
    def texts(self) -> list[str]:
        return list(map(" ".join, self.lists))

    @cached_property
    def counts(self) -> Any:
        return self.corpus.counts

    @cached_property
    def words(self) -> list[str]:
        return self.corpus.vocabulary

    @cached_property
    def topics(self) -> np.ndarray:
        """The planted ones, over the words that occur."""
        return self.planted.topic_word[:, [int(word[1:]) for word in self.words]]

    @cached_property
    def keywords(self) -> dict[str, list[str]]:
        best = np.argsort(-self.topics[:2])[:, :5]
        return {f"topic {k}": [self.words[word] for word in own] for k, own in enumerate(best)}

    @cached_property
    def top(self) -> list[list[str]]:
        best = np.argsort(-self.topics)[np.arange(self.k) % len(self.topics), :10]
        return [[self.words[word] for word in own] for own in best]

    @cached_property
    def vectors(self) -> np.ndarray:
        return noisy(corpora.planted_embeddings(self.corpus, self.topics, WIDTH))

    @cached_property
    def word_vectors(self) -> np.ndarray:
        alone = tt.Corpus.from_documents([[word] for word in self.words])
        return noisy(corpora.planted_embeddings(alone, self.topics, WIDTH))

    @cached_property
    def bags(self) -> list[Any]:
        return [
            list(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in self.counts
        ]

    @cached_property
    def file(self) -> Path:
        self.table.assign(text=self.texts).to_csv(path := self.folder / "texts.csv", index=False)
        return path

    @cached_property
    def batches(self) -> list[tt.Batch]:
        """The first 1,024 documents."""
        return list(self.corpus[:1024].loader(256, embeddings=self.vectors[:1024]))

    @cached_property
    def theirs(self) -> Any:
        import topica

        return topica.Corpus.from_documents(self.lists)

    @cached_property
    def their_lda(self) -> Any:
        import topica

        return topica.LDA(self.k).fit(self.theirs, iters=25, num_samples=1, sample_interval=1)

    @cached_property
    def their_stm(self) -> Any:
        import topica

        return topica.STM(self.k, init="random").fit(self.theirs, self.design, iters=1)

    @cached_property
    def their_split(self) -> Any:
        import topica

        split = topica.make_heldout(self.theirs)
        return topica.LDA(self.k).fit(split.documents, iters=5, num_samples=1), split


def noisy(vectors: np.ndarray) -> np.ndarray:
    """Of length about 1, and no two alike."""
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors + 0.02 * np.random.default_rng(0).standard_normal(vectors.shape, np.float32)
