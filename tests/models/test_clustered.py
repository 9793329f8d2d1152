"""BERTopic and Top2Vec: stages, edits, prototypes and faults."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.cluster import Birch
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestCentroid

import torchtopic as tt
from torchtopic.embedding import reducers
from torchtopic.models import MODELS

from .. import toy as toy_data
from .test_folders import edit

VECTORS, TRUTH = toy_data.encode(toy_data.texts()), np.arange(60) % 3
WITH_OUTLIERS = np.where(np.arange(60) < 9, -1, TRUTH)


@pytest.fixture(params=toy_data.CLUSTERED)
def kind(request):
    return MODELS[request.param]


@pytest.fixture(scope="module")
def planted():
    """Six clusters of unequal size in two families, and a tenth of scattered points."""
    rng = np.random.default_rng(0)
    truth = rng.choice(np.arange(-1, 6), 900, p=[0.1, 0.3, 0.2, 0.13, 0.11, 0.09, 0.07])
    centres = 1.5 * np.eye(32)[:6] + 2 * np.eye(32)[[6, 6, 6, 7, 7, 7]]
    vectors = np.where(truth[:, None] < 0, rng.normal(size=(900, 32)), centres[truth])
    texts = [f"the theme{k} word{k}x{rng.integers(4)} common{rng.integers(3)}" for k in truth % 7]
    corpus = tt.Corpus.from_texts(texts, {"late": rng.random(900) < np.where(truth == 1, 0.8, 0.2)})
    return corpus, vectors + rng.normal(0, 0.15, vectors.shape), truth


def test_planted_clusters_are_found_and_numbered_by_size(kind, planted):
    corpus, vectors, truth = planted
    model = kind(min_cluster_size=30, seed=[3, 4]).fit(corpus, vectors)
    with pytest.raises(ValueError, match="replica"):
        model.top_words()
    one, solo = model.replica(1), kind(min_cluster_size=30, seed=4).fit(corpus, vectors)
    assert torch.equal(one.labels, solo.labels)
    assert torch.equal(one.doc_topic, solo.doc_topic)
    assert adjusted_rand_score(truth[truth >= 0], one.labels.cpu()[truth >= 0]) > 0.99
    assert one.topic_table()["size"].is_monotonic_decreasing
    assert (one.predict(corpus, embeddings=vectors) == one.labels)[truth >= 0].all()
    assert kind is tt.BERTopic or torch.equal(one.labels, one.doc_topic.argmax(1))
    for topic in range(2):
        assert f"theme{topic}" in one.top_words(5)[topic]
        wanted = vectors[one.labels.cpu() == topic].mean(0)
        np.testing.assert_allclose(one.topic_embeddings[topic].cpu(), wanted, atol=1e-5)


@pytest.mark.parametrize(
    "stages",
    [
        {},
        {"reducer": "pca"},
        {"reducer": "none", "metric": "euclidean"},
        {"reducer": "umap-learn"},
        *({"clusterer": name, "num_clusters": 3} for name in ("kmeans", "gmm", "agglomerative")),
        {"reducer": TruncatedSVD(3, random_state=0), "clusterer": Birch(threshold=2)},
    ],
    ids=str,
)
def test_every_stage_finds_the_groups(stages, toy, tmp_path):
    if stages.get("reducer") == "umap-learn":
        pytest.importorskip("umap")
    model = tt.BERTopic(**stages).fit(toy, VECTORS)
    assert model.labels.tolist() == TRUTH.tolist()
    model.save(tmp_path)
    assert torch.equal(tt.load(tmp_path).predict(toy, embeddings=VECTORS), model.labels)
    if not isinstance(own := stages.get("clusterer", ""), str):
        assert not hasattr(own, "labels_")
        with pytest.raises(ValueError, match="does not hold its own reducer"):
            tt.load(tmp_path).fit(toy, VECTORS)


def test_the_hdbscan_package_fits_in(toy):
    own = pytest.importorskip("hdbscan").HDBSCAN(min_cluster_size=10)
    assert tt.BERTopic(clusterer=own).fit(toy, VECTORS).labels.tolist() == TRUTH.tolist()


def test_the_rows_order_plays_no_part(planted):
    corpus, vectors, _ = planted
    order = np.random.default_rng(1).permutation(900)
    first, second = (
        tt.BERTopic().fit(corpus[rows], vectors[rows]) for rows in (slice(None), order)
    )
    assert adjusted_rand_score(first.labels.cpu()[order], second.labels.cpu()) == 1


@pytest.mark.parametrize("metric", reducers.METRICS)
def test_outliers_are_told_by_their_distance(planted, metric):
    corpus, vectors, truth = planted
    model = tt.BERTopic(metric=metric).fit(corpus[:700], vectors[:700], labels=truth[:700])
    found = model.predict(corpus[700:], embeddings=vectors[700:]).cpu().numpy()
    assert ((found < 0) == (truth[700:] < 0)).mean() > 0.98
    assert model.predict(["a"], embeddings=np.zeros((1, 32))).tolist() == [-1]
    assert (model.reduce_outliers().predict(corpus, embeddings=vectors) < 0).sum() < (
        truth < 0
    ).sum() / 3


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e-3, 0), (1, 1e4)])
def test_euclidean_memberships_tell_clusters_on_one_ray_apart(kind, tmp_path, unit, shift):
    rng, truth = np.random.default_rng(0), np.arange(240) % 4
    points = 10 * (1 + truth[:, None]) + rng.normal(size=(240, 3))
    points, new = (unit * own + shift for own in (points, rng.uniform(-30, 80, (200, 3))))
    settings = {"metric": "euclidean", "reducer": "none"}
    model = kind(**settings).fit(["word"] * 240, points)
    assert model.labels.tolist() == model.doc_topic.argmax(1).tolist() == truth.tolist()
    peer = NearestCentroid().fit(points, truth)
    gaps = np.linalg.norm(points - peer.centroids_[truth], axis=1)
    assert model.top_documents(1)["row"].tolist() == [k + 4 * gaps[k::4].argmin() for k in range(4)]
    model.save(tmp_path)
    built = kind(**settings).build(["word"] * 240, points)
    built.load_state_dict(model.state_dict())
    for own in (model, tt.load(tmp_path), built):
        assert own.predict(["word"] * 200, embeddings=new).tolist() == peer.predict(new).tolist()
    blank = model.transform([""], embeddings=np.zeros((1, 3)))
    np.testing.assert_allclose(blank.cpu(), 0.25, rtol=1e-5)


def test_euclidean_memberships_are_near_the_true_posterior():
    rng, truth = np.random.default_rng(0), np.arange(1000) % 2
    points = rng.normal(size=(1000, 8)) + (5 + 2 * truth[:, None]) * np.eye(8)[0]
    model = tt.BERTopic(metric="euclidean").fit(["word"] * 1000, points, labels=truth)
    wanted = 1 / (1 + np.exp(-2 * (points[:, 0] - 6)))
    assert np.abs(model.doc_topic[:, 1].cpu().numpy() - wanted).mean() < 0.05


def test_a_model_that_was_saved_with_cosines_keeps_them(toy, tmp_path):
    model = tt.BERTopic().fit(toy, VECTORS)
    model.save(tmp_path)
    edit(tmp_path, settings={**model.settings, "metric": "euclidean"})
    shares = (own.transform(toy, embeddings=VECTORS) for own in (model, tt.load(tmp_path)))
    assert torch.equal(*shares)


def test_many_topics_keep_their_memberships_small():
    rng, labels = np.random.default_rng(0), np.arange(1000) % 100
    vectors = rng.normal(size=(100, 16))[labels] + rng.normal(0, 0.7, (1000, 16))
    model = tt.BERTopic().fit(texts := ["word"] * 1000, vectors, labels=labels)
    assert max(tensor.numel() for tensor in model.buffers()) <= 16 * 1000
    torch.testing.assert_close(
        model.doc_topic, model.transform(texts, embeddings=vectors), rtol=0, atol=0.01
    )
    np.testing.assert_allclose(
        model.topic_table()["share"], model.doc_topic.mean(0).cpu(), rtol=1e-4
    )


@pytest.mark.parametrize(("docs", "settings"), [(60, {"min_cluster_size": 100}), (4, {}), (1, {})])
def test_no_clusters_is_a_result(kind, toy, tmp_path, docs, settings):
    with pytest.warns(UserWarning, match="Found 0 topics .* min_cluster_size"):
        model = kind(**settings).fit(toy[:docs], VECTORS[:docs])
    model.reduce_topics(2).reduce_topics("auto").merge_topics([])
    if kind is tt.BERTopic:
        assert model.reduce_outliers().approximate_distribution().shape == (docs, 0)
        assert model.topics_over_time("x").empty
    model.save(tmp_path)
    for own in (model, tt.load(tmp_path)):
        assert (own.num_topics, own.labels.tolist(), own.top_words()) == (0, [-1] * docs, [])
        assert own.doc_topic.shape == (docs, 0)
        assert own.transform(toy, embeddings=VECTORS).shape == (60, 0)
        assert own.predict(toy, embeddings=VECTORS).tolist() == [-1] * 60
        assert own.topic_word.shape == (0, 18)
        assert len(own.topic_table()) == len(own.top_documents()) == len(own.hierarchy()) == 0
    assert model.coherence().shape == (0,)
    with pytest.raises(ValueError, match="found none"):
        tt.standard_errors(model, of="top_words", method="bootstrap")


def test_copies_share_a_label(kind, toy):
    rows = [*range(60), *[0] * 30]
    assert kind().fit(toy[rows], VECTORS[rows]).labels.tolist() == TRUTH[rows].tolist()


def test_a_cluster_has_its_own_words_alone(kind):
    texts = [["the", "hello", "bus tram"][group] for group in TRUTH]
    model = kind().fit(texts, VECTORS)
    for by in ("probability", "frex", "score"):
        assert list(map(sorted, model.top_words(10, by))) == [[], ["hello"], ["bus", "tram"]]
    torch.testing.assert_close(model.topic_word.sum(1).cpu(), torch.ones(3))
    asked = tt.standard_errors(model, of="top_words", method="bootstrap", n_boot=2)
    assert [len(row.words) for row in asked] == [0, 1, 2]


def test_frequency_filters_count_documents(kind):
    model = kind().fit(tt.Corpus.from_texts(toy_data.texts(), min_df=10), VECTORS)
    assert len({word for words in model.top_words(18) for word in words}) == 18


@pytest.mark.parametrize("loaded", [False, True])
def test_every_output_follows_the_edits(toy, tmp_path, loaded):
    model = tt.BERTopic().fit(toy, VECTORS, labels=WITH_OUTLIERS)
    given = {"corpus": toy, "embeddings": VECTORS} if loaded else {}
    if loaded:
        model.save(tmp_path)
        model = tt.load(tmp_path)
        with pytest.raises(ValueError, match="fitted on, in order"):
            model.reduce_outliers(corpus=toy[::-1], embeddings=VECTORS)
    before = model.doc_topic
    model.reduce_outliers(**given).merge_topics([2, 1]).save(tmp_path)
    direct = tt.BERTopic().fit(toy, VECTORS, labels=(TRUTH == 0).astype(int))
    for own in (model, tt.load(tmp_path)):
        assert own.num_topics == 2
        for labels in (own.labels, own.doc_topic.argmax(1), own.predict(toy, embeddings=VECTORS)):
            assert torch.equal(labels, direct.labels)
        torch.testing.assert_close(own.doc_topic[:, 0], before[:, 1:].sum(1))
        torch.testing.assert_close(own.topic_word, direct.topic_word)
        torch.testing.assert_close(own.topic_embeddings, direct.topic_embeddings)
        assert own.top_words() == direct.top_words()
        assert own.topic_table()["size"].tolist() == [40, 20]
        assert own.topics_per_class("g", corpus=toy).equals(direct.topics_per_class("g"))


def test_reduction_joins_the_families(kind, planted):
    corpus, vectors, truth = planted
    rows = truth >= 0
    model = kind().fit(corpus[rows], vectors[rows], labels=truth[rows])
    tree = model.hierarchy()
    assert tree["topics"].iloc[-1] == list(range(6))
    assert tree["distance"].is_monotonic_increasing
    assert {(0, 1, 2), (3, 4, 5)} <= set(map(tuple, tree["topics"]))
    families = (truth[rows] // 3).tolist()
    assert model.replica(0).reduce_topics(2).labels.tolist() == families
    assert model.replica(0).reduce_topics("auto").labels.tolist() == families
    assert model.reduce_topics(99).num_topics == 6
    assert kind(clusterer="hdbscan", num_clusters=2).fit(corpus, vectors).num_topics == 2
    with pytest.raises(ValueError, match="at most 5"):
        model.merge_topics([0, 6])


def test_topics_over_time_follow_their_words():
    days = pd.date_range("2020-01-01", periods=60)
    texts = [f"theme{group} {'early' if row < 30 else 'late'}" for row, group in enumerate(TRUTH)]
    model = tt.BERTopic().fit(
        tt.Corpus.from_texts(texts, {"day": days}), VECTORS, labels=WITH_OUTLIERS
    )
    table = model.topics_over_time("day", bins=2, global_tuning=False, evolution_tuning=False)
    first = table.query("topic == 0")
    assert first["top_words"].tolist() == ["theme0, early", "theme0, late"]
    assert (first["size"].tolist(), first["time"].iloc[0]) == ([7, 10], days[0])
    assert "early" in model.topics_over_time("day", bins=2, global_tuning=False)["top_words"][1]
    with pytest.raises(ValueError, match="numbers, or dates"):
        model.topics_over_time(list("ab") * 30)


def test_diversity_passes_over_near_twins():
    texts = [f"car cars car cars road {'rain' * (row % 2)}" for row in range(40)]
    vectors = {"car": [1, 0, 0], "cars": [1, 0.1, 0], "road": [0, 1, 0], "rain": [0, 0, 1]}
    settings = {
        "encoder": lambda own: [vectors.get(text, [1, 1, 1]) for text in own],
        "num_clusters": 1,
    }
    assert tt.BERTopic(**settings).fit(texts).top_words(2) == [["car", "cars"]]
    assert tt.BERTopic(**settings, diversity=0.5).fit(texts).top_words(2) == [["car", "road"]]


def test_ngrams_label_topics_and_fit_in_windows():
    texts = [["new york of big city", "heavy rain", "red bus"][group] for group in TRUTH]
    model = tt.BERTopic().fit(tt.Corpus.from_texts(texts, ngrams=2), VECTORS)
    assert "new york" in model.top_words()[0]
    assert model.approximate_distribution(["heavy rain", "the"]).tolist() == [[0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("encoder", [None, toy_data.encode])
@pytest.mark.filterwarnings("ignore:Rows 0 hold none")
def test_top2vec_searches_by_word_and_by_document(encoder, tmp_path):
    model = tt.Top2Vec(encoder=encoder).fit(toy_data.texts(), VECTORS)
    assert model.search_topics("Rain, fog", 1)["topic"].tolist() == [2]
    assert set(model.search_words("tram", 6)["word"]) == set(toy_data.GROUPS[1])
    assert set(model.search_documents("apple", 5)["topic"]) == {0}
    found = model.search_documents(7, 3)
    assert (found["row"][0], found["text"][0]) == (7, toy_data.texts()[7])
    model.save(tmp_path)
    again = tt.load(tmp_path).search_documents(7, 3, corpus=toy_data.texts(), embeddings=VECTORS)
    assert again["row"].equals(found["row"])
    with pytest.raises(ValueError, match="no word of 'zebra'"):
        tt.load(tmp_path).search_words("zebra")


@pytest.mark.parametrize(
    ("over", "grid"), [("num_clusters", [2, 6, 20]), ("min_cluster_size", [3, 30, 800])]
)
@pytest.mark.filterwarnings("ignore:Found 0", "ignore:K=800 is left out")
def test_a_search_reuses_neighbours_and_layouts(kind, planted, monkeypatch, over, grid):
    calls = []
    for name in ("neighbours", "laid_out"):
        own = getattr(reducers, name)
        monkeypatch.setattr(
            reducers, name, lambda *a, own=own: calls.append(own.__name__) or own(*a)
        )
    search = tt.search_k(planted[0], grid, kind, embeddings=planted[1], over=over, num_seeds=2)
    assert calls == ["neighbours", "laid_out", "laid_out"]
    table = search.to_frame().set_index("k")
    assert (
        table[["coherence", "diversity", "outlier_share", "dbcv", "disco"]].notna().all(axis=None)
    )
    assert table["num_topics"][grid[1]] in (6, 7)
    assert table["stability"][grid[1]] > 0.9
    assert list(search.failures) == grid[2:] * (over == "min_cluster_size")
    assert over != "num_clusters" or table["disco"][6] > table["disco"][20]


def test_the_bootstrap_finds_a_planted_effect_after_edits(kind, planted):
    corpus, vectors, truth = planted
    model = kind(min_cluster_size=25).fit(corpus, vectors)
    first = [np.flatnonzero(truth == k)[0] for k in range(6)]
    model.merge_topics(model.labels.cpu()[first[4:]])
    table = tt.estimate_effect(model, formula="~ late", method="bootstrap", n_boot=8).to_frame()
    slopes, late = table[table["term"] != "intercept"].set_index("topic"), corpus.metadata["late"]
    for members in ([1], [4, 5]):
        row, own = slopes.loc[int(model.labels[first[members[0]]])], np.isin(truth, members)
        assert row["reliable"]
        assert row["lower"] < own[late].mean() - own[~late].mean() < row["upper"]
    assert slopes["p_value"].min() < 1e-3


@pytest.mark.parametrize(
    "wrong",
    [
        {"reducer": "tsne"}, {"reducer": TruncatedSVD}, {"clusterer": "kmeans"}, {"clusterer": 3},
        {"min_cluster_size": 1}, {"metric": "manhattan"}, {"min_dist": 2}, {"n_neighbors": 1},
    ],
    ids=str,
)  # fmt: skip
def test_wrong_stages_are_named(kind, wrong):
    with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
        kind(**wrong)


@pytest.mark.parametrize("name", ["owners", "words", "thresholds"])
def test_tensors_that_do_not_fit_are_refused(toy, tmp_path, name):
    model = tt.BERTopic().fit(toy, VECTORS)
    own = getattr(model.fits[0], name)
    setattr(model.fits[0], name, own[1:] if own.is_floating_point() else own + 99)
    model.save(tmp_path)
    with pytest.raises(ValueError, match="tensor|indices"):
        tt.load(tmp_path)


def test_a_repeated_answer_is_a_topic_of_its_own_and_blanks_are_none(kind):
    texts = [*toy_data.texts(), *["comment"] * 40, *[" "] * 40]
    model = kind().fit(texts, np.vstack([VECTORS, np.eye(8)[[7] * 40 + [6] * 40]]))
    assert model.labels[60:].tolist() == [0] * 40 + [-1] * 40
    assert adjusted_rand_score(model.labels[:60].cpu(), TRUTH) == 1
    assert model.topic_table()["size"].tolist() == [40, 20, 20, 20]


def test_the_bootstrap_knows_a_cluster_by_its_documents(kind):
    """Each document has words of its own, so no two resamples agree on a topic's."""
    model = kind(num_clusters=3).fit([f"a{row} b{row}" for row in range(60)], VECTORS)
    rows = tt.standard_errors(model, of="prevalence", method="bootstrap", n_boot=20)
    assert [row.alignment_quality for row in rows] == pytest.approx([1] * 3, abs=0.05)
    assert [row.se[0] for row in rows] == pytest.approx([(2 / 9 / 60) ** 0.5] * 3, rel=0.4)


def test_top2vec_labels_topics_where_no_word_is_frequent():
    lists = [[f"w{row}-{place}" for place in range(700)] for row in range(60)]
    model = tt.Top2Vec().fit(
        lists, toy_data.encode([" ".join(own) for own in toy_data.documents()])
    )
    assert [len(words) for words in model.top_words(3)] == [3] * 3
