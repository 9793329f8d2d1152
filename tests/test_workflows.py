"""Choosing K and reporting uncertainty, in the forms of call that topica's users know."""

import numpy as np
import pytest

import torchtopic as tt

pytestmark = pytest.mark.filterwarnings("ignore:.* picks K=")


@pytest.fixture(scope="module")
def planted():
    return tt.datasets.make_corpus(330, 4, 120, 30, alpha=0.05)


@pytest.fixture(scope="module")
def lists(planted):
    rng = np.random.default_rng(0)
    return [
        rng.permutation(np.repeat(planted.vocabulary, row)).tolist()
        for row in planted.counts.toarray()
    ]


@pytest.fixture
def docs(lists):
    return lists[:300]


@pytest.fixture
def corpus(docs):
    return tt.Corpus.from_documents(docs)


@pytest.fixture
def X(planted):
    return planted.metadata.to_numpy()[:300]


@pytest.fixture
def vectors(planted):
    return planted.doc_topic[:300] + np.random.default_rng(0).normal(0, 0.02, (300, 4))


def test_a_scan_and_its_picks(corpus):
    held = tt.make_heldout(corpus, prop_docs=0.3, prop_words=0.5, seed=0)
    found = tt.search_k(
        held.documents, ks=[2, 4, 8, 16], held_out=held, num_seeds=4, n_jobs=-1,
        criteria=["deveaud", "cao_juan"], iters=100, seed=11,
    )  # fmt: skip
    names = ["k", "heldout_loglik", "heldout_loglik_se", "coherence", "exclusivity", "dispersion"]
    assert np.isfinite([[row[name] for name in names] for row in found]).all()
    assert (
        found.best_k("heldout_loglik", rule="elbow")
        == found.best_k("heldout_loglik", rule="1se")
        == 4
    )
    assert found.best_k() == found.best_k("heldout_loglik")
    assert {found.best_k(name) for name in ("frontier", "deveaud", "cao_juan", "coherence")} <= {
        2,
        4,
        8,
        16,
    }


def test_reading_one_fit(lists, docs, corpus, X):
    model = tt.STM(num_topics=4, seed=1)
    model.fit(docs, prevalence=X)
    with pytest.warns(UserWarning, match="supplied tokens"):
        assert len(tt.diagnostics(model, [" ".join(words) for words in docs])) == 4
    with pytest.warns(UserWarning, match="training mean"):
        assert 1 < tt.perplexity(model, lists[300:]) < 30
    frontier = tt.quality_frontier(model, n=10)
    assert len(frontier["coherence"]) == len(frontier["exclusivity"]) == 4
    held = tt.make_heldout(corpus, prop_docs=0.5, prop_words=0.5, seed=0)
    assert (
        -50 < tt.eval_heldout(model.fit(held.documents, prevalence=X), held).mean_per_doc_loglik < 0
    )


def test_the_best_of_many_runs_and_a_found_k(docs, X):
    runs = tt.select_model(docs, K=4, runs=4, model="stm", prevalence=X, fraction=0.5)
    assert tt.plot_models(runs) is not None
    assert runs.models[runs.coherence.argmax()].num_topics == 4
    hdp = tt.HDP(eta=0.3, seed=1)
    hdp.fit(docs, iters=300)
    assert 4 <= hdp.num_topics <= 6


@pytest.mark.parametrize("k", [4, 6])
def test_embedding_models_by_hand(planted, docs, vectors, k):
    model = tt.BERTopic(clusterer="kmeans", num_clusters=k, reduce_frequent=True, seed=1).fit(
        docs, vectors
    )
    assert 0 < float(np.mean(tt.coherence(model, docs, coherence_type="c_v"))) <= 1
    assert (model.num_topics, 0 < tt.topic_diversity(model, topn=25) <= 1) == (k, True)
    words = {"embeddings": planted.topic_word.T**0.5, "vocabulary": planted.vocabulary}
    model = tt.EmbeddingLDA(num_topics=k, **words, seed=1).fit(docs, iters=100)
    assert float(model.coherence(10).mean()) < 0 < tt.topic_diversity(model, topn=25)


def test_other_models_in_a_scan(corpus, X, vectors):
    rows = tt.search_k(corpus, [2, 4, 8], model="nmf")
    assert rows[0]["reconstruction_error"] > rows[2]["reconstruction_error"]
    assert rows.best_k() in (2, 4, 8)
    assert len(tt.search_k(corpus, [2, 4], model="lsa")) == 2
    for hook in (
        lambda k, s: tt.DMR(k, seed=s).fit(corpus, X),
        lambda k, s: tt.ETM(k, seed=s).fit(corpus),
        lambda k, s: tt.FASTopic(k, seed=s).fit(corpus, vectors),
    ):
        assert tt.search_k(corpus, [2, 4], fit=hook).ks == [2, 4]
    assert tt.topic_stability([tt.NMF(4, init="random", seed=s).fit(corpus) for s in (1, 2)]) > 0.9


@pytest.mark.parametrize("keep", [True, False])
def test_composition(planted, corpus, X, keep):
    model, meta = tt.LDA(4).fit(corpus, keep_theta_draws=keep), planted.metadata[:300]
    assert (model.theta_draws.shape[1:] == (300, 4)) if keep else model.theta_draws is None
    assert len(model.doc_lengths) == 300
    effects = tt.standard_errors(
        model, corpus, of="effect", formula="~ treatment", data=meta, nsims=50
    )
    assert [(own.topic, type(own.as_dict())) for own in effects] == [(k, dict) for k in range(4)]
    assert len(tt.standard_errors(model, corpus, of="prevalence", nsims=50)) == 4
    assert len(tt.estimate_effect(model, X, corpus=corpus, nsims=50)) == 4


def test_the_bootstrap_with_and_without_a_hook(docs, corpus, vectors):
    def refit(rows):
        model = tt.BERTopic(min_cluster_size=15, seed=1)
        model.fit([docs[i] for i in rows], vectors[rows])
        return model

    for model, hook in [(tt.LDA(4).fit(corpus), None), (refit(np.arange(300)), refit)]:
        asked = {"method": "bootstrap", "n_boot": 5, "refit": hook}
        stable = tt.standard_errors(model, corpus, of="top_words", topn=10, **asked)
        assert all(0 <= low <= kept <= high <= 1 for _, kept, low, high in stable[0].words)
        rows = tt.standard_errors(model, corpus, of="prevalence", **asked)
        assert any(
            own.reliable and own.alignment_quality >= own.alignment_margin > 0.1 for own in rows
        )
