"""Divide each document's tokens into those that a model sees and those that it is scored on."""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data import checks
from ..data.corpus import Corpus
from ..data.inputs import as_corpus
from ..data.tokens import Tokens, offsets_of, ranges


@dataclass(frozen=True, eq=False, repr=False)
class Heldout:
    """A corpus from which some tokens are withheld.

    Attributes
    ----------
    documents : Corpus
        What to fit on: the same rows, vocabulary and metadata, and no texts.
    rows : int64 (H,)
        The documents that lost tokens, ascending.
    withheld : Tokens
        What those H documents lost.
    """

    documents: Corpus
    rows: np.ndarray
    withheld: Tokens

    def __repr__(self) -> str:
        return (
            f"Heldout: {len(self.withheld.words):,} tokens withheld from {len(self.rows):,} of "
            f"{len(self.documents):,} documents"
        )


def make_heldout(
    corpus: Any, prop_docs: float = 0.5, prop_words: float = 0.5, seed: int = 0
) -> Heldout:
    """Withhold a random share of the tokens of a random share of the documents.

    Only documents of two or more tokens are drawn. Each loses at least one and keeps at least one.

    Examples
    --------
    >>> make_heldout(["apple pear plum fig"] * 10)
    Heldout: 10 tokens withheld from 5 of 10 documents
    """
    prop_docs = checks.real_number("prop_docs", prop_docs, 0, 1)
    prop_words = checks.real_number("prop_words", prop_words, 0, 1)
    if prop_docs == 0 or prop_words in (0, 1):
        raise ValueError(
            "prop_docs must be above 0, and prop_words above 0 and below 1, so that tokens are "
            f"both withheld and kept; got {prop_docs} and {prop_words}."
        )
    random, corpus = np.random.default_rng(checks.whole_number("seed", seed, 0)), as_corpus(corpus)
    tokens, lengths = corpus.tokens, corpus.doc_lengths
    if not len(able := np.flatnonzero(lengths > 1)):
        raise ValueError("No document has two tokens, one to keep and one to withhold.")
    rows = np.sort(random.choice(able, max(1, round(prop_docs * len(able))), replace=False))
    sizes = lengths[rows]
    wanted = (prop_words * sizes + 1e-9).astype(np.int64).clip(1, sizes - 1)
    keys, gone = random.integers(2**32, size=sizes.sum()), np.zeros(len(tokens.words), bool)
    gone[ranges(tokens.offsets[rows], sizes)] = _lowest(keys, sizes, wanted)
    documents = Corpus(only(tokens, ~gone), corpus.metadata, None, corpus.text_settings)
    return Heldout(documents, rows, only(tokens, gone).take(rows))


def halves(tokens: Tokens) -> tuple[Tokens, Tokens]:
    """The seen and the scored half of each document; an odd token out is seen.

    The split is as good as random, yet a function of the document's bag of words alone. Taking
    every other token would not do: where tokens are sorted by word, it would show the model each
    repeated word that it is about to be scored on.
    """
    counts, lengths = tokens.counts, tokens.lengths
    ordered = Tokens.from_counts(counts, tokens.vocabulary)
    copies = ranges(np.zeros(counts.nnz, np.int64), counts.data).astype(np.uint64)
    keys = _mix(_spellings(tokens)[ordered.words] + copies)
    keys = _mix(keys + np.repeat(fingerprints(tokens), lengths)) >> np.uint64(32)
    scored = _lowest(keys.astype(np.int64), lengths, lengths // 2)
    return only(ordered, ~scored), only(ordered, scored)


def fingerprints(tokens: Tokens) -> np.ndarray:
    """uint64 (D,), equal for equal bags of words. A union's is the sum of its parts'."""
    sums = np.zeros(len(tokens.words) + 1, np.uint64)
    np.cumsum(_spellings(tokens)[tokens.words], out=sums[1:])
    return np.diff(sums[tokens.offsets])


def only(tokens: Tokens, kept: np.ndarray) -> Tokens:
    """The tokens marked in `kept` (N,), each in its place, in the same rows."""
    places = np.flatnonzero(kept)
    return replace(
        tokens,
        words=tokens.words[places],
        offsets=np.searchsorted(places, tokens.offsets).astype(np.int64),
        positions=None if tokens.positions is None else tokens.positions[places],
    )


def _lowest(keys: np.ndarray, lengths: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Marks, among each document's 32-bit `keys` (N,), the `wanted` (D,) lowest."""
    order = np.argsort(np.repeat(np.arange(len(lengths)) << 32, lengths) + keys, kind="stable")
    marked = np.zeros(len(keys), bool)
    marked[order[ranges(offsets_of(lengths)[:-1], wanted)]] = True
    return marked


def _spellings(tokens: Tokens) -> np.ndarray:
    """A hash of each word, uint64 (V,), that does not depend on the vocabulary's order."""
    sums = [zlib.crc32(word.encode(errors="surrogatepass")) + 1 for word in tokens.vocabulary]
    return _mix(np.array(sums, np.uint64))


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's scrambling of uint64."""
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
