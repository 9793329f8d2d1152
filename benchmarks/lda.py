"""LDA beside tomotopy and topica: 500 sweeps, and the time to reach the faster peer's quality.

Every tool starts from lists of words, uses all cores and its default priors, and takes its turn
with each seed. Times are medians, and scores are means over the seeds.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tomotopy
import topica
import torch

import torchtopic as tt

from . import corpora, judge
from .timing import print_header, print_row, timed

SWEEPS = 500
LADDER = [20, 30, 45, 60, 80, 100, 125, 150, 175, 200, 250, 300, 400, 500, 750, 1000]
CASES = [
    *((name, size) for name in ("sotu", "poliblog5k") for size in (20, 50, 100, 1000)),
    *((name, size) for name in ("dblp", "planted") for size in (20, 100)),
]
Documents = list[list[str]]
Topics = Callable[[], tuple[Any, Sequence[str]]]  # read once the clock has stopped


def fit_ours(documents: Documents, size: int, seed: int, sweeps: int) -> Topics:
    model = tt.LDA(size, seed=seed, device="cpu").fit(documents, iters=sweeps, progress=False)
    return lambda: (model.topic_word.numpy(), model.vocabulary)


def fit_tomotopy(documents: Documents, size: int, seed: int, sweeps: int) -> Topics:
    model = tomotopy.LDAModel(k=size, seed=seed)
    for document in documents:
        model.add_doc(document)
    with warnings.catch_warnings(action="ignore"):  # that several workers are not reproducible
        model.train(sweeps, workers=torch.get_num_threads())
    return lambda: ([model.get_topic_word_dist(k) for k in range(size)], model.used_vocabs)


def fit_topica(documents: Documents, size: int, seed: int, sweeps: int) -> Topics:
    model = topica.LDA(size, seed=seed, num_threads=torch.get_num_threads())
    model.fit(documents, iters=sweeps - 125)  # it adds 5 samples, 25 sweeps apart, to `iters`
    return lambda: (model.topic_word, model.vocabulary)


class Result(NamedTuple):
    seconds: float
    perplexity: float
    npmi: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.perplexity:.0f}, {self.npmi:.3f}"


def compare(name: str, size: int, repeats: int) -> None:
    train, held_out = corpora.split(corpora.load(name))
    documents = corpora.token_lists(train)

    def measure(tools: list[Any], sweeps: int) -> list[Result]:
        runs = np.empty((len(tools), repeats, 3))
        for seed, tool in np.ndindex(repeats, len(tools)):
            seconds, read = timed(tools[tool], documents, size, seed + 1, sweeps)
            topics = judge.in_columns(*read(), train)
            runs[tool, seed] = (
                seconds,
                judge.perplexity(topics, held_out),
                judge.npmi(topics, train),
            )
        return [Result(np.median(run[:, 0]), *run[:, 1:].mean(0)) for run in runs]

    fit_ours(documents[:200], size, 0, 2)  # load the kernels
    ours, *peers = measure([fit_ours, fit_tomotopy, fit_topica], SWEEPS)
    peer, sooner = min(peers), "not reached"
    for sweeps in LADDER:
        if (short := measure([fit_ours], sweeps)[0]).perplexity <= peer.perplexity:
            sooner = f"{peer.seconds / short.seconds:.1f}x ({sweeps} sweeps)"
            break
    print_row(name, size, ours, *peers, f"{peer.seconds / ours.seconds:.1f}x", sooner)


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    cases = cases or corpora.available(CASES)
    print(f"Seconds, held-out perplexity and NPMI after {SWEEPS} sweeps\n")
    print_header("Corpus", "K", "torchtopic", "tomotopy", "topica", "Faster", "Sooner")
    for name, size in cases:
        compare(name, size, repeats)
