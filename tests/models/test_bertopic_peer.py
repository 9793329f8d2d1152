"""Given the same labels, the words and the outliers' topics are the `bertopic` package's."""

import copy

import numpy as np
import pytest

import torchtopic as tt
from torchtopic.embedding import ctfidf


@pytest.fixture(scope="module", params=[(False, False), (True, False), (True, True)], ids=str)
def both(request):
    bertopic = pytest.importorskip("bertopic")
    planted, rng = (
        tt.datasets.make_corpus(400, 5, 150, 7, alpha=0.3, beta=0.1),
        np.random.default_rng(0),
    )
    texts = [
        " ".join(rng.permutation(np.repeat(planted.vocabulary, row)))
        for row in planted.counts.toarray()
    ]
    vectors = (planted.doc_topic + rng.normal(0, 0.1, (400, 5))).astype(np.float32)
    labels = np.where(planted.doc_topic.max(1) < 0.6, -1, planted.doc_topic.argmax(1))
    root, bm25 = request.param
    ours = tt.BERTopic(reduce_frequent=root, bm25=bm25, device="cpu").fit(
        texts, vectors, labels=labels
    )
    theirs = bertopic.BERTopic(
        umap_model=bertopic.dimensionality.BaseDimensionalityReduction(),
        hdbscan_model=bertopic.cluster.BaseCluster(),
        ctfidf_model=bertopic.vectorizers.ClassTfidfTransformer(bm25, root),
    ).fit(texts, vectors, y=ours.labels.numpy())
    assert theirs.topics_ == ours.labels.tolist()
    return ours, theirs, texts, vectors


def test_c_tf_idf(both):
    ours, theirs, *_ = both
    np.testing.assert_allclose(ours.c_tf_idf.toarray(), theirs.c_tf_idf_[1:].toarray(), atol=1e-12)
    np.testing.assert_allclose(ours.topic_embeddings, theirs.topic_embeddings_[1:], atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"window": 3, "stride": 2, "min_similarity": 0.3}])
@pytest.mark.parametrize("block", [2**20, 35])
def test_approximate_distribution(both, options, block, monkeypatch):
    for name in ("CELLS", "WINDOWS"):
        monkeypatch.setattr(ctfidf, name, block)
    ours, theirs, texts, _ = both
    wanted = theirs.approximate_distribution(texts, **options)[0]
    np.testing.assert_allclose(ours.approximate_distribution(**options), wanted, atol=1e-6)


@pytest.mark.parametrize("threshold", [0, 0.5])
@pytest.mark.parametrize("strategy", ["embeddings", "probabilities", "distributions", "c-tf-idf"])
def test_outlier_strategies(both, strategy, threshold):
    ours, theirs, texts, vectors = both
    given = {"embeddings": vectors, "probabilities": ours.doc_topic.numpy(), "threshold": threshold}
    wanted = np.array(theirs.reduce_outliers(texts, theirs.topics_, strategy=strategy, **given))
    found, member = (
        ours.replica(0).reduce_outliers(strategy, threshold).labels.numpy(),
        ours.labels >= 0,
    )
    renumbered = dict(zip(wanted[member], found[member], strict=True)) | {-1: -1}  # by new sizes
    assert [renumbered[label] for label in wanted] == found.tolist()
    assert threshold or (found >= 0).all()


def test_topics_per_class_and_reduction(both):
    ours, theirs, texts, _ = both
    classes = list("ab") * 200
    wanted = copy.deepcopy(theirs).topics_per_class(texts, classes)
    wanted, found = (
        wanted.query("Topic >= 0").sort_values(["Topic", "Class"]),
        ours.topics_per_class(classes, n=1),
    )
    assert found["size"].tolist() == wanted["Frequency"].tolist()
    assert found["top_words"].tolist() == wanted["Words"].str.split(", ").str[0].tolist()
    merged = copy.deepcopy(theirs).reduce_topics(texts, 4).topics_  # it counts the outliers as one
    assert ours.replica(0).reduce_topics(3).labels.tolist() == merged
