"""What the models with keywords share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from torchtopic_kernels.block import padded

from ..data import checks
from ..data.keywords import Keywords, keywords_of, matched
from ..data.tokens import match
from ..inference.sampling import Job
from ..nn.keyword_priors import Cells
from .sampler import Prepared, Sampler


class Keyworded(Sampler):
    """A sampler whose first topics have names and keywords."""

    PILOT = False

    def __init__(
        self,
        keywords: Any,
        num_topics: int | None,
        seed: int | Sequence[int],
        device: str | torch.device | None,
    ) -> None:
        given = keywords_of(keywords)
        super().__init__(len(given) if num_topics is None else num_topics, seed, device)
        if self.num_topics < len(given):
            raise ValueError(
                f"num_topics counts all topics, so it must be at least the {len(given)} that have "
                f"keywords; got {num_topics}."
            )
        self._keywords = given

    @property
    def settings(self) -> dict[str, Any]:
        return {"keywords": self._keywords, **super().settings}

    @property
    def keywords(self) -> Keywords:
        """The words of the vocabulary that each topic's keywords matched."""
        self._require_built()
        return {
            name: checks.word_list("keywords", own)
            for name, own in self.learned["keywords"].items()
        }

    @property
    def topic_names(self) -> list[str]:
        free = self.num_topics - len(self._keywords)
        return [*self._keywords, *(f"other_{number + 1}" for number in range(free))]

    def _prepare(self, corpus: Any) -> Prepared:
        corpus = self._training_corpus(corpus)
        return Prepared(corpus, learned={"keywords": matched(self._keywords, corpus)})


def cells_of(job: Job, keywords: Sequence[list[str]]) -> Cells:
    """For a list of matched words for each of the first topics."""
    words = match([word for own in keywords for word in own], job.tokens.vocabulary).astype(
        np.int64
    )
    topics = np.repeat(np.arange(len(keywords)), [len(own) for own in keywords])
    frequencies = job.tokens.frequencies[words]
    if job.multiplicity is not None:
        frequencies = frequencies * int(job.multiplicity.max())
    first, second, third = map(torch.from_numpy, (words, topics, frequencies))
    return Cells(first, second, third, padded(max(job.sizes)))
