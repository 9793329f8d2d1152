"""How often a covariate that was shuffled is called significant, in a small corpus of real texts.

The model is fitted with that covariate. A case is MODEL:K, and `--repeats` the shuffles in tens.
"""

import multiprocessing
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import torchtopic as tt
from torchtopic.models import MODELS

from . import corpora
from .coverage import start_worker
from .timing import print_header, print_row

DOCS, TOKENS = 340, 12


@cache
def documents() -> Any:
    """Gadarian and Albertson's survey answers if they are at hand, else the like from speeches."""
    if corpora.DATA:
        return tt.Corpus.from_file(Path(corpora.DATA) / "gadarian.csv")
    return [own[:TOKENS] for own in corpora.token_lists(corpora.load("sotu")[::60]) if own][:DOCS]


def one_run(name: str, size: int, seed: int) -> list[float]:
    lists = documents()
    x = np.random.default_rng(seed).integers(2, size=(len(lists), 1))
    model, rates = MODELS[name](size, seed=seed, device="cpu").fit(lists, prevalence=x), []
    for ample in (0, 10**9):
        with mock.patch("torchtopic.analysis.overfitting.AMPLE", ample):
            rates.append(np.mean([row.pvalue[1] < 0.05 for row in tt.standard_errors(model)]))
    return rates


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    print_header("Model", "K", "Not widened", "Default")
    with multiprocessing.get_context("spawn").Pool(initializer=start_worker) as pool:
        for name, size in cases or [("stm", 10), ("dmr", 10)]:
            rates = np.array(pool.map(partial(one_run, name, size), range(10 * repeats)))
            pairs = zip(rates.mean(0), rates.std(0) / len(rates) ** 0.5, strict=True)
            print_row(name.upper(), size, *(f"{mean:.1%} ± {error:.1%}" for mean, error in pairs))
