"""The search as one long table, with whole documents held out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import checks
from ..data.corpus import Corpus
from ..data.counts import is_matrix
from ..data.covariates import Covariates
from ..data.inputs import as_corpus
from ..data.variables import find_columns
from ..metrics import distinctness
from ..models import TopicModel
from ..models.arguments import seeds_of
from .fits import Fits, grid_of, scan, thread_limit
from .fitted import Tabular
from .heldout import completion, training_likelihood
from .measures import Measures, References
from .scores import topic_stability

if TYPE_CHECKING:
    from pandas import DataFrame

BY_TOPIC = ("coherence_npmi", "coherence_umass", "exclusivity")
LIKELIHOODS = ("held_out_nll", "held_out_perplexity", "train_nll", "train_perplexity")
METRICS = tuple(sorted([*BY_TOPIC, "diversity", *LIKELIHOODS]))
COLUMNS = ["k", "metric", "level", "topic_id", "value", "supported"]
FEW_DOCUMENTS = 50


@dataclass(eq=False, repr=False)
class KTable(Tabular):
    """Rows of `k`, `metric`, `level`, `topic_id`, `value` and `supported`.

    Attributes
    ----------
    fits : dict from "k5", "k6", ... to a model; empty without `return_fits`
    stability : dict from the same keys to each topic's mean cosine with its matches
    failures : dict from a K whose fit failed to the reason
    """

    rows: list[tuple[Any, ...]]
    fits: dict[str, TopicModel]
    stability: dict[str, Any]
    failures: dict[int, str]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(COLUMNS, row, strict=True)) for row in self.rows)

    def to_frame(self) -> "DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows, columns=COLUMNS)

    def curves(self) -> dict[str, Any]:
        """Each supported metric's aggregate value, as a Series by K."""
        table = self.to_frame().query("supported and level == 'aggregate'").sort_values("k")
        return {name: own.set_index("k")["value"] for name, own in table.groupby("metric")}

    def best(self) -> dict[str, int]:
        """Each metric's best K; the smaller among equals."""
        return {
            name: int(curve.idxmin() if name in LIKELIHOODS else curve.idxmax())
            for name, curve in self.curves().items()
        }

    def plot(self, axes: Any = None) -> Any:
        from ..reporting.plots import plot_k_table

        return plot_k_table(self, axes)

    def __repr__(self) -> str:
        table, curves = self.to_frame(), self.curves()
        lines = ["K selection", f"  K grid:  {', '.join(map(str, table['k'].unique()))}"]
        lines.append(f"  metrics: {', '.join(table['metric'].unique())}")
        lines += ["", "  Best K per metric (aggregate level):"] * bool(curves)
        lines += [f"    {m:20} K = {k}  ({curves[m][k]:.4g})" for m, k in self.best().items()]
        return "\n".join(lines)


def select_k_topics(
    x: Any,
    model: Any = "lda",
    k_grid: Sequence[int] = range(5, 16),
    *,
    metrics: Sequence[str] = METRICS,
    level: str = "aggregate",
    control: Mapping[str, Any] | None = None,
    holdout: float = 0.2,
    ncores: int | None = None,
    seed: int | Sequence[int] | None = None,
    stability_seeds: Sequence[int] | None = None,
    stability_resampling: Mapping[str, float] | None = None,
    return_fits: bool = False,
    top_n: int = 10,
    epsilon: float = 1e-12,
    progress: bool | None = None,
    **arguments: Any,
) -> KTable:
    """Fit one model at each K, and list its scores.

    Parameters
    ----------
    x : a corpus, texts, token lists or a matrix of counts
    level : "aggregate", "topic" or "all"
    control : dict, optional
        More `arguments`, which go to the model's constructor or its `fit`.
    holdout : float in [0, 1)
        The share of documents kept out of the fit and scored by completion.
    seed : int or one for each K, default 0
        A single seed counts up along the grid. The first also fixes the split.
    stability_seeds : two or more ints, optional
        Refit each K with these, and add the metric "stability".
    stability_resampling : {"fraction": share}, optional
        Give each of those refits its own sample of the training documents.
    """
    grid, corpus = grid_of("k_grid", k_grid), _corpus_of(x)
    named = dict.fromkeys(checks.sequence("metrics", metrics, "names"))
    metrics = [checks.one_of("Each of metrics", name, METRICS) for name in named]
    if not metrics:
        raise ValueError(f"metrics is empty. Name some of {checks.listing(METRICS)}.")
    checks.one_of("level", level, ("aggregate", "topic", "all"))
    seeds, keep = _seeds(seed, len(grid)), checks.flag("return_fits", return_fits)
    n = checks.whole_number("top_n", top_n, 2)
    epsilon = checks.real_number("epsilon", epsilon, 1e-300)
    repeats, fraction = _stability_plan(stability_seeds, stability_resampling)
    fits = Fits.of(corpus, model, None, {**_flat(control), **arguments})
    holdout = checks.real_number("holdout", holdout, 0, 1 - 1e-9)
    fits, held = _split(fits, holdout * bool(set(metrics) - {"diversity", "exclusivity"}), seeds[0])
    references = References(fits.corpus)

    def read(batch: TopicModel) -> tuple[dict[str, Any], TopicModel | None]:
        values = _scores(Measures(batch, references, n), metrics, held, epsilon)
        return values, batch.replica(0) if keep else None

    with thread_limit("ncores", ncores):
        plan = {size: [own] for size, own in zip(grid, seeds, strict=True)}
        found, failures = scan(fits, plan, read, progress, keep_draws=keep)
        stability = {k: _stability(fits, k, repeats, fraction, progress) for k in found if repeats}

    rows = []
    for size in grid:
        values = found[size][0][0] if size in found else {}
        rows += [row for name in metrics for row in _rows(size, name, values.get(name), level)]
        if repeats:
            mean = stability[size].mean() if size in stability else None
            rows += _rows(size, "stability", mean, "aggregate")
    models = {f"k{size}": parts[0][1] for size, parts in found.items() if keep}
    return KTable(rows, models, {f"k{size}": own for size, own in stability.items()}, failures)


def _corpus_of(x: Any) -> Corpus:
    if not is_matrix(x):
        return as_corpus(x)
    return Corpus.from_counts(x, [str(name) for name in getattr(x, "columns", range(x.shape[-1]))])


def _flat(control: Any) -> dict[str, Any]:
    """Its entries, those under "model" and "fit" among them."""
    if not isinstance(control := {} if control is None else control, Mapping):
        raise TypeError(f"control must be a dict of arguments; got {checks.describe(control)}.")
    own = {name: value for name, value in control.items() if name not in ("model", "fit")}
    return {**own, **control.get("model", {}), **control.get("fit", {})}


def _seeds(seed: Any, count: int) -> list[int]:
    seeds = seeds_of(0 if seed is None else seed)
    if isinstance(seeds, int):
        return list(range(seeds, seeds + count))
    if len(seeds) != count:
        raise ValueError(
            f"seed has {len(seeds)} values but k_grid has {count}. Give one, or {count}."
        )
    return seeds


def _stability_plan(seeds: Any, resampling: Any) -> tuple[list[int], float]:
    named = [] if seeds is None else checks.sequence("stability_seeds", seeds, "ints")
    listed = [checks.whole_number("Each of stability_seeds", one, 0) for one in named]
    if (seeds is not None or resampling is not None) and not 2 <= len(set(listed)) == len(listed):
        raise ValueError(f"stability_seeds must be two or more different seeds; got {seeds}.")
    if resampling is None:
        return listed, 1
    if not isinstance(resampling, Mapping) or set(resampling) != {"fraction"}:
        raise ValueError(
            f"stability_resampling must be like {{'fraction': 0.8}}; got {resampling}."
        )
    return listed, checks.real_number("Its fraction", resampling["fraction"], 1e-9, 1)


def _sample(corpus: Corpus, share: float, seed: int) -> np.ndarray:
    """A mask (D,) of that share of the documents with tokens, and at least one."""
    used = np.random.default_rng(seed).permutation(np.flatnonzero(~corpus.empty))
    return np.isin(np.arange(len(corpus)), used[: max(1, round(share * len(used)))])


def _split(fits: Fits, holdout: float, seed: int) -> tuple[Fits, Fits | None]:
    documents = np.count_nonzero(~fits.corpus.empty)
    if documents < FEW_DOCUMENTS:
        checks.warn(
            f"The corpus has {documents} documents, fewer than {FEW_DOCUMENTS}, so its scores, "
            "held-out ones above all, are unsteady."
        )
    if not holdout:
        return fits, None
    held = _sample(fits.corpus, holdout, seed)
    held[_one_of_each_level(fits, held)] = False
    if not held.any():
        raise ValueError("The fit needs every document, so none can be held out. Pass holdout=0.")
    return fits.subset(np.flatnonzero(~held)), fits.subset(np.flatnonzero(held))


def _one_of_each_level(fits: Fits, held: np.ndarray) -> np.ndarray:
    """A row of each combination of factors, which a fit must see; not a `held` one if it can."""
    import pandas as pd

    given, used = fits.covariates, ~fits.corpus.empty
    found, table = Covariates.learn(
        fits.corpus, *map(given.get, ("data", "prevalence", "content", "time"))
    )
    factors = (
        table[find_columns("prevalence", list(found.design.levels), table)]
        if found.design
        else table[[]]
    )
    levels = Covariates(levels=found.levels).encode(used, table, None, given.get("content"))[1]
    rows = np.flatnonzero(used)[np.argsort(held[used], kind="stable")]
    return rows[~pd.concat([factors, pd.Series(levels)], axis=1).iloc[rows].duplicated()]


def _scores(measures: Measures, metrics: list[str], held: Fits | None, epsilon: float) -> Any:
    """A number or (K,) for each of `metrics` that this model and split allow."""
    model, values = measures.model, {}
    if "coherence_npmi" in metrics:
        values["coherence_npmi"] = measures.coherence("npmi", epsilon=epsilon)[0]
    if "coherence_umass" in metrics:
        values["coherence_umass"] = measures.coherence(
            "u_mass", variant="nlpstudio", epsilon=epsilon
        )[0]
    values["exclusivity"] = measures.exclusivity("mean")[0]
    values["diversity"] = distinctness.diversity(measures.top)[0]
    for part in ("train", "held_out") if model.GENERATIVE else ():
        if f"{part}_nll" not in metrics and f"{part}_perplexity" not in metrics:
            continue
        if part == "train":
            logs, tokens = training_likelihood(model)
        elif held is not None:
            logs, tokens = completion(model, held.corpus, **held.covariates)
        else:
            continue
        if tokens.any():
            values[f"{part}_nll"] = loss = -logs.sum() / tokens.sum()
            values[f"{part}_perplexity"] = np.exp(loss)
    return values


def _stability(fits: Fits, size: int, seeds: list[int], fraction: float, progress: Any) -> Any:
    plans = [(fits, seeds)]
    if fraction < 1:
        plans = [(fits.subset(_sample(fits.corpus, fraction, s).nonzero()[0]), [s]) for s in seeds]
    batches = [
        b for own, some in plans for b in scan(own, {size: some}, lambda b: b, progress)[0][size]
    ]
    runs = [batch.replica(i) for batch in batches for i in range(len(batch.seeds))]
    return topic_stability(runs, measure="cosine", per_topic=True)


def _rows(size: int, metric: str, value: Any, level: str) -> list[tuple[Any, ...]]:
    """Topics are numbered as everywhere else, from Topic000."""
    values = np.full(size, np.nan) if value is None else np.atleast_1d(value)
    found: list[tuple[Any, ...]] = [("aggregate", None, values.mean())] * (level != "topic")
    if level != "aggregate" and metric in BY_TOPIC:
        found += [("topic", f"Topic{topic:03}", own) for topic, own in enumerate(values)]
    elif level == "topic":
        found += [("topic", None, np.nan)]
    return [(size, metric, at, name, float(own), bool(np.isfinite(own))) for at, name, own in found]
