"""How often a topic's top words occur together."""

import numpy as np

from ..data import checks
from ..data.tokens import Tokens


def u_mass(top_words: np.ndarray, tokens: Tokens) -> np.ndarray:
    """UMass coherence (Mimno et al. 2011) of word numbers (..., n), best first -> (...).

    It is the sum over pairs of log((D_ij + 1) / D_j), where D counts documents and j is the
    better word. A pair with a word that no document holds gets the worst value, log(1 / D).
    """
    present = tokens.counts.tocsc().sign().astype(np.int64)
    documents = np.count_nonzero(tokens.lengths)
    if not documents:
        raise ValueError("Coherence needs a corpus that holds some of the model's words.")
    if absent := [w for w in np.unique(top_words) if not tokens.frequencies[w]]:
        words = checks.listing(tokens.vocabulary[word] for word in absent)
        checks.warn(f"The corpus lacks the top words {words}; their pairs get the worst score.")
    better, worse = np.triu_indices(top_words.shape[-1], 1)
    scores = np.empty(top_words.shape[:-1])
    for topic in np.ndindex(scores.shape):
        columns = present[:, top_words[topic]]
        together = (columns.T @ columns).toarray()
        alone = together.diagonal()
        given = np.where(alone[better] * alone[worse] > 0, alone[better], documents)
        scores[topic] = np.log((together[better, worse] + 1) / given).sum()
    return scores
