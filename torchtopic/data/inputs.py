"""What a model accepts as documents, to learn from and to score."""

from typing import Any

from . import checks
from .corpus import Corpus
from .counts import count_matrix, is_matrix
from .text import TextSettings, text_list
from .tokens import Tokens


def as_corpus(documents: Any) -> Corpus:
    """A corpus as it is; texts or token lists with the default settings."""
    if isinstance(documents, Corpus):
        return documents
    if is_matrix(documents):
        raise TypeError(
            f"corpus is {checks.describe(documents)}, which has no words. "
            "Pass Corpus.from_counts(matrix, vocabulary)."
        )
    items = _listed(documents)
    return Corpus.from_texts(items) if _are_texts(items) else Corpus.from_documents(items)


def encode(documents: Any, vocabulary: list[str], settings: TextSettings | None) -> Tokens:
    """New documents in a model's `vocabulary`, read by its `settings`; unknown words go."""
    if is_matrix(documents):
        return Tokens.from_counts(count_matrix("corpus", documents, len(vocabulary)), vocabulary)
    if isinstance(documents, Corpus):
        tokens = documents.tokens
        alike = documents.text_settings == settings
        # Its own filters saw only its own rows, so its texts are read again.
        if documents.texts and settings and not (alike and tokens.vocabulary == vocabulary):
            reader = documents.text_settings if alike and not settings.tokenizer else None
            tokens = (reader or settings).tokenize(documents.texts)[0]
    elif _are_texts(items := _listed(documents)):
        texts = text_list("corpus", items)
        if settings is None and any(texts):
            checks.warn(
                "The model was fitted on supplied tokens or counts, so it cannot know how they "
                "were made. These texts are split by the default rule, with no stemming. "
                "Pass lists of words, prepared as the model's were, to be sure."
            )
        lowercase = all(word == word.lower() for word in vocabulary)
        tokens = (settings or TextSettings(lowercase=lowercase)).tokenize(texts)[0]
    else:
        tokens = Tokens.from_lists("corpus", items)
    known = tokens.onto(vocabulary)
    if len(unknown := ((known.lengths == 0) & (tokens.lengths > 0)).nonzero()[0]):
        checks.warn(
            f"Rows {checks.listing(unknown)} hold none of the model's words, and count as empty."
        )
    return known


def _listed(documents: Any) -> list[Any]:
    if hasattr(documents, "columns") or hasattr(documents, "column_names"):
        raise TypeError("corpus is a table. Pass Corpus.from_dataframe(table, text='the column').")
    return checks.sequence("corpus", documents, "documents")


def _are_texts(items: list[Any]) -> bool:
    return not checks.is_sequence(next((i for i in items if not checks.is_missing(i)), None))
