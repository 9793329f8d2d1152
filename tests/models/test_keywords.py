"""The keyword matcher, and the models that use it."""

import numpy as np
import pytest
import torch

import torchtopic as tt
from torchtopic.data.term_weights import WEIGHTINGS, TermWeights

from .. import planted
from .. import toy as toy_data

KINDS = pytest.mark.parametrize("kind", [tt.KeyATM, tt.SeededLDA])


def used(keywords, texts, **options):
    corpus = tt.Corpus.from_texts(texts, **options)
    return tt.SeededLDA({"topic": keywords}).build(corpus).keywords["topic"]


class TestMatching:
    def test_keywords_are_read_as_the_text_was(self):
        texts = ["Taxes, taxation and the CAFÉ of the United States; syntax"]
        assert used(["Taxing", "cafe\u0301"], texts, stem="english") == ["café", "tax"]
        assert used(["TAX*"], texts, ngrams=2) == ["taxation", "taxes"]
        assert used(["United  States", "s?ntax"], texts, ngrams=2) == ["syntax", "united states"]
        assert used(["unit* stat*"], texts, ngrams=2) == ["united states"]

    def test_supplied_tokens_are_matched_as_they_stand(self):
        model = tt.SeededLDA({"t": ["new york", "[a]*", "why?"]})
        documents = [["new_york", "[a]b", "ab", "why?", "whys"]]
        assert model.build(documents).keywords == {"t": ["[a]b", "new_york", "why?"]}

    def test_a_phrase_does_not_match_its_parts(self):
        with pytest.raises(ValueError, match="'united states'.*ngrams"):
            used(["united states"], ["the united states"])

    @KINDS
    def test_a_missing_keyword_is_reported_and_changes_nothing(self, kind, toy):
        with pytest.warns(UserWarning, match="'fruit': 'mango'") as caught:
            model = kind({"fruit": ["apple", "mango"]}, 3).fit(toy)
        assert (len(caught), model.keywords) == (1, {"fruit": ["apple"]})
        assert torch.equal(model.doc_topic, kind({"fruit": ["apple"]}, 3).fit(toy).doc_topic)

    @pytest.mark.parametrize(
        ("keywords", "size", "message"),
        [
            ({"fruit": ["mango"]}, 3, "'fruit': 'mango'"),
            ({"fruit": "apple"}, 3, "'fruit'.* list"),
            ({"fruit": []}, 3, "empty"),
            (["apple"], 3, "map one or more names"),
            ({"a": ["apple"], "b": ["bus"]}, 1, "at least the 2"),
        ],
    )
    def test_bad_keywords_are_named(self, toy, keywords, size, message):
        with pytest.raises((TypeError, ValueError), match=message):
            tt.KeyATM(keywords, size).fit(toy)

    def test_the_table_counts_tokens_and_documents(self):
        table = tt.keyword_table(["rain rain sun", "rain"], {"wet": ["rain", "snow"]})
        assert table[["tokens", "documents", "share"]].values.tolist() == [[3, 2, 0.75], [0, 0, 0]]


@KINDS
def test_topics_take_their_keywords_places_and_names(kind, toy, tmp_path):
    kind({"weather": ["rain", "bus"], "travel": ["bus", "tram"]}, 3, seed=[1, 2]).fit(toy).save(
        tmp_path
    )
    model = tt.load(tmp_path).replica(1)
    for words, group in zip(model.top_words(6), toy_data.GROUPS[::-1], strict=True):
        assert set(words) - {"bus"} <= set(group)
    options = {"formula": "~ g", "topics": [0, [1, 2]]}
    for table in (model.topic_table(), model.top_documents(), tt.diagnostics(model, toy)):
        assert table["name"].unique().tolist() == ["weather", "travel", "other_1"]
    for result in (
        tt.standard_errors(model, toy, **options),
        tt.standard_errors(model, toy, method="bootstrap", n_boot=3, **options),
        tt.predicted_prevalence(model, toy, at={"g": None}, **options),
        tt.sensitivity(model, toy, ks=[3], num_seeds=1, **options),
    ):
        assert result.to_frame()["name"].unique().tolist() == ["weather", "travel + other_1"]
        assert result.names[0] == "weather"


@pytest.mark.parametrize("weights", [None, "information-theory"])
def test_the_keyword_rate_is_the_keywords_share_of_the_topic(weights):
    documents = [["apple", "pear", "plum", "fig"] * 3, ["bus", "tram"] * 6] * 30
    model = tt.KeyATM({"fruit": ["apple"]}, 2, weights=weights).fit(documents)
    np.testing.assert_allclose(model.keyword_rate.cpu(), [0.25, 0], atol=0.01)


class TestWeights:
    def test_they_are_keyatms(self):
        tokens, chance = tt.Corpus.from_documents([list("aaab")]).tokens, np.array([4, 2]) / 6
        for name, wanted in zip(WEIGHTINGS[::2], (-np.log2(chance), 1 / chance), strict=True):
            for suffix, scale in [("", 1), ("-normalized", 6 / (wanted @ [3, 1]))]:
                whole, unit = TermWeights.of(name + suffix, tokens)
                np.testing.assert_allclose(whole / unit, wanted * scale, rtol=0.02)

    @pytest.mark.parametrize("weights", WEIGHTINGS)
    def test_topics_are_recovered_and_draws_are_as_wide_as_without(self, weights):
        corpus = tt.datasets.make_corpus(500, 4, 300, 40)
        plain, weighted = (tt.LDA(4, weights=own).fit(corpus) for own in (None, weights))
        assert planted.matched(corpus.topic_word, weighted)[1].max() < 0.12
        spreads = [model.theta_draws.std(0).mean().item() for model in (plain, weighted)]
        assert spreads[1] == pytest.approx(spreads[0], rel=0.15)

    def test_a_book_leaves_room_for_them(self):
        corpus = tt.Corpus.from_counts([[900_000, 100_000, 1], [1, 1, 1]], list("abc"))
        assert (
            tt.LDA(2, weights="information-theory").fit(corpus, iters=2).doc_topic.isfinite().all()
        )


@pytest.mark.parametrize("options", [{}, {"prevalence": "~ x"}, {"time": "treatment"}])
@pytest.mark.parametrize("weights", [None, "information-theory"])
def test_threads_and_other_seeds_change_no_bit(threads, options, weights):
    corpus, fits = tt.datasets.make_corpus(150, 3, 100, 20), []
    keywords = {"first": [corpus.vocabulary[corpus.topic_word[0].argmax()]]}
    for count, seed in [(1, [0, 1, 2]), (2, [1])]:
        threads(count)
        fits.append(tt.KeyATM(keywords, 4, weights=weights, seed=seed).fit(corpus, **options))
    assert torch.equal(fits[0].doc_topic[1], fits[1].doc_topic[0])
    assert torch.equal(fits[0].theta_draws[1], fits[1].theta_draws[0])


class TestEmbeddingLDA:
    def test_clusters_give_the_keywords_and_the_topics(self, toy):
        model = toy_data.maker("embeddinglda")(3).fit(toy)
        assert sorted(map(sorted, model.keywords)) == sorted(map(sorted, toy_data.GROUPS))
        assert list(map(set, model.keywords)) == list(map(set, model.top_words(6)))

    def test_document_vectors_lean_the_shares(self, toy, tmp_path):
        vectors = np.eye(10)[np.arange(60) % 3]
        toy_data.maker("embeddinglda")(3).fit(toy, vectors).save(tmp_path)
        model = tt.load(tmp_path)
        shares = model.transform([[]] * 3, embeddings=vectors[:3])
        assert torch.equal(shares.argmax(1), model.doc_topic[:3].argmax(1))
        assert shares.amax(1).min() > 0.75
        batch = next(iter(toy.loader(60, embeddings=vectors)))
        torch.testing.assert_close(model(batch), model.transform(toy, embeddings=vectors))
        with pytest.raises(ValueError, match="embeddings="):
            model.transform(toy)
        with pytest.raises(ValueError, match="59 rows .* 60 documents"):
            model.transform(toy, embeddings=vectors[1:])


@KINDS
def test_rare_keywords_gather_their_themes_in_real_text(kind):
    corpus = tt.Corpus.from_dataframe(
        tt.datasets.load_sotu().sample(2500, random_state=0), min_df=5
    )
    keywords = {"schools": ["education", "student*"], "war": ["army", "navy"]}
    for schools, war, *_ in kind(keywords, 10, seed=range(4)).fit(corpus).top_words(40):
        assert "education" in schools
        assert {"army", "navy"} <= set(war)
        assert {"war", "military", "naval"} & set(war)


def test_a_topic_that_loses_its_keywords_is_named():
    corpus = tt.datasets.make_corpus(500, 10, 500)
    scattered = [corpus.vocabulary[word] for word in corpus.topic_word.argmax(1)]
    with pytest.warns(UserWarning, match="topics 'scattered' hold under 25%"):
        tt.KeyATM({"scattered": scattered}, 10).fit(corpus)


@KINDS
def test_a_state_keeps_to_its_names(kind, toy):
    keywords = {"fruit": ["apple"], "travel": ["bus"]}
    state = kind(keywords, 3).fit(toy, iters=20).state_dict()
    with pytest.raises(ValueError, match="other keywords"):
        kind(dict(reversed(keywords.items())), 3).build(toy).load_state_dict(state)
