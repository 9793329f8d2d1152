"""The embedded topic model (Dieng, Ruiz and Blei 2020)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data import checks
from ..data.batches import Batch
from ..data.corpus import Corpus
from ..data.described import Described
from ..data.tokens import Tokens
from ..embedding.vectors import Vectors, word_vectors
from ..inference.starts import start
from ..inference.svd import normal
from ..nn.etm import ETMNetwork
from ..nn.precision import full_precision
from . import pyro_programs
from .neural import RATE, Neural
from .outputs import distributions

ENTRIES, BATCH_SIZES = 2**16, (256, 4096)  # a minibatch has about this many counts, within these
NOISE = 2**16  # normal numbers beyond a minibatch's, from which each step takes another stretch


class ETM(Neural):
    """Topics and words as vectors in one space, so that words of like meaning share topics.

    The word vectors are learned, unless `fit` is given them or there is an `encoder`.

    Parameters
    ----------
    num_topics : int
    encoder : optional
        Encodes the vocabulary: a sentence-transformers name, or all else that `TextEncoder` takes.
    fine_tune : bool, default=False
        Whether given or encoded vectors are trained further.
    embedding_size : int, default=300
        The width of learned vectors.
    learning_rate : float, default=0.01

    Examples
    --------
    >>> model = ETM(2).fit(["apple pear plum", "bus tram ferry"] * 20)
    >>> sorted(map(sorted, model.top_words(3)))
    [['apple', 'pear', 'plum'], ['bus', 'ferry', 'tram']]
    """

    NAME, EMBEDS = "etm", "words"
    SHARED = Neural.SHARED | {f"network.{name}" for name in ETMNetwork.SHARED}

    network: ETMNetwork

    def __init__(
        self,
        num_topics: int,
        *,
        encoder: Any = None,
        fine_tune: bool = False,
        embedding_size: int = 300,
        learning_rate: float = RATE,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(num_topics, encoder, learning_rate, seed, device)
        self._fine_tune, self._losses_drawn = checks.flag("fine_tune", fine_tune), 0
        self._width = checks.whole_number("embedding_size", embedding_size, 1, 2**14)

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, "fine_tune": self._fine_tune, "embedding_size": self._width}

    @property
    def word_embeddings(self) -> Tensor:
        """(V, E), as they now stand."""
        self._require_built()
        return self._by_seed(self.network.word_vectors().detach().expand(len(self.seeds), -1, -1))

    @property
    def topic_embeddings(self) -> Tensor:
        """(K, E), in the words' space."""
        self._require_built()
        return self._by_seed(self.network.topic_vectors().detach().mT)

    def transform(self, corpus: Any) -> Tensor:
        """Topic shares (D, K) of a corpus, texts, token lists or a matrix of counts."""
        tokens = self._encode(corpus)
        return self._by_seed(distributions("The topic shares", _shares(self.network, tokens)))

    def forward(self, batch: Batch | Tensor) -> Tensor:
        """Topic shares (B, K) of a batch, or of dense counts (B, V), which may be fractions."""
        counts = self._counts(batch).to(self.network.dtype)
        with torch.autocast(self.device.type, enabled=False):
            mean, _ = self.network.posterior(counts, self.network.log_topics())
            return self._by_seed(mean.softmax(2))

    def loss(self, batch: Batch | Tensor) -> Tensor:
        """Minus the evidence lower bound: the mean over seeds and non-empty documents.

        Each call estimates it from a new draw, of a stream that `seed` fixes.
        """
        counts = self._counts(batch).to(self.network.dtype)
        with torch.autocast(self.device.type, enabled=False):
            sample = self._sample(counts, self._noise(counts))
            return self.network.losses(sample, dense=counts).mean()

    def to_pyro(self) -> pyro_programs.Programs:
        """A Pyro model and guide over a batch. Both return the sampled shares (B, K)."""
        self._require_one_seed("to_pyro")
        return pyro_programs.embedded(self)

    def _noise(self, counts: Tensor) -> Tensor:
        self._losses_drawn += 1
        generator = np.random.default_rng([self.seeds[0], self._losses_drawn])
        return torch.from_numpy(generator.standard_normal((len(counts), self.num_topics))).to(
            counts
        )

    def _training_vectors(self, corpus: Corpus, embeddings: Any, progress: bool | None) -> Any:
        if embeddings is not None:
            return word_vectors("embeddings", embeddings, corpus.vocabulary)
        return self._encoder and self._encoded(self._encoder, corpus.vocabulary, progress)

    def _refit_arguments(self, documents: Any) -> dict[str, Any]:
        given = self.network.given
        return self._remembered.arguments or {"embeddings": None if given is None else given.cpu()}

    def _sizes(self, vectors: Vectors | None) -> dict[str, int]:
        width = self._width if vectors is None else vectors.shape[1]
        return {"width": width, "given": int(vectors is not None)}

    def _network(self, seeds: list[int], words: int, sizes: dict[str, int]) -> ETMNetwork:
        given = bool(sizes["given"])
        return ETMNetwork(
            seeds, self.num_topics, words, sizes["width"], given, self._fine_tune or not given
        )

    def _start(
        self, network: ETMNetwork, corpus: Corpus, vectors: Vectors | None, seeds: list[int],
        times: Tensor | None,
    ) -> Callable[[np.ndarray, int], Tensor]:  # fmt: skip
        counts, size, device = (
            corpus.tokens.counts[~corpus.empty],
            self.num_topics,
            network.loadings.device,
        )
        topics = start("perturbed", counts, size, seeds, device, times)
        frequencies = torch.from_numpy(corpus.tokens.frequencies).float().to(device)
        noise = normal((counts.shape[1] + size, self._width * (vectors is None)), seeds, device)
        given = None if vectors is None else vectors.values.to(device)
        network.start(topics, frequencies, counts.shape[0], given, noise)
        pools: dict[int, Tensor] = {}

        def extra(rows: np.ndarray, step: int) -> Tensor:
            if (cells := len(rows) * size) not in pools:
                pools[cells] = normal((cells + NOISE,), [0], device)[0]
            first = step * 40_503 % NOISE  # the golden ratio's multiples, which spread evenly
            return pools[cells][first : first + cells].view(-1, size)

        return extra

    def _finish(self, network: Any, corpus: Corpus, vectors: Any, times: Tensor | None) -> Tensor:
        return _shares(network, corpus.tokens)

    def _batch_size(self, corpus: Corpus, asked: int | None) -> int:
        docs = ENTRIES * np.count_nonzero(~corpus.empty) // corpus.tokens.counts.nnz
        return asked or int(np.clip(docs, *BATCH_SIZES))


@full_precision()
@torch.no_grad()
def _shares(network: ETMNetwork, tokens: Tokens) -> Tensor:
    """(S, D, K)."""
    log_topics, docs = network.log_topics().float().contiguous(), len(tokens)
    documents = Described(tokens.counts, np.zeros((docs, 0), np.float32), np.zeros(docs, np.int64))
    found = log_topics.new_empty(len(log_topics), docs, log_topics.shape[2])
    for rows, bags, _ in documents.blocks(len(found) * max(128, found.shape[2]), found.device):
        found[:, rows] = network.posterior(bags, log_topics)[0].softmax(2)
    return found
