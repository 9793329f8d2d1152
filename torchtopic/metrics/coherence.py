"""How often a topic's top words occur together. docs/scores.md defines each score."""

import math

import numpy as np

from ..data import checks
from ..data.tokens import Tokens
from .windows import Windows

# The first of each is the default.
VARIANTS = {
    "u_mass": ("topica", "stm", "gensim", "nlpstudio"),
    "c_v": ("topica", "gensim"),
    "c_npmi": ("topica", "gensim"),
    "c_uci": ("topica", "gensim"),
    "npmi": ("exact", "nlpstudio"),
}
WIDTHS = {"c_v": 110, "c_npmi": 10, "c_uci": 10}
EPSILON = 1e-12
PAIRS = 2**21  # scored in one pass over the corpus


class Reference:
    """The corpus in which topics are judged."""

    def __init__(self, tokens: Tokens) -> None:
        if not len(tokens.words):
            raise ValueError("Coherence needs a corpus that holds some of the model's words.")
        self.tokens = tokens
        self._windows: dict[tuple[int | None, bool], Windows] = {}

    def score(
        self,
        top: np.ndarray,
        coherence_type: str,
        *,
        variant: str | None = None,
        window_size: int | None = None,
        epsilon: float = EPSILON,
    ) -> np.ndarray:
        """The coherence of word numbers (..., n), best first, where -1 is no word -> (...).

        A topic of fewer than two words scores NaN. Under `variant="stm"` the last two axes must
        be one fit's (K, n), since stm's score depends on the topics before.
        """
        variants = VARIANTS[checks.one_of("coherence_type", coherence_type, VARIANTS)]
        variant = variants[0] if variant is None else variant
        checks.one_of(f"For {coherence_type}, variant", variant, variants)
        epsilon = checks.real_number("epsilon", epsilon, 1e-300, 1)
        windows = self._windows_for(coherence_type, window_size, variant == "gensim")
        top = np.asarray(top, np.int64)
        shape, n = top.shape[:-1], top.shape[-1]
        scores = np.full(math.prod(shape), np.nan)
        if n < 2 or not top.size:
            return scores.reshape(shape)
        top = (_in_stm_order(top) if variant == "stm" else top).reshape(-1, n)
        scored, absent = np.flatnonzero((top >= 0).sum(1) > 1), set()
        step = max(1, PAIRS // n**2)
        for start in range(0, len(scored), step):
            words = top[rows := scored[start : start + step]]
            together, real = windows.together(words), words >= 0
            absent.update(words[real & (together.diagonal(0, 1, 2) == 0)].tolist())
            scores[rows] = _scores(together, len(windows), real, coherence_type, variant, epsilon)
        if absent:
            listed = checks.listing(self.tokens.vocabulary[word] for word in sorted(absent))
            checks.warn(
                f"The corpus lacks the top words {listed}; their pairs get the worst score."
            )
        return scores.reshape(shape)

    def _windows_for(self, coherence_type: str, width: int | None, as_gensim: bool) -> Windows:
        if coherence_type in WIDTHS:
            if self.tokens.positions is None:
                raise ValueError(
                    f"{coherence_type} slides a window over the text, but a corpus made from "
                    "counts has no word order. Use coherence_type='npmi' or 'u_mass', which "
                    "count whole documents."
                )
            width = WIDTHS[coherence_type] if width is None else width
            width = checks.whole_number("window_size", width, 2, 2**31 - 1)
        elif width is not None:
            raise ValueError(f"{coherence_type} counts whole documents. Leave out window_size.")
        if (width, as_gensim) not in self._windows:
            self._windows[width, as_gensim] = Windows.of(self.tokens, width, as_gensim)
        return self._windows[width, as_gensim]


def u_mass(top_words: np.ndarray, tokens: Tokens) -> np.ndarray:
    """UMass coherence (Mimno et al. 2011) of word numbers (..., n), best first -> (...).

    It is the sum over pairs of log((D_ij + 1) / D_j), where D counts documents and j is the
    better word. A pair with a word that no document holds gets the worst value, log(1 / D).
    """
    return Reference(tokens).score(top_words, "u_mass")


def _in_stm_order(top: np.ndarray) -> np.ndarray:
    """Each topic's words by where they first stand in the lists of all its fit's topics."""
    fits = top.reshape(-1, *np.atleast_2d(top).shape[-2:]).copy()
    for fit in fits:
        _, first, numbers = np.unique(fit.ravel(), return_index=True, return_inverse=True)
        fit[:] = np.take_along_axis(fit, first[numbers].reshape(fit.shape).argsort(1), 1)
    return fits


def _scores(
    together: np.ndarray, total: int, real: np.ndarray, kind: str, variant: str, epsilon: float
) -> np.ndarray:
    """From counts (T, n, n) out of `total` windows, and which places hold a word, (T, n)."""
    alone = together.diagonal(0, 1, 2)
    known = (alone[:, :, None] > 0) & (alone[:, None] > 0)
    # An absent word is taken to be in every window yet never beside another: the worst case.
    row, column = (np.where(known, of, total) for of in (alone[:, :, None], alone[:, None]))
    if kind == "u_mass":
        above, below = {
            "topica": (1, 0),
            "stm": (0.01, 0.01),
            "gensim": (epsilon * total, 0),
            "nlpstudio": (epsilon, epsilon),
        }[variant]
        terms = np.log((together + above) / (row + below))
    else:
        extra, joint = epsilon * (variant == "nlpstudio"), together / total
        smooth = joint + epsilon if variant != "exact" else np.where(together, joint, 1)
        terms = np.log(smooth / ((row / total + extra) * (column / total + extra)))
        if kind != "c_uci":
            logs = np.log(smooth)
            terms = np.divide(-terms, logs, out=-np.ones_like(terms), where=known & (logs != 0))
            if variant != "gensim":  # two words that are in every window give 0 / 0
                terms[together == total] = 1
            if kind == "npmi":
                terms = terms.clip(-1, 1)
        if kind == "c_v":
            return _mean_cosine(terms * known, real)
    pairs = np.triu(real[:, :, None] & real[:, None], 1)
    sums = (terms * pairs).sum((1, 2))
    return sums if kind == "u_mass" and variant in ("topica", "stm") else sums / pairs.sum((1, 2))


def _mean_cosine(rows: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Of each row of (T, n, n) with their sum. An absent word's row is 0, and counts as -1."""
    whole = rows.sum(1, keepdims=True)
    norms = np.linalg.norm(rows, axis=2) * np.linalg.norm(whole, axis=2)
    cosines = (rows * whole).sum(2) / np.where(norms > 0, norms, 1)
    return np.where(rows.any(2), cosines, -1).mean(1, where=real)
