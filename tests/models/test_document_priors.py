"""DMR, keyATM's covariate and dynamic priors, and HDP, against planted truth."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import gammaln

import torchtopic as tt
from torchtopic.inference import nonparametric
from torchtopic.inference.sampling import Job
from torchtopic.nn.seated_priors import GammaAlpha
from torchtopic.nn.state_prior import StateAlpha

from ..planted import matched


def keywords_of(topics, vocabulary):
    return {f"t{k}": [vocabulary[w] for w in np.argsort(-own)[:2]] for k, own in enumerate(topics)}


@pytest.mark.parametrize("name", ["dmr", "keyatm"])
def test_planted_coefficients_are_recovered(name, tmp_path):
    corpus = tt.datasets.make_corpus(3000, 4, 400, 40, alpha=0.3)
    model = (
        tt.DMR(4) if name == "dmr" else tt.KeyATM(keywords_of(corpus.topic_word, corpus.vocabulary))
    )
    model.fit(corpus, prevalence="~ treatment + x").save(tmp_path)
    wanted = np.vstack([np.full(4, np.log(0.3)), corpus.effects])
    np.testing.assert_allclose(
        model.coefficients[:, matched(corpus.topic_word, model)[0]], wanted, atol=0.16
    )

    loaded, rows = tt.load(tmp_path), corpus[5:9]
    assert torch.equal(loaded.theta_draws, model.theta_draws)
    torch.testing.assert_close(loaded.transform(rows), model.transform(corpus)[5:9])
    torch.testing.assert_close(loaded(next(iter(rows.loader(4)))), model.transform(rows))
    alpha = (torch.tensor([1.0, 1, 2]).double() @ model.coefficients).exp().float()
    empty = model.transform([[]], data={"treatment": [1], "x": [2]})[0].cpu()
    torch.testing.assert_close(empty, alpha / alpha.sum(), rtol=0.01, atol=0)
    with pytest.raises(ValueError, match="'treatment', 'x'"):
        loaded.transform([[]])


@pytest.mark.parametrize("changes", [(10, 20), (3, 6)])
def test_planted_change_points_are_recovered(changes):
    rng, vocabulary = np.random.default_rng(0), [f"w{word}" for word in range(200)]
    topics, period = rng.dirichlet([0.03] * 200, 3), rng.integers(30, size=1200)
    alpha = (0.3 + 0.9 * np.eye(3))[np.digitize(period, changes)]
    counts = rng.multinomial(30, np.array([rng.dirichlet(own) for own in alpha]) @ topics)
    days = pd.date_range("2020-01-01", periods=30)
    corpus = tt.Corpus.from_counts(counts, vocabulary, {"day": days[period].strftime("%Y-%m-%d")})
    model = tt.KeyATM(keywords_of(topics, vocabulary)).fit(corpus, time="day", num_states=3)
    table = model.state_table()
    assert table["time"].tolist() == days.tolist()
    assert table["state"].tolist() == np.digitize(range(30), changes).tolist()
    np.testing.assert_allclose(table.iloc[-1, 3:].tolist(), [1 / 6, 1 / 6, 2 / 3], atol=0.06)
    later = model.transform([[], []], time=["2019-05-01", "2031-01-01"]).cpu()
    np.testing.assert_allclose(later, table.iloc[[0, -1], 3:], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "g"}, "numbers, or dates"),
        ({"time": [1, 2] * 30, "num_states": 3}, "num_states must be at most 2"),
        ({"time": [None, *range(59)]}, "time.* 0"),
        ({"time": range(59)}, "59 rows"),
        ({"time": "x", "prevalence": "~ g"}, "Pass one"),
        ({"num_states": 2}, "Pass time="),
    ],
)
def test_bad_times_are_named(toy, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tt.KeyATM({"fruit": ["apple"]}).fit(toy, **options)


def test_alpha_follows_its_posterior():
    counts = np.random.default_rng(0).multinomial(
        6, np.random.default_rng(1).dirichlet([0.5, 2], 12)
    )
    a, b = grid = np.array(np.meshgrid(*[np.linspace(0.005, 14, 700)] * 2))
    logs = sum(gammaln(i + a) + gammaln(j + b) - gammaln(6 + a + b) for i, j in counts)
    logs += 12 * (gammaln(a + b) - gammaln(a) - gammaln(b)) - a - b + np.log(b)
    tokens, seeds = tt.Corpus.from_counts(counts, ["a", "b"]).tokens, list(range(3000))
    prior = GammaAlpha(torch.ones(2), torch.tensor([1, 2]), seeds)
    chain = Job(tokens, [2] * 3000, seeds, torch.device("cpu")).chain(prior)
    chain.topics[0][:] = torch.from_numpy(tokens.words)
    for _ in range(40):
        prior.update(chain.document_statistics(), chain.num_topics > 0)
    weights, points = np.exp(logs - logs.max()).ravel(), grid.reshape(2, -1)
    np.testing.assert_allclose(prior.value[:, 0].mean(0), np.average(points, 1, weights), rtol=0.03)
    np.testing.assert_allclose(
        prior.value[:, 0].T.cov(), np.cov(points, aweights=weights), rtol=0.15
    )


def test_paths_follow_their_posterior():
    """A state that lasts n periods and ends has the prior 1 / (n (n + 1))."""
    logs, chains = np.random.default_rng(0).normal(size=(6, 3)), 20_000
    prior = StateAlpha(torch.ones(2), torch.ones(2), list(range(chains)), np.zeros(1, int), 6, 3)
    for prior.updates in range(15):
        prior.path = prior._drawn_path(torch.tensor(logs).expand(chains, -1, -1))
    paths = [np.digitize(range(6), cuts) for cuts in itertools.combinations(range(1, 6), 2)]
    law = [
        np.exp(logs[range(6), p].sum()) / np.prod((n := np.bincount(p)[:2]) * (n + 1))
        for p in paths
    ]
    seen = [(prior.path.numpy() == path).all(1).mean() for path in paths]
    np.testing.assert_allclose(seen, law / np.sum(law), atol=0.01)


class TestHDP:
    @pytest.mark.parametrize(("size", "docs"), [(10, 1000), (40, 2000)])
    @pytest.mark.parametrize("seed", range(2))
    def test_it_finds_the_planted_number(self, size, docs, seed):
        model = tt.HDP().fit(tt.datasets.make_corpus(docs, size, seed=seed))
        assert 0.75 * size <= model.num_topics <= 1.25 * size

    def test_a_full_truncation_is_widened_for_each_seed(self, monkeypatch, tmp_path):
        monkeypatch.setattr(nonparametric, "FIRST_SLOTS", 4)
        corpus = tt.datasets.make_corpus(300, 14, 500, 40)
        tt.HDP(seed=[0, 1, 2, 3]).fit(corpus, iters=60).save(tmp_path)
        batch, sizes = tt.load(tmp_path), set()
        for seed in range(4):
            solo = tt.HDP(seed=seed).fit(corpus, iters=60)
            assert torch.equal(batch.replica(seed).doc_topic, solo.doc_topic)
            assert torch.equal(batch.replica(seed).transform(corpus), solo.transform(corpus))
            sizes.add(solo.num_topics)
        assert 4 < min(sizes) < max(sizes)
        with pytest.raises(ValueError, match="replica"):
            batch.top_words()

    def test_one_word_is_one_topic(self):
        assert tt.HDP().fit(["apple"] * 50).num_topics == 1


@pytest.mark.parametrize("name", ["dmr", "keyatm"])
def test_a_loaded_model_knows_its_own_corpus(name, toy, tmp_path, monkeypatch):
    monkeypatch.setattr("torchtopic.analysis.overfitting.AMPLE", 0)  # which needs the matrix
    x = np.arange(60) % 3
    model = tt.DMR(3) if name == "dmr" else tt.KeyATM({"fruit": ["apple"]}, 3)
    model.fit(toy, **({"prevalence": x[:, None]} if name == "dmr" else {"time": x})).save(tmp_path)
    for condition in (True, False):
        first, second = (
            tt.standard_errors(own, toy[:], formula="~ g", condition=condition).to_frame()
            for own in (model, tt.load(tmp_path))
        )
        assert first.equals(second)
