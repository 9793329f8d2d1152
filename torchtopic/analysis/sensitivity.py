"""Whether an effect survives other numbers of topics and other seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import checks
from ..data.corpus import Corpus
from ..metrics.alignment import align
from ..models import TopicModel
from ..models.tables import with_names
from .effects import covariates_of, standard_errors, topic_labels
from .fits import Fits, grid_of, scan
from .fitted import Rows
from .question import Question
from .search import MOST_SEEDS
from .subject import Subject

if TYPE_CHECKING:
    from pandas import DataFrame

SAME_TOPIC = 0.5  # the least cosine at which a refit is taken to have the topic


@dataclass(eq=False, repr=False)
class Sensitivity(Rows):
    """A row for each refit, topic and term, beside the model's own effects in `reference`.

    An effect `survives` a refit that has its topic and comes to the same verdict: above 0, below
    0, or an interval that holds 0.
    """

    table: "DataFrame"
    reference: "DataFrame"
    names: dict[Any, str]

    def to_frame(self) -> "DataFrame":
        return self.table.copy()

    def summary(self) -> "DataFrame":
        """Each effect, its range, and the shares of the refits that it is found in and survives."""
        table = self.table.assign(estimate=self.table["estimate"].where(self.table["found"]))
        columns = {"least": ("estimate", "min"), "most": ("estimate", "max")}
        columns |= {name: (name, "mean") for name in ("found", "survives")}
        refits = table.groupby(["topic", "term"], sort=False).agg(**columns)
        return self.reference.filter(["topic", "name", "term", "estimate", "lower", "upper"]).join(
            refits, ["topic", "term"]
        )

    def plot(self, axes: Any = None, *, terms: Sequence[str] | None = None) -> Any:
        from ..reporting.effect_plots import plot_sensitivity

        return plot_sensitivity(self, axes, terms)

    def __repr__(self) -> str:
        table = self.summary().to_string(index=False, max_rows=60, float_format="{:.3g}".format)
        return f"Effects in {len(self.table) // len(self.reference)} refits\n{table}"


def sensitivity(
    model: TopicModel,
    corpus: Any = None,
    *,
    formula: str | None = None,
    data: Any = None,
    X: Any = None,
    ks: Sequence[int] | None = None,
    num_seeds: int = 3,
    topics: Any = None,
    progress: bool | None = None,
    **options: Any,
) -> Sensitivity:
    """Refit at nearby K with other seeds, match the topics, and estimate the effects again.

    Parameters
    ----------
    ks : list of int, optional
        By default K, and K less and plus a quarter of itself, at most 5.
    **options
        For `standard_errors`, such as `cluster`.
    """
    subject, size = Subject.of(model, corpus, data, "sensitivity"), model.num_topics
    step, covariates = min(5, max(1, size // 4)), covariates_of(subject, formula, X)
    grid = grid_of("ks", sorted({max(1, size - step), size, size + step}) if ks is None else ks)
    count = checks.whole_number("num_seeds", num_seeds, 1, MOST_SEEDS)
    seeds = [(model.seeds[0] + 1 + place) % 2**63 for place in range(count)]
    options |= {
        "formula" if isinstance(covariates, str) else "X": covariates,
        "data": subject.table,
    }
    chosen = Question.of(subject.used, size, None, None, robust=False, topics=topics)
    reference = _slopes(standard_errors(model, subject.corpus, topics=topics, **options))
    verdict, terms = _verdict(reference), len(reference) // len(chosen.outcomes)
    weights = model._word_weights()[0]

    def compared(refit: TopicModel) -> "DataFrame":
        match = align(weights, refit._word_weights()[0], "cosine")
        alike = np.array([match.similarity[own].min() for own in chosen.outcomes])
        sums = [sorted({max(0, k) for k in match.order[own].tolist()}) for own in chosen.outcomes]
        table = _slopes(standard_errors(refit, topics=sums, **options))
        table = table.drop(columns=["reliable", "name"], errors="ignore")
        table.loc[np.repeat(alike == 0, terms), "estimate":] = np.nan
        found = np.repeat(alike >= SAME_TOPIC, terms)
        table.insert(0, "k", refit.num_topics), table.insert(1, "seed", refit.seed)
        return table.assign(
            topic=reference["topic"], matched=table["topic"], similarity=np.repeat(alike, terms),
            found=found, survives=found & (_verdict(table) == verdict),
        )  # fmt: skip

    def read(batch: TopicModel) -> list["DataFrame"]:
        return [compared(batch.replica(i)) for i in range(len(batch.seeds))]

    import pandas as pd

    # The default start may ignore the seed, so each refit takes the one for several seeds.
    settings = {name: value for name, value in model.settings.items() if name != "init"}
    settings |= {"init": "random"} if model.settings.get("init") == "random" else {}
    settings.pop("num_clusters", None)  # which the grid sets
    fits = Fits.like(
        model,
        Corpus(
            subject.tokens, getattr(subject.corpus, "metadata", None), None, model.text_settings
        ),
        settings,
        subject.corpus,
    )
    batches = scan(fits, dict.fromkeys(grid, seeds), read, progress, keep_draws=True)[0]
    tables = [table for own in batches.values() for batch in own for table in batch]
    table = with_names(pd.concat(tables, ignore_index=True), model.topic_names)
    return Sensitivity(table, reference, topic_labels(model))


def _slopes(estimates: Any) -> "DataFrame":
    if len(estimates[0].feature_names) < 2:
        raise ValueError("sensitivity needs a formula with a covariate in it.")
    slopes = np.concatenate([np.arange(len(row.feature_names)) > 0 for row in estimates])
    return estimates.to_frame()[slopes].reset_index(drop=True)


def _verdict(table: "DataFrame") -> np.ndarray:
    return (table["lower"] > 0).to_numpy(int) - (table["upper"] < 0).to_numpy(int)
