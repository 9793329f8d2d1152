"""Raw text to tokens. The settings are data, so a saved model reads new text the same way."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np

from torchtopic_kernels.split_words import split_words

from . import checks, languages
from .filters import Removal
from .tokens import Tokens

Tokenizer = Callable[[str], Iterable[str]]
MAX_NGRAMS = 5

_IDEOGRAPHS = "\u3041-\u309f\u3400-\u9fff"
_THAI_TO_KHMER = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_NO_SPACES = f"[{_IDEOGRAPHS}{_THAI_TO_KHMER}]"
_LONGER_THAN_A_WORD = f"[{_IDEOGRAPHS}]{{5}}|[{_THAI_TO_KHMER}]{{15}}"


_nfc = partial(unicodedata.normalize, "NFC")


def _lower(word: str) -> str:
    """Python gives the Turkish capital I with a dot a second dot, which no word list has."""
    return word.lower() if word.isascii() else _nfc(word.replace("\u0130", "i").lower())


def text_list(name: str, texts: Any, first: int = 0) -> list[str]:
    """The texts by position, with an empty one for each that is missing. Rows start at `first`."""
    items = checks.sequence(name, texts, "documents")
    others = [row for row, text in enumerate(items) if not isinstance(text, str)]
    if rows := [row for row in others if not checks.is_missing(items[row])]:
        raise TypeError(
            f"{name} must hold a string for each document, but rows "
            f"{checks.listing(first + row for row in rows)} do "
            f"not: the first is {checks.describe(items[rows[0]])}. "
            "Lists of words go to Corpus.from_documents."
        )
    for row in others:
        items[row] = ""
    return items


@dataclass(frozen=True)
class TextSettings:
    """How texts become tokens. `stopwords` holds the words themselves, never a language."""

    stopwords: tuple[str, ...] = ()
    stopwords_any_case: bool = False
    lowercase: bool = True
    stem: str | None = None
    ngrams: int = 1
    min_length: int = 1
    own_tokenizer: bool = False
    tokenizer: Tokenizer | None = field(default=None, compare=False)

    @classmethod
    def from_options(
        cls,
        stopwords: Any,
        lowercase: Any,
        stem: Any,
        ngrams: Any,
        tokenizer: Any,
        min_length: Any,
    ) -> "TextSettings":
        lowercase, by_language = checks.flag("lowercase", lowercase), isinstance(stopwords, str)
        if tokenizer is not None and not callable(tokenizer):
            raise TypeError(
                "tokenizer must be a function from a text to its words; "
                f"got {checks.describe(tokenizer)}."
            )
        if by_language:
            stopwords = languages.stop_list(stopwords)
        elif stopwords is not None:
            listed = list(stopwords) if isinstance(stopwords, Set) else stopwords
            stopwords = checks.word_list("stopwords", listed)
        stops = sorted(
            {_lower(_nfc(word)) if lowercase else _nfc(word) for word in stopwords or ()}
        )
        if tokenizer is None and not by_language:
            _warn_of_idle_stopwords(stops)
        if stem is not None:
            languages.stemmer(stem)
        return cls(
            stopwords=tuple(stops),
            stopwords_any_case=by_language,
            lowercase=lowercase,
            stem=stem,
            ngrams=checks.whole_number("ngrams", ngrams, 1, MAX_NGRAMS),
            min_length=checks.whole_number("min_length", min_length, 1),
            own_tokenizer=tokenizer is not None,
            tokenizer=tokenizer,
        )

    def to_json(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.compare}

    @classmethod
    def from_json(cls, saved: dict[str, Any], tokenizer: Tokenizer | None) -> "TextSettings":
        return cls(**{**saved, "stopwords": tuple(saved["stopwords"])}, tokenizer=tokenizer)

    def normalised(self, word: str) -> str:
        return _lower(_nfc(word)) if self.lowercase else _nfc(word)

    def tokenize(self, texts: Sequence[str]) -> tuple[Tokens, list[Removal]]:
        """Split, lower the case, drop stop words and short words, stem, and add n-grams."""
        tokens, removed = self.sifted(texts)
        return tokens, [Removal(name, len(own), count) for name, (own, count) in removed.items()]

    def sifted(self, texts: Sequence[str]) -> tuple[Tokens, dict[str, tuple[set[str], int]]]:
        """The same, with the words that each setting removed and their number of tokens."""
        tokens = self._split([_nfc(text) for text in texts])
        words = [_lower(w) for w in tokens.vocabulary] if self.lowercase else tokens.vocabulary
        looked_up = map(_lower, words) if self.stopwords_any_case and not self.lowercase else words
        stopped = np.fromiter(map(set(self.stopwords).__contains__, looked_up), bool, len(words))
        short = (np.fromiter(map(len, words), int, len(words)) < self.min_length) & ~stopped
        removals = {
            name: ({words[i] for i in gone}, int(tokens.frequencies[gone].sum()))
            for name, mask in [("stopwords", stopped), (f"min_length={self.min_length}", short)]
            if len(gone := np.flatnonzero(mask))
        }
        if self.stem is not None:
            stems = languages.stemmer(self.stem).stemWords(words)
            words = [stem or word for stem, word in zip(stems, words, strict=True)]
        dropped = (stopped | short).tolist()
        tokens = tokens.renamed([None if d else w for w, d in zip(words, dropped, strict=True)])
        return (_with_ngrams(tokens, self.ngrams) if self.ngrams > 1 else tokens), removals

    def _split(self, texts: list[str]) -> Tokens:
        if not self.own_tokenizer:
            tokens = Tokens.in_order(*split_words(texts))
            _warn_if_unsegmented(tokens)
            return tokens
        if self.tokenizer is None:
            raise ValueError(
                "The text was split by your own tokenizer, and functions are not saved. "
                "Pass it again: load(path, tokenizer=...)."
            )
        return Tokens.from_lists("tokenizer", [self.tokenizer(t) if t else [] for t in texts])


def _with_ngrams(tokens: Tokens, longest: int) -> Tokens:
    """Add each run of 2 to `longest` words that stood side by side, joined by spaces."""
    import pandas as pd

    assert tokens.positions is not None
    single, size = tokens.vocabulary, len(tokens.vocabulary)
    followed = np.append(np.diff(tokens.positions) == 1, False)[: len(tokens.words)]
    followed[tokens.offsets[1:][tokens.lengths > 0] - 1] = False
    names, words, starts = list(single), [tokens.words], [np.arange(len(tokens.words))]
    for n in range(2, longest + 1):
        grows = followed[starts[-1] + n - 2]
        starts.append(starts[-1][grows])
        pairs = words[-1][grows].astype(np.int64) * size + tokens.words[starts[-1] + n - 1]
        numbers, distinct = pd.factorize(pairs)
        words.append((numbers + len(names)).astype(np.int32))
        names += [f"{names[pair // size]} {single[pair % size]}" for pair in distinct.tolist()]
    order = np.argsort(start := np.concatenate(starts), kind="stable")
    start = start[order]
    offsets = np.searchsorted(start, tokens.offsets).astype(np.int64)
    joined = np.concatenate(words)[order]
    return Tokens(names, joined, offsets, tokens.positions[start], tokens.spans).renamed(names)


def _warn_if_unsegmented(tokens: Tokens) -> None:
    words = tokens.vocabulary
    foreign = [i for i, word in enumerate(words) if not word.isascii()]
    if not foreign:
        return
    in_script, too_long = re.compile(_NO_SPACES).search, re.compile(_LONGER_THAN_A_WORD).search
    foreign = [i for i in foreign if in_script(words[i])]
    long = [i for i in foreign if too_long(words[i])]
    if 5 * tokens.frequencies[long].sum() > tokens.frequencies[foreign].sum():
        checks.warn(
            f"Text without spaces needs a segmenter: {words[long[0]][:30]!r} was taken as one "
            "word. Pass one as tokenizer=, such as jieba.lcut for Chinese."
        )


def _warn_of_idle_stopwords(stops: list[str]) -> None:
    """An entry such as "don't" never equals a token; it does no harm if its parts are listed."""
    listed = set(stops)
    parts = (split_words([word], backend="reference").distinct for word in stops)
    if idle := [w for w, found in zip(stops, parts, strict=True) if not listed.issuperset(found)]:
        checks.warn(
            f"These stopwords can match nothing, since the tokenizer splits them: "
            f"{checks.listing(idle)}. List their parts instead."
        )
