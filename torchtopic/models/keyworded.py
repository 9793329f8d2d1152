"""What the models with keywords share."""

import json
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from torchtopic_kernels.block import padded

from ..data import checks
from ..data.keywords import Keywords, keywords_of, matched
from ..data.tokens import match
from ..inference.sampling import Job, Outcome
from ..nn.keyword_priors import Cells
from .sampler import Prepared, Sampler

LEAST_HELD = 0.25


class Keyworded(Sampler):
    """A sampler whose first topics have names and keywords."""

    PILOT = False

    keywords_checksum: torch.Tensor  # so that a `state_dict` cannot put topics under other names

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

    def _own_names(self) -> list[str]:
        free = self.num_topics - len(self._keywords)
        return [*self._keywords, *(f"other_{number + 1}" for number in range(free))]

    def _prepare(self, corpus: Any) -> Prepared:
        corpus = self._training_corpus(corpus)
        return Prepared(corpus, learned={"keywords": matched(self._keywords, corpus)})

    def _take(self, prepared: Prepared, found: Outcome, rows: slice) -> None:
        super()._take(prepared, found, rows)
        sizes = (self.shares * self.lengths[:, None]).sum(1).cpu()
        lists, strayed = self.keywords, []
        sharing = Counter(word for own in lists.values() for word in own)
        for topic, (name, own) in enumerate(lists.items()):
            tokens = self.topics.cpu()[..., match(own, self._vocabulary)] * sizes[..., None]
            held = tokens[:, topic] @ torch.tensor([sharing[word] for word in own]).to(tokens)
            strayed += [name] * bool((held < LEAST_HELD * tokens.sum((1, 2))).any())
        if strayed:
            checks.warn(
                f"The topics {checks.listing(strayed)} hold under {LEAST_HELD:.0%} of their "
                "keywords' tokens, so their names may mislead. Read their top words; more keywords "
                "or more topics may help."
            )

    def _create_state(self) -> None:
        super()._create_state()
        number = zlib.crc32(json.dumps(self._keywords).encode())
        self.register_buffer("keywords_checksum", self.lengths.new_full((len(self.seeds),), number))

    def _load_from_state_dict(self, state: Any, prefix: str, *others: Any) -> None:
        given = state.get(prefix + "keywords_checksum")
        if given is not None and self.sizes and int(given[0]) != int(self.keywords_checksum[0]):
            raise ValueError(
                "The state has other keywords, or another order of them. Use the same."
            )
        super()._load_from_state_dict(state, prefix, *others)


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
