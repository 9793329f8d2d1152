"""FASTopic (Wu et al. 2024)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data import checks, room
from ..data.batches import Batch
from ..data.corpus import Corpus
from ..embedding.vectors import Vectors
from ..inference.svd import normal
from ..nn.fastopic import BLOCK, PACE, FASTopicNetwork
from ..nn.precision import full_precision
from .neural import RATE, Neural
from .outputs import distributions

BATCH_SIZE, DOCS_PER_TOPIC = 4096, 16
MOST_HELD = 2**28  # numbers of the embeddings that are kept on the device


class FASTopic(Neural):
    """Topics as points between documents' embeddings and words, joined by optimal transport.

    Parameters
    ----------
    num_topics : int
    encoder : optional
        A sentence-transformers name, or all else that `TextEncoder` takes. It is used where no
        embeddings are given, and is all-MiniLM-L6-v2 by default.
    temperature : float, default=1
        Of the reported shares. Lower is sharper, and 1 / 3 is as sharp as the plan that is fitted.
    learning_rate : float, default=0.01

    Examples
    --------
    >>> texts, vectors = ["apple pear plum", "bus tram ferry"] * 20, [[1, 0], [0, 1]] * 20
    >>> sorted(map(sorted, FASTopic(2).fit(texts, vectors).top_words(3)))
    [['apple', 'pear', 'plum'], ['bus', 'ferry', 'tram']]
    """

    NAME, GENERATIVE = "fastopic", False  # an embedding has read the words that are withheld
    SHARED = Neural.SHARED | {f"network.{name}" for name in FASTopicNetwork.SHARED}

    network: FASTopicNetwork

    def __init__(
        self,
        num_topics: int,
        *,
        encoder: Any = None,
        temperature: float = 1.0,
        learning_rate: float = RATE,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(num_topics, encoder, learning_rate, seed, device)
        self._temperature = checks.real_number("temperature", temperature, 0.01, 100)

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, "temperature": self._temperature}

    @property
    def topic_embeddings(self) -> Tensor:
        """(K, E), in the space of the documents' embeddings once those are centred and scaled."""
        self._require_built()
        return self._by_seed(self.network.topics().detach())

    @property
    def word_embeddings(self) -> Tensor:
        """(V, E), in that same space."""
        self._require_built()
        return self._by_seed(PACE * self.network.word_points.detach())

    def transform(self, corpus: Any, *, embeddings: Any = None) -> Tensor:
        """Topic shares (D, K) of a corpus, texts or token lists, from their embeddings alone."""
        vectors = self._new_vectors(corpus, embeddings)
        return self._by_seed(distributions("The topic shares", _shares(self.network, vectors)))

    def forward(self, batch: Batch | Tensor) -> Tensor:
        """Topic shares (B, K) of a batch that has embeddings, or of embeddings (B, E)."""
        vectors = self._batch_vectors(batch)
        with torch.autocast(self.device.type, enabled=False):
            return self._by_seed(self.network.logits(vectors).softmax(2))

    def loss(self, batch: Batch | Tensor, *, embeddings: Tensor | None = None) -> Tensor:
        """The fit's loss on a batch, or on counts (B, V) with `embeddings` (B, E).

        It is the mean over seeds and non-empty documents. Give it several documents for each topic.
        """
        counts = self._counts(batch).to(self.network.dtype)
        if embeddings is None and not isinstance(batch, Batch):
            raise TypeError("FASTopic's loss on counts needs their embeddings= too.")
        vectors = self._batch_vectors(batch, embeddings)
        checks.same_rows("embeddings", len(vectors), len(counts))
        if not len(counts):
            raise ValueError("The batch has no documents, so there is nothing to transport.")
        with torch.autocast(self.device.type, enabled=False):
            return self.network.losses(self._sample(counts, vectors)).mean()

    def _sizes(self, vectors: Vectors) -> dict[str, int]:
        return {"width": vectors.shape[1]}

    def _network(self, seeds: list[int], words: int, sizes: dict[str, int]) -> FASTopicNetwork:
        return FASTopicNetwork(
            len(seeds), self.num_topics, words, sizes["width"], self._temperature
        )

    def _start(
        self, network: FASTopicNetwork, corpus: Corpus, vectors: Vectors, seeds: list[int],
        times: Tensor | None,
    ) -> Callable[[np.ndarray, int], Tensor]:  # fmt: skip
        used, device = _with_tokens(corpus, vectors), network.centre.device
        frequencies = torch.from_numpy(corpus.tokens.frequencies).float().to(device)
        noise = normal(network.word_points.shape[1:], seeds, device)
        network.start(used, frequencies, seeds, noise, times)
        held: dict[bytes, Tensor] = {}

        def extra(rows: np.ndarray, step: int) -> Tensor:
            if (found := held.get(key := rows.tobytes())) is None:
                found = used[rows].to(device)
                if used.numel() <= MOST_HELD // (16 if device.type == "cpu" else 1):
                    held[key] = found
            return found

        return extra

    def _finish(
        self, network: Any, corpus: Corpus, vectors: Vectors, times: Tensor | None
    ) -> Tensor:
        network.settle(_with_tokens(corpus, vectors), times)
        return _shares(network, vectors.values)

    def _batch_size(self, corpus: Corpus, asked: int | None) -> int:
        if asked and asked < (least := min(2 * self.num_topics, len(corpus))):
            raise ValueError(
                f"batch_size must be at least {least:,}, since each minibatch is shared out among "
                f"all {self.num_topics:,} topics; got {asked}."
            )
        return asked or max(BATCH_SIZE, DOCS_PER_TOPIC * self.num_topics)


def _with_tokens(corpus: Corpus, vectors: Vectors) -> Tensor:
    return vectors.values[~corpus.empty] if corpus.empty.any() else vectors.values


@full_precision()
@torch.no_grad()
def _shares(network: FASTopicNetwork, vectors: Tensor) -> Tensor:
    """(S, D, K)."""
    blocks = (block.to(network.centre.device) for block in vectors.split(BLOCK))
    return room.joined((network.logits(block).softmax(2) for block in blocks), len(vectors), 1)
