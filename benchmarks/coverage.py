"""How often 95% intervals hold the truth: the population's regression of the planted shares.

A corpus has 800 documents, 200 words and 4 logistic-normal topics. One regression has a binary
covariate, a continuous one and one with no effect. `--repeats` is the hundreds of runs in a cell;
topica gets one hundred, without clusters, and so do the cells that break the assumptions.
"""

import multiprocessing
import os
import warnings
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import topica
import torch
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

import torchtopic as tt
from torchtopic.models import MODELS

from . import corpora
from .timing import print_header, print_row

BESIDE_PEER, ALONE = ("lda", "ctm", "stm"), ("keyatm", "seededlda", "dmr")
TOPICS, WORDS, DOCS, CLUSTER = 4, 200, 800, 20
EFFECTS = np.array([[0.8, 0, -0.4, 0], [0, 0.3, 0, -0.2], [0, 0, 0, 0]])  # on the logits


@dataclass(frozen=True)
class Cell:
    model: str
    length: int
    clustered: bool = False  # then the binary covariates, and half a unit of noise, are a cluster's
    beta: float = 0.05  # of the topics' Dirichlet: larger ones overlap
    fitted_topics: int = TOPICS
    correlation: float = 0  # of the first two topics' logits


def population(cell: Cell, rng: np.random.Generator, docs: int) -> tuple[np.ndarray, np.ndarray]:
    """Covariates (D, 3) and shares (D, K)."""
    size = CLUSTER if cell.clustered else 1
    treated, idle = rng.integers(2, size=(2, docs // size)).repeat(size, 1)
    covariates = np.column_stack([treated, rng.normal(size=docs), idle])
    noise = rng.normal(size=(docs, TOPICS))
    noise[:, 1] = cell.correlation * noise[:, 0] + (1 - cell.correlation**2) ** 0.5 * noise[:, 1]
    noise += 0.5 * cell.clustered * rng.normal(size=(docs // size, TOPICS)).repeat(size, 0)
    return covariates, softmax(noise + covariates @ EFFECTS, 1)


@cache
def truth(cell: Cell) -> np.ndarray:
    """(K, 3)."""
    covariates, shares = population(cell, np.random.default_rng(0), 4_000_000)
    slopes = np.linalg.lstsq(np.column_stack([np.ones(len(shares)), covariates]), shares)[0][1:]
    return slopes.T * EFFECTS.any(1)


def one_run(cell: Cell, peer: bool, seed: int) -> np.ndarray:
    """The ends of the intervals, (2, K, 3), in the order of the planted topics."""
    rng = np.random.default_rng([seed, cell.length])
    topics, (x, shares) = rng.dirichlet([cell.beta] * WORDS, TOPICS), population(cell, rng, DOCS)
    corpus: Any = tt.Corpus.from_counts(
        rng.multinomial(cell.length, shares @ topics), map(str, range(WORDS))
    )
    tool = topica if peer else tt
    if peer:
        corpus = topica.Corpus.from_documents(corpora.token_lists(corpus))
    kind = getattr(topica, cell.model.upper()) if peer else MODELS[cell.model]
    own = (
        {} if peer else {"device": "cpu", **corpora.guidance(cell.model, topics, corpus.vocabulary)}
    )
    model = kind(num_topics=cell.fitted_topics, seed=1, **own)
    model.fit(corpus, **({"prevalence": x} if cell.model in ("stm", "dmr") else {}))
    cluster = np.arange(DOCS) // CLUSTER if cell.clustered else None
    effects = tool.standard_errors(model, corpus, of="effect", X=x, cluster=cluster)
    found = np.sqrt(np.array(model.topic_word.tolist()))
    order = linear_sum_assignment(-np.sqrt(topics[:, np.array(model.vocabulary, int)]) @ found.T)[1]
    return np.array([[effects[k].ci_low[1:], effects[k].ci_high[1:]] for k in order]).swapaxes(0, 1)


def rates(pool: Any, cell: Cell, peer: bool, runs: int) -> list[str]:
    """Coverage of the binary, the continuous and the largest effect, and false findings."""
    low, high = np.stack(pool.map(partial(one_run, cell, peer), range(runs), 5), 1)
    wanted = truth(Cell("", 0, cell.clustered, correlation=cell.correlation))
    held = (low <= wanted) & (wanted <= high)
    shares = held[..., 0].mean(), held[..., 1].mean(), held[:, 0, 0].mean(), 1 - held[..., 2].mean()
    return [f"{100 * share:.1f}" for share in shares]


def start_worker() -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    """A case is MODEL:TOKENS."""
    cases = cases or [(model, n) for model in (*BESIDE_PEER, *ALONE) for n in (15, 50, 200)]
    columns = "Binary", "Continuous", "Largest", "No effect"
    os.environ["RAYON_NUM_THREADS"] = "1"  # topica's
    with multiprocessing.get_context("spawn").Pool(initializer=start_worker) as pool:
        print_header("Model", "Tokens", "Clustered", *columns, "topica")
        for cell in (Cell(model, n, c) for c in (False, True) for model, n in cases):
            ours = rates(pool, cell, False, 100 * repeats)
            theirs = (
                rates(pool, cell, True, 100)
                if cell.model in BESIDE_PEER and not cell.clustered
                else []
            )
            clustered = "yes" if cell.clustered else "no"
            print_row(MODELS[cell.model].__name__, cell.length, clustered, *ours, ", ".join(theirs))
        print()
        print_header("Model, 50 tokens", "Fault", *columns)
        faults: dict[str, Any] = {"Overlapping topics": {"beta": 2.0}, "K=6": {"fitted_topics": 6}}
        faults["Correlated topics"] = {"correlation": 0.8}
        for model in (model for model in dict(cases) if model in BESIDE_PEER):
            for name, change in faults.items():
                print_row(model.upper(), name, *rates(pool, Cell(model, 50, **change), False, 100))
