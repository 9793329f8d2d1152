"""The one matcher of keywords to a vocabulary."""

import re
from collections.abc import Mapping, Set
from dataclasses import replace
from fnmatch import translate
from typing import TYPE_CHECKING, Any

import numpy as np

from . import checks
from .corpus import Corpus
from .inputs import as_corpus
from .text import TextSettings
from .tokens import match

if TYPE_CHECKING:
    from pandas import DataFrame

Keywords = dict[str, list[str]]


def keywords_of(keywords: Any) -> Keywords:
    """A user's argument, checked."""
    if not isinstance(keywords, Mapping) or not keywords:
        raise TypeError(
            "keywords must map one or more names to words, as in {'fruit': ['apple', 'pear']}; "
            f"got {checks.describe(keywords)}."
        )
    found = {}
    for name, words in keywords.items():
        listed = sorted(words, key=str) if isinstance(words, Set) else words
        found[str(name)] = list(dict.fromkeys(checks.word_list(f"keywords[{name!r}]", listed)))
        if not found[str(name)]:
            raise ValueError(f"keywords[{name!r}] is empty. For a free topic, raise num_topics.")
    return found


def matched(keywords: Keywords, corpus: Corpus) -> Keywords:
    """The vocabulary's words for each topic. A keyword that matches none is reported."""
    hits = _hits(keywords, corpus)
    missing = {name: [k for k, words in own.items() if not words] for name, own in hits.items()}
    remedy = "Stop words, min_df or max_df may have removed it or part of it; phrases need ngrams."
    if lost := [name for name, own in hits.items() if not any(own.values())]:
        raise ValueError(
            f"The corpus has no keyword of {_by_topic({name: missing[name] for name in lost})}. "
            f"{remedy} See keyword_table."
        )
    if any(missing.values()):
        checks.warn(f"The corpus lacks these keywords, of {_by_topic(missing)}. {remedy}")
    return {
        name: sorted({w for words in own.values() for w in words}) for name, own in hits.items()
    }


def keyword_table(corpus: Any, keywords: Any) -> "DataFrame":
    """A row for each word that a keyword matches, with its tokens, documents and share of tokens.

    A keyword that matches nothing has a row of zeros.

    Examples
    --------
    >>> table = keyword_table(["Taxes and taxation", "A tax"], {"money": ["TAX*", "debt"]})
    >>> table["tokens"].tolist()
    [1, 1, 1, 0]
    """
    import pandas as pd

    corpus = as_corpus(corpus)
    rows = [
        (name, keyword, word)
        for name, own in _hits(keywords_of(keywords), corpus).items()
        for keyword, words in own.items()
        for word in words or [None]  # type: ignore[list-item]
    ]
    numbers = match([word for *_, word in rows], corpus.tokens.vocabulary)  # -1 reads the 0 below
    tokens = np.append(corpus.tokens.frequencies, 0)[numbers]
    documents = np.append(corpus.tokens.counts.getnnz(0), 0)[numbers]
    table = pd.DataFrame(rows, columns=["topic", "keyword", "word"])
    return table.assign(
        tokens=tokens, documents=documents, share=tokens / max(1, len(corpus.tokens.words))
    )


def _hits(keywords: Keywords, corpus: Corpus) -> dict[str, dict[str, list[str]]]:
    tokens, settings = corpus.tokens, corpus.text_settings
    present = [word for word, n in zip(tokens.vocabulary, tokens.frequencies, strict=True) if n]
    known = set(present)

    def words_of(keyword: str) -> list[str]:
        if settings is None and keyword in known:
            return [keyword]
        if "*" in keyword or "?" in keyword:
            plain = keyword if settings is None else settings.normalised(" ".join(keyword.split()))
            pattern = re.compile(translate(plain.replace("[", "[[]")))
            # Or "tax*" would take every phrase that starts with "tax".
            return [w for w in present if pattern.match(w) and w.count(" ") == plain.count(" ")]
        spellings = (
            [keyword, "_".join(keyword.split())] if settings is None else _read(keyword, settings)
        )
        return [word for word in spellings if word in known][:1]

    return {name: {k: words_of(k) for k in own} for name, own in keywords.items()}


def _read(keyword: str, settings: TextSettings) -> list[str]:
    """As the text was read; and else as it stands, since a stem need not stem to itself."""
    tokens = replace(settings, stopwords=(), min_length=1, ngrams=1).tokenize([keyword])[0]
    return [
        " ".join(tokens.vocabulary[word] for word in tokens.words),
        settings.normalised(keyword),
    ]


def _by_topic(missing: Keywords) -> str:
    return "; ".join(f"{name!r}: {checks.listing(own)}" for name, own in missing.items() if own)
