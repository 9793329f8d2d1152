"""STM and CTM against planted truth and the published recipe."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import torchtopic as tt
from torchtopic.inference.em import EM
from torchtopic.inference.m_step import Pooled

from .. import planted
from ..planted import matched


@pytest.fixture(scope="module")
def truth():
    return planted.logistic_normal(3000, 200)


@pytest.fixture(scope="module")
def fitted(truth):
    return tt.STM(5).fit(truth.corpus, prevalence="~ treatment")


def centred(values):
    """Log ratios to the last topic (..., K - 1) -> logits (..., K) that sum to 0."""
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, 1)])
    return values - values.mean(-1, keepdims=True)


@pytest.mark.parametrize(("num_docs", "length"), [(3000, 200), (8000, 15)])
def test_effects_are_recovered(num_docs, length):
    truth = planted.logistic_normal(num_docs, length)
    model = tt.STM(5).fit(truth.corpus, prevalence="~ treatment")
    order, distances = matched(truth.topics, model)
    assert distances.max() < 0.1
    assert model.prevalence_terms == ["intercept", "treatment"]
    intercept, effect = centred(model.coefficients.numpy())[:, order]
    np.testing.assert_allclose(effect, planted.SHIFT - planted.SHIFT.mean(), atol=0.15)
    np.testing.assert_allclose(intercept, 0, atol=0.15)


def test_correlations_are_recovered(truth, fitted):
    order, centring = matched(truth.topics, fitted)[0], np.eye(5) - 1 / 5
    covariance = centred(centred(fitted.covariance.cpu().numpy()).T)[order][:, order]
    np.testing.assert_allclose(covariance, centring @ planted.COVARIANCE @ centring, atol=0.15)
    correlation = fitted.topic_correlation.cpu().numpy()
    np.testing.assert_allclose(correlation, np.corrcoef(fitted.doc_topic.cpu().T), atol=1e-5)
    np.testing.assert_allclose(correlation[order][:, order], np.corrcoef(truth.theta.T), atol=0.05)


def test_content_words_are_recovered():
    truth = planted.logistic_normal(2000, 150, marked=True)
    model = tt.STM(5).fit(truth.corpus, prevalence="~ treatment", content="side")
    order = matched(truth.topics, model)[0]
    assert model.content_levels == ["a", "b"]
    by_side = model.content_topic_word.cpu().numpy()[:, order]
    assert np.abs(by_side - truth.by_side).sum(2).max() / 2 < 0.06
    assert set(model.content_words(3)["b"]) == {"w0", "w1", "w2"}
    table = model.content_table(3).set_index(["topic", "level"])["distinctive"]
    assert set(table[order[0], "b"].split(", ")) == {"w3", "w4", "w5"}
    assert set(table[order[1], "b"].split(", ")) == {"w0", "w1", "w2"}
    share = (truth.corpus.metadata["side"] == "b").mean()
    mean = (1 - share) * by_side[0] + share * by_side[1]
    np.testing.assert_allclose(model.topic_word.cpu()[order], mean, atol=1e-6)


def test_draws_hold_the_planted_shares_nine_times_in_ten(truth, fitted):
    draws = fitted.draw_theta(truth.corpus[:600], num_draws=200).cpu().numpy()
    low, high = np.quantile(draws[..., matched(truth.topics, fitted)[0]], [0.05, 0.95], axis=0)
    assert 0.85 < ((low < truth.theta[:600]) & (truth.theta[:600] < high)).mean() < 0.93
    assert torch.equal(fitted.theta_draws, fitted.draw_theta(truth.corpus))


def test_each_documents_draws_have_its_own_spread(truth, fitted):
    counts = truth.corpus.counts[:1].toarray() * np.array([[0], [1], [100]])
    draws = fitted.draw_theta(counts, num_draws=4000, data={"treatment": [0, 0, 0]}).cpu()
    eta = (draws[..., :-1] / draws[..., -1:]).log()
    np.testing.assert_allclose(eta[:, 0].T.cov(), fitted.covariance.cpu(), atol=0.2)
    assert (eta[:, 2].std(0) / eta[:, 1].std(0)).median() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("columns", [1, 12])
def test_the_pooled_prior_follows_stms_recipe(columns):
    rng, docs = np.random.default_rng(0), 80
    x = np.column_stack([np.ones(docs), rng.normal(size=(docs, columns))])
    x = np.linalg.qr(x).Q * docs**0.5
    y = 2 + 0.3 * x[:, 1] + rng.normal(size=docs)
    tau, a, b = 1, columns + 1, 1
    for _ in range(1000):
        spread = np.linalg.inv(tau * x.T @ x + np.diag([0, *[a] * columns]))
        gamma = tau * spread @ x.T @ y
        tau = (docs + 1) / (((y - x @ gamma) ** 2).sum() + np.trace(x.T @ x @ spread) + 2 * b)
        b = 1 / (tau + 1)
        a = (columns + 1) / (4 / (a + 1) + (gamma**2 + spread.diagonal())[1:].sum())
    least_squares, residual = (torch.tensor(t)[None, :, None] for t in np.linalg.lstsq(x, y)[:2])
    pooled = Pooled(*torch.ones(2, 1, 1, 1, dtype=torch.float64))
    for _ in range(40):
        found = pooled.shrink(least_squares, residual, docs)
    np.testing.assert_allclose(found.ravel(), gamma, rtol=1e-5)


class TestStarts:
    @pytest.mark.parametrize(
        "shape",
        [(400, 5, 500, 15), (4000, 20, 2000, 8), (2000, 15, 50_000, 80), (2000, 40, 3000, 60)],
    )
    @pytest.mark.parametrize("seed", range(3))
    def test_no_planted_topic_is_missed(self, shape, seed):
        """Short texts and large vocabularies, where any one floor on frequency fails."""
        corpus = tt.datasets.make_corpus(*shape, seed=seed)
        assert matched(corpus.topic_word, tt.CTM(shape[1]).fit(corpus, iters=10))[1].max() < 0.6

    def test_only_the_spectral_start_ignores_the_seed(self, truth):
        for init in ("spectral", "perturbed", "random"):
            model = tt.CTM(5, init=init, seed=[1, 2]).fit(truth.corpus[:500])
            assert torch.equal(*model.topic_word) == (init == "spectral")
            assert matched(truth.topics, model.replica(1))[1].max() < 0.15
        assert (tt.CTM(5).init, tt.CTM(5, seed=[1, 2]).init) == ("spectral", "perturbed")

    def test_a_wide_vocabulary_makes_no_square(self):
        words = np.random.default_rng(0).integers(200_000, size=50_000)
        counts = sparse.csr_matrix(
            (np.ones(50_000), (np.arange(50_000) // 50, words)), (1000, 200_000)
        )
        corpus = tt.Corpus.from_counts(counts, [f"w{word}" for word in range(200_000)])
        with torch.profiler.profile(profile_memory=True) as profile:
            tt.STM(3, device="cpu").fit(corpus, iters=2)
        assert max(event.self_cpu_memory_usage for event in profile.events()) < 2**24


class TestStopping:
    @pytest.mark.parametrize(
        ("objective", "converged"),
        [
            ([-7.0] * 6, True),
            (-7 - 1e-2 * np.arange(6), False),
            ([-7.04, -7.02, -7.01, -7.0, -7.0, -7.000001], False),  # one fall by rounding
            ([-7.0, -7.0], False),
        ],
    )
    def test_a_fall_is_not_convergence(self, objective, converged):
        assert EM._converged(EM, np.array(objective)) is converged

    def test_each_seed_stops_on_its_own(self, truth):
        corpus, seeds = truth.corpus[:400], [0, 1, 2, 3]
        batch = tt.STM(7, init="random", seed=seeds).fit(corpus, prevalence="~ treatment")
        assert len({len(history) for history in batch.history}) > 1
        for seed in seeds:
            solo = tt.STM(7, init="random", seed=seed).fit(corpus, prevalence="~ treatment")
            assert solo.history.iterations == batch.history[seed].iterations
            torch.testing.assert_close(batch.doc_topic[seed], solo.doc_topic, rtol=0, atol=1e-3)

    def test_iters_is_exact_and_a_default_fit_that_runs_out_warns(self, truth, monkeypatch):
        assert tt.CTM(5).fit(truth.corpus, iters=3).history.iterations == [1, 2, 3]
        monkeypatch.setattr(EM, "MOST", 3)
        with pytest.warns(UserWarning, match="not converged after 3 iterations"):
            assert not tt.CTM(5).fit(truth.corpus).history.converged


def test_blocks_change_only_rounding(truth, fitted, monkeypatch):
    monkeypatch.setattr("torchtopic.data.described.CPU_CELLS", 1)
    again = tt.STM(5).fit(truth.corpus, prevalence="~ treatment")
    torch.testing.assert_close(again.doc_topic, fitted.doc_topic, rtol=0, atol=1e-4)


def test_many_topics_get_the_shares_of_newtons_steps_alone(truth, monkeypatch):
    model, new = tt.CTM(130).fit(truth.corpus[:300], iters=2), truth.corpus[300:340]
    found = model.transform(new)
    monkeypatch.setattr("torchtopic.nn.laplace.MANY_TOPICS", 130)
    gaps = (found - model.transform(new)).abs().sum(1)
    assert gaps.quantile(0.9) < 1e-3  # the rest may have a second mode


def test_minibatches_reach_the_full_fit(truth, fitted):
    model = tt.STM(5).fit(truth.corpus, prevalence="~ treatment", batch_size=256)
    assert model.history.converged
    assert (model.doc_topic - fitted.doc_topic).abs().mean() < 0.01
    np.testing.assert_allclose(model.coefficients, fitted.coefficients, atol=0.15)


def test_a_level_that_few_minibatches_hold_keeps_its_effect(truth):
    rare = (np.argsort(np.argsort(-truth.theta[:, 0])) < 3)[:, None]
    full, online = (
        tt.STM(5).fit(truth.corpus, prevalence=rare, batch_size=size) for size in (None, 100)
    )
    np.testing.assert_allclose(online.coefficients[1], full.coefficients[1], atol=0.8)


@pytest.mark.skipif("TORCHTOPIC_DATA" not in os.environ, reason="TORCHTOPIC_DATA is unset")
@pytest.mark.parametrize("options", [{}, {"stem": "english", "min_df": 2, "min_length": 3}])
def test_the_treatment_raises_jobs_and_taxes_in_gadarian(options):
    table = pd.read_csv(Path(os.environ["TORCHTOPIC_DATA"]) / "gadarian.csv")
    corpus = tt.Corpus.from_dataframe(table, **options)
    model = tt.STM(3).fit(corpus, prevalence="~ treatment * pid_rep")
    words = [corpus.vocabulary.index(w) for w in (["job", "tax"] if options else ["jobs", "taxes"])]
    shares = pd.Series(model.doc_topic[:, model.topic_word[:, words].sum(1).argmax()].cpu())
    assert 0.15 < shares[~corpus.empty].groupby(table["treatment"]).mean().diff()[1] < 0.45
