"""Refit on resamples of the documents, match each fit's topics to the model's, and compare."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..data import checks
from ..data.corpus import Corpus
from ..data.tokens import match
from ..inference.progress import progress_bar
from ..inference.ranks import ALONE, team, working_as
from ..metrics import distinctness
from ..metrics.alignment import align, align_members
from ..metrics.coherence import Reference
from ..metrics.rankings import top_word_numbers
from ..models import TopicModel
from ..models.clustered import Clustered
from ..nn.precision import full_precision
from . import fitted
from .estimates import TopicEstimate, intervals, wilson
from .fits import Fits, room_for
from .question import Question
from .subject import Subject

LEAST_QUALITY, LEAST_MARGIN, MATCHED_WORDS = 0.5, 0.1, 10
BURN_IN, STATES = 12, 5  # of the chain that infers a refit's shares anew


@dataclass
class Refits:
    """Fits in the model's vocabulary: topics at each level (S, A, K', V) and shares (S, D, K')."""

    topics: Tensor
    shares: Tensor
    times: np.ndarray  # int32 (S, D): how often each counted each document
    seeds: list[int]
    has_posterior: bool


@full_precision()
def bootstrap(
    subject: Subject, question: Question, of: str, count: int, topn: int, level: float,
    condition: bool, refit: Callable[[np.ndarray], Any] | None, seed: int, progress: bool | None,
) -> list[TopicEstimate]:  # fmt: skip
    model = subject.model
    in_order = subject.own or "checksum" not in model.sizes
    if not (fitted.was_fitted_on(model, subject.tokens) and in_order):
        raise ValueError(
            "The bootstrap resamples the documents that the model was fitted on. Pass those, "
            "in their order."
        )
    if refit is not None and not callable(refit):
        raise TypeError(f"refit must be a function of row numbers; got {checks.describe(refit)}.")
    measure = Measure(subject, question, of, topn, condition)
    once, own = np.ones((1, len(question.used)), np.int32), model._word_weights().cpu()
    whole = Refits(
        model._level_topics().detach(), subject.shares, once, [seed], subject.has_posterior
    )
    estimate = measure(whole, own, np.arange(model.num_topics)[None])[0]

    floor = np.zeros_like(estimate)
    if of in ("effect", "prevalence"):
        # Resampling sees no error in a level that few documents hold; a model of the noise does.
        plain = replace(question, robust=True).pooled(subject.shares, torch.device("cpu"))
        floor = replace(plain, within=plain.within[1:]).contrasts(question.reported[None])[1]

    parts, sharing = [], team()
    sharing.require_same({"corpus": subject.tokens.checksum, "n_boot": count, "seed": seed})
    mine = sharing.share(count)
    with progress_bar(progress, "Bootstrap", len(mine), "fit") as bar, working_as(ALONE):
        for refits in _refits(subject, question, mine, refit, seed):
            weights = _over_levels(refits.topics, model)
            if isinstance(model, Clustered) and refits.shares.any():
                # A small cluster's rare top words change with every resample; its documents do not.
                drawn = torch.from_numpy((refits.times[0] > 0) & subject.used)
                matched = align_members(subject.shares[0].cpu()[drawn], refits.shares[:, drawn])
            else:
                matched = align(own[0], weights, "jaccard", MATCHED_WORDS)
            values = measure(refits, weights, matched.order)
            parts.append((values, matched.similarity, matched.margin))
            bar.update(len(weights))
    found, *alignment = map(np.concatenate, zip(*chain(*sharing.gather(parts)), strict=True))
    alignment = [own.mean(0) for own in alignment]

    rows = []
    for place, (label, members) in enumerate(zip(question.labels, question.outcomes, strict=True)):
        least = [float(own[members].min()) for own in alignment]
        usable = found[np.isfinite(found[:, place]).any(1), place]
        reliable = least[0] >= LEAST_QUALITY and least[1] >= LEAST_MARGIN and len(usable) >= 2
        numbers = _numbers(question, of, estimate[place], usable, floor[place], level)
        numbers[1:] = [own if reliable else own * np.nan for own in numbers[1:]]
        terms = measure.terms(members[0])  # a cluster may have fewer words than were asked for
        cells: list[Any] = [label, terms, *(own[: len(terms)] for own in numbers), reliable, *least]
        rows.append(TopicEstimate(*cells))
    return rows


class Measure:
    """Turns matched refits into the numbers asked for, (S, outcomes, terms); NaN if unmatched."""

    def __init__(
        self, subject: Subject, question: Question, of: str, topn: int, condition: bool
    ) -> None:
        self.subject, self.question, self.of, self.topn = subject, question, of, topn
        self.condition = condition and bool(question.design.names or question.clusters is not None)
        self.top = fitted.top_numbers(subject.model, topn)[0]
        self.reference = Reference(subject.tokens)
        self.topics = subject.model._topics()[0].detach().cpu()
        if of in ("top_words", "quality") and max(map(len, question.outcomes)) > 1:
            raise ValueError(f"A sum of topics has no {of}. List single topics.")

    def terms(self, topic: int) -> list[str]:
        if self.of == "top_words":
            return [self.subject.model._vocabulary[word] for word in self.top[topic] if word >= 0]
        named = {"effect": self.question.terms, "quality": ["coherence", "exclusivity"]}
        return named.get(self.of, [self.of])

    def __call__(self, refits: Refits, weights: Tensor, order: np.ndarray) -> np.ndarray:
        if self.of in ("effect", "prevalence"):
            found = self._coefficients(refits, order)
        else:
            found = self._of_words(weights, order)[:, [own[0] for own in self.question.outcomes]]
        lost = np.stack([(order[:, own] < 0).any(1) for own in self.question.outcomes], 1)
        return np.where(lost[..., None], np.nan, found)

    def _of_words(self, weights: Tensor, order: np.ndarray) -> np.ndarray:
        frequencies, rows = self.subject.model.word_frequencies, np.arange(len(order))[:, None]
        top = top_word_numbers(weights, frequencies, self.topn, "probability").numpy()
        if self.of == "top_words":
            return (self.top[:, :, None] == top[rows, order][:, :, None]).any(3).astype(float)
        scores = self.reference.score(top, "u_mass"), distinctness.exclusivity(weights, top, "stm")
        return np.stack(scores, 2)[rows, order]

    def _coefficients(self, refits: Refits, order: np.ndarray) -> np.ndarray:
        question, shares = self.question, refits.shares
        if self.condition and refits.has_posterior:
            shares = self.subject.conditioned(
                question.standard, question.clusters, refits.seeds, (refits.topics, shares),
                used=question.used, multiplicity=torch.from_numpy(refits.times), noisy=False,
            ).mean(BURN_IN, STATES)  # fmt: skip
        found = np.full((len(order), len(question.outcomes), len(question.terms)), np.nan)
        for place, (own, times) in enumerate(zip(shares.cpu(), refits.times, strict=True)):
            regression = question.regression(own.device, times)
            # LSA's topics may come back with the other sign.
            along = (refits.topics[place, 0].cpu()[order[place]] * self.topics).sum(1)
            responses = question.responses(own[:, order[place]] * torch.where(along < 0, -1, 1))
            rows = question.reported
            known = regression.determines(rows)  # a resample may lack a rare level
            found[place][:, known] = (
                regression.coefficients(responses.double()).numpy() @ rows[known].T
            )
        return found


def _numbers(
    question: Question, of: str, estimate: np.ndarray, found: np.ndarray, floor: Any, level: float
) -> Any:
    """The estimate, error, interval and p-value (T,), from the matched refits' (n, T)."""
    unknown, count = np.full_like(estimate, np.nan), np.isfinite(found).sum(0)
    if len(found) < 2:
        return [unknown if of == "top_words" else estimate, *[unknown] * 4]
    if of == "top_words":
        share = found.mean(0)
        error = np.sqrt(share * (1 - share) / len(found))
        return [share, error, *wilson(share, len(found), level), unknown]
    error = np.maximum(np.ma.masked_invalid(found).std(0, ddof=1).filled(np.nan), floor)
    freedom = np.minimum(count - 1, question.regression(torch.device("cpu")).degrees_of_freedom)
    low, high, p_value = intervals(estimate, error, freedom, level)
    return [estimate, error, low, high, p_value if of == "effect" else unknown]


def _over_levels(topics: Tensor, model: TopicModel) -> Tensor:
    """Weights (S, K', V) on the CPU. Levels are mixed as in the model, and signs dropped."""
    shares = model.state_dict()["network.level_shares"][0] if topics.shape[1] > 1 else torch.ones(1)
    weights = (topics.cpu().float() * shares.cpu().float()[:, None, None]).sum(1).abs()
    return weights / weights.sum(2, keepdim=True)


def _refits(
    subject: Subject, question: Question, numbers: range, hook: Any, seed: int
) -> Iterator[Refits]:
    """Each resample depends on `seed` and its own number alone. Whole clusters are drawn."""
    model, used = subject.model, question.used
    units = np.arange(used.sum()) if question.clusters is None else question.clusters[used]
    room = (
        1
        if model.FINDS_K
        else room_for(subject.tokens, 4 * model.num_topics, model._working_device, model)
    )
    size = units.max() + 1
    for first in numbers[::room]:
        generators = [
            np.random.default_rng([seed, b]) for b in range(first, min(numbers.stop, first + room))
        ]
        times = np.zeros((len(generators), len(used)), np.int32)
        times[:, subject.used] = 1  # documents of weight 0 still inform the topics
        times[:, used] = [
            np.bincount(g.integers(size, size=size), None, size)[units] for g in generators
        ]
        seeds = [int(g.integers(2**62)) for g in generators]
        batch = None if hook else model._resampled(subject.corpus, torch.from_numpy(times), seeds)
        if batch is not None:
            yield Refits(*batch, times, seeds, subject.has_posterior)
        else:
            yield from (_literal(subject, hook, *pair) for pair in zip(times, seeds, strict=True))


def _literal(subject: Subject, hook: Any, times: np.ndarray, seed: int) -> Refits:
    """A fit to a copy of the rows, for a model whose engine takes no multiplicities."""
    model, rows = subject.model, np.repeat(np.arange(len(times)), times)
    if hook is None:
        fits = Fits.like(model, Corpus(subject.tokens), model.settings, subject.corpus).subset(rows)
        again = fits.one(None if isinstance(model, Clustered) else model.num_topics, seed)
        model._edit_alike(again, rows)
    else:
        again = hook(rows)
    if (
        not isinstance(again, TopicModel)
        or not again.histories
        or again.shares.shape[:2] != (1, len(rows))
    ):
        raise TypeError(
            "refit must return a torchtopic model with one seed, fitted on the rows that it is "
            f"given, in their order; got {checks.describe(again)}."
        )
    if not again.num_topics:  # one topic that matches none
        nothing = torch.full((1, 1, 1, len(model._vocabulary)), 1e-20)
        return Refits(nothing, torch.zeros(1, len(times), 1), times[None], [seed], False)
    topics = pad(again._topics().detach().cpu(), (0, 1), value=1e-20)
    topics = topics[..., match(model._vocabulary, again._vocabulary)]  # -1 is the padding
    shares = torch.zeros(1, len(times), again.num_topics, dtype=torch.float32)
    shares.index_add_(1, torch.from_numpy(rows), again.shares.cpu().float())
    shares /= torch.from_numpy(times).clamp(min=1)[:, None]
    drawable = Subject(again, None, True, None).has_posterior
    return Refits(topics[:, None], shares, times[None], [seed], drawable)
