"""The corpora that benchmarks run on, split once for all tools."""

import os
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import torchtopic as tt
from torchtopic.embedding.vectors import texts_of

DATA = os.environ.get("TORCHTOPIC_DATA")  # a folder of NAME.csv.gz with ready tokens in `text`

FORMULAS = {
    "sotu": "~ party",
    "planted": "~ treatment + x",
    "poliblog5k": "~ rating",
    "dblp": "~ label",
    "bills": "~ republican",
    "bbc_news": "~ label",
}


@cache
def load(name: str) -> tt.Corpus:
    if name == "sotu":
        return tt.Corpus.from_dataframe(tt.datasets.load_sotu(), min_length=3, min_df=5)
    if name == "planted":
        return tt.datasets.make_corpus(3000, 60, 5000, 300, seed=1)
    if DATA is None:
        raise SystemExit(f"Set TORCHTOPIC_DATA to the folder that holds {name}.csv.gz.")
    table = pd.read_csv(Path(DATA) / f"{name}.csv.gz", keep_default_na=False)
    return tt.Corpus.from_documents(table.pop("text").str.split(), table)


def available(cases: list[tuple[str, int]]) -> list[tuple[str, int]]:
    if DATA is None:
        print("TORCHTOPIC_DATA is unset, so only sotu and planted corpora are run.\n")
    return [case for case in cases if DATA or case[0] in ("sotu", "planted")]


def split(corpus: tt.Corpus) -> tuple[tt.Corpus, tt.Corpus]:
    """Nine tenths of the documents to train on, and the rest."""
    held_out = np.random.default_rng(0).permutation(len(corpus)) < len(corpus) // 10
    return corpus[~held_out & ~corpus.empty], corpus[held_out]


def token_lists(corpus: tt.Corpus) -> list[list[str]]:
    words = np.array(corpus.vocabulary, object)[corpus.tokens.words]
    return [part.tolist() for part in np.split(words, corpus.tokens.offsets[1:-1])]


def guidance(model: str, topics: np.ndarray, vocabulary: list[str]) -> dict[str, Any]:
    """The keywords or word vectors that a model of this name needs, from planted topics (K, V)."""
    if model == "embeddinglda":
        return {"embeddings": topics.T**0.5, "vocabulary": vocabulary}
    best = np.argsort(-topics * topics / topics.sum(0).clip(1e-30), axis=1)[:, :2]
    keywords = {f"topic {k}": [vocabulary[word] for word in own] for k, own in enumerate(best)}
    return {"keywords": keywords} if model in ("keyatm", "seededlda") else {}


def planted_embeddings(corpus: tt.Corpus, topics: np.ndarray, width: int = 384) -> np.ndarray:
    """Float32 (D, width): the sum of words' vectors that follow the planted topics (K, V)."""
    directions = np.random.default_rng(0).normal(size=(len(topics), width)).astype(np.float32)
    votes = (topics / topics.sum(0).clip(1e-30)).T.astype(np.float32)
    return (corpus.tokens.counts @ votes).astype(np.float32) @ directions


@cache
def encoder() -> tt.TextEncoder:
    """MiniLM, whose vectors are kept on disk between runs."""
    return tt.TextEncoder(cache=Path(tempfile.gettempdir()) / "torchtopic-benchmarks")


@cache
def encoded(name: str, words: bool = False) -> np.ndarray:
    """The vectors of a corpus's documents, or of its words."""
    return encoder()(load(name).vocabulary if words else texts_of(load(name))).numpy()


def blobs(count: int, clusters: int, width: int = 384) -> tuple[np.ndarray, np.ndarray]:
    """Float32 (count, width) in noisy clusters that lie in 24 dimensions, and their labels."""
    rng = np.random.default_rng(0)
    labels, shapes = rng.integers(clusters, size=count), [(clusters, 24), (count, 24), (24, width)]
    centres, spread, axes = (rng.standard_normal(shape, np.float32) for shape in shapes)
    vectors = rng.standard_normal((count, width), np.float32)
    vectors += (centres[labels] + 0.6 * spread) @ (axes / 3)
    return vectors, labels
