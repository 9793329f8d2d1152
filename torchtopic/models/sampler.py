"""What the models on the Gibbs engine share: fitting, the fold-in and draws of the shares."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch
from torch import Tensor

from ..data import checks, room
from ..data.batches import Batch
from ..data.corpus import Corpus
from ..data.covariates import Covariates
from ..data.term_weights import TermWeights
from ..data.tokens import runs
from ..inference import draws
from ..inference.ranks import ALONE, working_as
from ..inference.sampling import Job, Outcome, sample
from ..inference.schedule import DRAWS, Schedule
from ..nn.document_priors import DocumentPrior
from ..nn.fold_in import shares_of_counts, shares_of_tokens
from ..nn.precision import eager, full_precision
from ..nn.seated_priors import GivenAlpha
from ..nn.word_priors import WordPrior
from . import allocation, pyro_programs
from .base import Resampled, TopicModel
from .outputs import distributions
from .resuming import resumable

REFIT_SWEEPS = 150  # for a resample, whose topics only need to be matched and averaged
ALPHA_CELLS = 2**22  # computed at once


@dataclass(frozen=True)
class Prepared:
    """A training corpus and what `fit`'s `arguments` came to. `rows` are as `_rows` gives them."""

    corpus: Corpus
    covariates: Covariates = field(default_factory=Covariates)
    rows: np.ndarray | None = None
    learned: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def design(self) -> np.ndarray:
        """The `rows` of a fit with prevalence covariates, (D, 1 + P)."""
        return np.asarray(self.rows)


class Sampler(TopicModel):
    """A model that is a document prior and a word prior on the Gibbs engine."""

    PILOT: ClassVar[bool] = True  # not where topics must keep their places

    topics: Tensor  # (S, K, V)
    concentration: Tensor  # (S, K), the alpha of a new document unless it has its own
    kept: Tensor  # (S, draws, N), the tokens' topics
    kept_alpha: Tensor  # (S, D, K), only where the training documents have their own
    _theta_draws: Tensor | None
    _weights: str | None = None

    def _priors(self, job: Job, prepared: Prepared) -> tuple[DocumentPrior, WordPrior]:
        """The priors before the first sweep. A model supplies these, or its own `_sample`."""
        raise NotImplementedError

    @abstractmethod
    def _take_priors(self, document_prior: Any, word_prior: Any, rows: slice) -> None:
        """Store what they learned in these rows."""

    @resumable
    def fit(
        self,
        corpus: Any,
        *,
        iters: int | None = None,
        progress: bool | None = None,
        keep_theta_draws: bool = True,
        checkpoint: str | PathLike[str] | None = None,
    ) -> Self:
        """Learn from a corpus, texts or token lists, and return the model.

        Parameters
        ----------
        iters : int, optional
            The number of sweeps; the last fifth are exact and averaged. By default each seed
            burns in until its likelihood stops rising, and 100 exact sweeps follow.
        progress : bool, optional
            By default a bar shows on a terminal or in a notebook.
        checkpoint : a folder, optional
            Keeps the fit's state, so that the same call resumes it, or goes on to larger `iters`.
        keep_theta_draws : bool
            Whether to keep what `theta_draws` needs.
        """
        return self._fit_together([self], self._prepare(corpus), iters, progress, keep_theta_draws)

    def build(self, corpus: Any, **covariates: Any) -> Self:
        """Take the corpus's vocabulary and covariates, with uniform topics."""
        self._install(self._prepare(corpus, **covariates))
        return self

    def transform(self, corpus: Any, **covariates: Any) -> Tensor:
        """Topic shares (D, K) of a corpus, texts, token lists or a matrix in the model's columns.

        Raw text is read as the training text was. A row's result depends on that row alone.
        A model that was fitted with covariates reads them from the corpus, or takes them again.
        """
        tokens = self._encode(corpus)
        alpha = self._alpha_of(self._rows(tokens.lengths > 0, corpus, **covariates))
        with torch.no_grad():
            found = shares_of_tokens(tokens, self.topics, alpha)
        return self._by_seed(distributions("The topic shares", found))

    @eager
    def forward(self, batch: Batch | Tensor, **covariates: Any) -> Tensor:
        """Topic shares (B, K) of a batch, or of dense counts (B, V), which may be fractions."""
        counts, alpha = self._layer_inputs(batch, **covariates)
        return self._by_seed(shares_of_counts(counts, self.topics, alpha))

    @eager
    def loss(self, batch: Batch | Tensor, **covariates: Any) -> Tensor:
        """The negative log-likelihood of the words: the mean over seeds and non-empty documents."""
        counts, alpha = self._layer_inputs(batch, **covariates)
        shares = shares_of_counts(counts, self.topics, alpha)
        logs = (shares @ self._topics().to(shares.dtype)).clamp(min=1e-30).log()
        documents = (counts.sum(1) > 0).sum().clamp(min=1)
        return -(counts * logs).sum() / (documents * len(shares))

    def to_pyro(self) -> pyro_programs.Programs:
        """A Pyro model and guide over a batch. Both return the sampled shares (B, K)."""
        self._require_one_seed("to_pyro")
        return pyro_programs.dirichlet(self)

    @property
    def theta_draws(self) -> Tensor | None:
        """Posterior draws of the training documents' shares, (draws, D, K); None if not kept."""
        self._require_fitted()
        if not self.sizes["draws"]:
            return None
        if self._theta_draws is None:
            if self.kept.shape[1]:
                self._theta_draws = draws.gathered(self._from_kept(), self.kept.shape[1])
            else:
                self._theta_draws = self._redrawn(self._training_documents("draw_theta"))
        return self._returned(self._theta_draws)

    def draw_theta(self, corpus: Any, **covariates: Any) -> Tensor:
        """Draws (25, D, K) of any documents' shares, with the fitted topics held fixed."""
        self._require_built()
        return self._returned(self._redrawn(corpus, DRAWS, covariates))

    def _prepare(self, corpus: Any) -> Prepared:
        return Prepared(self._training_corpus(corpus))

    def _rows(self, used: np.ndarray, documents: Any, **given: Any) -> np.ndarray | None:
        """What `_alpha_of` needs to know of a corpus or batch, whose `used` (D,) have tokens."""
        if named := [name for name, value in given.items() if value is not None]:
            raise TypeError(f"This {type(self).__name__} takes no {checks.listing(named)}.")
        return None

    def _alpha_of(self, rows: np.ndarray | None) -> Tensor:
        """(S, 1 or D, K)."""
        return self.concentration[:, None]

    def _schedule(self, iters: int | None) -> Schedule:
        schedule = Schedule.of(iters)
        return schedule if self.PILOT else replace(schedule, pilot=0)

    def _sample(self, job: Job, prepared: Prepared, iters: int | None) -> Outcome:
        job.check_memory(schedule := self._schedule(iters))
        if self._weights is not None:
            job = replace(job, weights=TermWeights.of(self._weights, job.tokens))
        return sample(job, *self._priors(job, prepared), schedule)

    @full_precision()
    def _fit_together(
        self,
        models: list[Self],
        prepared: Prepared,
        iters: int | None,
        progress: bool | None,
        keep: bool,
    ) -> Self:
        """Fit models that differ from this one in K and seeds alone, as one chain."""
        sizes = [model.num_topics for model in models for _ in model.seeds]
        seeds = [seed for model in models for seed in model.seeds]
        tokens, keep = prepared.corpus.tokens, checks.flag("keep_theta_draws", keep)
        if max(sizes) > len(tokens.words):
            checks.warn(
                f"num_topics is {max(sizes):,} but the corpus has {len(tokens.words):,} tokens, "
                "so some topics are empty."
            )
        job = Job(
            tokens,
            sizes,
            seeds,
            self._working_device,
            keep,
            progress=progress,
            label=type(self).__name__,
        )
        found, stop = self._sample(job, prepared, iters), 0
        for model in models:
            model._take(prepared, found, slice(stop, stop := stop + len(model.seeds)))
        return self

    def _take(self, prepared: Prepared, found: Outcome, rows: slice) -> None:
        size, kept = max(found.sizes[rows]), found.kept[rows]
        topics = distributions("The topics", found.topics[rows, :size])
        shares = distributions("The topic shares", found.shares[rows, :, :size])
        # The model changes only now, so a fit that fails or is interrupted leaves it as it was.
        self._install(prepared, draws=found.draws, kept=kept.shape[1], tokens=kept.shape[2])
        self.topics.copy_(topics)
        self.shares.copy_(shares)
        self.kept, self.histories = kept.to(self.kept), found.histories[rows]
        self._take_priors(found.document_prior, found.word_prior, rows)
        if self.sizes["alphas"]:
            for rows in runs(np.arange(len(self.lengths) + 1), max(1, ALPHA_CELLS // size)):
                self.kept_alpha[:, rows] = self._alpha_of(cast(np.ndarray, prepared.rows)[rows])

    def _install(self, prepared: Prepared, **sizes: int) -> None:
        self.covariates, self.learned = prepared.covariates, prepared.learned
        allocation.adopt(self, prepared.corpus, alphas=int(prepared.rows is not None), **sizes)
        self._remembered.documents = prepared
        self._remembered.arguments = copy.deepcopy(prepared.arguments)

    def _layer_inputs(self, batch: Any, **covariates: Any) -> tuple[Tensor, Tensor]:
        """The counts (B, V) and alpha (S, 1 or B, K)."""
        counts, rows = self._counts(batch), None
        if covariates or self.sizes.get("alphas"):
            rows = self._rows(counts.any(1).cpu().numpy(), batch, **covariates)
        return counts, self._alpha_of(rows)

    def _resampled(self, corpus: Any, multiplicity: Tensor, seeds: list[int]) -> Resampled | None:
        prepared = self._remembered.documents
        if prepared is None:
            own = Corpus(
                self._encode(corpus), getattr(corpus, "metadata", None), None, self.text_settings
            )
            prepared = self._prepare(own, **self._fit_arguments())
        sizes, device = [self.num_topics] * len(seeds), self._working_device
        job = Job(prepared.corpus.tokens, sizes, seeds, device, multiplicity=multiplicity)
        found = self._sample(job, prepared, REFIT_SWEEPS)
        return found.topics[:, None, : max(found.sizes)], found.shares[..., : max(found.sizes)]

    def _draws(self, count: int, corpus: Any) -> Iterable[Tensor]:
        """`count` of (S, D, K): from the kept states, in turn, or else Dirichlet(N_d theta_d)."""
        small = count * self.shares.nbytes < room.SMALL or self._theta_draws is not None
        if small and count == self.sizes["draws"] == self.kept.shape[1]:
            _ = self.theta_draws  # made once, and kept
            return cast(Tensor, self._theta_draws).unbind(1)
        if count == self.kept.shape[1]:
            return self._from_kept()
        if self.kept.shape[1]:
            return self._from_kept(torch.arange(count) * self.kept.shape[1] // count)
        if self.sizes["draws"]:
            corpus = self._training_documents("standard_errors") if corpus is None else corpus
            return self._redrawn(corpus, count).unbind(1)
        device = self._working_device
        parts = self.shares.to(device), self.lengths.to(device), torch.tensor(self.seeds).to(device)
        return draws.shares_about(*parts, count).unbind(1)

    def _from_kept(self, states: Any = slice(None)) -> Iterator[Tensor]:
        lengths, device = self.lengths.cpu().numpy(), self._working_device
        kept = self.kept[:, states].to(device)
        alpha = self._training_alpha.to(device, torch.float32)
        # The kernels index by these unchecked, and they may have come from a file.
        in_range = 0 <= int(kept.min()) <= int(kept.max()) < self.num_topics
        if not (in_range and 0 <= lengths.min() <= lengths.max() <= lengths.sum() == kept.shape[2]):
            raise ValueError("The model's kept draws are damaged. Fit or save it again.")
        return draws.shares_from_kept(kept, lengths, alpha, torch.tensor(self.seeds).to(device))

    def _redrawn(self, corpus: Any, count: int = DRAWS, covariates: Any = None) -> Tensor:
        """With no `covariates`, not even empty ones, these are the training documents."""
        tokens, device = self._encode(corpus), self._working_device
        alpha = self._training_alpha
        if covariates is not None:
            alpha = self._alpha_of(self._rows(tokens.lengths > 0, corpus, **covariates))
        alpha = alpha.to(device, torch.float32)
        job = Job(tokens, [self.num_topics] * len(self.seeds), self.seeds, device)
        with working_as(ALONE):
            chain = job.chain(GivenAlpha(alpha, self.seeds))
        return draws.shares_given_topics(chain, self.topics.to(device), tokens, alpha, count)

    @property
    def _training_alpha(self) -> Tensor:
        return self.kept_alpha if self.sizes.get("alphas") else self.concentration[:, None]

    def _create_state(self) -> None:
        seeds, size, words = len(self.seeds), self.num_topics, len(self._vocabulary)
        full = self.shares.new_full
        self.register_buffer("topics", full((seeds, size, words), 1 / words))
        self.register_buffer("concentration", full((seeds, size), 1 / size))
        shape = seeds, self.sizes.get("kept", 0), self.sizes.get("tokens", 0)
        kept = self.shares.new_empty(shape, dtype=draws.kept_type(size))
        self.register_buffer("kept", kept, persistent=False)
        self._buffers.pop("kept_alpha", None)
        if self.sizes.get("alphas"):
            alpha = room.zeros("The documents' alpha", self.shares.shape, self.device).fill_(1)
            self.register_buffer("kept_alpha", alpha.to(self.device), persistent=False)
        self._theta_draws = None

    def _topics(self) -> Tensor:
        return self.topics
