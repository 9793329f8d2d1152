"""Scores of fitted models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2

import torchtopic as tt
from torchtopic.analysis.heldout import eval_heldout, make_heldout, perplexity
from torchtopic.analysis.scores import (
    coherence,
    diagnostics,
    dispersion,
    exclusivity,
    quality_frontier,
    topic_diversity,
    topic_stability,
)
from torchtopic.models import MODELS

from .. import toy as toy_data
from ..processes import python


@pytest.fixture(scope="module")
def batch():
    return tt.LDA(3, seed=[1, 2]).fit(toy_data.corpus(), iters=100)


def test_a_batch_scores_as_its_replicas(batch):
    for score in (exclusivity, topic_diversity, lambda model: dispersion(model).dispersion):
        assert_allclose(score(batch), [score(batch.replica(i)) for i in range(2)])
    table = diagnostics(batch)
    second = table[table.pop("seed") == 2].reset_index(drop=True)
    assert second.equals(diagnostics(batch.replica(1), toy_data.documents()))
    assert [row["seed"] for row in dispersion(batch)] == [1, 2]


@pytest.mark.parametrize("name", ["lda", "stm", "ctm", "nmf", "lsa", "lca"])
def test_each_kind_of_model_is_scored(name, toy):
    held = make_heldout(toy[:54])
    model = MODELS[name](3).fit(held.documents)
    table = diagnostics(model, n=4)
    assert np.isfinite(table[["coherence", "exclusivity", "prevalence"]]).all(axis=None)
    assert_allclose(coherence(model, topn=4), coherence(model.top_words(4), held.documents))
    for score, given in [(dispersion, None), (eval_heldout, held), (perplexity, toy[54:])]:
        if not model.GENERATIVE:
            with pytest.raises(ValueError, match="predicts no unseen words"):
                score(model, given)
        elif score is dispersion:
            assert score(model).dispersion > 0
        else:
            assert 6 < perplexity(model, given) < 18


def test_tables(batch):
    model = batch.replica(0)
    table, frontier = diagnostics(model, n=6), quality_frontier(model, n=6)
    assert list(table) == [*frontier, "size", "top_words", "frex"]
    assert table["size"].tolist() == [20] * 3
    assert_allclose(frontier["coherence"], model.coherence(6))
    assert_allclose(frontier["exclusivity"], exclusivity(model, 6))
    assert_allclose(frontier["prevalence"], model.topic_table()["share"])
    assert topic_diversity(model, 6) == topic_diversity(model.top_words(), 6) == 1
    assert topic_diversity(model) == 1 / 3


def test_empty_documents_count_in_no_total():
    plain, padded = (
        tt.LDA(3).fit(toy_data.documents() + extra, iters=20) for extra in ([], [[]] * 5)
    )
    assert dispersion(plain).to_frame().equals(dispersion(padded).to_frame())
    assert diagnostics(plain).equals(diagnostics(padded))


def test_dispersion_is_the_dense_formula_at_each_documents_level(toy, tmp_path, monkeypatch):
    monkeypatch.setattr("torchtopic.metrics.likelihood.CELLS", 1)
    model = tt.STM(2).fit(toy, content="g", iters=5)
    topics = model.content_topic_word.double().numpy()[np.arange(60) % 3]
    q = np.einsum("dk,dkv->dv", model.doc_topic.double().numpy(), topics)
    df = (12 * q > 0.01).sum() - 18 - 60 - 2 * 17
    ratio = ((toy.counts.toarray() - 12 * q) ** 2 / (12 * q * (1 - q))).sum() / df
    model.save(tmp_path)
    for found in (dispersion(model), dispersion(tt.load(tmp_path), toy)):
        assert (found.df, found.dispersion) == (df, pytest.approx(ratio, 1e-5))
    with pytest.raises(ValueError, match="corpus="):
        dispersion(tt.load(tmp_path))


def test_dispersion_asks_for_more_topics(toy, batch):
    few = dispersion(tt.LDA(1).fit(toy, iters=5))
    assert few.dispersion > dispersion(batch).dispersion.max()
    assert few.p_value == pytest.approx(chi2.sf(few.dispersion * few.df, few.df), abs=0)
    assert repr(few).startswith(f"Dispersion {few.dispersion:.3f} on 1045 degrees")
    none = dispersion(tt.LDA(30).fit(toy, iters=5))
    assert none.df < 0
    assert np.isnan([none.dispersion, none.p_value]).all()


def test_stability_matches_topics_and_words(batch, toy):
    first = batch.replica(0)
    backwards = tt.Corpus.from_counts(toy.counts[:, ::-1], toy.vocabulary[::-1])
    other = tt.LDA(3, seed=5).fit(backwards, iters=100)
    assert topic_stability(batch, 6) == topic_stability([batch, other], 6, "jaccard") == 1
    assert 0.99 < topic_stability([first, other], measure="cosine") < 1
    # One topic of all 18 words matches one of three; the other two have no match.
    found = topic_stability([first, tt.LDA(1).fit(toy, iters=5)], 18, per_topic=True)
    assert sorted(found) == [0, 0, 1]


def test_identical_fits_are_no_evidence_of_stability(toy):
    with pytest.warns(UserWarning, match="identical"):
        topic_stability([tt.STM(3, seed=seed).fit(toy, iters=3) for seed in (1, 2)])


def test_wrong_arguments_are_named(batch, toy):
    for score in (exclusivity, dispersion, diagnostics, quality_frontier, topic_stability):
        with pytest.raises(TypeError, match="fitted"):
            score("lda")
        with pytest.raises(ValueError, match="not fitted"):
            score(tt.LDA(3))
    with pytest.raises(ValueError, match="two or more fits"):
        topic_stability(batch.replica(0))
    with pytest.raises(ValueError, match="not what the model was fitted on"):
        dispersion(batch, toy[:30])


ON_ANOTHER_DEVICE = """
import torchtopic as tt
from tests import toy
from tests.gpu_free.pretend import DEVICE, Pretending
from torchtopic.analysis import heldout, scores

with Pretending():
    held = heldout.make_heldout(toy.corpus()[:45])
    model = tt.STM(3, seed=[1, 2], device=DEVICE).fit(held.documents, content="g", iters=2)
    for name in ("coherence", "topic_diversity", "dispersion", "diagnostics", "topic_stability"):
        getattr(scores, name)(model)
    heldout.eval_heldout(model, held), heldout.training_likelihood(model)
    heldout.perplexity(model, toy.corpus()[45:])
"""


def test_a_model_on_another_device():
    python("-c", ON_ANOTHER_DEVICE)
