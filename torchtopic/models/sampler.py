"""What the models on the Gibbs engine share: fitting, the fold-in and draws of the shares."""

from abc import abstractmethod
from typing import Any, Self

import torch
from torch import Tensor

from torchtopic_kernels.block import padded

from ..data import checks
from ..data.batches import Batch
from ..data.tokens import Tokens
from ..inference import draws
from ..inference.chain import Chain
from ..inference.gibbs import Gibbs, check_memory
from ..inference.schedule import DRAWS, Schedule
from ..nn.document_priors import DocumentPrior, SharedAlpha
from ..nn.fold_in import shares_of_counts, shares_of_tokens
from ..nn.word_priors import WordPrior
from . import pyro_programs
from .base import Resampled, TopicModel, distributions

REFIT_SWEEPS = 150  # for a resample, whose topics only need to be matched and averaged


class Sampler(TopicModel):
    """A model that is a document prior and a word prior on the Gibbs engine."""

    topics: Tensor  # (S, K, V)
    concentration: Tensor  # (S, K), the alpha of a new document
    kept: Tensor  # (S, draws, N), the tokens' topics
    _theta_draws: Tensor | None

    @abstractmethod
    def _priors(
        self, tokens: Tokens, sizes: list[int], multiplicity: Tensor | None = None
    ) -> tuple[DocumentPrior, WordPrior]:
        """The priors before the first sweep, for a chain whose rows have these K."""

    @abstractmethod
    def _take_priors(self, document_prior: Any, word_prior: Any, rows: slice) -> None:
        """Store what they learned in these rows."""

    def fit(
        self,
        corpus: Any,
        *,
        iters: int | None = None,
        progress: bool | None = None,
        keep_theta_draws: bool = True,
    ) -> Self:
        """Learn from a corpus, texts or token lists, and return the model.

        Parameters
        ----------
        iters : int, optional
            The number of sweeps; the last fifth are exact and averaged. By default each seed
            burns in until its likelihood stops rising, and 100 exact sweeps follow.
        progress : bool, optional
            By default a bar shows on a terminal or in a notebook.
        keep_theta_draws : bool
            Whether to keep what `theta_draws` needs.
        """
        self._fit_together([self], corpus, iters, progress, keep_theta_draws)
        return self

    def _fit_together(
        self, models: list[Self], corpus: Any, iters: int | None, progress: bool | None, keep: bool
    ) -> None:
        """Fit models that differ from this one in K and seeds alone, as one chain."""
        schedule, keep = Schedule.of(iters), checks.flag("keep_theta_draws", keep)
        corpus, device = self._training_corpus(corpus), self._working_device
        sizes = [model.num_topics for model in models for _ in model.seeds]
        seeds = [seed for model in models for seed in model.seeds]
        tokens, wanted = corpus.tokens, schedule.draws * keep
        check_memory(tokens, max(sizes), len(seeds), wanted, device)
        if max(sizes) > len(tokens.words):
            checks.warn(
                f"num_topics is {max(sizes):,} but the corpus has {len(tokens.words):,} tokens, "
                "so some topics are empty."
            )
        document_prior, word_prior = self._priors(tokens, sizes)
        run = Gibbs(Chain(tokens, sizes, seeds, document_prior, device), word_prior, schedule, keep)
        run.run(type(self).__name__, progress)
        topics, shares = run.topic_word(), run.doc_topic()
        kept, histories = run.kept, run.histories()
        del run

        stop = 0
        for model in models:
            rows, size = slice(stop, stop := stop + len(model.seeds)), model.num_topics
            distributions("The topics", topics[rows, :size])
            distributions("The topic shares", shares[rows, :, :size])
            # A model changes only now, so a fit that fails or is interrupted leaves it as it was.
            model._adopt(corpus, draws=wanted, kept=kept.shape[1], tokens=kept.shape[2])
            model.topics.copy_(topics[rows, :size])
            model.shares.copy_(shares[rows, :, :size])
            model.kept, model.histories = kept[rows].to(model.kept), histories[rows]
            model._take_priors(document_prior, word_prior, rows)

    def transform(self, corpus: Any) -> Tensor:
        """Topic shares (D, K) of a corpus, texts, token lists or a matrix in the model's columns.

        Raw text is read as the training text was. A row's result depends on that row alone.
        """
        tokens = self._encode(corpus)
        with torch.no_grad():
            found = shares_of_tokens(tokens, self.topics, self.concentration)
        return self._by_seed(distributions("The topic shares", found))

    def forward(self, batch: Batch | Tensor) -> Tensor:
        """Topic shares (B, K) of a batch, or of dense counts (B, V), which may be fractions."""
        return self._by_seed(self._forward(self._counts(batch)))

    def loss(self, batch: Batch | Tensor) -> Tensor:
        """The negative log-likelihood of the words: the mean over seeds and non-empty documents."""
        counts = self._counts(batch)
        shares = self._forward(counts)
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
                self._theta_draws = self._from_kept()
            else:
                self._theta_draws = self._redrawn(self._training_documents("draw_theta"))
        return self._by_seed(self._theta_draws.to(self.device))

    def draw_theta(self, corpus: Any) -> Tensor:
        """Draws (25, D, K) of any documents' shares, with the fitted topics held fixed."""
        return self._by_seed(self._redrawn(corpus).to(self.device))

    def _resampled(self, corpus: Any, multiplicity: Tensor, seeds: list[int]) -> Resampled:
        tokens, size, device = self._encode(corpus), self.num_topics, self._working_device
        sizes = [size] * len(seeds)
        check_memory(tokens, size, len(seeds), 0, device)
        document_prior, word_prior = self._priors(tokens, sizes, multiplicity)
        chain = Chain(tokens, sizes, seeds, document_prior, device, multiplicity=multiplicity)
        run = Gibbs(chain, word_prior, Schedule.of(REFIT_SWEEPS), False).run("", False)
        return run.topic_word()[:, None, :size], run.doc_topic()[..., :size]

    def _draws(self, count: int, corpus: Any) -> Tensor:
        """(S, count, D, K): from the kept states, in turn, or else Dirichlet(N_d theta_d)."""
        if self.kept.shape[1]:
            return self._from_kept(torch.arange(count) * self.kept.shape[1] // count)
        if self.sizes["draws"]:
            corpus = self._training_documents("standard_errors") if corpus is None else corpus
            return self._redrawn(corpus, count)
        device = self._working_device
        seeds = torch.tensor(self.seeds).to(device)
        return draws.shares_about(self.shares.to(device), self.lengths.to(device), seeds, count)

    def _from_kept(self, states: Any = slice(None)) -> Tensor:
        lengths, device = self.lengths.cpu().numpy(), self._working_device
        kept, alpha = self.kept[:, states].to(device), self.concentration.to(device, torch.float32)
        # The kernels index by these unchecked, and they may have come from a file.
        in_range = 0 <= int(kept.min()) <= int(kept.max()) < self.num_topics
        if not (in_range and 0 <= lengths.min() <= lengths.max() <= lengths.sum() == kept.shape[2]):
            raise ValueError("The model's kept draws are damaged. Fit or save it again.")
        return draws.shares_from_kept(kept, lengths, alpha, torch.tensor(self.seeds).to(device))

    def _redrawn(self, corpus: Any, count: int = DRAWS) -> Tensor:
        tokens, device = self._encode(corpus), self._working_device
        alpha = self.concentration.to(device, torch.float32)
        start = torch.nn.functional.pad(alpha, (0, padded(self.num_topics) - self.num_topics))
        prior = SharedAlpha(start, tokens.lengths, learn=False)
        chain = Chain(tokens, [self.num_topics] * len(self.seeds), self.seeds, prior, device)
        return draws.shares_given_topics(
            chain, self.topics.to(device), tokens.lengths, alpha, count
        )

    def _create_state(self) -> None:
        seeds, size, words = len(self.seeds), self.num_topics, len(self._vocabulary)
        full = self.shares.new_full
        self.register_buffer("topics", full((seeds, size, words), 1 / words))
        self.register_buffer("concentration", full((seeds, size), 1 / size))
        shape = seeds, self.sizes.get("kept", 0), self.sizes.get("tokens", 0)
        kept = self.shares.new_empty(shape, dtype=draws.kept_type(size))
        self.register_buffer("kept", kept, persistent=False)
        self._theta_draws = None

    def _topics(self) -> Tensor:
        return self.topics

    def _forward(self, counts: Tensor) -> Tensor:
        return shares_of_counts(counts, self.topics, self.concentration)
