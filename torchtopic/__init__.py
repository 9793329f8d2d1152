"""Topic models as PyTorch modules."""

from typing import TYPE_CHECKING, Any

from . import datasets
from .analysis.chains import chain_diagnostics
from .analysis.effects import estimate_effect, standard_errors
from .analysis.heldout import eval_heldout, make_heldout, perplexity
from .analysis.k_table import select_k_topics
from .analysis.lineage import topic_lineage
from .analysis.predicted import predicted_prevalence
from .analysis.scores import (
    coherence,
    diagnostics,
    dispersion,
    exclusivity,
    quality_frontier,
    topic_diversity,
    topic_stability,
)
from .analysis.search import search_k
from .analysis.selection import select_model
from .analysis.sensitivity import sensitivity
from .data.batches import Batch
from .data.corpus import Corpus
from .data.keywords import keyword_table
from .embedding.encoders import TextEncoder
from .inference.ranks import distributed
from .models import (
    CTM,
    DMR,
    ETM,
    HDP,
    LCA,
    LDA,
    LSA,
    NMF,
    STM,
    BERTopic,
    EmbeddingLDA,
    FASTopic,
    KeyATM,
    SeededLDA,
    Top2Vec,
    TopicModel,
    load,
)
from .reporting.exchange import pyldavis_input
from .reporting.plots import plot_models
from .reporting.report import write_report
from .reporting.topic_plots import (
    plot_correlations,
    plot_hierarchy,
    plot_history,
    plot_map,
    plot_quality,
    plot_topics,
    plot_words,
)

if TYPE_CHECKING:
    from .reporting.estimator import TopicTransformer

__version__ = "0.1.0"
__all__ = [
    "CTM",
    "DMR",
    "ETM",
    "HDP",
    "LCA",
    "LDA",
    "LSA",
    "NMF",
    "STM",
    "BERTopic",
    "Batch",
    "Corpus",
    "EmbeddingLDA",
    "FASTopic",
    "KeyATM",
    "SeededLDA",
    "TextEncoder",
    "Top2Vec",
    "TopicModel",
    "TopicTransformer",
    "chain_diagnostics",
    "coherence",
    "datasets",
    "diagnostics",
    "dispersion",
    "distributed",
    "estimate_effect",
    "eval_heldout",
    "exclusivity",
    "keyword_table",
    "load",
    "make_heldout",
    "perplexity",
    "plot_correlations",
    "plot_hierarchy",
    "plot_history",
    "plot_map",
    "plot_models",
    "plot_quality",
    "plot_topics",
    "plot_words",
    "predicted_prevalence",
    "pyldavis_input",
    "quality_frontier",
    "search_k",
    "select_k_topics",
    "select_model",
    "sensitivity",
    "standard_errors",
    "topic_diversity",
    "topic_lineage",
    "topic_stability",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name != "TopicTransformer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .reporting.estimator import TopicTransformer

    return TopicTransformer
