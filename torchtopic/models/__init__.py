"""One short file for each model, composed from the layers below."""

from os import PathLike

import torch

from ..data import folders
from ..data.text import Tokenizer
from . import folder
from .base import TopicModel
from .dmr import DMR
from .embedding_lda import EmbeddingLDA
from .hdp import HDP
from .keyatm import KeyATM
from .lca import LCA
from .lda import LDA
from .lsa import LSA
from .nmf import NMF
from .seeded_lda import SeededLDA
from .stm import CTM, STM

# By the name in a saved model and in --model.
MODELS: dict[str, type[TopicModel]] = {
    kind.NAME: kind
    for kind in (LDA, KeyATM, SeededLDA, EmbeddingLDA, DMR, HDP, STM, CTM, NMF, LSA, LCA)
}


def load(
    path: str | PathLike[str],
    device: str | torch.device | None = None,
    *,
    tokenizer: Tokenizer | None = None,
) -> TopicModel:
    """Open a folder that `save` wrote, on any device. It holds data alone, so no code is run.

    Pass `tokenizer` again if the model's corpus was made with one.
    """
    return folder.load(folders.path_of(path), MODELS, device, tokenizer)
