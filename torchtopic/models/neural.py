"""What ETM and FASTopic share: a network, fitted by the gradient engine."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.bags import Bags

from ..data import checks, room
from ..data.corpus import Corpus
from ..embedding.vectors import Vectors
from ..inference.descent import Descent
from ..inference.history import History
from ..nn.precision import full_precision
from ..nn.trainable import Sample
from . import allocation
from .arguments import iters_of
from .base import Resampled
from .embedded import Embedded
from .outputs import distributions
from .resuming import resumable

RATE = 0.01


class Neural(Embedded):
    """A model on the gradient engine."""

    network: Any

    def __init__(
        self, num_topics: int, encoder: Any, learning_rate: float, seed: int | Sequence[int],
        device: str | torch.device | None,
    ) -> None:  # fmt: skip
        super().__init__(num_topics, encoder, seed, device)
        self._learning_rate = checks.real_number("learning_rate", learning_rate, 1e-12, 1e6)

    @abstractmethod
    def _network(self, seeds: list[int], words: int, sizes: dict[str, int]) -> Any:
        """On the CPU, unstarted."""

    @abstractmethod
    def _sizes(self, vectors: Any) -> dict[str, int]:
        """The vectors' `width`, and whatever else shapes the network."""

    @abstractmethod
    def _start(
        self, network: Any, corpus: Corpus, vectors: Any, seeds: list[int], times: Tensor | None
    ) -> Callable[[np.ndarray, int], Tensor]:
        """Start the network on the documents that have tokens, and return `Descent`'s `extra`."""

    @abstractmethod
    def _finish(self, network: Any, corpus: Corpus, vectors: Any, times: Tensor | None) -> Tensor:
        """The shares (S, D, K) of all training documents."""

    @abstractmethod
    def _batch_size(self, corpus: Corpus, asked: int | None) -> int: ...

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, "learning_rate": self._learning_rate}

    @full_precision()
    @torch.inference_mode(False)
    @resumable
    def fit(
        self,
        corpus: Any,
        embeddings: Any = None,
        *,
        iters: int | None = None,
        batch_size: int | None = None,
        progress: bool | None = None,
        checkpoint: str | PathLike[str] | None = None,
    ) -> Self:
        """Learn from a corpus, texts or token lists, and return the model.

        Parameters
        ----------
        embeddings : optional
            Ready vectors, in place of the encoder's: of words for ETM, of documents for FASTopic.
        iters : int, optional
            The number of steps, each on one minibatch. By default, until converged.
        batch_size : int, optional
            The most documents in a minibatch. By default it follows the corpus.
        progress : bool, optional
            By default a bar shows on a terminal or in a notebook.
        checkpoint : a folder, optional
            Keeps the fit's state, so that the same call resumes it, or goes on to larger `iters`.
        """
        iters = iters_of(iters)
        if batch_size is not None:
            batch_size = checks.whole_number("batch_size", batch_size, 1)
        corpus = self._training_corpus(corpus)
        vectors = self._training_vectors(corpus, embeddings, progress)
        network, shares, histories = self._trained(
            corpus, vectors, self.seeds, None, iters, batch_size, progress
        )

        # The model changes only now, so a fit that fails or is interrupted leaves it as it was.
        self._install(corpus, vectors, network)
        self.shares.copy_(shares)
        self.histories = histories
        self._remembered.arguments = {"embeddings": vectors, "batch_size": batch_size}
        return self

    @full_precision()
    def build(self, corpus: Any, embeddings: Any = None) -> Self:
        """Take the corpus's vocabulary, and set the parameters to their start."""
        corpus = self._training_corpus(corpus)
        vectors = self._training_vectors(corpus, embeddings, None)
        self._install(corpus, vectors, self._started(corpus, vectors, self.seeds, None)[0])
        return self

    def _started(self, corpus: Corpus, vectors: Any, seeds: list[int], times: Tensor | None) -> Any:
        sizes, words, device = (
            self._sizes(vectors),
            len(corpus.tokens.vocabulary),
            self._working_device,
        )
        by_word, by_doc = 6 * sizes["width"] + 16 * self.num_topics, 2 * self.num_topics
        needed = 4 * len(seeds) * (by_word * words + by_doc * len(corpus) + 24 * self.num_topics**2)
        remedy = "Use fewer topics or seeds, or shrink the vocabulary by min_df or max_words."
        room.require("The fit", needed, remedy, device)
        network = self._network(seeds, words, sizes).to(device)
        return network, self._start(network, corpus, vectors, seeds, times)

    def _trained(
        self, corpus: Corpus, vectors: Any, seeds: list[int], times: Tensor | None,
        iters: int | None, batch_size: int | None, progress: bool | None,
    ) -> tuple[Any, Tensor, list[History]]:  # fmt: skip
        network, extra = self._started(corpus, vectors, seeds, times)
        counts, batch_size = (
            corpus.tokens.counts[~corpus.empty],
            self._batch_size(corpus, batch_size),
        )
        engine = Descent(network, counts, extra, batch_size, self._learning_rate, times)
        histories = engine.train(iters, type(self).__name__ if times is None else "", progress)
        del engine
        with torch.no_grad():
            shares = distributions(
                "The topic shares", self._finish(network, corpus, vectors, times)
            )
            distributions("The topics", network.log_topics().exp().mT)
        return network, shares, histories

    def _install(self, corpus: Corpus, vectors: Vectors | None, network: Any) -> None:
        allocation.adopt(self, corpus, **self._sizes(vectors))
        self._note_source(vectors)
        self.network = network.to(self.device)

    def _sample(self, counts: Tensor, extra: Tensor) -> Sample:
        """Dense counts are listed where that is faster, and costs no gradient or wait."""
        times = counts.any(1).to(counts.dtype).expand(len(self.seeds), -1)
        plain = counts.dtype == torch.float32 and not counts.requires_grad
        if not (plain and counts.device.type == "cpu") or torch.compiler.is_compiling():
            return Sample(counts, times, extra)
        bags = Bags.of_dense(counts, torch.zeros(len(counts), dtype=torch.int64))
        return Sample(replace(bags, multiplicity=times), times, extra)

    @full_precision()
    def _resampled(self, corpus: Any, multiplicity: Tensor, seeds: list[int]) -> Resampled:
        given, own = self._refit_arguments(corpus), Corpus(self._encode(corpus))
        vectors = self._training_vectors(own, given["embeddings"], None)
        times = multiplicity[:, ~own.empty].float()
        network, shares, _ = self._trained(
            own, vectors, seeds, times, None, given.get("batch_size"), False
        )
        with torch.no_grad():
            return network.log_topics().exp().mT[:, None], shares

    def _create_state(self) -> None:
        self.network = self._network(self.seeds, len(self._vocabulary), self.sizes).to(self.device)

    @full_precision()
    def _topics(self) -> Tensor:
        return self.network.log_topics().exp().mT.contiguous()
