"""Give a model its tensors: empty ones for a corpus, or those of a state."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..data import checks
from ..data.corpus import Corpus
from ..data.text import TextSettings
from .arguments import Columns
from .remembered import _Remembered

if TYPE_CHECKING:
    from .base import TopicModel


def adopt(model: "TopicModel", corpus: Corpus, **sizes: int) -> None:
    """Forget any earlier fit and take the shape of `corpus`."""
    sizes |= {"documents": len(corpus), "checksum": corpus.tokens.checksum}
    _allocate(model, corpus.vocabulary, corpus.text_settings, sizes)
    model.word_frequencies.copy_(torch.from_numpy(corpus.tokens.frequencies))
    model.lengths.copy_(torch.from_numpy(corpus.doc_lengths))
    model._remembered = _Remembered(corpus)


def restore(
    model: "TopicModel",
    vocabulary: list[str],
    text_settings: TextSettings | None,
    sizes: dict[str, int],
    state: dict[str, Tensor],
) -> None:
    """Forget any earlier fit and take the tensors of `state`, which `_state` gave."""
    _allocate(model, vocabulary, text_settings, sizes)
    model._shape_like(state)
    own = dict([*model.named_parameters(), *model.named_buffers()])
    if unfit := [
        name
        for name in sorted(own.keys() | state.keys())
        if name not in own or name not in state or own[name].shape != state[name].shape
    ]:
        raise ValueError(f"the tensors {checks.listing(unfit)} do not fit its settings.")
    for name, tensor in own.items():
        kind = state[name].dtype if tensor.is_floating_point() else tensor.dtype
        tensor.data = state[name].to(model.device, kind)
    model._restored()


def _allocate(
    model: "TopicModel",
    vocabulary: list[str],
    text_settings: TextSettings | None,
    sizes: dict[str, int],
) -> None:
    model.num_topics = model._topics_to_allocate()
    model._vocabulary, model._columns = list(vocabulary), Columns(vocabulary, text_settings)
    model.text_settings, model.sizes = text_settings, dict(sizes)
    model.histories, model._names = [], {}
    zeros = model.word_frequencies.new_zeros
    model.word_frequencies = zeros(len(vocabulary))
    model.register_buffer("lengths", zeros(sizes["documents"]), persistent=False)
    model._create_shares()
    model._create_state()
