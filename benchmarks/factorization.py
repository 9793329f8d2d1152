"""NMF and LSA beside scikit-learn: default fits, on all cores.

scikit-learn is handed the TF-IDF matrix in float32, ready made. Our time includes the weighting.
Times are medians. The errors are `reconstruction_error`, so lower is better.
"""

import time
import warnings
from typing import Any

import numpy as np
from sklearn import decomposition
from sklearn.feature_extraction.text import TfidfTransformer

import torchtopic as tt

from . import corpora
from .timing import print_header, print_row, timed

CASES = [(name, size) for name in ("sotu", "poliblog5k", "dblp") for size in (20, 100)]
KL = {"beta_loss": "kullback-leibler"}
# Our model and its options, and the options of each of scikit-learn's solvers for the same loss.
JOBS: dict[str, tuple[Any, dict[str, str], dict[str, dict[str, str]]]] = {
    "LSA": (tt.LSA, {}, {"TruncatedSVD": {}}),
    "NMF": (tt.NMF, {}, {"cd": {"solver": "cd"}, "mu": {"solver": "mu"}}),
    "NMF, KL": (tt.NMF, KL, {"mu": {"solver": "mu", **KL}}),
}


def rested(call: Any, *arguments: Any, **options: Any) -> tuple[float, Any]:
    """A library's idle threads spin for a while, and would slow the next tool's short fit."""
    time.sleep(0.3)
    return timed(call, *arguments, **options)


def fit_peer(matrix: Any, size: int, options: dict[str, str], seed: int) -> tuple[float, float]:
    """Seconds and the error."""
    kind = decomposition.NMF if options else decomposition.TruncatedSVD
    model = kind(size, random_state=seed, **options)
    with warnings.catch_warnings(action="ignore"):
        seconds, found = rested(model.fit_transform, matrix)
    if options:
        return seconds, model.reconstruction_err_
    whole, kept = (np.square(x, dtype=float).sum() for x in (matrix.data, found))
    return seconds, (whole - kept) ** 0.5


def compare(job: str, name: str, size: int, repeats: int) -> None:
    (kind, options, peers), corpus = JOBS[job], corpora.load(name)
    matrix = TfidfTransformer().fit_transform(corpus.counts[~corpus.empty]).astype(np.float32)
    model, runs = kind(size, device="cpu", **options), []
    model.fit(corpus, iters=1, progress=False)  # load the kernels
    for seed in range(repeats):
        ours = rested(model.fit, corpus, progress=False)[0], model.reconstruction_error
        runs.append([ours, *(fit_peer(matrix, size, peer, seed) for peer in peers.values())])
    ours, *theirs = np.median(runs, 0)
    for peer, found in zip(peers, theirs, strict=True):
        cells = (f"{seconds:.3f} s, {error:.3f}" for seconds, error in (ours, found))
        print_row(job, name, size, peer, *cells, f"{found[0] / ours[0]:.1f}x")


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    cases = cases or corpora.available(CASES)
    print("Seconds and reconstruction error\n")
    print_header("Model", "Corpus", "K", "Peer", "torchtopic", "scikit-learn", "Faster")
    for job in JOBS:
        for name, size in cases:
            compare(job, name, size, repeats)
