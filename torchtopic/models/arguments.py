"""Arguments that models share: seeds, priors, a device and a batch."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..data import checks
from ..data.batches import Batch
from ..data.term_weights import WEIGHTINGS
from ..data.text import TextSettings
from ..data.tokens import match
from ..inference.schedule import MAX_ITERS
from ..nn.document_priors import SharedAlpha
from ..nn.word_priors import FlatBeta


def seeds_of(seed: Any) -> int | list[int]:
    if not checks.is_sequence(seed):
        return checks.whole_number("seed", seed, 0)
    seeds = [checks.whole_number("seed", one, 0) for one in checks.sequence("seed", seed, "ints")]
    if not seeds:
        raise ValueError("seed must be a whole number or a list of at least one; got none.")
    return seeds


def names_of(names: Any, size: int, before: dict[int, str]) -> dict[int, str]:
    """From None, a name for each topic, or a dict that adds to the names `before`."""
    if names is None:
        return {}
    if isinstance(names, Mapping):
        topics = [checks.whole_number("Each topic of topic_names", k, 0, size - 1) for k in names]
        return before | dict(
            zip(topics, checks.word_list("topic_names", [*names.values()]), strict=True)
        )
    if len(listed := checks.word_list("topic_names", names)) != size:
        raise ValueError(
            f"topic_names has {len(listed)} names for {size} topics. Give one for each, or a dict "
            "such as {0: 'Trade'}."
        )
    return dict(enumerate(listed))


def iters_of(iters: Any) -> int | None:
    return None if iters is None else checks.whole_number("iters", iters, 1, MAX_ITERS)


def alpha_of(alpha: Any) -> float | None:
    if alpha is None:
        return None
    return checks.real_number("alpha", alpha, SharedAlpha.LEAST, SharedAlpha.MOST)


def beta_of(name: str, beta: Any) -> float:
    return checks.real_number(name, beta, FlatBeta.LEAST, FlatBeta.MOST)


def weights_of(weights: Any) -> str | None:
    if weights is None or (isinstance(weights, str) and weights == "none"):
        return None
    return checks.one_of("weights, if not None,", weights, WEIGHTINGS)


def device_of(device: Any) -> torch.device:
    """CUDA if there is one, else the CPU; or the device asked for, which must be there."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not isinstance(device, str | torch.device):
        raise TypeError(f"device must be a name such as 'cuda'; got {checks.describe(device)}.")
    try:
        (probe := torch.zeros(1, device=device)).cpu()
        return probe.device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(
            f"device={str(device)!r} is not available ({str(error).splitlines()[0][:120]}). "
            "Pass device='cpu', or None to take CUDA where there is one."
        ) from None


class Columns:
    """Puts a batch's counts into a model's columns, matching another vocabulary by word."""

    def __init__(self, vocabulary: list[str], settings: TextSettings | None) -> None:
        self.vocabulary = self.last = tuple(vocabulary)
        self.settings = settings
        self.sources: Tensor | None = None

    def counts(self, batch: Any, device: torch.device) -> Tensor:
        """A Batch or a dense tensor -> (B, V) on `device`."""
        if not isinstance(batch, Batch):
            return self._checked(batch).to(device)
        if batch.vocabulary is not self.last:
            if self.settings and batch.text_settings not in (None, self.settings):
                raise ValueError(
                    "The batch's corpus was read with other text settings than the model's, so "
                    "its words differ. Make it with the same options, or use model.transform."
                )
            self.last, self.sources = batch.vocabulary, None
            if batch.vocabulary != self.vocabulary:
                self.sources = torch.from_numpy(match(self.vocabulary, batch.vocabulary)).long()
        counts = batch.counts.to(device)
        if self.sources is None:
            return counts
        return torch.nn.functional.pad(counts, (0, 1))[:, self.sources.to(device)]  # -1: zeros

    def _checked(self, counts: Any) -> Tensor:
        if not isinstance(counts, Tensor) or counts.ndim != 2 or counts.layout != torch.strided:
            raise TypeError(
                "batch must come from corpus.loader, or be a dense tensor of counts (B, V); "
                f"got {checks.describe(counts)}."
            )
        if counts.shape[1] != len(self.vocabulary):
            raise ValueError(
                f"batch has {counts.shape[1]:,} columns but the model has "
                f"{len(self.vocabulary):,} words."
            )
        if torch.compiler.is_compiling():  # a graph cannot stop to look at values
            return counts
        if len(rows := (~(counts.isfinite() & (counts >= 0)).all(1)).cpu().nonzero()):
            raise ValueError(
                f"batch has negative, missing or infinite counts in rows "
                f"{checks.listing(rows[:, 0].tolist())}."
            )
        return counts
