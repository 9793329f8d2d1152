"""A fit in the form that another tool takes."""

from typing import Any

from ..analysis import fitted
from ..models import TopicModel


def pyldavis_input(model: TopicModel) -> dict[str, Any]:
    """The arguments of `pyLDAvis.prepare`. Its topic k + 1 is the model's topic k."""
    fitted.built(model)._require_one_seed("pyldavis_input")
    model._require_fitted()
    if (shares := model.shares[0].cpu()).numel() == 0 or shares.min() < 0:
        raise ValueError(
            f"pyLDAvis needs shares that are probabilities, which this {model.NAME} lacks."
        )
    docs, words = model.lengths.cpu() > 0, model.word_frequencies.cpu() > 0
    shares = shares[docs].double()
    topics = model._word_weights()[0].cpu().double()[:, words].clamp(min=1e-12)
    return {
        "topic_term_dists": (topics / topics.sum(1, keepdim=True)).numpy(),
        "doc_topic_dists": shares.div_(shares.sum(1, keepdim=True)).numpy(),
        "doc_lengths": model.lengths.cpu()[docs].numpy(),
        "vocab": [
            word for word, used in zip(model.vocabulary, words.tolist(), strict=True) if used
        ],
        "term_frequency": model.word_frequencies.cpu()[words].numpy(),
        "sort_topics": False,
    }
