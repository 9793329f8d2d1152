"""Variational LDA against the formulas and planted topics, and as a stream."""

import numpy as np
import pytest
import torch
from scipy.special import digamma, gammaln, softmax, xlogy

import torchtopic as tt
from torchtopic.analysis import fits
from torchtopic.inference import variational

from .. import toy as toy_data
from ..planted import matched

BOTH = pytest.mark.parametrize("inference", ["online", "batch"])


@pytest.fixture(scope="module")
def planted():
    return tt.datasets.make_corpus(900, 6, 300, 60, alpha=0.2, beta=0.05, effect=0)


def online(size=3, **settings):
    return tt.LDA(size, inference="online", **settings)


def expected_logs(dirichlet):
    return digamma(dirichlet) - digamma(dirichlet.sum(-1, keepdims=True))


def divergence(q, p):
    normalisers = [gammaln(a.sum(-1)) - gammaln(a).sum(-1) for a in (q, np.full_like(q, p))]
    return (normalisers[0] - normalisers[1] + ((q - p) * expected_logs(q)).sum(-1)).sum()


def test_an_update_and_its_bound_follow_the_formulas(planted, monkeypatch):
    monkeypatch.setattr(variational, "NEAR", 0)
    model = online(6, alpha=0.3, beta=0.2).fit(planted, iters=2)
    topics, done = model.expected_counts[0].cpu().double().numpy() + 0.2, int(model.updates)
    counts, gamma = planted[:40].counts.toarray()[:, None], np.ones((40, 6))
    for _ in range(variational.STEPS):
        r = softmax(expected_logs(gamma)[..., None] + expected_logs(topics), 1)
        gamma = 0.3 + (counts * r).sum(2)
    logs = expected_logs(gamma)[..., None] + expected_logs(topics)
    bound = (counts * (r * logs - xlogy(r, r))).sum() - divergence(gamma, 0.3)
    bound -= divergence(topics, 0.2) * 40 / 2000
    weight = (done + 1) ** -0.5 * 40 / 128  # 40 documents, where half a minibatch has 128
    topics = (1 - weight) * topics + weight * (0.2 + 2000 / 40 * (counts * r).sum(0))

    model.partial_fit(planted[:40], total_documents=2000)
    np.testing.assert_allclose(model.topic_word.cpu(), topics / topics.sum(1)[:, None], rtol=1e-3)
    assert model.history.objective[-1] == pytest.approx(bound / counts.sum(), abs=1e-4)


@pytest.mark.parametrize("settings", [{"alpha": 0.01}, {}, {"beta": "auto"}, {"beta": "per_word"}])
def test_the_batch_bound_never_falls(planted, settings):
    objective = (
        tt.LDA(9, inference="batch", **settings).fit(planted[:300], iters=30).history.objective
    )
    assert np.diff(objective).min() > -2e-6
    assert objective[-1] > objective[0]


@BOTH
def test_planted_topics_and_priors_are_found(planted, inference):
    model = tt.LDA(6, inference=inference, beta="auto").fit(planted)
    assert model.history.converged
    assert matched(planted.topic_word, model)[1].max() < 0.08
    np.testing.assert_allclose(model.alpha.cpu(), 0.2, rtol=0.3)
    assert 0.02 < model.beta < 0.1


@BOTH
def test_replicas_equal_solo_fits_that_stop_at_other_passes(planted, inference):
    settings = {"inference": inference, "beta": "per_word"}
    batch = tt.LDA(11, seed=[0, 1, 2], **settings).fit(planted[:600])
    assert len({len(history) for history in batch.history}) > 1
    for seed in range(3):
        pair = batch.replica(seed), tt.LDA(11, seed=seed, **settings).fit(planted[:600])
        torch.testing.assert_close(*(m.doc_topic for m in pair), rtol=0, atol=1e-3)
        shares = (m.partial_fit(planted[600:]).doc_topic for m in pair)
        torch.testing.assert_close(*shares, rtol=0, atol=1e-3)


@pytest.mark.parametrize("total", [None, 900])
def test_a_stream_improves_on_its_first_chunk(planted, total):
    model, errors = online(6), []
    for first in range(0, 900, 150):
        model.partial_fit(planted[first : first + 150], total_documents=total)
        errors.append(matched(planted.topic_word, model)[1].mean())
    assert errors[-1] < min(0.1, 0.7 * errors[0])
    assert model.history.iterations == [1, 2, 3, 4, 5, 6]
    assert model.word_frequencies.tolist() == planted.tokens.frequencies.tolist()
    torch.testing.assert_close(model.doc_topic, model.transform(planted[750:]))
    assert model.theta_draws.shape == (25, 150, 6)
    assert len(tt.standard_errors(model, formula="~ treatment", nsims=2)) == 6


@BOTH
def test_a_stream_continues_from_a_folder_or_a_state(planted, tmp_path, inference):
    model = tt.LDA(6, inference=inference, seed=[1, 2]).fit(planted[:300], iters=2)
    model.partial_fit(planted[300:400], total_documents=5000).save(tmp_path)
    built = tt.LDA(**model.settings).build(planted[:5])
    built.load_state_dict(model.state_dict())
    model.partial_fit(planted[400:500], total_documents=5000)
    for other in (tt.load(tmp_path), built):
        assert torch.equal(other.partial_fit(planted[400:500]).topic_word, model.topic_word)


def test_the_vocabulary_is_fixed_once(toy):
    model = online().partial_fit(toy_data.texts()).partial_fit(["Apple, zebra!", "", "bus"])
    assert model.vocabulary == toy.vocabulary
    assert model.doc_lengths.tolist() == [1, 0, 1]
    assert sorted(map(sorted, model.top_words(6))) == sorted(map(sorted, toy_data.GROUPS))
    built = online().build(toy).partial_fit(toy_data.documents()[:1]).partial_fit(toy)
    assert built.vocabulary == toy.vocabulary


def test_a_refused_chunk_changes_nothing(toy):
    model = online().partial_fit(toy)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    for total in (59, 1.5, "many"):
        with pytest.raises((TypeError, ValueError), match="total_documents"):
            model.partial_fit(toy, total_documents=total)
    with pytest.raises(ValueError, match="no words"):
        model.partial_fit([[]])
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    "wrong",
    [
        {"inference": "vb"},
        {"batch_size": 0, "inference": "online"},
        {"batch_size": 10, "inference": "batch"},
        {"batch_size": 10},
        {"weights": "inv-freq", "inference": "online"},
    ],
)
def test_wrong_settings_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        tt.LDA(3, **wrong)


def test_a_fit_that_cannot_fit_says_so_first(planted):
    with pytest.raises(ValueError, match="needs about .*num_topics"):
        online(8000, seed=range(100_000)).fit(planted)


def test_a_sampler_has_no_stream(toy):
    with pytest.raises(ValueError, match="inference='online'"):
        tt.LDA(3).partial_fit(toy)
    assert set(tt.LDA(3).build(toy).state_dict()) == {
        "word_frequencies", "topics", "concentration", "smoothing",
    }  # fmt: skip


@pytest.mark.parametrize("prior", [1e-6, 1e6])
def test_extreme_priors_stay_finite(toy, prior):
    model = online(alpha=prior, beta=prior, batch_size=7).fit(toy, iters=3)
    assert np.isfinite(model.history.objective).all()


def test_sizes_that_a_gpu_would_join_equal_their_solo_fits(toy, monkeypatch):
    monkeypatch.setattr(fits, "joins_sizes", lambda device: True)
    search = fits.Fits.of(toy, "lda", None, {"inference": "online", "iters": 3})
    for size, model in search.each({3: [0, 1], 4: [2]}):
        solo = online(size, seed=model.seed).fit(toy, iters=3)
        assert torch.equal(model.topic_word, solo.topic_word)


@BOTH
def test_the_analyses_take_it(toy, inference):
    assert len(tt.search_k(toy, [2, 3], inference=inference)) == 2
    with pytest.raises(ValueError, match="griffiths"):
        tt.search_k(toy, [2, 3], inference=inference, criteria=["griffiths"])
    model = tt.LDA(3, inference=inference).fit(toy)
    assert (model.theta_draws.mean(0) - model.doc_topic).abs().mean() < 0.05
    for options in ({"nsims": 3}, {"method": "bootstrap", "n_boot": 3}):
        frame = tt.standard_errors(model, formula="~ x", **options).to_frame()
        assert np.isfinite(frame.select_dtypes(float)).all(axis=None)


def test_a_lone_document_hardly_moves_the_topics():
    corpus = tt.datasets.make_corpus(400, 4, 200, 40)
    model = tt.LDA(4, inference="online").fit(corpus)
    before = model.topic_word.clone()
    assert (model.partial_fit(corpus[:1]).topic_word - before).abs().sum(1).max() < 0.02
