"""STM beside topica: default fits to convergence, start included.

Both get lists of words and the same design matrix, and use all cores. Both starts are
deterministic, so repeats only steady the times, which are medians.
"""

import subprocess
import sys
import warnings
from typing import Any

import numpy as np
import topica

import torchtopic as tt
from torchtopic.data.design import Design

from . import corpora, judge
from .timing import print_header, print_row, timed

CASES = [
    *((name, size) for name in ("poliblog5k", "sotu", "planted") for size in (20, 60)),
    *(("dblp", size) for size in (20, 40)),
]
MEMORY = """
import resource, psutil, benchmarks.corpora as corpora, torchtopic as tt
corpus = corpora.load({name!r})
before = psutil.Process().memory_info().rss
tt.STM(100, device="cpu").fit(corpus, prevalence=corpora.FORMULAS[{name!r}], iters=10)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before)
"""


def fit_ours(documents: list[list[str]], size: int, design: np.ndarray) -> Any:
    return tt.STM(size, device="cpu").fit(documents, prevalence=design, progress=False)


def fit_topica(documents: list[list[str]], size: int, design: np.ndarray) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return topica.STM(size, seed=1).fit(documents, prevalence=design)


def compare(name: str, size: int, repeats: int) -> None:
    train, held_out = corpora.split(corpora.load(name))
    encoding = Design.learn("prevalence", corpora.FORMULAS[name], train.metadata, None)
    documents, design = corpora.token_lists(train), encoding.columns(train.metadata)
    tt.STM(size, device="cpu").fit(documents[:2000], iters=2, progress=False)  # load the kernels
    runs = [
        [timed(f, documents, size, design) for f in (fit_ours, fit_topica)] for _ in range(repeats)
    ]
    seconds, cells = np.median([[took for took, _ in run] for run in runs], 0), []
    for took, (_, model) in zip(seconds, runs[0], strict=True):
        topics = judge.in_columns(np.asarray(model.topic_word.tolist()), model.vocabulary, train)
        scores = judge.perplexity(topics, held_out), judge.npmi(topics, train)
        cells.append(f"{took:.2f} s, {scores[0]:.1f}, {scores[1]:.3f}")
    print_row(name, size, *cells, f"{seconds[1] / seconds[0]:.1f}x")


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    cases = cases or corpora.available(CASES)
    # First, since a new process starts with its parent's peak.
    print("Peak memory above the loaded corpus at K=100")
    for name in dict(cases):
        peak = int(subprocess.check_output([sys.executable, "-c", MEMORY.format(name=name)]))
        print(f"{name}: {peak / 2**20:.0f} MiB")
    print("\nSeconds, held-out perplexity and NPMI\n")
    print_header("Corpus", "K", "torchtopic", "topica", "Faster")
    for name, size in cases:
        compare(name, size, repeats)
