"""What every model promises. A model joins by adding its name to NAMES."""

import copy
import pickle
import random

import numpy as np
import pytest
import torch
from scipy import sparse

import torchtopic as tt
from torchtopic.models import MODELS

from .. import toy as toy_data

SAMPLERS = ["lda", "keyatm", "seededlda", "embeddinglda", "dmr", "hdp"]  # replicas are bit for bit
NAMES = [*SAMPLERS, "stm", "ctm", "nmf", "lsa", "lca", "etm", "fastopic", *toy_data.CLUSTERED]
SIGNED = {"lsa"}  # their topics are directions, which contrast the groups, and not distributions
DRAWN = {"etm": {"rtol": 0.02, "atol": 0}}  # its loss is estimated from a draw
MORE_TOPICS_THAN_DATA = pytest.mark.filterwarnings("ignore:num_topics is .* documents with tokens")
pytestmark = pytest.mark.filterwarnings(
    "ignore:The corpus lacks these key",
    "ignore:Topics .* no key",
    "ignore:Found .* different embeddings",
    "ignore:The topics .* hold under",
)


def reading_counts(kind):
    if kind.EMBEDS == "documents":
        pytest.skip("it reads embeddings, as tests/models/test_embedded.py tests")


def first_batch(model, corpus, size=100):
    return next(iter(toy_data.loader(model, corpus, size)))


def briefly(model, corpus, iters):
    return model.fit(corpus, **{} if model.NAME in toy_data.CLUSTERED else {"iters": iters})


def seeded(kind, seed):
    """A model that its seed matters to, as it does to each of a batch."""
    return kind(**{"num_topics": 3, **kind(3, seed=[0, 1]).settings, **kind.extra, "seed": seed})


@pytest.fixture(params=NAMES, scope="module")
def kind(request):
    return toy_data.maker(request.param)


@pytest.fixture(scope="module")
def fitted(kind):
    return kind(3, seed=1).fit(tt.Corpus.from_dataframe(toy_data.table()))


def assert_distributions(model, rows, shape):
    assert rows.shape == shape
    assert not rows.requires_grad
    if model.NAME in SIGNED:
        assert rows.isfinite().all()
        return
    assert (rows >= 0).all()
    torch.testing.assert_close(rows.sum(-1), torch.ones_like(rows[..., 0]), rtol=0, atol=1e-5)


def assert_same_fit(first, second):
    assert torch.equal(first.topic_word, second.topic_word)
    assert torch.equal(first.doc_topic, second.doc_topic)
    assert first.history == second.history


def test_every_model_is_under_contract():
    assert set(NAMES) == set(MODELS)


class TestResults:
    def test_members(self, fitted):
        assert isinstance(fitted, torch.nn.Module)
        assert_distributions(fitted, fitted.topic_word, (3, 18))
        assert_distributions(fitted, fitted.doc_topic, (60, 3))
        assert fitted.vocabulary == sorted(word for group in toy_data.GROUPS for word in group)
        assert fitted.doc_lengths.tolist() == [12] * 60
        assert fitted.history.converged
        assert np.isfinite(fitted.history.to_frame()["objective"]).all()

    @pytest.mark.parametrize("by", ["probability", "frex", "lift", "score", "relevance"])
    def test_topics_are_the_groups(self, fitted, by):
        if fitted.NAME in SIGNED:
            assert [len(set(words)) for words in fitted.top_words(6, by)] == [6] * 3
            return
        assert sorted(map(sorted, fitted.top_words(6, by))) == sorted(map(sorted, toy_data.GROUPS))

    def test_tables_agree_on_topic_numbers(self, fitted):
        table, documents = fitted.topic_table(6), fitted.top_documents(2)
        assert table["topic"].tolist() == [0, 1, 2]
        assert table["top_words"].str.split(", ").tolist() == fitted.top_words(6)
        assert documents["text"].tolist() == [toy_data.texts()[row] for row in documents["row"]]
        assert len(documents) == 6
        assert fitted.coherence(6).shape == (3,)
        if fitted.NAME in SIGNED:
            return
        np.testing.assert_allclose(table["share"], fitted.doc_topic.mean(0).cpu(), rtol=1e-5)
        for row in documents.itertuples():
            assert set(toy_data.GROUPS[row.row % 3]) == set(fitted.top_words(6)[row.topic])

    def test_no_words_are_invented(self, kind, toy):
        assert kind(1).fit([["hello"]]).top_words(10) == [["hello"]]
        assert set(kind(1).fit(toy[:1]).top_words(18)[0]) == set(toy_data.documents()[0])

    def test_unfitted_says_so(self, kind, toy, tmp_path):
        model = kind(3)
        for call in (model.top_words, lambda: model.doc_topic, lambda: model.transform(toy)):
            with pytest.raises(ValueError, match="not fitted"):
                call()
        with pytest.raises(ValueError, match="not fitted"):
            model.save(tmp_path)


class TestRows:
    @pytest.mark.parametrize("hollow", [[], None, "the of", np.nan])
    def test_an_empty_row_stays_and_gets_the_prior_mean(self, kind, hollow):
        rows = toy_data.documents() if hollow == [] else toy_data.texts()
        rows[1] = hollow
        model = kind(3, seed=1).fit(rows)
        assert_distributions(model, model.doc_topic, (60, 3))
        assert (model.doc_lengths == 0).nonzero().tolist() == [[1]]
        torch.testing.assert_close(model.doc_topic[1], model.transform(rows[:2])[1])
        if kind.EMBEDS != "documents":
            torch.testing.assert_close(model.doc_topic[1], model.transform([[]])[0])
        shares = model.doc_topic
        best = shares.argmax(1)
        assert (shares[2] - shares[5]).norm() < (shares[2] - shares[4]).norm()
        assert kind.NAME in SIGNED or best[2] == best[5] != best[4]

    def test_an_empty_row_is_no_evidence(self, kind):
        documents = toy_data.documents()
        plain, padded = (kind(3).fit(rows) for rows in (documents, [[]] * 40 + documents))
        if kind.NAME in ("keyatm", "dmr", "hdp"):  # their priors' random numbers follow the rows
            torch.testing.assert_close(
                *(m.topic_word.amax(0) for m in (plain, padded)), rtol=0, atol=0.03
            )
            padded = kind(3).fit(documents + [[]] * 40)
        torch.testing.assert_close(plain.topic_word, padded.topic_word)
        np.testing.assert_allclose(plain.topic_table()["share"], padded.topic_table()["share"])
        np.testing.assert_allclose(plain.coherence(), padded.coherence())
        assert padded.doc_lengths[padded.top_documents(100)["row"]].all()
        if kind.NAME in toy_data.CLUSTERED:
            return
        losses = (
            m.loss(first_batch(m, tt.Corpus.from_documents(rows)))
            for m, rows in [(plain, documents), (padded, [[]] * 40 + documents)]
        )
        torch.testing.assert_close(*losses, **DRAWN.get(kind.NAME, {}))

    def test_the_index_plays_no_part(self, kind):
        table = toy_data.table().sample(frac=1, random_state=0).set_axis(range(100, 520, 7))
        tables = table, table.reset_index(drop=True)
        assert_same_fit(*(briefly(kind(3), tt.Corpus.from_dataframe(t), 20) for t in tables))


class TestInputs:
    @pytest.mark.parametrize(
        ("corpus", "error", "message"),
        [
            ("apple pear", TypeError, "sequence of documents"),
            (None, TypeError, "sequence of documents"),
            ({"apple pear"}, TypeError, "sequence of documents"),
            (toy_data.table(), TypeError, "from_dataframe"),
            (np.ones((4, 4)), TypeError, "from_counts"),
            ([[1, 2], [0, 1]], TypeError, "from_counts"),
            ([["apple"], "pear"], TypeError, "rows 1 "),
            (["apple", ["pear"]], TypeError, "rows 1 "),
            ([], ValueError, "no words"),
            (["the", "of"], ValueError, "stopwords removed"),
        ],
    )
    def test_wrong_documents(self, kind, corpus, error, message):
        with pytest.raises(error, match=message):
            kind(3).fit(corpus)

    @pytest.mark.parametrize(
        "wrong",
        [
            *({"num_topics": k} for k in (0, -1, 2.5, "3", True, None, 10**9)),
            *({"seed": seed} for seed in (-1, 1.5, "1", [], [1, None], 2**64)),
            *({"device": device} for device in ("cuda:99", "gpu", 3.5, "meta")),
        ],
    )
    def test_wrong_settings_are_named(self, kind, wrong):
        if wrong == {"num_topics": None} and kind.NAME in (
            "keyatm",
            "seededlda",
            "hdp",
            *toy_data.CLUSTERED,
        ):
            wrong = {"num_topics": "None"}  # None itself is their default
        name = next(iter(wrong)).replace(
            "topics", "clusters" if kind.NAME in toy_data.CLUSTERED else "topics"
        )
        with pytest.raises((TypeError, ValueError), match=name):
            kind(**{"num_topics": 3, **wrong})

    @pytest.mark.parametrize("wrong", [{"iters": 0}, {"iters": 1.5}, {"progress": "yes"}])
    def test_wrong_options_are_named(self, kind, toy, wrong):
        with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
            kind(3).fit(toy, **wrong)

    def test_options_are_keyword_only(self, kind, fitted, toy):
        by_position = kind.NAME in ("dmr", "embeddinglda") or bool(kind.EMBEDS)
        for call in [fitted.transform, kind(3).fit][: 2 - by_position]:
            with pytest.raises(TypeError, match="positional"):
                call(toy, list(range(60)))

    @MORE_TOPICS_THAN_DATA
    @pytest.mark.parametrize(("num_topics", "num_docs"), [(1, 60), (3, 1), (12, 2)])
    def test_small_sizes_keep_their_shapes(self, kind, toy, num_topics, num_docs):
        model = kind(num_topics).fit(toy[:num_docs])
        num_topics = model.num_topics if model.FINDS_K else num_topics
        assert_distributions(model, model.doc_topic, (num_docs, num_topics))
        assert_distributions(model, model.transform(toy[:0]), (0, num_topics))
        assert len(model.topic_table()) == num_topics

    @MORE_TOPICS_THAN_DATA
    def test_many_topics_on_few_words(self, kind):
        corpus = toy_data.with_texts(tt.datasets.make_corpus(100, 5, 300, 50))
        model = briefly(kind(200), corpus, 30)
        for shares in (model.doc_topic, model.transform(corpus)):
            assert_distributions(model, shares, (100, model.num_topics if model.FINDS_K else 200))
            assert kind.NAME in SIGNED or shares.min() > 0

    def test_supplied_tokens_are_untouched(self, kind):
        words = ["喜欢", "天气", "The", "new york", "cafe\u0301"]
        assert sorted(kind(1).fit([words]).top_words()[0]) == sorted(words)


class TestTransform:
    def test_is_near_the_fitted_shares(self, fitted, toy):
        torch.testing.assert_close(fitted.transform(toy), fitted.doc_topic, rtol=0, atol=0.05)

    def test_a_row_depends_on_itself_alone(self, fitted, toy):
        torch.testing.assert_close(fitted.transform(toy[1])[0], fitted.transform(toy)[1])
        copies = fitted.transform(toy[[0] * 31])
        assert (copies == copies[0]).all()

    def test_every_form_gives_the_same_shares(self, fitted, toy):
        reading_counts(fitted)
        backwards = tt.Corpus.from_counts(toy.counts[:, ::-1], toy.vocabulary[::-1])
        loud = [f"The {text.upper()}, zebra!" for text in toy_data.texts()]
        filtered = tt.Corpus.from_texts(loud, max_words=3, lowercase=False)
        dense = toy.counts.toarray()
        matrices = dense, torch.tensor(dense), sparse.coo_array(dense)
        for form in (toy_data.documents(), loud, filtered, backwards, *matrices):
            assert torch.equal(fitted.transform(form), fitted.transform(toy))

    def test_a_bare_matrix_must_have_the_models_columns(self, fitted):
        reading_counts(fitted)
        for call in (fitted.transform, fitted):
            with pytest.raises(ValueError, match="17 columns .* 18 words"):
                call(torch.ones(2, 17))
        with pytest.raises(ValueError, match="0.3 at row 0, column 0.*TF-IDF"):
            fitted.transform(np.full((1, 18), 0.3))

    def test_unknown_words_alone_are_reported(self, fitted):
        reading_counts(fitted)
        with pytest.warns(UserWarning, match="Rows 1 hold none"):
            shares = fitted.transform(["apple", "zebra", ""])
        assert torch.equal(shares[1], shares[2])

    def test_raw_text_after_supplied_tokens_is_reported(self, kind, toy):
        reading_counts(kind)
        model = kind(3).fit(toy, iters=20)
        with pytest.warns(UserWarning, match="supplied tokens"):
            assert torch.equal(model.transform(toy_data.texts()), model.transform(toy))


class TestSeeds:
    def test_the_seed_alone_fixes_the_result(self, kind, fitted, toy):
        shares = fitted.transform(toy)
        torch.manual_seed(5), np.random.seed(5), random.seed(5)
        again = kind(3, seed=1).fit(toy)
        assert_same_fit(again, fitted)
        assert torch.equal(again.transform(toy), shares)
        list(toy.loader(7, shuffle=True))
        assert torch.equal(torch.get_rng_state(), torch.Generator().manual_seed(5).get_state())
        assert np.random.rand() == np.random.RandomState(5).rand()
        assert_same_fit(again.fit(toy), fitted)
        if kind.NAME in toy_data.CLUSTERED:  # any seed finds these clusters
            return
        iters = 1 if kind.NAME == "lca" else None  # its classes soon harden into the same bits
        assert not torch.equal(*(seeded(kind, s).fit(toy, iters=iters).doc_topic for s in (1, 2)))

    def test_a_batch_holds_the_solo_fits(self, kind, toy):
        if MODELS[kind.NAME].FINDS_K:
            pytest.skip("its seeds are read through replica alone, which its own tests do")
        batch = kind(3, seed=[5, 1]).fit(toy)
        assert_distributions(batch, batch.topic_word, (2, 3, 18))
        assert_distributions(batch, batch.transform(toy), (2, 60, 3))
        assert batch.coherence().shape == (2, 3)
        assert batch.topic_table()["seed"].tolist() == [5, 5, 5, 1, 1, 1]
        for i, seed in enumerate([5, 1]):
            near = 0.01 if kind.NAME in ("etm", "fastopic") else 1e-3  # Adam magnifies rounding
            replica, solo = batch.replica(i), seeded(kind, seed).fit(toy)
            assert replica.top_words() == solo.top_words() == batch.top_words()[i]
            torch.testing.assert_close(replica.doc_topic, solo.doc_topic, rtol=0, atol=near)
            if kind.NAME in SAMPLERS:
                assert_same_fit(replica, solo)
        assert briefly(kind(3, seed=[1]), toy, 5).doc_topic.shape == (1, 60, 3)


class TestLayer:
    def test_forward_agrees_with_transform(self, fitted, toy):
        backwards = tt.Corpus.from_counts(toy.counts[:, ::-1], toy.vocabulary[::-1])
        whole = first_batch(fitted, toy)
        dense = whole.counts.long() if whole.embeddings is None else whole.embeddings
        loaders = toy_data.loader(fitted, toy, 59), toy_data.loader(fitted, backwards, 16)
        for batches in (*loaders, [dense, dense[:0]]):
            shares = torch.cat([fitted(batch) for batch in batches])
            torch.testing.assert_close(shares, fitted.transform(toy), rtol=0, atol=1e-3)

    def test_gradients_reach_the_counts(self, fitted, toy):
        reading_counts(fitted)
        counts = torch.tensor(toy.counts[:4].toarray(), dtype=torch.float32, requires_grad=True)
        fitted(counts)[0, 0].backward()
        assert counts.grad[0].abs().min() > 0
        assert not counts.grad[1:].any()

    def test_the_loss_is_a_mean_that_fitting_lowers(self, kind, fitted, toy):
        if kind.NAME in toy_data.CLUSTERED:
            with pytest.raises(TypeError, match="no loss"):
                fitted.loss(first_batch(kind, toy))
            return
        once, thrice = first_batch(kind, toy), first_batch(kind, toy[list(range(60)) * 3], 180)
        assert fitted.loss(once).shape == ()
        torch.testing.assert_close(
            fitted.loss(thrice), fitted.loss(once), **DRAWN.get(kind.NAME, {})
        )
        assert fitted.loss(once) < kind(3).build(toy).loss(once)

    def test_state_moves_into_a_built_model(self, kind, fitted, toy):
        built = kind(3).build(toy[:5])
        built.load_state_dict(fitted.state_dict())
        assert torch.equal(built.transform(toy), fitted.transform(toy))
        assert built.top_words() == fitted.top_words()

    def test_copies_and_casts(self, fitted, toy):
        batch, pickled = first_batch(fitted, toy, 9), pickle.dumps(fitted)
        assert toy_data.texts()[0].encode() not in pickled
        assert torch.equal(pickle.loads(pickled)(batch), fitted(batch))
        doubled = copy.deepcopy(fitted).double()
        torch.testing.assert_close(doubled(batch), fitted(batch).double(), rtol=0, atol=1e-4)
        assert doubled.coherence().shape == (3,)

    def test_other_topics_void_the_fitted_shares(self, kind, fitted, toy):
        other = seeded(kind, 2).fit(toy[1:] if kind.NAME in toy_data.CLUSTERED else toy)
        other.load_state_dict(other.state_dict())
        assert len(other.doc_topic) >= 59
        other.load_state_dict(fitted.state_dict())
        with pytest.raises(ValueError, match="not fitted"):
            other.top_documents()

    def test_the_default_dtype_changes_nothing(self, kind, fitted, toy):
        torch.set_default_dtype(torch.float64)
        try:
            model = kind(3, seed=1).fit(toy)
            assert torch.equal(model.transform(toy), fitted.transform(toy))
        finally:
            torch.set_default_dtype(torch.float32)

    def test_wrong_batches(self, fitted):
        reading_counts(fitted)
        stemmed = tt.Corpus.from_texts(["apple"], stem="english")
        with pytest.raises(ValueError, match="other text settings"):
            fitted(next(iter(stemmed.loader(1))))
        with pytest.raises(TypeError, match="dense tensor"):
            fitted(torch.ones(18))
        with pytest.raises(ValueError, match="rows 1"):
            fitted(torch.tensor([[1.0], [torch.nan]]).expand(2, 18))


class TestSaving:
    @pytest.mark.parametrize("seed", [np.int64(1), [1, 2]])
    def test_a_loaded_model_is_the_same(self, kind, tmp_path, seed):
        seed = 1 if MODELS[kind.NAME].FINDS_K else seed
        table = toy_data.table().assign(g="a secret level")
        table["text"] += " Café 天气 running"
        corpus = tt.Corpus.from_dataframe(table, stem="english", ngrams=2, min_df=3)
        model = briefly(kind(np.int64(3), seed=seed), corpus, 30)
        model.save(tmp_path / "model")
        loaded = tt.load(tmp_path / "model", encoder=kind.extra.get("encoder"))
        assert (type(loaded), loaded.settings) == (MODELS[kind.NAME], model.settings)
        assert_same_fit(loaded, model)
        assert {"café", "天气", "天气 run"} <= set(loaded.vocabulary)
        assert loaded.topic_table().equals(model.topic_table())
        assert torch.equal(loaded.transform(table["text"]), model.transform(corpus))
        assert "text" not in loaded.top_documents()
        with pytest.raises(ValueError, match="corpus=corpus"):
            loaded.coherence()
        assert np.array_equal(loaded.coherence(corpus=corpus), model.coherence())

        files = {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()}
        assert sorted(files) == ["model.json", "tensors.safetensors"]
        for private in (toy_data.texts()[0], "a secret level"):
            assert private.encode() not in b"".join(files.values())

    def test_a_tokenizer_is_passed_again(self, kind, tmp_path):
        reading_counts(kind)
        texts = [text.replace(" ", "-x ") for text in toy_data.texts()]
        corpus = tt.Corpus.from_texts(texts, tokenizer=str.split)
        model = kind(3).fit(corpus, iters=20)
        model.save(tmp_path)
        expected = model.transform(corpus)
        assert torch.equal(tt.load(tmp_path, tokenizer=str.split).transform(texts), expected)
        filtered = tt.Corpus.from_texts(texts[:2], tokenizer=str.split, max_words=1)
        for rows in (corpus[:2], filtered):
            torch.testing.assert_close(tt.load(tmp_path).transform(rows), expected[:2])
        with pytest.raises(ValueError, match="tokenizer="):
            tt.load(tmp_path).transform(texts)
