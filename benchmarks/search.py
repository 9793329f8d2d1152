"""search_k beside topica's, on 2,000 blog posts: 8 K x 4 seeds, 400 sweeps, all columns."""

import warnings
from typing import Any

import numpy as np
import topica

import torchtopic as tt

from . import corpora
from .timing import print_header, print_row, timed

GRID = [10, 20, 30, 40, 60, 80, 100, 120]
COLUMNS = ["heldout_loglik", "coherence", "exclusivity", "dispersion", "deveaud", "cao_juan"]


def search(tool: Any, documents: list[list[str]]) -> Any:
    held = tool.make_heldout(tool.Corpus.from_documents(documents), prop_docs=0.3, prop_words=0.5)
    options = {"num_seeds": 4, "n_jobs": -1, "criteria": COLUMNS[-2:], "iters": 400, "seed": 11}
    return tool.search_k(held.documents, ks=GRID, held_out=held, **options)


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    corpus = corpora.load(cases[0][0] if cases else "poliblog5k" if corpora.DATA else "sotu")
    documents = corpora.token_lists(
        corpus[np.random.default_rng(0).permutation(len(corpus))[:2000]]
    )
    tt.search_k(documents, [2], iters=5, device="cpu")  # load the kernels
    warnings.simplefilter("ignore")
    for tool in (tt, topica):
        seconds, found = timed(search, tool, documents)
        picks = found.best_k("heldout_loglik", rule="elbow"), found.best_k("frontier")
        print(f"\n{tool.__name__}: {seconds:.1f} s; elbow K={picks[0]}, frontier K={picks[1]}\n")
        print_header("K", *COLUMNS)
        for row in found:
            print_row(row["k"], *(f"{row[name]:.4g}" for name in COLUMNS))
