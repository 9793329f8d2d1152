import numpy as np
import pytest
import torch
from scipy import sparse

import torchtopic as tt
from torchtopic.analysis import fits, rules
from torchtopic.analysis.search_result import Search
from torchtopic.models import MODELS

from .. import toy as toy_data

GRID = [3, 6, 12, 24]


@pytest.fixture(scope="module")
def corpus():
    return tt.datasets.make_corpus(400, 6, 400, 60)


@pytest.fixture(scope="module")
def held(corpus):
    return tt.make_heldout(corpus)


@pytest.fixture(scope="module")
def search(held):
    criteria = ["deveaud", "cao_juan", "arun", "griffiths", "diversity"]
    options = {"held_out": held, "criteria": criteria, "num_seeds": 3, "seed": 11, "iters": 150}
    return tt.search_k(held.documents, GRID[::-1], **options)


def table_of(ks, **columns):
    scores = {name: np.array(own, float).reshape(len(ks), -1) for name, own in columns.items()}
    return Search(ks, [0] * scores["coherence"].shape[1], scores, "u_mass", {}, [], None)


class TestRules:
    def test_the_published_poliblog_table(self):
        search = table_of(
            [10, 20, 30, 40, 60, 80, 100, 120],
            heldout_loglik=[-711.8, -707.2, -704.9, -703.6, -702.2, -701.3, -700.9, -700.6],
            coherence=[-52.0, -60.7, -65.8, -67.0, -70.8, -75.4, -79.8, -83.8],
            exclusivity=[9.46, 9.72, 9.81, 9.85, 9.90, 9.92, 9.94, 9.95],
        )
        assert search.best_k(rule="elbow") == search.best_k("frontier") == 40
        for metric, size in [(None, 120), ("coherence", 10)]:
            with pytest.warns(UserWarning, match=f"K={size}, the .* that was searched"):
                assert search.best_k(metric) == size

    def test_one_standard_error_and_ties(self):
        scores = np.array([[0, 0], [8.9, 9.1], [9, 11], [10, 10]])
        assert (rules.best(scores), rules.within_one_error(scores)) == (2, 1)
        assert rules.elbow(np.arange(3), np.array([[0], [1], [5.0]])) == 0

    def test_a_gain_from_one_document_is_within_the_paired_error(self):
        base, tokens = np.linspace(-900, -100, 20), np.ones(20)
        for gain, wanted in [(np.eye(20)[0] * 20 - 0.1, 0), (np.ones(20), 1)]:
            by_document = np.stack([base, base + gain])[:, None]
            assert rules.within_one_paired_error(by_document, tokens, 1) == wanted

    @pytest.mark.parametrize(
        ("metric", "rule", "message"),
        [
            ("dispersion", "best", "metric must be one of"),
            ("coherence", "1se", "num_seeds"),
            ("coherence", "elbow", "three or more"),
            ("frontier", "knee", "rule must be one of"),
        ],
    )
    def test_what_cannot_pick_says_why(self, metric, rule, message):
        search = table_of([2, 3], coherence=[1, 2], exclusivity=[2, 1], dispersion=[1, 1])
        with pytest.raises(ValueError, match=message):
            search.best_k(metric, rule)


def test_the_planted_k_is_found(search):
    assert search.best_k(rule="1se") == search.best_k(rule="elbow") == 6
    assert search.best_k("griffiths") in (6, 12)
    assert [row["k"] for row in search] == GRID
    assert search[0]["dispersion"] > 1.3 * search[1]["dispersion"]


def test_rows_are_the_public_scores_of_solo_fits(search, held):
    models = [tt.LDA(6, seed=seed).fit(held.documents, iters=150) for seed in (11, 12, 13)]
    wanted = {
        "heldout_loglik": [tt.eval_heldout(model, held).mean_per_doc_loglik for model in models],
        "coherence": [model.coherence().mean() for model in models],
        "exclusivity": [tt.exclusivity(model).mean() for model in models],
        "dispersion": [tt.dispersion(model).dispersion for model in models],
    }
    for name, values in wanted.items():
        assert search[1][name] == pytest.approx(np.mean(values))
        assert search[1][f"{name}_se"] == pytest.approx(np.std(values, ddof=1) / 3**0.5, abs=1e-6)


@pytest.mark.parametrize("model", ["lda", "ctm"])
def test_chunks_hooks_and_joined_sizes_change_nothing(corpus, model, monkeypatch):
    def scores(**options):
        return tt.search_k(corpus, [3, 4, 7], num_seeds=2, **options).scores["exclusivity"]

    plain, kind = scores(model=model, iters=100, n_jobs=1), MODELS[model]
    start = {"init": "perturbed"} if model == "ctm" else {}
    hooked = scores(fit=lambda k, seed: kind(k, seed=seed, **start).fit(corpus, iters=100))
    monkeypatch.setattr(fits, "joins_sizes", lambda device: True)
    joined = scores(model=kind, iters=100)
    monkeypatch.setattr(fits, "room_for", lambda *_: 1)
    for other in (hooked, joined, scores(model=model, iters=100)):
        np.testing.assert_allclose(other, plain, rtol=0 if model == "lda" else 1e-3)


@pytest.mark.filterwarnings("ignore:The corpus lacks these key", "ignore:The topics .* hold")
@pytest.mark.parametrize("model", MODELS)
def test_every_model_scans(corpus, model):
    seeds, extra = 1 if model == "lsa" else 4, toy_data.maker(model).extra
    search = tt.search_k(toy_data.with_texts(corpus), [4, 9], model, num_seeds=seeds, **extra)
    assert np.isfinite(search.to_frame()[["coherence", "exclusivity"]]).all(axis=None)
    assert ("dispersion" in search[0]) == MODELS[model].GENERATIVE
    assert ("reconstruction_error" in search[0]) == (model in ("nmf", "lsa", "lca"))
    assert model in ("lsa", "hdp") or search[1]["coherence_se"] > 0
    assert "frontier: best K=" in repr(search)


def test_covariates_reach_the_fit_and_the_held_out_documents(corpus):
    options = {"prevalence": "~ x", "content": "treatment"}
    search = tt.search_k(corpus[:350], [6], "stm", held_out=corpus[350:], **options)
    model = tt.STM(6, init="perturbed").fit(corpus[:350], **options)
    assert search[0]["perplexity"] == pytest.approx(tt.perplexity(model, corpus[350:]))


def test_a_failed_fit_loses_no_other(corpus):
    with pytest.warns(UserWarning, match="K=2000 is left out.*1,024"):
        search = tt.search_k(corpus, [3, 2000, 6], "ctm")
    assert (search.ks, list(search.failures)) == ([3, 6], [2000])


def test_seeds_that_change_nothing_are_reported(toy):
    with pytest.warns(UserWarning, match="standard errors mean nothing"):
        tt.search_k(toy, [3], num_seeds=2, fit=lambda k, seed: tt.CTM(k, seed=seed).fit(toy))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ks": [3, 3]}, "different numbers"),
        ({"ks": 5}, "ks must be a sequence"),
        ({"model": "hal"}, "model must be one of"),
        ({"prevalence": "~ x"}, "LDA takes no 'prevalence'"),
        ({"model": "stm", "prevalence": "~ party"}, "'party'"),
        ({"criteria": "deveaud"}, "criteria must be a sequence"),
        ({"coherence_type": "c_v"}, "no word order"),
        ({"fit": lambda k, seed: None}, "fit must return"),
        ({"fit": print, "iters": 5}, "inside it"),
        ({"model": "nmf", "held_out": ["apple"]}, "no held-out score"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_arguments_are_named(corpus, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tt.search_k(corpus, **{"ks": [3], **options})


def test_withheld_tokens_cannot_be_fitted(corpus, held):
    with pytest.raises(ValueError, match="held_out.documents"):
        tt.search_k(corpus, [3], held_out=held)
    with pytest.raises(ValueError, match="Most of held_out"):
        tt.search_k(corpus, [3], "ctm", held_out=corpus[:100])
    with pytest.raises(ValueError, match="withheld tokens"):
        tt.search_k(held.documents, [3], held_out=held, fit=lambda k, _: tt.CTM(k).fit(corpus))


def test_the_lineage_shows_a_joined_topic_splitting(toy):
    table = tt.topic_lineage([tt.NMF(3).fit(toy), tt.NMF(1).fit(toy)])
    assert table["relation"].tolist() == ["split"] * 3
    assert table[["from_k", "from_topic", "k"]].drop_duplicates().values.tolist() == [[1, 0, 3]]


def test_the_plot_marks_each_pick(search):
    axes = search.plot()
    assert axes[0].get_title() == "heldout_loglik (higher is better)"
    assert "1se: K=6" in axes[0].get_legend_handles_labels()[1]
    assert set(search.lineage().query("k == 6")["topic"]) == set(range(6))


def test_select_model_keeps_the_most_promising(corpus):
    options = {"runs": 6, "model": "stm", "prevalence": "~ x", "init": "random"}
    result = tt.select_model(corpus, K=6, fraction=0.5, **options)
    brief = tt.STM(6, init="random", seed=range(6)).fit(corpus, prevalence="~ x", iters=10)
    best = np.argsort([-history.objective[-1] for history in brief.history])[:3]
    assert [row["seed"] for row in result] == sorted(best)
    model = result.models[result.coherence.argmax()]
    assert model.coherence().mean() == pytest.approx(result.coherence.max())
    assert len(tt.plot_models(result).texts) == 3


class TestLongTable:
    def test_levels_fits_and_stability(self, corpus):
        options = {"stability_seeds": [1, 2], "stability_resampling": {"fraction": 0.7}}
        result = tt.select_k_topics(
            corpus, "stm", [3, 6], level="all", return_fits=True, seed=4, **options,
            control={"fit": {"prevalence": corpus.metadata.to_numpy()}},
        )  # fmt: skip
        table, model = result.to_frame(), result.fits["k6"]
        assert list(table) == ["k", "metric", "level", "topic_id", "value", "supported"]
        assert table["supported"].all()
        assert (len(table), len(model.doc_topic), model.seed) == (2 * 9 + 3 * (3 + 6), 320, 5)
        by_topic = table.query("k == 6 and metric == 'coherence_npmi' and level == 'topic'")
        np.testing.assert_allclose(by_topic["value"], tt.coherence(model, None, "npmi"))
        assert by_topic["topic_id"].iloc[0] == "Topic000"
        values = table.query("k == 6 and level == 'aggregate'").set_index("metric")["value"]
        assert values["held_out_perplexity"] == pytest.approx(np.exp(values["held_out_nll"]))
        assert values["train_nll"] < values["held_out_nll"]
        assert 0.9 < values["stability"] == result.stability["k6"].mean() < 1
        assert result.best()["held_out_nll"] == 6
        assert len(result.plot()) == 9

    def test_every_level_stays_in_the_training_set(self, corpus):
        data = {"rare": [*"wxyz", *"a" * 396], "side": [*"a" * 396, *"wxyz"]}
        options = {"prevalence": "~ rare", "content": "side", "data": data, "holdout": 0.5}
        assert tt.select_k_topics(corpus, "stm", [2], **options).to_frame()["supported"].all()

    def test_a_small_bare_matrix(self):
        counts = sparse.csc_matrix(np.random.default_rng(0).integers(1, 4, (6, 4)))
        with pytest.warns(UserWarning, match="fewer than 50"):
            result = tt.select_k_topics(counts, k_grid=[2, 3], holdout=0, iters=25)
        unsupported = {row["metric"] for row in result if not row["supported"]}
        assert unsupported == {"held_out_nll", "held_out_perplexity"}
        assert "diversity            K = 2  (0.5)" in repr(result)

    def test_no_split_is_made_where_none_is_needed(self, toy):
        result = tt.select_k_topics(toy, "nmf", [3], metrics=["diversity"], return_fits=True)
        assert torch.equal(result.fits["k3"].doc_lengths.cpu(), torch.full((60,), 12))
        assert not tt.select_k_topics(toy, "lsa", [3], metrics=["train_nll"]).rows[0][-1]
