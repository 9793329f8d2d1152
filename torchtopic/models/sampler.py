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
from .base import TopicModel, distributions


class Sampler(TopicModel):
    """A model that is a document prior and a word prior on the Gibbs engine."""

    topics: Tensor  # (S, K, V)
    concentration: Tensor  # (S, K), the alpha of a new document
    kept: Tensor  # (S, draws, N), the tokens' topics
    _theta_draws: Tensor | None

    @abstractmethod
    def _priors(self, tokens: Tokens) -> tuple[DocumentPrior, WordPrior]:
        """The priors as they stand before the first sweep."""

    @abstractmethod
    def _take_priors(self, document_prior: Any, word_prior: Any) -> None:
        """Store what they learned."""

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
        schedule, keep = Schedule.of(iters), checks.flag("keep_theta_draws", keep_theta_draws)
        corpus, size = self._training_corpus(corpus), self.num_topics
        tokens, wanted = corpus.tokens, schedule.draws * keep
        check_memory(tokens, size, len(self.seeds), wanted, self._working_device)
        if size > len(tokens.words):
            checks.warn(
                f"num_topics is {size:,} but the corpus has {len(tokens.words):,} tokens, "
                "so some topics are empty."
            )
        document_prior, word_prior = self._priors(tokens)
        run = Gibbs(self._chain(tokens, document_prior), word_prior, schedule, keep)
        run.run(type(self).__name__, progress)
        topics = distributions("The topics", run.topic_word()[:, :size])
        shares = distributions("The topic shares", run.doc_topic()[..., :size])
        kept, histories = run.kept, run.histories()
        del run

        # The model changes only now, so a fit that fails or is interrupted leaves it as it was.
        self._adopt(corpus, draws=wanted, kept=kept.shape[1], tokens=kept.shape[2])
        self.topics.copy_(topics)
        self.shares.copy_(shares)
        self.kept, self.histories = kept.to(self.device), histories
        self._take_priors(document_prior, word_prior)
        return self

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

    def _from_kept(self) -> Tensor:
        lengths, device = self.lengths.cpu().numpy(), self._working_device
        kept, alpha = self.kept.to(device), self.concentration.to(device, torch.float32)
        # The kernels index by these unchecked, and they may have come from a file.
        in_range = 0 <= int(kept.min()) <= int(kept.max()) < self.num_topics
        if not (in_range and 0 <= lengths.min() <= lengths.max() <= lengths.sum() == kept.shape[2]):
            raise ValueError("The model's kept draws are damaged. Fit or save it again.")
        return draws.shares_from_kept(kept, lengths, alpha, torch.tensor(self.seeds).to(device))

    def _redrawn(self, corpus: Any) -> Tensor:
        tokens, device = self._encode(corpus), self._working_device
        alpha = self.concentration.to(device, torch.float32)
        start = torch.nn.functional.pad(alpha, (0, padded(self.num_topics) - self.num_topics))
        chain = self._chain(tokens, SharedAlpha(start, tokens.lengths, learn=False))
        return draws.shares_given_topics(
            chain, self.topics.to(device), tokens.lengths, alpha, DRAWS
        )

    def _chain(self, tokens: Tokens, prior: DocumentPrior) -> Chain:
        sizes = [self.num_topics] * len(self.seeds)
        return Chain(tokens, sizes, self.seeds, prior, self._working_device)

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
