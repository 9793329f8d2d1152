"""Rankings and coherence, against values worked by hand."""

from math import log

import numpy as np
import pytest
import torch
from scipy.stats import rankdata

import torchtopic as tt
from torchtopic.metrics.coherence import u_mass
from torchtopic.metrics.rankings import RANKINGS, largest

TOPICS = torch.tensor([[0.5, 0.3, 0.1, 0.1], [0.5, 0.1, 0.2, 0.2]], dtype=torch.float64)
FREQUENCIES = torch.tensor([50, 20, 29, 1], dtype=torch.float64)


@pytest.mark.parametrize(
    ("by", "value"),
    [("lift", 1.5), ("score", 0.3 * log(3) / 2), ("relevance", 0.6 * log(0.3) + 0.4 * log(1.5))],
)
def test_rankings(by, value):
    assert RANKINGS[by](TOPICS, FREQUENCIES)[0, 1].item() == pytest.approx(value)


def test_frex_shrinks_rare_words_and_averages_ties():
    # Word 1 has shares 3/4 and 1/4, and is shrunk by 3/19; word 2 by 2/7; word 3 wholly.
    exclusivity = [0.5, 0.75 - 0.25 * 3 / 19, 1 / 3 + 2 / 7 / 6, 0.5]
    expected = 1 / (0.5 / (rankdata(TOPICS[0]) / 4) + 0.5 / (rankdata(exclusivity) / 4))
    np.testing.assert_allclose(RANKINGS["frex"](TOPICS, FREQUENCIES)[0], expected)


def test_ties_go_to_the_earlier_word():
    assert largest(torch.tensor([-1.0, 2, -3, 2, 0, -1]), 9).tolist() == [1, 3, 4, 0, 5, 2]


def test_u_mass():
    tokens = tt.Corpus.from_counts(
        [[2, 1, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 1, 0], [0, 0, 0, 0]], list("abcd")
    ).tokens
    scores = u_mass(np.array([[0, 1, 2], [2, 1, 0]]), tokens)
    np.testing.assert_allclose(scores, [log(3 / 3 * 2 / 3 * 1 / 2), log(1 / 2 * 2 / 2 * 3 / 2)])
    with pytest.warns(UserWarning, match="lacks the top words 'd'"):
        np.testing.assert_allclose(u_mass(np.array([[3, 1], [1, 3]]), tokens), log(1 / 4))


def test_wrong_arguments_are_named(toy):
    model = tt.LDA(3).fit(toy, iters=5)
    with pytest.raises(ValueError, match="by must be one of .*'frex'"):
        model.top_words(by="FREX")
    for call in (model.top_words, model.top_documents, model.coherence):
        with pytest.raises(ValueError, match="n must be at least 1"):
            call(0)
