"""The effects and trends that a report shows."""

from dataclasses import dataclass, field
from typing import Any

from ..analysis.effects import covariates_of, refits_of, standard_errors, topic_labels
from ..analysis.estimates import Estimates
from ..analysis.predicted import Predicted, predicted_prevalence
from ..analysis.question import Question
from ..analysis.subject import Subject
from ..data import checks, variables
from ..data.corpus import Corpus
from ..data.design import Design
from ..models import TopicModel

CURVE_FROM, SPLINE_FROM = 5, 12  # distinct values of a number or date
MOST_TRENDS = 4


@dataclass
class Findings:
    """`terms` are the effects that can be read alone, which a spline's cannot."""

    effects: Estimates | None = None
    terms: list[str] = field(default_factory=list)
    trends: list[Predicted] = field(default_factory=list)
    sentence: str = ""

    @property
    def caution(self) -> str:
        lost = sum(not row.reliable for row in self.effects or ())
        return (
            f"{lost:,} of {len(self.effects or ()):,} topics have no intervals, since the refits "
            "did not find them again. Fewer and larger topics are found again more often, and "
            "LDA, CTM and STM give intervals without refits."
        ) * bool(lost)

    @staticmethod
    def of(
        model: TopicModel, corpus: Any, topics: list[int], formula: str | None, time: str | None,
        effects: Estimates | None, **options: Any,
    ) -> "Findings":  # fmt: skip
        """Trends are estimated for `topics` alone. `options` are `standard_errors`'s."""
        subject, found = Subject.of(model, corpus, None, "write_report"), Findings(effects)
        options["method"] = "composition" if subject.has_posterior else "bootstrap"
        if subject.has_posterior:
            refits_of("bootstrap", options.pop("n_boot"))
        covariates, curves = None, {}
        if formula is not None or (effects is None and _knows_its_covariates(subject)):
            covariates = covariates_of(subject, formula, None)
            given = {"formula" if isinstance(covariates, str) else "X": covariates}
            found.effects = effects or standard_errors(model, corpus, **given, **options)
        if isinstance(covariates, str):
            design = Design.learn("formula", covariates, subject.table, subject.used)
            numeric = [name for name in design.variables if name not in design.levels]
            curves = {
                name: covariates for name in numeric if _distinct(subject, name) >= CURVE_FROM
            }
        if time is None and model.covariates.periods and subject.corpus is not None:
            time = model.covariates.periods.column
        if not isinstance(time, str | int | None):
            raise TypeError(f"time must be a column's name; got {checks.describe(time)}.")
        if time is not None:
            time = variables.find_column("time", time, list(getattr(subject.table, "columns", [])))
            smooth = "s" if _distinct(subject, time) >= SPLINE_FROM else "C"
            curves = {time: curves.get(time, f"~ {smooth}(`{time}`)"), **curves}
        for name, own in list(curves.items())[:MOST_TRENDS]:
            asked: dict[str, Any] = {"at": {name: None}, "formula": own, "topics": topics}
            found.trends.append(predicted_prevalence(model, corpus, **asked, **options))
        if found.effects is not None:
            terms = found.effects[0].feature_names
            found.terms = [term for term in terms if term != "intercept" and not is_basis(term)]
        if effects is None and (found.effects is not None or found.trends):
            found.sentence = _sentence(covariates, options)
        return found


def check_questions(
    corpus: Corpus, formula: str | None, time: str | None, cluster: str | None
) -> None:
    """Refuse before a fit what could not be answered after it."""
    table, used = corpus.metadata, ~corpus.empty
    if cluster is not None and formula is None and time is None:
        raise ValueError("--cluster is for effects and trends. Pass --formula or --trend too.")
    if formula is not None or cluster is not None:
        Question.of(used, 1, table, formula, robust=True, cluster=cluster)
    if time is not None:
        values = variables.column_of("--trend", time, table, len(used))
        if variables.kind_of("--trend", values, used) is None or values[used].nunique() < 2:
            raise ValueError(
                f"--trend needs a column of numbers or dates that vary; {time!r} holds "
                f"{checks.listing(values[used].unique()[:3])}. For labels, use --formula."
            )


def check_source(name: str, labels: dict[Any, str], model: TopicModel) -> None:
    """Refuse a result whose topics, by their `labels`, are not the model's as it now stands."""
    words, names = model._word_labels(), topic_labels(model)
    own = model._own_names() or names
    if labels and (
        labels.keys() != names.keys()
        or any(labels[k] not in (names[k], own[k], words[k]) for k in labels)
    ):
        raise ValueError(
            f"{name} is of other topics than the model's: it came from another model, or from "
            "before an edit. Compute it again."
        )


def _knows_its_covariates(subject: Subject) -> bool:
    design, given = subject.model.covariates.design, subject.model._remembered.arguments
    if design is None or subject.corpus is None:
        return False
    return design.formula is not None or given.get("prevalence") is not None


def _distinct(subject: Subject, name: str) -> int:
    return subject.table[variables.find_column("formula", name, list(subject.table))][
        subject.used
    ].nunique()


def is_basis(term: str) -> bool:
    return any(part.startswith(("s(", "bs(", "ns(", "cr(", "poly(")) for part in term.split(":"))


def _sentence(covariates: Any, options: dict[str, Any]) -> str:
    how = (
        f"from {options['n_boot']:,} refits to resampled documents"
        if options["method"] == "bootstrap"
        else "by composition, with the shares drawn under a prior that knows the covariates"
    )
    about = f" of {covariates}" if isinstance(covariates, str) else ""
    clustered = (
        f", and allow for clusters by {options['cluster']}" if options.get("cluster") else ""
    )
    return (
        f"Effects{about} are regressions of the shares. Their 95% intervals are {how}{clustered}."
    )
