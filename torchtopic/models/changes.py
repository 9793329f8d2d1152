"""What a user changes after a fit: the topics' names, and the parameters by further training."""

from typing import Any

import torch
from torch import Tensor, nn

SAMPLED = 1024  # of each parameter's values


class Names(list[str]):
    """A model's topic names. Setting an item renames that topic."""

    def __init__(self, names: list[str], model: Any) -> None:
        super().__init__(names)
        self._model = model

    def __setitem__(self, place: Any, names: Any) -> None:
        topics = range(len(self))[place]
        one = isinstance(topics, int)
        self._model.topic_names = {topics: names} if one else dict(zip(topics, names, strict=True))
        super().__setitem__(place, names)

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        return list, (list(self),)


def sample_of(model: nn.Module) -> list[Tensor]:
    """Enough of the parameters to notice training by."""
    flat = (own.detach().flatten() for own in model.parameters())
    return [own[:: len(own) // SAMPLED | 1].to("cpu", torch.float32, copy=True) for own in flat]


def has_moved(model: nn.Module, sample: list[Tensor] | None) -> bool:
    """By more than the rounding to half precision. No `sample` means that it had moved before."""
    pairs = zip(sample_of(model), sample or [], strict=False)
    return sample is None or not all(torch.allclose(*pair, rtol=4e-3, atol=1e-4) for pair in pairs)


def note_topics(model: Any, *_: Any) -> None:
    model._topics_before = model._topics().detach().clone() if model.histories else None


def void_if_other_topics(model: Any, *_: Any) -> None:
    """After `load_state_dict`, other topics make the record of the training documents void."""
    before = vars(model).pop("_topics_before")
    if before is not None and not torch.equal(before, model._topics()):
        model.histories, model._names = [], {}
