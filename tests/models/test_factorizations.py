"""NMF, LSA and LCA against NumPy, SciPy, planted truth and sums done by hand."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.optimize import linear_sum_assignment, nnls
from scipy.special import kl_div, logsumexp, softmax
from typer.testing import CliRunner

import torchtopic as tt
from torchtopic.cli import app
from torchtopic.models import factorization

from .. import toy as toy_data
from ..planted import matched

KINDS = {
    "nmf": tt.NMF,
    "nmf-kl": lambda *size, **options: tt.NMF(*size, beta_loss="kl", **options),
    "lsa": tt.LSA,
    "lca": tt.LCA,
}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
each_loss = pytest.mark.parametrize("beta_loss", ["frobenius", "kullback-leibler"])
each_weighting = pytest.mark.parametrize("weighting", ["tfidf", "count"])


def corpus_of(counts):
    return tt.Corpus.from_counts(counts, [f"w{word}" for word in range(counts.shape[1])])


def matrix_of(corpus, weighting, training=None):
    counts = corpus.counts.toarray().astype(float)
    if weighting == "count":
        return counts
    known = counts if training is None else training.counts.toarray()
    spread = (known > 0).sum(0)
    rows = counts * (1 + np.log((1 + len(known)) / (1 + spread))) * (spread > 0)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def array(tensor):
    return tensor.cpu().double().numpy()


@pytest.fixture(scope="module")
def mixed():
    return tt.datasets.make_corpus(300, 8, 400, 60, seed=1)


class TestNMF:
    @each_loss
    @pytest.mark.parametrize("init", ["nndsvd", "perturbed", "random"])
    def test_planted_factors_are_found(self, beta_loss, init):
        rng = np.random.default_rng(0)
        w, h = (rng.integers(1, 5, s) * (rng.random(s) < 0.3) for s in ((200, 5), (5, 120)))
        w = w[w.any(1)]
        model = tt.NMF(5, beta_loss=beta_loss, weighting="count", init=init).fit(corpus_of(w @ h))
        order, distances = matched(h / h.sum(1, keepdims=True), model)
        assert distances.max() < 0.005
        shares = w * h.sum(1) / (w @ h).sum(1, keepdims=True)
        np.testing.assert_allclose(array(model.doc_topic)[:, order], shares, atol=0.01)

    @each_weighting
    def test_shares_and_error_are_scipys(self, mixed, weighting):
        train, new = mixed[:250], mixed[250:]
        model = tt.NMF(8, weighting=weighting).fit(train)
        for corpus, shares in ((new, model.transform(new)), (train, model.doc_topic)):
            solved = [
                nnls(array(model.topic_word).T, x) for x in matrix_of(corpus, weighting, train)
            ]
            w, residuals = map(np.array, zip(*solved, strict=True))
            np.testing.assert_allclose(array(shares), w / w.sum(1, keepdims=True), atol=1e-4)
        assert model.reconstruction_error == pytest.approx(np.linalg.norm(residuals), rel=1e-5)
        assert model.history.objective[-1] == pytest.approx(-model.reconstruction_error, rel=1e-4)
        best = np.array([nnls(w, column)[0] for column in matrix_of(train, weighting).T]).T
        np.testing.assert_allclose(array(model.topic_word), best, atol=1e-3)

    @each_weighting
    def test_the_divergence_is_scipys(self, mixed, weighting):
        model = tt.NMF(8, beta_loss="kl", weighting=weighting).fit(mixed)
        x, shares = matrix_of(mixed, weighting), array(model.doc_topic)
        fitted = x.sum(1, keepdims=True) * shares @ array(model.topic_word)
        divergence, counts = kl_div(x, fitted).sum(), torch.tensor(mixed.counts.toarray())
        assert model.reconstruction_error == pytest.approx((2 * divergence) ** 0.5, rel=1e-4)
        assert model.loss(counts).item() == pytest.approx(divergence / len(x), rel=1e-3)
        np.testing.assert_allclose(array(model.transform(mixed)), shares, atol=0.03)
        torch.testing.assert_close(model(counts), model.transform(mixed), rtol=0, atol=1e-4)

    @each_loss
    def test_seeds_spread_and_the_plain_start_ignores_them(self, mixed, beta_loss):
        batch = tt.NMF(14, beta_loss=beta_loss, seed=[1, 2]).fit(mixed)
        assert batch.settings["init"] == "perturbed"
        assert matched(array(batch.topic_word[0]), batch.replica(1))[1].mean() > 0.02
        first, second = (tt.NMF(14, beta_loss=beta_loss, seed=s).fit(mixed) for s in (1, 2))
        assert torch.equal(first.topic_word, second.topic_word)


class TestLSA:
    @each_weighting
    def test_it_is_numpys_svd(self, mixed, weighting):
        x, model = matrix_of(mixed, weighting), tt.LSA(8, weighting=weighting).fit(mixed)
        _, values, right = np.linalg.svd(x, full_matrices=False)
        right = right[:8] * np.sign(right[range(8), np.abs(right[:8]).argmax(1), None])
        np.testing.assert_allclose(array(model.singular_values), values[:8], rtol=1e-3)
        assert model.reconstruction_error == pytest.approx(np.linalg.norm(values[8:]), rel=1e-4)
        model.fit(mixed, iters=10**4)
        np.testing.assert_allclose(array(model.topic_word), right, atol=1e-4)
        np.testing.assert_allclose(array(model.doc_topic), x @ right.T, atol=1e-3)
        words = np.array(mixed.vocabulary)[np.argsort(-np.abs(right))[:, :5]]
        assert model.top_words(5) == words.tolist()
        sizes = values[:8] ** 2 / np.sum(values[:8] ** 2)
        np.testing.assert_allclose(model.topic_table()["share"], sizes, rtol=1e-4)
        weights = np.abs(right) / np.abs(right).sum(1, keepdims=True)
        np.testing.assert_allclose(array(model._word_weights()[0]), weights, atol=1e-5)

    @pytest.mark.parametrize("words", [17, 50, 700])
    def test_topics_past_the_rank_are_zero(self, words):
        rows = np.random.default_rng(0).poisson(1, (3, words))
        corpus = corpus_of(np.repeat(rows, [5, 7, 9], 0))
        model = tt.LSA(10).fit(corpus, iters=5)
        values = np.linalg.svd(matrix_of(corpus, "tfidf"), compute_uv=False)
        np.testing.assert_allclose(array(model.singular_values), values[:10], atol=1e-4)
        assert not model.topic_word[3:].any()

    @pytest.mark.parametrize(("distinct", "copies"), [(60, 1), (150, 1), (50, 2), (20, 3)])
    def test_few_documents_of_many_words_give_numpys_svd(self, distinct, copies):
        rows = np.random.default_rng(0).poisson(0.3, (distinct, 700)).repeat(copies, 0)
        corpus, kept = corpus_of(rows), min(distinct, 40)
        model = tt.LSA(40, weighting="tfidf").fit(corpus)
        values = np.linalg.svd(matrix_of(corpus, "tfidf"), compute_uv=False)
        np.testing.assert_allclose(array(model.singular_values), values[:40], 3e-3, 1e-4)
        topics = array(model.topic_word)
        np.testing.assert_allclose(topics @ topics.T, np.diag(np.arange(40) < kept), atol=1e-3)

    def test_equal_singular_values_are_all_found(self):
        model = tt.LSA(40).fit(corpus_of(np.repeat(np.eye(300), [3] * 40 + [1] * 260, 0)))
        np.testing.assert_allclose(array(model.singular_values), 3**0.5, rtol=1e-3)


class TestLCA:
    @pytest.mark.parametrize("seed", range(3))
    def test_planted_classes_are_found_and_bic_counts_them(self, seed):
        rng = np.random.default_rng(seed)
        classes = rng.choice(6, 900, p=[0.4, 0.25, 0.15, 0.1, 0.05, 0.05])
        corpus = corpus_of(rng.multinomial(30, rng.dirichlet([0.2] * 100, 6)[classes]))
        models = {size: tt.LCA(size).fit(corpus) for size in (5, 6, 7)}
        table = pd.crosstab(classes, array(models[6].doc_topic).argmax(1)).to_numpy()
        assert table[linear_sum_assignment(-table)].sum() >= 895
        assert min(models, key=lambda size: models[size].bic) == 6

    def test_bic_by_hand(self):
        model = tt.LCA(2, beta=1e-6).fit([["a", "a", "b"]] * 3 + [["c", "d"], []])
        likelihood = 3 * math.log(3 / 4 * 4 / 27) + math.log(1 / 4 * 1 / 4)
        assert model.bic == pytest.approx(-2 * likelihood + 7 * math.log(4), rel=1e-4)
        assert sorted(model.doc_topic[4].tolist()) == pytest.approx([0.25, 0.75], abs=1e-4)

    def test_bayes_rule_and_the_error(self, mixed):
        model, counts = tt.LCA(4).fit(mixed), mixed.counts.toarray()
        topics, prior = array(model.topic_word), array(model.transform([[]]))
        scores = counts @ np.log(topics).T + np.log(prior)
        np.testing.assert_allclose(array(model.doc_topic), softmax(scores, 1), atol=1e-4)
        assert model.loss(torch.tensor(counts)).item() == pytest.approx(
            -logsumexp(scores, 1).mean()
        )
        expected = counts.sum(1, keepdims=True) * softmax(scores, 1) @ topics
        assert model.reconstruction_error == pytest.approx(np.linalg.norm(counts - expected), 1e-4)


@each_kind
class TestAll:
    def test_seeds_stop_on_their_own(self, kind, mixed):
        batch = kind(14, seed=[1, 2, 3]).fit(mixed)
        assert batch.reconstruction_error.shape == (3,)
        for i, seed in enumerate(batch.seeds):
            solo = kind(14, init="perturbed", seed=seed).fit(mixed)
            assert batch.history[i].iterations == solo.history.iterations
            near = (
                5e-3 if solo.device.type == "cuda" else 1e-3
            )  # a batch's products round otherwise
            torch.testing.assert_close(batch.doc_topic[i], solo.doc_topic, rtol=0, atol=near)
            assert batch.replica(i).reconstruction_error == pytest.approx(solo.reconstruction_error)

    def test_the_error_is_saved(self, kind, toy, tmp_path):
        model = kind(3).fit(toy)
        model.save(tmp_path)
        assert isinstance(model.reconstruction_error, float)
        assert tt.load(tmp_path).reconstruction_error == model.reconstruction_error

    def test_gradients_are_the_slopes(self, kind, toy):
        model = kind(3).fit(toy).double()
        counts = torch.tensor(toy.counts[:3].toarray()) / 20 + torch.linspace(0.1, 0.3, 18).double()
        assert torch.autograd.gradcheck(model, counts.requires_grad_(), eps=1e-2, atol=5e-3)

    def test_a_built_layer_learns(self, kind, toy):
        layer, batch = kind(3).build(toy), next(iter(toy.loader(60)))
        optimizer, first = torch.optim.Adam(layer.parameters(), 0.05), layer.loss(batch).item()
        for _ in range(60):
            optimizer.zero_grad()
            layer.loss(batch).backward()
            optimizer.step()
        best = kind(3).fit(toy).loss(batch).item()
        assert layer.loss(batch).item() - best < 0.3 * (first - best)

    def test_a_wide_corpus_stays_sparse(self, kind):
        cells = np.arange(100_000), np.arange(100_000) ** 2 % 49_999
        corpus = corpus_of(sparse.csr_matrix((np.ones(100_000), cells), (100_000, 50_000)))
        assert kind(3).fit(corpus, iters=2).doc_topic.shape == (100_000, 3)

    def test_copies_of_one_document(self, kind):
        model = kind(4).fit([list("abcdefgh")] * 30)
        assert model.doc_topic.isfinite().all()
        assert (model.doc_topic == model.doc_topic[0]).all()
        assert model.reconstruction_error < 0.02

    def test_too_many_topics_are_reported(self, kind, toy):
        with pytest.warns(UserWarning, match="num_topics is 20 .* 18 words"):
            kind(20).fit(toy)


@pytest.mark.parametrize(
    ("kind", "wrong"),
    [
        *((kind, {"init": "spectral"}) for kind in (tt.NMF, tt.LSA, tt.LCA)),
        *((kind, {"weighting": "bm25"}) for kind in (tt.NMF, tt.LSA)),
        (tt.NMF, {"beta_loss": 2}),
        (tt.LCA, {"beta": 0}),
    ],
)
def test_wrong_settings_are_named(kind, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        kind(3, **wrong)


@pytest.mark.parametrize("name", ["nmf", "lsa", "lca"])
def test_the_command_line_writes_its_tables(name, tmp_path):
    toy_data.table().to_csv(source := tmp_path / "toy.csv", index=False)
    options = ["--model", name, "--topics", "3", "--out", str(tmp_path / "out")]
    assert CliRunner().invoke(app, ["fit", str(source), *options]).exit_code == 0
    assert pd.read_csv(tmp_path / "out/topics.csv")["share"].sum() == pytest.approx(1)
    written = pd.read_csv(tmp_path / "out/documents.csv").filter(like="topic_")
    np.testing.assert_allclose(written, array(tt.load(tmp_path / "out/model").doc_topic), atol=1e-6)


@pytest.mark.parametrize("rank", [3, 150])
def test_many_more_words_than_documents(rank):
    """Lanczos then works on the documents' side."""
    planted = tt.datasets.make_corpus(rank, 5, 2000, 80, beta=0.2)
    corpus = planted[np.arange(150) % rank]
    _, values, right = np.linalg.svd(corpus.counts.toarray().astype(float), full_matrices=False)
    model, known = tt.LSA(5, weighting="count").fit(corpus), min(rank, 5)
    np.testing.assert_allclose(model.singular_values.cpu(), values[:5], rtol=1e-3, atol=1e-3)
    cosines = np.abs((model.topic_word.cpu().numpy() * right[:5]).sum(1))
    np.testing.assert_allclose(cosines[:known], 1, atol=1e-3)
    seeds = tt.NMF(known, seed=[1, 2]).fit(corpus).reconstruction_error
    assert seeds == pytest.approx([tt.NMF(known).fit(corpus).reconstruction_error] * 2, 0.01, 0.05)


def test_nmf_of_many_more_words_than_documents_is_as_near_as_scikit_learns():
    from sklearn.decomposition import NMF

    corpus = tt.datasets.make_corpus(100, 4, 2000, 80)
    peer = NMF(4, tol=1e-8, max_iter=1000, random_state=0).fit(corpus.counts.astype(float))
    found = tt.NMF(4, weighting="count").fit(corpus).reconstruction_error
    assert found == pytest.approx(peer.reconstruction_err_, 1e-4)


@each_kind
def test_transform_in_blocks_is_as_in_one(kind, monkeypatch):
    corpus = tt.datasets.make_corpus(300, 3, 40, 10)
    wanted = (model := kind(3, seed=[1, 2]).fit(corpus)).transform(corpus)
    monkeypatch.setattr(factorization, "CELLS", 1)
    torch.testing.assert_close(model.transform(corpus), wanted)
    assert model.transform([]).shape == (2, 0, 3)
