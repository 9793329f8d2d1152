"""From a curve to a K. Scores are (grid, S), higher is better, and the grid ascends."""

import numpy as np

RULES = ("best", "1se", "elbow")


def standard_error(scores: np.ndarray) -> np.ndarray:
    """Of the mean over the last axis; NaN for a single value."""
    count = scores.shape[-1]
    if count < 2:
        return np.full(scores.shape[:-1], np.nan)
    return scores.std(-1, ddof=1) / np.sqrt(count)


def frontier(coherence: np.ndarray, exclusivity: np.ndarray) -> np.ndarray:
    """The sum of the two, each standardised across the grid within each seed."""

    def standard(scores: np.ndarray) -> np.ndarray:
        spread = scores.std(0)
        return (scores - scores.mean(0)) / np.where(spread > 0, spread, 1)

    return standard(coherence) + standard(exclusivity)


def best(scores: np.ndarray) -> int:
    return int(scores.mean(1).argmax())


def within_one_error(scores: np.ndarray) -> int:
    """The first whose mean is within the best one's standard error of it."""
    means, top = scores.mean(1), best(scores)
    return int((means >= means[top] - standard_error(scores[top])).argmax())


def within_one_paired_error(by_document: np.ndarray, tokens: np.ndarray, top: int) -> int:
    """The same for held-out log-likelihoods (grid, S, D) of documents with `tokens` (D,).

    The error of a gap to the best counts both fits' spread over seeds, and the documents' own
    gaps about the gap per token, since other documents would have given another curve.
    """
    gaps = by_document[top].mean(0) - by_document.mean(1)
    residuals = gaps - gaps.sum(1, keepdims=True) * tokens / tokens.sum()
    over_documents = np.nan_to_num(standard_error(residuals)) ** 2
    over_seeds = np.nan_to_num(standard_error(by_document.mean(2))) ** 2
    return int((gaps.mean(1) <= np.sqrt(over_documents + over_seeds + over_seeds[top])).argmax())


def elbow(grid: np.ndarray, scores: np.ndarray) -> int:
    """The point farthest above the chord between the ends, or the first if none is above it."""
    means = scores.mean(1)
    above = means - np.interp(grid, grid[[0, -1]], means[[0, -1]])
    return int(above.argmax()) if above.max() > 1e-9 * np.ptp(means) else 0
