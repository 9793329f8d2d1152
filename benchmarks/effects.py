"""The time of standard errors, beside the fit's and topica's; and the bootstrap's shortcut."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import topica
import torch

import torchtopic as tt
from torchtopic.data.design import Design

from . import corpora
from .timing import median_time, print_header, print_row, timed

CASES = [("poliblog5k", 20), ("sotu", 20), ("dblp", 20)]
REFITS, PEER_REFITS = 200, 2
PEER_SWEEPS = 200  # a fifth of its default, to keep this short


def prepared(name: str) -> tuple[tt.Corpus, Any, np.ndarray]:
    corpus = corpora.split(corpora.load(name))[0]
    design = Design.learn("X", corpora.FORMULAS[name], corpus.metadata, None).columns(
        corpus.metadata
    )
    return corpus, topica.Corpus.from_documents(corpora.token_lists(corpus)), design


def composition(name: str, size: int, repeats: int) -> None:
    corpus, theirs, design = prepared(name)
    # The time of topica's draws does not depend on how long it has fitted.
    peers = topica.LDA(size).fit(theirs, iters=50), topica.STM(size).fit(theirs, design, iters=2)
    for kind, options, peer in zip(
        (tt.LDA, tt.STM), ({}, {"prevalence": design}), peers, strict=True
    ):
        fit = median_time(repeats, (model := kind(size, device="cpu")).fit, corpus, **options)
        ours = partial(median_time, repeats, tt.standard_errors, model, X=design)
        first = timed(tt.standard_errors, model, X=design, condition=False)[0]
        default, classical = ours(), ours(condition=False)
        other = median_time(
            repeats, topica.standard_errors, peer, theirs, of="effect", X=design, nsims=25
        )
        times = (f"{seconds:.3f} s" for seconds in (fit, default, first, classical, other))
        print_row(name, kind.__name__, *times, f"{other / classical:.1f}x")


def bootstrap(name: str, size: int) -> None:
    corpus, theirs, design = prepared(name)
    options = {"of": "effect", "method": "bootstrap", "X": design}
    model = tt.LDA(size, device="cpu").fit(corpus)
    ours = timed(tt.standard_errors, model, corpus, n_boot=REFITS, **options)[0] / REFITS
    peer = topica.LDA(size, num_threads=torch.get_num_threads()).fit(theirs, iters=50)
    other = timed(
        topica.standard_errors, peer, theirs, n_boot=PEER_REFITS, iters=PEER_SWEEPS, **options
    )[0]
    print(
        f"\nA refit of LDA on {name}, K={size}: {ours:.2f} s; topica {other / PEER_REFITS:.1f} s."
    )


def beside_literal(name: str, size: int, count: int = 30) -> None:
    """The same resamples, as multiplicities and as copies under a full default fit."""
    corpus = corpora.split(corpora.load(name))[0][::3]
    model = tt.LDA(size, device="cpu").fit(corpus)
    options = {"method": "bootstrap", "formula": corpora.FORMULAS[name], "n_boot": count}
    own, literal = (
        tt.standard_errors(model, refit=refit, **options).to_frame()
        for refit in (None, lambda rows: tt.LDA(size, seed=int(rows.sum())).fit(corpus[rows]))
    )
    ratio = (own["std_error"] / literal["std_error"]).median()
    pairs = [
        f"{own[c].mean():.2f}, {literal[c].mean():.2f}" for c in ("alignment_quality", "reliable")
    ]
    print_row(name, size, f"{ratio:.2f}", *pairs)


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    cases = cases or corpora.available(CASES)
    warnings.simplefilter("ignore")
    print_header(
        "Corpus", "Model", "Fit", "Default", "`condition=False`", "Again", "topica", "Faster"
    )
    for name, size in cases:
        composition(name, size, repeats)
    bootstrap(*cases[0])
    print("\nMultiplicities, then literal resamples\n")
    print_header("Corpus", "K", "Median ratio of errors", "Alignment quality", "Share reliable")
    for name, size in cases[:1]:
        beside_literal(name, size // 2)
