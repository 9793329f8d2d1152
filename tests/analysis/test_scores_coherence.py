"""Coherence, against values worked by hand and those of topica 0.62 and gensim 4.4."""

from math import hypot, log

import numpy as np
import pytest
from numpy.testing import assert_allclose

import torchtopic as tt
from torchtopic.analysis.scores import coherence
from torchtopic.metrics.coherence import VARIANTS, Reference

TINY = [text.split() for text in ["a b a c d a b", "c d e c", "a e", "", "b b d e a c", "e f f d"]]
PAIRS = ["apple pear", "apple pear", "bus tram", "bus tram"]
FORMS = [(kind, variant) for kind, variants in VARIANTS.items() for variant in variants]
EPSILON = 1e-12


@pytest.mark.parametrize(
    ("peer", "kind", "values"),
    [
        ("topica", "u_mass", [0.40546511, 0.40546511]),
        ("topica", "c_v", [0.5217294, 0.25699822]),
        ("topica", "c_npmi", [-0.0446904, -0.40171966]),
        ("topica", "c_uci", [-0.18639974, -8.54270801]),
        ("gensim", "u_mass", [-0.27031007, -8.84413628]),
        ("gensim", "c_v", [0.51471389, 0.2857024]),
        ("gensim", "c_npmi", [-0.05109931, -0.35817503]),
        ("gensim", "c_uci", [-0.14306054, -8.35482349]),
    ],
)
def test_the_peers_values(peer, kind, values):
    width = None if kind == "u_mass" else 3
    found = coherence([list("abc"), list("fda")], TINY, kind, variant=peer, window_size=width)
    assert_allclose(found, values, atol=1e-7)


def test_stm_orders_a_pair_by_the_earlier_topics():
    """The values are those of topica's port of stm's semanticCoherence."""
    found = coherence([list("abc"), list("fde"), list("cda")], TINY, "u_mass", variant="stm")
    assert_allclose(found, [-0.8076107133796, -0.2868511625576935, -0.8076107133796])


def test_documents_by_hand():
    # Of five documents, three hold a, two hold b, and those two hold both.
    npmi = log(0.4 / (0.6 * 0.4)) / -log(0.4)
    for kind, variant, value in [
        ("u_mass", "topica", log(3 / 3)),
        ("u_mass", "stm", log(2.01 / 3.01)),
        ("u_mass", "gensim", log(2 / 3)),
        ("u_mass", "nlpstudio", log(2 / 3)),
        ("npmi", None, npmi),
        ("npmi", "nlpstudio", npmi),
    ]:
        assert_allclose(coherence([["a", "b"]], TINY, kind, variant=variant), [value], atol=1e-9)
    apart = [["apple", "bus"]], PAIRS
    smoothed = {"variant": "nlpstudio", "epsilon": 0.01}
    assert_allclose(coherence(*apart, "u_mass", **smoothed), [log(0.01 / 2.01)])
    assert_allclose(coherence(*apart, "npmi", **smoothed), [log(0.01 / 0.51**2) / -log(0.01)])


def test_windows_by_hand():
    # The windows are ab, ba, ac, cc: a is in 3/4, b in 1/2, and both are in 1/2.
    given = [["a", "b"]], [list("abacc")]
    npmi = log(4 / 3) / log(2)
    cosine = (1 + npmi) / (2**0.5 * hypot(1, npmi))
    for kind, value in [("c_uci", log(4 / 3)), ("c_npmi", npmi), ("c_v", cosine)]:
        assert_allclose(coherence(*given, kind, window_size=2), [value])


def test_gensim_loses_a_word_that_is_still_in_the_window():
    given = [["a", "b"]], [list("aabc")], "c_uci"  # aab, abc
    assert_allclose(coherence(*given, window_size=3), [0], atol=1e-9)
    given = [["a", "c"]], *given[1:]
    assert_allclose(coherence(*given, window_size=3), [0], atol=1e-9)
    assert_allclose(coherence(*given, window_size=3, variant="gensim"), [log(EPSILON / 0.25)])


def test_removed_words_hold_their_place():
    topics, text = [["apple", "pear"]], "apple the of pear apple the"
    found = coherence(topics, [text], "c_npmi", window_size=2)
    assert found == coherence(topics, [text.split()], "c_npmi", window_size=2)
    assert_allclose(found, [log(0.2 / (0.6 * 0.4)) / -log(0.2)])


def test_npmi_spans_minus_one_to_one():
    topics = [["apple", "pear"], ["apple", "bus"], ["mango", "papaya"]]
    with pytest.warns(UserWarning, match="'mango', 'papaya'"):
        assert coherence(topics, PAIRS, "npmi").tolist() == [1, -1, -1]
    assert (
        coherence(topics[:1], PAIRS[:2], "npmi") == coherence(topics[:1], PAIRS[:2], "c_npmi") == 1
    )


@pytest.mark.parametrize(("kind", "variant"), FORMS)
def test_missing_evidence_improves_nothing(kind, variant):
    topics = [["apple", "bus"], ["apple", "mango"], ["mango", "apple"], ["mango", "papaya"]]
    with pytest.warns(UserWarning, match="lacks the top words"):
        apart, *absent = coherence(topics, PAIRS, kind, variant=variant)
    assert max(absent) <= apart


@pytest.mark.parametrize(("kind", "variant"), FORMS)
def test_short_lists_and_empty_documents(kind, variant):
    topics = [[], ["a"], ["c", "d"], ["a", "b", "e"]]
    found = coherence(topics, TINY, kind, variant=variant)
    assert np.isnan(found[:2]).all()
    assert_allclose(found[2], coherence(topics[2:3], TINY, kind, variant=variant))
    if variant != "gensim":
        assert_allclose(found, coherence(topics, [[], *TINY, []], kind, variant=variant))
    assert np.isnan(coherence(topics, TINY, kind, 1, variant=variant)).all()
    assert coherence([], TINY, kind, variant=variant).shape == (0,)


@pytest.mark.parametrize(("kind", "variant"), FORMS)
def test_batches_and_blocks_change_nothing(monkeypatch, toy, kind, variant):
    top = np.random.default_rng(0).random((2, 3, 4, 18)).argsort()[..., :5]
    options = {"variant": variant, "window_size": 4 if kind.startswith("c_") else None}
    whole = Reference(toy.tokens).score(top, kind, **options)
    monkeypatch.setattr("torchtopic.metrics.coherence.PAIRS", 75)
    monkeypatch.setattr("torchtopic.metrics.windows.RUN", 100)
    for fit in np.ndindex(2, 3):
        assert_allclose(Reference(toy.tokens).score(top[fit], kind, **options), whole[fit])


def test_a_model_scores_as_its_words(toy):
    model = tt.LDA(3, seed=[1, 2]).fit(toy, iters=20)
    assert_allclose(coherence(model, topn=4)[1], coherence(model.top_words(4)[1], toy))
    assert_allclose(coherence(model.replica(1), toy), coherence(model)[1])
    assert_allclose(coherence(model, coherence_type="u_mass"), model.coherence())


def test_windows_need_word_order(toy):
    counts, topics = tt.Corpus.from_counts(toy.counts, toy.vocabulary), [["apple", "bus"]]
    with pytest.raises(ValueError, match="no word order.*'npmi'"):
        coherence(topics, counts)
    assert coherence(topics, counts, "npmi") == coherence(topics, toy, "npmi")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topics": "apple"}, "topics must be a sequence"),
        ({"topics": ["apple", "pear"]}, r"topics\[0\] must be a sequence"),
        ({"topics": [["a", "b", "a"]]}, "repeats 'a'"),
        ({"topics": tt.LDA(2)}, "not fitted"),
        ({"corpus": None}, "Pass corpus="),
        ({"corpus": [[]]}, "needs a corpus"),
        ({"coherence_type": "cv"}, "coherence_type must be one of"),
        ({"variant": "stm"}, "For c_v, variant must be one of"),
        ({"topn": 0}, "topn must be at least 1"),
        ({"epsilon": 0}, "epsilon"),
        ({"window_size": 1}, "window_size must be at least 2"),
        ({"coherence_type": "npmi", "window_size": 5}, "Leave out window_size"),
    ],
)
def test_wrong_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        coherence(**{"topics": [["a", "b"]], "corpus": TINY, **options})
