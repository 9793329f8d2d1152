"""ETM and FASTopic: their objectives, planted topics, and faults."""

import copy

import numpy as np
import pytest
import torch
from pyro.infer import Trace_ELBO
from scipy import sparse

import torchtopic as tt

from .. import planted
from .. import toy as toy_data
from ..processes import python


@pytest.fixture(scope="module")
def corpus():
    return tt.datasets.make_corpus(1200, 6, 400, 80)


@pytest.fixture(params=["etm", "fastopic"])
def make(request):
    return toy_data.maker(request.param)


def embeddings_of(corpus):
    rng = np.random.default_rng(0)
    return corpus.doc_topic @ rng.normal(size=(6, 16)) + rng.normal(0, 0.05, (len(corpus), 16))


@pytest.mark.parametrize("vectors", ["learned", "given", "tuned"])
def test_etm_finds_planted_topics(corpus, vectors):
    given = np.log(
        corpus.topic_word / (corpus.topic_word.mean(0) + 1e-9) + 1e-3
    ).T @ np.random.default_rng(0).normal(size=(6, 12))
    model = tt.ETM(6, fine_tune=vectors == "tuned")
    model.fit(corpus, None if vectors == "learned" else given, batch_size=300)
    assert model.history.converged
    assert planted.matched(corpus.topic_word, model)[1].max() < 0.15
    found = model.word_embeddings.cpu()
    assert found.shape == (400, 300 if vectors == "learned" else 12)
    assert vectors == "learned" or np.allclose(found, given) == (vectors == "given")
    logits = model.topic_embeddings @ model.word_embeddings.T + model.network.background
    torch.testing.assert_close(logits.softmax(1), model.topic_word, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("batch_size", [None, 200])
def test_fastopic_finds_planted_topics(corpus, batch_size):
    model = tt.FASTopic(6).fit(corpus, embeddings_of(corpus), batch_size=batch_size)
    order = (corpus.topic_word @ model.topic_word.cpu().numpy().T).argmax(1)
    assert sorted(order) == list(range(6))
    assert (
        model.doc_topic.cpu().numpy().argmax(1) == order[corpus.doc_topic.argmax(1)]
    ).mean() > 0.9


def test_etms_loss_is_pyros_bound(toy):
    model = tt.ETM(3, device="cpu").fit(toy)
    batch, network = next(iter(toy.loader(60))), model.network
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        bound = -Trace_ELBO(300, 1, vectorize_particles=True).loss(*model.to_pyro(), batch)
        prior = (network.smoothing * model.topic_word.log()).sum()
        ours = torch.stack([model.loss(batch) for _ in range(300)]).mean() + prior
    assert -ours.item() == pytest.approx(bound / 60, abs=0.03)


def test_fastopics_loss_and_shares_are_the_papers(toy):
    """Written out densely, with POT's plans."""
    solve = pytest.importorskip("ot").sinkhorn
    vectors = torch.from_numpy(toy_data.encode(toy_data.texts()))
    model = tt.FASTopic(3, device="cpu").fit(toy, vectors, iters=30).double()
    network, topics, unit = (
        model.network,
        model.topic_embeddings,
        vectors / vectors.norm(dim=1)[:, None],
    )
    points = (unit - unit.mean(0)) / unit.var(0, correction=0).sum().sqrt()
    costs = torch.cdist(points, topics) ** 2, torch.cdist(topics, model.word_embeddings) ** 2
    even, weights = topics.new_ones(60) / 60, (2 * network.topic_logits[0].detach()).softmax(0)
    options = {"method": "sinkhorn_log", "stopThr": 1e-7, "numItermax": 10**5}
    by_doc = solve(even, weights, costs[0], 1 / 3, **options)
    by_word = solve(20 * even[:3], network.word_marginal, costs[1], 1 / 2, **options)
    counts = torch.from_numpy(toy.counts.toarray()).double()
    words = (counts * (60 * by_doc @ (3 * by_word)).log()).sum() / 60
    wanted = (by_doc * costs[0]).sum() + (by_word * costs[1]).sum() - words
    assert model.loss(counts, embeddings=vectors).item() == pytest.approx(wanted.item(), abs=1e-3)
    torch.testing.assert_close(model.topic_word, 3 * by_word, rtol=0, atol=1e-5)
    affinity = (-(torch.cdist(unit, topics * network.scale) ** 2)).softmax(0)
    affinity *= weights ** (1 / 3)
    torch.testing.assert_close(
        model.doc_topic, affinity / affinity.sum(1)[:, None], rtol=0, atol=1e-4
    )


def test_sparse_and_dense_counts_give_one_loss(make, toy):
    layer = make(3, device="cpu").build(toy)
    batch, results = next(iter(toy_data.loader(layer, toy, 60))), []
    batch.counts[1] = 0
    for tracked in (False, True):
        own = copy.deepcopy(layer)
        batch.counts.requires_grad_(tracked)
        loss = own.loss(batch)
        results.append((loss, torch.autograd.grad(loss, list(own.parameters()))))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


def test_the_embeddings_length_changes_nothing(toy):
    vectors = toy_data.encode(toy_data.texts())
    plain, scaled = (tt.FASTopic(3).fit(toy, own) for own in (vectors, 1e4 * vectors))
    torch.testing.assert_close(plain.doc_topic, scaled.doc_topic, rtol=0, atol=0.01)


def test_word_vectors_by_name_or_by_row(toy):
    vectors = toy_data.encode(toy.vocabulary)
    named = dict(zip(toy.vocabulary[::-1], vectors[::-1], strict=True)) | {"zebra": np.ones(8)}
    fits = [tt.ETM(3).fit(toy, own, iters=20) for own in (vectors, named)]
    fits.append(tt.ETM(3, encoder=toy_data.encode).fit(toy, iters=20))
    assert all(torch.equal(fit.topic_word, fits[0].topic_word) for fit in fits)
    del named["fog"]
    with pytest.warns(UserWarning, match="lacks the words 'fog'"):
        assert tt.ETM(3).fit(toy, named, iters=20).topic_word.isfinite().all()
    with pytest.raises(ValueError, match="17 rows but the corpus has 18 words"):
        tt.ETM(3).fit(toy, vectors[:17])


@pytest.mark.parametrize("vectors", [np.zeros((18, 4)), np.ones((18, 1)), np.eye(18, 500)])
def test_etm_takes_degenerate_vectors(toy, vectors):
    assert tt.ETM(3).fit(toy, vectors).topic_word.isfinite().all()


def test_more_topics_than_coordinates_stay_distinct(toy):
    topics = tt.ETM(5, embedding_size=2).fit(toy).topic_word
    assert torch.pdist(topics).min() > 1e-4


def test_a_minibatch_must_outnumber_the_topics(toy):
    with pytest.raises(ValueError, match="batch_size must be at least 6"):
        toy_data.maker("fastopic")(3).fit(toy, batch_size=5)


def test_odd_documents_and_batches(make):
    model = make(3).fit([*toy_data.texts(), "apple"], batch_size=59)
    assert model.doc_topic.isfinite().all()
    assert model.doc_topic.argmax(1)[60] == model.doc_topic.argmax(1)[0]
    assert make(3).fit(toy_data.texts(), batch_size=6, iters=30).doc_topic.shape == (60, 3)
    same = make(3).fit(["apple pear"] * 9).doc_topic
    assert (same == same[0]).all()


@pytest.mark.parametrize("rate", [5, 1e6])
def test_a_wild_learning_rate_is_named(make, toy, rate):
    model = make(3, learning_rate=rate)
    with pytest.raises(
        FloatingPointError, match=f"epoch 25 .*learning_rate from {rate:g}".replace("+", ".")
    ):
        model.fit(toy)
    assert not model.histories


def test_a_huge_sparse_matrix_is_never_dense(make):
    python("-c", f"from {__name__} import fit_huge; fit_huge({make.NAME!r})")


def fit_huge(name):
    rows, rng = np.arange(100_000), np.random.default_rng(0)
    counts = sparse.csr_matrix((np.ones(len(rows), int), (rows, rows // 2)))
    corpus = tt.Corpus.from_counts(counts, [f"w{word}" for word in range(50_000)])
    vectors = rng.normal(size=(len(rows), 8)) if name == "fastopic" else None
    model = (tt.ETM if name == "etm" else tt.FASTopic)(3, device="cpu")
    before = peak_memory()
    model.fit(corpus, vectors, iters=3)
    assert peak_memory() - before < 10**9


def peak_memory():
    resource = pytest.importorskip("resource")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def test_fastopics_memory_does_not_grow_with_the_epochs():
    python("-c", f"from {__name__} import fit_longer; fit_longer()")


def fit_longer():
    corpus, peaks = tt.datasets.make_corpus(3000, 6, 3000, 50), []
    for epochs in (2, 50):
        tt.FASTopic(50, device="cpu").fit(corpus, embeddings_of(corpus), iters=epochs)
        peaks.append(peak_memory())
    assert peaks[1] < 1.05 * peaks[0]
