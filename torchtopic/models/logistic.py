"""What STM and CTM share: fitting, inference for new documents, and use as a layer."""

import copy
from collections.abc import Sequence
from os import PathLike
from typing import Any, Self

import torch
from torch import Tensor

from torchtopic_kernels.newton import MAX_TOPICS
from torchtopic_kernels.newton.reference import shares

from ..data import checks
from ..data.batches import Batch
from ..data.corpus import Corpus
from ..data.covariates import Covariates
from ..data.described import Described
from ..inference.amortize import train_encoder
from ..inference.em import EM, MinibatchEM
from ..inference.logistic_fit import draws_of, shares_of, started
from ..inference.schedule import DRAWS
from ..inference.starts import STARTS
from ..nn.encoder import Encoder
from ..nn.laplace import MOST_STEPS, Laplace, read_eta, read_evidence
from ..nn.logistic_normal import LogisticNormal
from ..nn.precision import eager, full_precision
from . import allocation
from .arguments import iters_of
from .base import Resampled
from .outputs import distributions
from .resuming import resumable
from .with_covariates import WithCovariates


class Logistic(WithCovariates):
    """A model on the logistic-normal engine."""

    network: LogisticNormal
    encoder: Encoder | None

    def __init__(
        self,
        num_topics: int,
        *,
        init: str | None = None,
        refine_steps: int | None = None,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(checks.whole_number("num_topics", num_topics, 1, MAX_TOPICS), seed, device)
        default = "perturbed" if len(self.seeds) > 1 else "spectral"
        self._init = default if init is None else checks.one_of("init", init, STARTS)
        if refine_steps is not None:
            refine_steps = checks.whole_number("refine_steps", refine_steps, 0, MOST_STEPS)
        self._refine_steps = refine_steps

    @property
    def init(self) -> str:
        return self._init

    @property
    def refine_steps(self) -> int | None:
        return self._refine_steps

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, "init": self.init, "refine_steps": self.refine_steps}

    @full_precision()
    @torch.inference_mode(False)
    @resumable
    def fit(
        self,
        corpus: Any,
        *,
        prevalence: Any = None,
        content: Any = None,
        data: Any = None,
        iters: int | None = None,
        batch_size: int | None = None,
        progress: bool | None = None,
        checkpoint: str | PathLike[str] | None = None,
    ) -> Self:
        """Learn from a corpus, texts or token lists, and return the model.

        Parameters
        ----------
        prevalence : a formula, or a matrix (D, P) without an intercept, optional
            What the topics' shares depend on.
        content : a column's name, or D labels, optional
            What the topics' words depend on.
        data : DataFrame, optional
            The table that these name columns of, in place of the corpus's metadata.
        iters : int, optional
            The number of EM iterations, or of minibatches. By default, until converged.
        batch_size : int, optional
            Fit by minibatches of about this many documents, such as 2,048.
        progress : bool, optional
            By default a bar shows on a terminal or in a notebook.
        checkpoint : a folder, optional
            Keeps the fit's state, so that the same call resumes it, or goes on to larger `iters`.
        """
        iters = iters_of(iters)
        if batch_size is not None:
            batch_size = checks.whole_number("batch_size", batch_size, 1)
        corpus, covariates, documents = self._training_set(corpus, prevalence, content, data)
        used, device = documents.with_tokens(), self._working_device
        network = started(
            used, self.num_topics, covariates.num_levels, self.init, self.seeds, device
        )
        with torch.no_grad():
            em = EM(network, used) if batch_size is None else MinibatchEM(network, used, batch_size)
            histories = em.train(iters, type(self).__name__, progress)
            own = em.team
            del em
            # Found afresh, as `transform` finds them: a document can have more than one mode.
            found = distributions("The topic shares", shares_of(Laplace(network), documents, own))
            distributions("The topics", network.topics())
        if encoder := self._new_encoder(device):
            train_encoder(encoder, network, used)

        # The model changes only now, so a fit that fails or is interrupted leaves it as it was.
        self._install(corpus, covariates, documents, network)
        self.shares.copy_(found)
        given = {
            "prevalence": prevalence,
            "content": content,
            "data": data,
            "batch_size": batch_size,
        }
        self._remembered.arguments = copy.deepcopy(given)
        self.encoder, self.histories = encoder and encoder.to(self.device), histories
        return self

    @full_precision()
    def build(
        self, corpus: Any, *, prevalence: Any = None, content: Any = None, data: Any = None
    ) -> Self:
        """Take the corpus's vocabulary and covariates, and set the parameters to their start."""
        corpus, covariates, documents = self._training_set(corpus, prevalence, content, data)
        sizes = self.num_topics, covariates.num_levels
        network = started(
            documents.with_tokens(), *sizes, self.init, self.seeds, self._working_device
        )
        self._install(corpus, covariates, documents, network)
        return self

    def transform(
        self, corpus: Any, *, prevalence: Any = None, content: Any = None, data: Any = None
    ) -> Tensor:
        """Topic shares (D, K) of a corpus, texts, token lists or a matrix in the model's columns.

        The stored formula is applied to the corpus's metadata, or to `data`. A model that was
        fitted on values takes them again, as `prevalence` and `content`.
        """
        documents = self._described(corpus, prevalence, content, data)
        found = shares_of(self._frozen(amortized=True), documents)
        return self._returned(distributions("The topic shares", found))

    @full_precision()
    def draw_theta(
        self,
        corpus: Any = None,
        *,
        num_draws: int = DRAWS,
        prevalence: Any = None,
        content: Any = None,
        data: Any = None,
    ) -> Tensor:
        """Posterior draws (draws, D, K) of the training documents' shares, or of `corpus`'s."""
        num_draws = checks.whole_number("num_draws", num_draws, 1)
        if corpus is None and prevalence is None and content is None and data is None:
            self._training_documents("draw_theta")
            documents = self._remembered.documents
        else:
            corpus = self._training_documents("draw_theta") if corpus is None else corpus
            documents = self._described(corpus, prevalence, content, data)
        found = draws_of(self._frozen(amortized=False), documents, num_draws, self.seeds)
        return self._returned(distributions("The draws", found))

    @property
    def theta_draws(self) -> Tensor:
        """`draw_theta()`, made anew on each use."""
        return self.draw_theta()

    @eager
    def forward(self, batch: Batch | Tensor, **covariates: Any) -> Tensor:
        """Topic shares (B, K) of a batch, or of dense counts (B, V), which may be fractions.

        A batch brings its own metadata. Counts take covariates as `transform` does.
        """
        laplace, inputs = self._layer_inputs(batch, **covariates)
        return self._by_seed(shares(laplace.of_counts(*inputs, read_eta)))

    @eager
    def loss(self, batch: Batch | Tensor, **covariates: Any) -> Tensor:
        """Laplace's negative log-likelihood: the mean over seeds and non-empty documents."""
        laplace, inputs = self._layer_inputs(batch, **covariates)
        evidence = (
            laplace.of_counts(*inputs, read_evidence) + self.network.log_normaliser()[:, None]
        )
        used = inputs[0].any(1)
        return -(evidence * used).sum() / (used.sum().clamp(min=1) * len(evidence))

    def _training_set(
        self, corpus: Any, prevalence: Any, content: Any, data: Any
    ) -> tuple[Corpus, Covariates, Described]:
        corpus = self._training_corpus(corpus)
        covariates, table = Covariates.learn(corpus, data, prevalence, content)
        rows = covariates.encode(~corpus.empty, table, prevalence, content)
        return corpus, covariates, Described(corpus.tokens.counts, *rows)

    def _install(
        self, corpus: Corpus, covariates: Covariates, documents: Described, network: LogisticNormal
    ) -> None:
        self.covariates = covariates
        allocation.adopt(self, corpus)
        self.network, self._remembered.documents = network.to(self.device), documents

    def _described(self, corpus: Any, prevalence: Any, content: Any, data: Any) -> Described:
        tokens = self._encode(corpus)
        table = self.covariates.table(len(tokens), getattr(corpus, "metadata", None), data)
        rows = self.covariates.encode(tokens.lengths > 0, table, prevalence, content)
        return Described(tokens.counts, *rows)

    def _frozen(self, amortized: bool) -> Laplace:
        parts: Any = self.network, self.encoder if amortized else None
        if self._working_device != self.device:
            parts = [part and copy.deepcopy(part).to(self._working_device) for part in parts]
        with torch.no_grad():
            return Laplace(parts[0], parts[1], self.refine_steps)

    def _layer_inputs(
        self, batch: Any, **given: Any
    ) -> tuple[Laplace, tuple[Tensor, Tensor, Tensor]]:
        """With it, the counts (B, V), the design (B, 1 + P) and the levels (B,)."""
        checks.keywords(type(self).__name__, given, names := ["prevalence", "content", "data"])
        prevalence, content, data = map(given.get, names)
        counts, design = self._counts(batch).to(self.network.dtype), self.covariates.design
        table = self.covariates.table(len(counts), getattr(batch, "metadata", None), data)
        if prevalence is None and design is not None and design.formula is None:
            prevalence = getattr(batch, "exact_covariates", None)
        rows = self.covariates.encode(counts.any(1).cpu().numpy(), table, prevalence, content)
        laplace = Laplace(self.network, self.encoder, self.refine_steps)
        standard, levels = (torch.from_numpy(array).to(self.device) for array in rows)
        return laplace, (counts, standard, levels)

    @full_precision()
    def _resampled(self, corpus: Any, multiplicity: Tensor, seeds: list[int]) -> Resampled:
        documents, device = self._training_described(corpus), self._working_device
        used = documents.with_tokens()
        times = multiplicity[:, documents.counts.getnnz(1) > 0].float()
        sizes = self.num_topics, self.covariates.num_levels
        network = started(used, *sizes, self.init, seeds, device, times)
        with torch.no_grad():
            EM(network, used, times).train(None, "", False)
            return network.by_level().mT, shares_of(Laplace(network), documents)

    def _training_described(self, corpus: Any) -> Described:
        """The training documents, from memory or else from the corpus's own metadata."""
        return self._remembered.documents or self._described(
            corpus, *map(self._fit_arguments().get, ("prevalence", "content", "data"))
        )

    def _new_encoder(self, device: torch.device) -> Encoder | None:
        return None if self.refine_steps is None else Encoder(self.seeds, self.num_topics, device)

    def _create_state(self) -> None:
        sizes = len(self._vocabulary), self.covariates.num_columns, self.covariates.num_levels
        self.network = LogisticNormal(len(self.seeds), self.num_topics, *sizes, self.device)
        self.encoder = self._new_encoder(self.device)

    def _topics(self) -> Tensor:
        return self.network.topics()

    def _level_topics(self) -> Tensor:
        return self.network.by_level().mT
