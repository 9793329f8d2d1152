"""Online LDA beside gensim and scikit-learn: the same number of passes, our start included.

Every tool starts from its own form of the counts and has its default priors and batch size. Each
peer runs on one core and on all, and the faster run is shown. Times are medians, and scores means.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from gensim.matutils import Sparse2Corpus
from gensim.models import LdaModel, LdaMulticore
from sklearn.decomposition import LatentDirichletAllocation

import torchtopic as tt

from . import corpora, judge
from .timing import print_header, print_row, timed

PASSES = 2
CASES = [("sotu", 20), ("poliblog5k", 20), ("dblp", 20), ("poliblog5k", 100)]


def fit_ours(corpus: tt.Corpus, size: int, seed: int) -> np.ndarray:
    model = tt.LDA(size, inference="online", seed=seed, device="cpu")
    return model.fit(corpus, iters=PASSES, progress=False).topic_word.numpy()


def fit_gensim(bags: Any, words: dict[int, str], cores: int, size: int, seed: int) -> np.ndarray:
    kind = LdaModel if cores == 1 else partial(LdaMulticore, workers=cores)
    options = {"passes": PASSES, "random_state": seed, "eval_every": None}
    return kind(bags, size, words, **options).get_topics()


def fit_sklearn(counts: Any, cores: int, size: int, seed: int) -> np.ndarray:
    options = {"max_iter": PASSES, "random_state": seed, "n_jobs": cores}
    model = LatentDirichletAllocation(size, learning_method="online", **options)
    return model.fit(counts).components_


def compare(name: str, size: int, repeats: int) -> None:
    train, held_out = corpora.split(corpora.load(name))
    bags = list(Sparse2Corpus(train.counts, documents_columns=False))
    words, cores = dict(enumerate(train.vocabulary)), {1, torch.get_num_threads()}

    def measure(forms: list[Callable[[int, int], np.ndarray]]) -> tuple[float, ...]:
        runs = [[timed(form, size, seed + 1) for seed in range(repeats)] for form in forms]
        seconds = [float(np.median([took for took, _ in run])) for run in runs]
        fits = [judge.in_columns(t, train.vocabulary, train) for _, t in runs[np.argmin(seconds)]]
        scores = [(judge.perplexity(t, held_out), judge.npmi(t, train)) for t in fits]
        return min(seconds), *np.mean(scores, 0)

    fit_ours(train[:2000], size, 0)  # load the kernels
    results = [
        measure([partial(fit_ours, train)]),
        measure([partial(fit_gensim, bags, words, count) for count in cores]),
        measure([partial(fit_sklearn, train.counts, count) for count in cores]),
    ]
    cells = ["{:.2f} s, {:.0f}, {:.3f}".format(*result) for result in results]
    print_row(name, size, *cells, f"{min(results[1:])[0] / results[0][0]:.1f}x")


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    cases = cases or corpora.available(CASES)
    print(f"Seconds, held-out perplexity and NPMI after {PASSES} passes\n")
    print_header("Corpus", "K", "torchtopic", "gensim", "scikit-learn", "Faster")
    for name, size in cases:
        compare(name, size, repeats)
