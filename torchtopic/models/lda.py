"""Latent Dirichlet allocation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

from ..data import checks
from ..data.corpus import Corpus
from ..inference.history import History
from ..inference.ranks import team
from ..inference.sampling import Job, Outcome
from ..inference.schedule import DRAWS
from ..inference.variational import Online, Posterior, Whole, check_room
from ..nn.document_priors import SharedAlpha, even_alpha
from ..nn.fold_in import shares_of_tokens
from ..nn.precision import full_precision
from ..nn.word_priors import START_BETA, FlatBeta
from .arguments import alpha_of, beta_of, weights_of
from .sampler import Prepared, Sampler

INFERENCES = ("gibbs", "online", "batch")


class LDA(Sampler):
    """Latent Dirichlet allocation, by Gibbs sampling or variational Bayes.

    theta_d ~ Dirichlet(alpha) and phi_k ~ Dirichlet(beta); each token takes a topic from
    theta_d and a word from that topic's phi.

    Parameters
    ----------
    num_topics : int
        K, from 1 to 8,192.
    alpha : float, optional
        Fixes each topic's alpha. By default one is learned for each topic.
    beta : float, "auto" or "per_word", default=0.01
        "auto" learns one value, and "per_word" one for each word.
    weights : str, optional
        Let rare words count for more while the topics are found, as keyATM does:
        "information-theory" or "inv-freq", either with "-normalized". Gibbs only.
    inference : "gibbs", "online" or "batch", default="gibbs"
        The last two are variational Bayes, by minibatches or over all documents. For them
        `iters` counts passes over the corpus, and `partial_fit` learns from more documents.
    batch_size : int, optional
        Documents in an online update. By default a tenth of them, from 256 to 4,096.
    seed : int or sequence of int, default=0
        Several seeds are fitted as one batch; see `replica`.
    device : str or torch.device, optional
        By default CUDA if there is one, else the CPU.

    Attributes
    ----------
    topic_word : Tensor (K, V)
        phi; rows sum to 1.
    doc_topic : Tensor (D, K)
        theta; rows sum to 1, in corpus order.
    alpha : Tensor (K,)
    beta : Tensor (), or (V,) if learned per word

    References
    ----------
    Blei, Ng and Jordan (2003), JMLR 3. Magnusson, Jonsson, Villani and Broman (2018), JCGS 27(2).
    Hoffman, Blei and Bach (2010), NeurIPS 23.

    Examples
    --------
    >>> model = LDA(2).fit(["apple pear plum", "bus tram ferry"] * 20)
    >>> sorted(sorted(words) for words in model.top_words(3))
    [['apple', 'pear', 'plum'], ['bus', 'ferry', 'tram']]
    """

    NAME = "lda"

    smoothing: Tensor  # beta, (S, 1 or V)
    # A variational model alone has these, from which `partial_fit` continues.
    expected_counts: Tensor  # (S, K, V)
    updates: Tensor  # (S,)
    stream: Tensor  # (S, 2): the documents seen, and the last total_documents

    def __init__(
        self,
        num_topics: int,
        *,
        alpha: float | None = None,
        beta: float | str = START_BETA,
        weights: str | None = None,
        inference: str = "gibbs",
        batch_size: int | None = None,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(num_topics, seed, device)
        if isinstance(beta, str):
            beta = checks.one_of("beta, if not a number,", beta, ("auto", "per_word"))
        else:
            beta = beta_of("beta", beta)
        self._alpha, self._beta, self._weights = alpha_of(alpha), beta, weights_of(weights)
        self._inference = checks.one_of("inference", inference, INFERENCES)
        if self._weights is not None and inference != "gibbs":
            raise ValueError(f"weights needs inference='gibbs'; got inference={inference!r}.")
        if batch_size is not None:
            batch_size = checks.whole_number("batch_size", batch_size, 1)
            if inference != "online":
                raise ValueError(
                    f"batch_size needs inference='online'; got inference={inference!r}."
                )
        self._batch_size = batch_size

    @property
    def settings(self) -> dict[str, Any]:
        return {
            **super().settings,
            "alpha": self._alpha,
            "beta": self._beta,
            "weights": self._weights,
            "inference": self._inference,
            "batch_size": self._batch_size,
        }

    @property
    def alpha(self) -> Tensor:
        self._require_built()
        return self._by_seed(self.concentration)

    @property
    def beta(self) -> Tensor:
        self._require_built()
        return self._by_seed(self.smoothing if self._beta == "per_word" else self.smoothing[:, 0])

    @full_precision()
    def partial_fit(self, documents: Any, *, total_documents: int | None = None) -> Self:
        """Make one pass of online updates from one more chunk, and return the model.

        The first call, `fit` or `build` fixes the vocabulary, and later chunks are read as
        `transform` reads them. Afterwards `doc_topic` describes this chunk.

        Parameters
        ----------
        total_documents : int, optional
            The size of the corpus that the chunks come from, which is remembered. By default
            the number of documents seen so far.
        """
        if self._inference == "gibbs":
            raise ValueError(
                "partial_fit needs variational inference, and this LDA is a Gibbs sampler. "
                f"Make it as LDA({self.num_topics}, inference='online')."
            )
        if self.sizes:
            own = documents if isinstance(documents, Corpus) else None
            metadata, texts = (None, None) if own is None else (own.metadata, own.texts)
            documents = Corpus(self._encode(documents), metadata, texts, self.text_settings)
        prepared = self._prepare(documents)
        tokens, resumed = prepared.corpus.tokens, bool(self.sizes) and bool(self.updates.any())
        team().require_same({"corpus": tokens.checksum})
        seen, total = self.stream[0].cpu().tolist() if resumed else (0, 0)
        seen += (arrived := int((tokens.lengths > 0).sum()))
        if total_documents is not None:
            total = checks.whole_number("total_documents", total_documents, arrived)
        sizes = [self.num_topics] * len(self.seeds)
        job = Job(tokens, sizes, self.seeds, self._working_device, keep_draws=True)
        found = self._ascend(job, Online, 1, resumed, total or seen)
        histories = [
            History([*old.iterations, len(old) + 1], old.objective + new.objective, False)
            for old, new in zip(self.histories, found.histories, strict=False)
        ]
        earlier = self.word_frequencies if resumed else 0
        self._take(prepared, replace(found, histories=histories or found.histories), slice(None))
        self.word_frequencies += earlier
        self.stream.copy_(torch.tensor([seen, total]))
        return self

    def _sample(self, job: Job, prepared: Prepared, iters: int | None) -> Outcome:
        if self._inference == "gibbs":
            return super()._sample(job, prepared, iters)
        iters = None if iters is None else checks.whole_number("iters", iters, 1)
        return self._ascend(job, Online if self._inference == "online" else Whole, iters)

    def _ascend(
        self, job: Job, kind: type[Online], iters: int | None, resumed: bool = False, total: int = 0
    ) -> Outcome:
        """A variational fit. Its shares are the fold-in's, and its draws are made on demand."""
        seeds, size, words = len(job.seeds), self.num_topics, len(job.tokens.vocabulary)
        check_room(job.tokens, size, seeds, job.device)
        if resumed:
            state = self.expected_counts, self.concentration, self.smoothing
            updates = self.updates.to(job.device)
        else:
            none = torch.zeros(1).to(job.device, torch.float32).expand(seeds, size, words)
            alpha = even_alpha(job.sizes, self._alpha)[:, :size]
            state = none, alpha, self._start_beta(seeds, words)
            updates = torch.zeros(seeds, dtype=torch.int64, device=job.device)
        counts, alpha, beta = (tensor.to(job.device, torch.float32) for tensor in state)
        learn = self._alpha is None, isinstance(self._beta, str)
        engine = kind(
            Posterior(counts, alpha, beta, updates), job.tokens, *learn, self._batch_size, total
        )
        if not resumed:
            engine.start(job.seeds)
        histories = engine.run(iters, job.label, job.progress)
        found, kept = engine.posterior, torch.zeros(seeds, 0, 0, dtype=torch.uint8)
        topics, draws = found.topics(), DRAWS * job.keep_draws
        shares = shares_of_tokens(job.tokens, topics, found.alpha[:, None])
        return Outcome(topics, shares, kept, draws, histories, job.sizes, found, found)

    def _fit_together(
        self,
        models: list[Self],
        prepared: Prepared,
        iters: int | None,
        progress: bool | None,
        keep: bool,
    ) -> Self:
        """The variational engine takes one K at a time."""
        for group in [models] if self._inference == "gibbs" else [[model] for model in models]:
            Sampler._fit_together(group[0], group, prepared, iters, progress, keep)
        return self

    def _resampled(self, corpus: Any, multiplicity: Tensor, seeds: list[int]) -> Any:
        """None for a variational model, which the bootstrap then refits on copies of the rows."""
        gibbs = self._inference == "gibbs"
        return super()._resampled(corpus, multiplicity, seeds) if gibbs else None

    def _start_beta(self, seeds: int, num_words: int) -> Tensor:
        shape = seeds, num_words if self._beta == "per_word" else 1
        value = START_BETA if isinstance(self._beta, str) else self._beta
        return torch.full(shape, value, dtype=torch.float64)

    def _priors(self, job: Job, prepared: Prepared) -> tuple[SharedAlpha, FlatBeta]:
        beta = self._start_beta(len(job.seeds), len(job.tokens.vocabulary))
        learn = isinstance(self._beta, str)
        return job.shared_alpha(self._alpha), FlatBeta(
            beta, job.mean_count, learn=learn, weights=job.weights
        )

    def _take_priors(self, document_prior: Any, word_prior: Any, rows: slice) -> None:
        if isinstance(word_prior, Posterior):
            self.concentration.copy_(word_prior.alpha[rows])
            self.smoothing.copy_(word_prior.beta[rows])
            self.expected_counts.copy_(word_prior.counts[rows])
            self.updates.copy_(word_prior.updates[rows])
            self.stream[:, 0] = (self.lengths > 0).sum()
            return
        self.concentration.copy_(document_prior.value[rows, : self.num_topics].float())
        self.smoothing.copy_(word_prior.value[rows].float())

    def _create_state(self) -> None:
        super()._create_state()
        beta = self._start_beta(len(self.seeds), len(self._vocabulary)).float()
        self.register_buffer("smoothing", beta.to(self.device))
        self.concentration.fill_(even_alpha([self.num_topics], self._alpha)[0, 0].item())
        if self._inference != "gibbs":
            self.register_buffer("expected_counts", torch.zeros_like(self.topics))
            self.register_buffer("updates", self.lengths.new_zeros(len(self.seeds)))
            self.register_buffer("stream", self.lengths.new_zeros(len(self.seeds), 2))
