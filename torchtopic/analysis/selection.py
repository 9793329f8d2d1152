"""The best of many runs at one K."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import checks
from ..data.inputs import as_corpus
from ..models import TopicModel
from ..models.sampler import Sampler
from .fits import Fits, scan, thread_limit
from .fitted import Tabular
from .measures import Measures, References
from .search import MOST_SEEDS

if TYPE_CHECKING:
    from pandas import DataFrame

TRIAL_SWEEPS, TRIAL_ITERATIONS = 100, 10


@dataclass(eq=False, repr=False)
class Runs(Tabular):
    """Fitted models at one K, with their mean `coherence` and `exclusivity`, each (runs,)."""

    models: list[TopicModel]
    coherence: np.ndarray
    exclusivity: np.ndarray

    def __len__(self) -> int:
        return len(self.models)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for run, model in enumerate(self.models):
            scores = {"coherence": self.coherence[run], "exclusivity": self.exclusivity[run]}
            yield {
                "run": run,
                "seed": model.seed,
                **scores,
                "objective": model.history.objective[-1],
            }

    def to_frame(self) -> "DataFrame":
        import pandas as pd

        return pd.DataFrame(list(self))

    def plot(self, ax: Any = None) -> Any:
        from ..reporting.plots import plot_models

        return plot_models(self, ax=ax)

    def __repr__(self) -> str:
        return f"Runs at K={self.models[0].num_topics}\n{self.to_frame().to_string(index=False)}"


def select_model(
    corpus: Any,
    K: int,
    *,
    runs: int = 20,
    model: Any = "lda",
    fraction: float | None = None,
    seed: int = 0,
    coherence_n: int = 10,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **arguments: Any,
) -> Runs:
    """Fit `runs` seeds at one K, and score each by UMass coherence and exclusivity.

    With `fraction`, every seed first runs briefly, and only that share of them, the best by their
    objective, is fitted in full. `arguments` go to the model's constructor or its `fit`.
    """
    size, corpus = checks.whole_number("K", K, 1), as_corpus(corpus)
    first, n = checks.whole_number("seed", seed, 0, 2**62), checks.whole_number("n", coherence_n, 2)
    seeds = list(range(first, first + checks.whole_number("runs", runs, 1, MOST_SEEDS)))
    share = 1 if fraction is None else checks.real_number("fraction", fraction, 1e-9, 1)
    fits, references = Fits.of(corpus, model, None, arguments), References(corpus)

    def read(batch: TopicModel) -> list[tuple[Any, ...]]:
        measures = Measures(batch, references, n)
        scores = measures.coherence("u_mass").mean(1), measures.exclusivity().mean(1)
        return list(zip(map(batch.replica, range(len(batch.seeds))), *scores, strict=True))

    with thread_limit("n_jobs", n_jobs):
        if (kept := max(1, math.ceil(round(share * len(seeds), 9)))) < len(seeds):
            seeds = _most_promising(fits, size, seeds, kept, progress)
        batches = scan(fits, {size: seeds}, read, progress, keep_draws=True)[0][size]
    models, coherence, exclusivity = zip(*(run for batch in batches for run in batch), strict=True)
    return Runs(list(models), np.array(coherence), np.array(exclusivity))


def _most_promising(fits: Fits, size: int, seeds: list[int], kept: int, progress: Any) -> list[int]:
    sweeps = issubclass(fits.kind, Sampler) and fits.settings.get("inference", "gibbs") == "gibbs"
    brief = TRIAL_SWEEPS if sweeps else TRIAL_ITERATIONS
    iters = checks.whole_number("iters", fits.options.get("iters", brief), 1)
    trial = replace(fits, options={**fits.options, "iters": min(brief, iters)}).apart("trial")
    batches = scan(trial, {size: seeds}, lambda batch: batch.histories, progress)[0][size]
    objective = np.array([history.objective[-1] for batch in batches for history in batch])
    return sorted(seeds[place] for place in np.argsort(-objective, kind="stable")[:kept])
