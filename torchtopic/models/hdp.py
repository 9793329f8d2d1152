"""The hierarchical Dirichlet process."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import torch

from ..data import checks
from ..inference.nonparametric import sample_hdp
from ..inference.sampling import Job, Outcome
from . import allocation
from .arguments import beta_of
from .sampler import Prepared, Sampler


class HDP(Sampler):
    """Hierarchical Dirichlet process: a topic model that finds its own number of topics.

    Parameters
    ----------
    num_topics : int, optional
        The most topics. By default there is room for as many as the corpus asks for. After a fit,
        `num_topics` is the number in use.
    eta : float, default=0.5
        The Dirichlet prior on a topic's words. A larger one gives fewer and broader topics.
    gamma : float, default=1
        The concentration of the top-level process.
    seed : int or sequence of int, default=0
        Seeds differ in their number of topics, so several are read through `replica` alone.

    References
    ----------
    Teh, Jordan, Beal and Blei (2006), JASA 101(476).

    Examples
    --------
    >>> HDP().fit(["apple pear plum fig", "bus tram ferry taxi"] * 50).num_topics
    2
    """

    NAME, PILOT, FINDS_K = "hdp", False, True

    def __init__(
        self,
        num_topics: int | None = None,
        *,
        eta: float = 0.5,
        gamma: float = 1.0,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(1 if num_topics is None else num_topics, seed, device)
        self._most = None if num_topics is None else self.num_topics
        self._eta, self._gamma = beta_of("eta", eta), checks.real_number("gamma", gamma, 1e-3, 1e4)

    @property
    def settings(self) -> dict[str, Any]:
        return {
            **super().settings,
            "num_topics": self._most,
            "eta": self._eta,
            "gamma": self._gamma,
        }

    def replica(self, i: int) -> Self:
        one = super().replica(i)
        if not self.histories:
            return one
        size, state = self.learned["sizes"][i], one._state()
        for name, axis in [("topics", 1), ("concentration", 1), ("shares", 2)]:
            state[name] = (
                state[name].narrow(axis, 0, size).clone(memory_format=torch.contiguous_format)
            )
        histories, one.learned = one.histories, {"sizes": [size]}
        allocation.restore(one, self._vocabulary, self.text_settings, self.sizes, state)
        one.histories, one._names = histories, self._names
        return one

    def _sample(self, job: Job, prepared: Prepared, iters: int | None) -> Outcome:
        return sample_hdp(job, self._most, self._eta, self._gamma, self._schedule(iters))

    def _take(self, prepared: Prepared, found: Outcome, rows: slice) -> None:
        super()._take(replace(prepared, learned={"sizes": found.sizes[rows]}), found, rows)

    def _take_priors(self, document_prior: Any, word_prior: Any, rows: slice) -> None:
        self.concentration.copy_(document_prior.value[rows, : self.num_topics].float())

    def _topics_to_allocate(self) -> int:
        return max(self.learned.get("sizes", [self._most or 1]))

    def _by_seed(self, values: Any) -> Any:
        if len(self.seeds) > 1 and values is not self.histories:
            raise ValueError(
                "An HDP's seeds differ in their topics. Read each by model.replica(i)."
            )
        return super()._by_seed(values)

    def _stacked(self, frames: Any) -> Any:
        self._by_seed(frames)
        return super()._stacked(frames)
