"""Topic models as PyTorch modules."""

from . import datasets
from .data.batches import Batch
from .data.corpus import Corpus
from .models import CTM, LCA, LDA, LSA, NMF, STM, TopicModel, load

__version__ = "0.1.0"
__all__ = [
    "CTM",
    "LCA",
    "LDA",
    "LSA",
    "NMF",
    "STM",
    "Batch",
    "Corpus",
    "TopicModel",
    "datasets",
    "load",
]
