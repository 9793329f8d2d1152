"""One short file for each model, composed from the layers below."""

from os import PathLike
from typing import Any

import torch

from ..data import folders
from ..data.text import Tokenizer
from . import folder
from .base import TopicModel
from .bertopic import BERTopic
from .dmr import DMR
from .embedding_lda import EmbeddingLDA
from .etm import ETM
from .fastopic import FASTopic
from .hdp import HDP
from .keyatm import KeyATM
from .lca import LCA
from .lda import LDA
from .lsa import LSA
from .nmf import NMF
from .seeded_lda import SeededLDA
from .stm import CTM, STM
from .top2vec import Top2Vec

# By the name in a saved model and in --model.
MODELS: dict[str, type[TopicModel]] = {
    kind.NAME: kind
    for kind in (
        LDA,
        KeyATM,
        SeededLDA,
        EmbeddingLDA,
        DMR,
        HDP,
        STM,
        CTM,
        NMF,
        LSA,
        LCA,
        ETM,
        FASTopic,
        BERTopic,
        Top2Vec,
    )
}


def load(
    path: str | PathLike[str],
    device: str | torch.device | None = None,
    *,
    tokenizer: Tokenizer | None = None,
    encoder: Any = None,
) -> TopicModel:
    """Open a folder that `save` wrote, on any device. It holds data alone, so no code is run.

    Pass `tokenizer` again if the model's corpus was made with one, and `encoder` if the model's was
    an object or a function.
    """
    model = folder.load(folders.path_of(path), MODELS, device, tokenizer)
    if encoder is not None:
        model._take_encoder(encoder)
    return model
