"""Effects after a fit, against the regression on the planted shares."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import gammaln

import torchtopic as tt
from torchtopic.data import room
from torchtopic.inference.conditioned import Conditioned
from torchtopic.models import MODELS

from .. import planted

COLUMNS = ["topic", "term", "estimate", "std_error", "lower", "upper", "p_value", "reliable"]


@pytest.fixture(scope="module")
def truth():
    return planted.logistic_normal(5000, 15)


@pytest.fixture(scope="module")
def corpus():
    corpus = tt.datasets.make_corpus(400, 3, 200, 30)
    days = pd.date_range("2020-01-01", periods=400).strftime("%Y-%m-%d")
    corpus.metadata = corpus.metadata.assign(g=list("abcd") * 100, day=days)
    return corpus


@pytest.fixture(scope="module")
def lda(corpus):
    return tt.LDA(3).fit(corpus)


@pytest.mark.parametrize("name", ["lda", "ctm", "stm"])
def test_conditioning_undoes_the_shrinkage_of_short_documents(truth, name):
    own = {"prevalence": "~ treatment"} if name == "stm" else {}
    model = MODELS[name](5).fit(truth.corpus, **own)
    options = {"formula": "~ treatment", "topics": planted.matched(truth.topics, model)[0][:1]}
    wanted = tt.estimate_effect(truth.theta, formula="~ treatment", corpus=truth.corpus)[0].coef[1]
    within = 0.15 if name == "lda" else 0.08  # LDA's topics bend to hide the planted correlations
    assert tt.standard_errors(model, **options)[0].coef[1] == pytest.approx(wanted, rel=within)
    assert own or tt.standard_errors(model, condition=False, **options)[0].coef[1] < 0.88 * wanted


def test_cluster_intercepts_keep_the_clusters_apart():
    rng, school = np.random.default_rng(0), np.arange(2000) // 50
    theta = rng.beta(*(2 * np.exp(0.6 * rng.normal(size=(2, 40))))[:, school])
    first = rng.binomial(3, theta)
    corpus = tt.Corpus.from_counts(np.column_stack([first, 3 - first]), ["a", "b"])
    model = tt.LDA(2).fit(corpus, iters=5)
    model.topics.copy_(torch.eye(2))
    wanted = tt.estimate_effect(
        np.column_stack([theta, 1 - theta]), np.zeros((2000, 0)), cluster=school
    )
    found, shrunk = (
        tt.standard_errors(model, of="prevalence", cluster=school, condition=condition)[0].se
        for condition in (True, False)
    )
    assert found == pytest.approx(wanted[0].se, rel=0.15)
    assert shrunk < 0.9 * found


def test_the_priors_coefficients_follow_their_posterior():
    """With words that name their topics, the posterior of two log alphas can be had on a grid."""
    rng = np.random.default_rng(0)
    counts = rng.multinomial(8, rng.dirichlet([0.5, 1.5], 150))
    a, b = grid = np.exp(np.meshgrid(*[np.linspace(-2, 2, 161)] * 2))
    logs = sum(gammaln(i + a) + gammaln(j + b) - gammaln(8 + a + b) for i, j in counts)
    logs = logs + 150 * (gammaln(a + b) - gammaln(a) - gammaln(b))
    chains, tokens = 400, tt.Corpus.from_counts(counts, ["a", "b"]).tokens
    shares = torch.tensor(counts + 0.5).float().div(9).expand(chains, -1, -1)
    parts = torch.eye(2).expand(chains, 1, 2, 2), shares, np.zeros(150, int), np.ones((150, 1))
    chain = Conditioned(tokens, *parts, list(range(chains)), used=np.ones(150, bool))
    chain.mean(80, 1)
    weights, found = np.exp(logs - logs.max()).ravel(), chain.prior.coefficients[:, 0].numpy()
    points = np.log(grid).reshape(2, -1)
    # Laplace's draws lean upward by about 1 / t each: here half a standard deviation in all.
    np.testing.assert_allclose(found.mean(0), np.average(points, 1, weights), atol=0.08)
    np.testing.assert_allclose(np.cov(found.T), np.cov(points, aweights=weights), rtol=0.2)


def test_the_result_has_its_documented_shape(lda, corpus):
    found = tt.standard_errors(
        lda, corpus, of="effect", formula="~ treatment * g + s(x, 3)", nsims=50
    )
    assert list(found.to_frame()) == COLUMNS
    assert [(row.topic, len(row.as_dict()["coef"])) for row in found] == [(0, 11), (1, 11), (2, 11)]
    np.testing.assert_allclose(sum(row.coef for row in found), np.eye(11)[0], atol=1e-5)
    assert "treatment" in repr(found)


def test_results_repeat_whatever_the_threads_form_or_topics(lda, corpus, threads):
    threads(1)
    first = tt.standard_errors(lda, formula="~ treatment + x")
    threads(2)
    again = tt.estimate_effect(
        lda, corpus.metadata[["treatment", "x"]], corpus=corpus[:], topics=[1]
    )
    np.testing.assert_allclose(again.to_frame()["std_error"], first[1].se, rtol=1e-9)
    assert not np.array_equal(tt.standard_errors(lda, formula="~ x", seed=1)[0].se, first[0].se)


def test_rows_follow_the_corpus_that_is_given(toy):
    model, shuffled = tt.LDA(3).fit(toy), toy[np.random.default_rng(0).permutation(60)]
    own, other = (
        tt.standard_errors(model, rows, formula="~ g", condition=False) for rows in (toy, shuffled)
    )
    np.testing.assert_allclose(other.to_frame()["estimate"], own.to_frame()["estimate"], atol=0.05)


def test_empty_rows_and_rows_of_no_weight_are_no_evidence(toy):
    table = pd.concat([toy.metadata, pd.DataFrame({"g": [None] * 30})])
    padded = tt.Corpus.from_counts(
        np.pad(toy.counts.toarray(), [(0, 30), (0, 0)]), toy.vocabulary, table
    )
    plain, more = (tt.standard_errors(tt.CTM(3).fit(c), formula="~ g") for c in (toy, padded))
    np.testing.assert_allclose(more[0].coef, plain[0].coef, atol=0.03)
    np.testing.assert_allclose(more[0].se, plain[0].se, rtol=0.3)
    some = tt.standard_errors(tt.CTM(3).fit(toy), formula="~ g", weights=[1, 1, 0] * 20)
    assert some[0].feature_names == ["intercept", "g[b]"]


@pytest.mark.parametrize("keep", [True, False])
def test_a_loaded_sampler_needs_its_corpus_only_to_condition(corpus, tmp_path, keep):
    tt.LDA(3).fit(corpus, keep_theta_draws=keep).save(tmp_path)
    model, options = tt.load(tmp_path), {"formula": "~ x", "data": corpus.metadata}
    prevalence = tt.standard_errors(model, of="prevalence", nsims=50).to_frame()
    np.testing.assert_allclose(prevalence["estimate"], model.doc_topic.mean(0).cpu(), atol=0.005)
    assert (prevalence["std_error"] > model.doc_topic.std(0).cpu().numpy() / 20).all()
    classical = tt.standard_errors(model, condition=False, **options)
    with pytest.raises(ValueError, match="corpus="):
        tt.standard_errors(model, **options)
    np.testing.assert_allclose(
        tt.standard_errors(model, corpus, **options)[0].coef, classical[0].coef, atol=0.02
    )


@pytest.mark.parametrize("condition", [True, False])
def test_a_model_remembers_its_formula_and_content(corpus, condition):
    bare = tt.Corpus(corpus.tokens)
    model = tt.STM(3).fit(bare, prevalence="~ x", content="treatment", data=corpus.metadata)
    found = tt.standard_errors(model, condition=condition)
    plain = tt.estimate_effect(model.doc_topic, formula="~ x", corpus=corpus)
    np.testing.assert_allclose(
        found.to_frame()["estimate"], plain.to_frame()["estimate"], atol=0.02
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs covariates"),
        ({"of": "top_words"}, "method='bootstrap'"),
        ({"of": "prevalence", "formula": "~ x"}, "takes no covariates"),
        ({"formula": "~ x", "nsims": 1}, "nsims"),
        ({"formula": "~ x", "data": {"x": [1, 2]}}, "2 rows"),
        ({"of": "quality", "method": "bootstrap", "topics": [[0, 1]]}, "sum of topics"),
        ({"of": "quality", "method": "bootstrap", "refit": lambda rows: None}, "refit must return"),
    ],
)
def test_bad_arguments_are_named(lda, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tt.standard_errors(lda, **options)


def test_models_that_cannot_answer_say_what_to_do(toy):
    with pytest.raises(ValueError, match="bootstrap"):
        tt.standard_errors(tt.NMF(3).fit(toy), formula="~ g")
    with pytest.raises(ValueError, match="replica"):
        tt.standard_errors(tt.CTM(3, seed=[1, 2]).fit(toy), formula="~ g")


class TestPredicted:
    @pytest.mark.parametrize("link", ["identity", "logit"])
    def test_levels_are_the_groups_means(self, lda, link):
        found = tt.predicted_prevalence(lda, formula="~ g", at={"g": None}, link=link).to_frame()
        effects = tt.standard_errors(lda, formula="~ g")
        wanted = [row.coef[0] + np.append(0, row.coef[1:]) for row in effects]
        np.testing.assert_allclose(found["estimate"], np.ravel(wanted), atol=2e-4)
        assert found["std_error"][0] == pytest.approx(effects[0].se[0], rel=0.15)

    def test_a_contrast_is_the_coefficient(self, lda):
        options = {"formula": "~ treatment + s(x, 3)", "cluster": "g", "topics": [2]}
        (row,) = tt.predicted_prevalence(
            lda, at={"treatment": [0, 1]}, contrast="treatment", **options
        )
        wanted = tt.standard_errors(lda, **options).to_frame().iloc[1]
        assert [row[name] for name in COLUMNS[2:7]] == pytest.approx(wanted[2:7].tolist())

    def test_other_covariates_are_averaged_over(self, lda, corpus):
        found = tt.predicted_prevalence(lda, formula="~ treatment * x", at={"treatment": 1})
        coefficients = tt.standard_errors(lda, formula="~ treatment * x")[0].coef
        mean = corpus.metadata["x"].mean()
        assert next(iter(found))["estimate"] == pytest.approx(coefficients @ [1, 1, mean, mean])

    def test_curves_by_a_moderator_are_plotted(self, lda):
        at = {"day": None, "treatment": [0, 1]}
        found = tt.predicted_prevalence(lda, formula="~ s(day, 4) * treatment", at=at)
        assert len(found.to_frame()) == 3 * 50 * 2
        assert [len(ax.lines) for ax in found.plot()] == [2, 2, 2]

    @pytest.mark.parametrize(
        ("at", "message"), [({"g": ["z"]}, "'z'"), ({"x": [1]}, "'x'"), ([], "at must")]
    )
    def test_bad_values_are_named(self, lda, at, message):
        with pytest.raises((TypeError, ValueError), match=message):
            tt.predicted_prevalence(lda, formula="~ g", at=at)


def test_labels_are_drawn_as_text(lda):
    options = {"formula": "~ price", "data": {"price": [r"$\nothing{$", "$5 to $9"] * 200}}
    results = [tt.standard_errors(lda, **options)]
    results.append(tt.predicted_prevalence(lda, at={"price": None}, **options))
    for result in results:
        (ax,) = result.plot()
        ax.figure.canvas.draw()
        assert ax.get_yticklabels()[1].get_text() == f"1: {', '.join(lda.top_words(3)[1])}"


@pytest.mark.parametrize("name", ["lda", "stm"])
def test_a_planted_effect_survives_and_a_lost_topic_does_not(corpus, name):
    model = MODELS[name](3).fit(corpus, **({"prevalence": "~ treatment"} if name == "stm" else {}))
    result = tt.sensitivity(model, formula="~ treatment", ks=[1, 3, 4], num_seeds=2)
    table, raised = result.to_frame(), planted.matched(corpus.topic_word, model)[0][0]
    assert table.query("k == 3")[["found", "survives"]][
        table.query("k == 3")["topic"] == raised
    ].all(axis=None)
    assert table.query("k == 1")["found"].sum() <= 2
    summary = result.summary().set_index("topic")
    assert summary.loc[raised, "survives"] == pytest.approx(4 / 6)
    assert len(result.plot()) == 1


def test_chains_that_agree_and_chains_that_do_not(corpus):
    table = tt.chain_diagnostics(tt.LDA(3, seed=range(4)).fit(corpus))
    assert table["r_hat"].max() < 1.2
    assert table["effective_draws"].min() > 20
    crowded = tt.LDA(5, seed=range(4)).fit(tt.datasets.make_corpus(400, 12, 500, 50))
    assert tt.chain_diagnostics(crowded)["r_hat"].max() > 2


def test_many_draws_are_used_one_at_a_time_and_not_held(corpus, monkeypatch):
    model = tt.LDA(3).fit(corpus, iters=125)
    with monkeypatch.context() as patch:
        patch.setattr(room, "SMALL", 2**10)
        found = tt.standard_errors(model, formula="~ x", condition=False).to_frame()
    assert model._theta_draws is None
    wanted = tt.estimate_effect(model.theta_draws, formula="~ x", corpus=corpus).to_frame()
    pd.testing.assert_frame_equal(found, wanted)


def test_n_boot_without_the_bootstrap_is_pointed_out(corpus):
    with pytest.warns(UserWarning, match="n_boot=500 has no effect"):
        tt.standard_errors(tt.LDA(3).fit(corpus, iters=20), formula="~ x", n_boot=500)


@pytest.mark.parametrize("options", [{}, {"cluster": "day"}])
def test_conditioning_in_blocks_changes_nothing(corpus, monkeypatch, options):
    model = tt.LDA(3).fit(corpus, iters=20)
    wanted = tt.standard_errors(model, formula="~ x", **options).to_frame()
    monkeypatch.setattr("torchtopic.inference.conditioned.CPU_CELLS", 1)
    found = tt.standard_errors(model, formula="~ x", **options).to_frame()
    pd.testing.assert_frame_equal(found, wanted, check_exact=True)
