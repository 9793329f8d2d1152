"""Held-out splits and the scores on them."""

from math import log

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import torchtopic as tt
from torchtopic.analysis.heldout import (
    completion,
    eval_heldout,
    make_heldout,
    perplexity,
    training_likelihood,
    withheld,
)
from torchtopic.analysis.splits import halves

from .. import toy as toy_data

TOY = toy_data.corpus()
TRAIN, TEST = TOY[:54], TOY[54:]


@pytest.fixture(scope="module")
def lda():
    return tt.LDA(3).fit(TRAIN, iters=50)


def test_a_split_keeps_rows_and_order_and_no_text(tmp_path):
    table = toy_data.table()
    table.loc[:1, "text"] = ["the", "apple"]
    corpus = tt.Corpus.from_dataframe(table)
    held = make_heldout(corpus, prop_docs=0.5, prop_words=0.25, seed=1)
    kept, whole = held.documents, corpus.tokens
    assert (kept.texts, kept.vocabulary) == (None, corpus.vocabulary)
    assert kept.metadata.equals(corpus.metadata)
    assert held.withheld.lengths.tolist() == [3] * 29
    lost = (corpus.counts - kept.counts).toarray()
    assert np.array_equal(np.flatnonzero(lost.any(1)), held.rows)
    assert np.array_equal(lost[held.rows], held.withheld.counts.toarray())
    places = np.repeat(whole.offsets[:-1], kept.doc_lengths) + kept.tokens.positions
    assert np.array_equal(whole.words[places], kept.tokens.words)
    assert (np.diff(places) > 0).all()
    assert np.array_equal(make_heldout(corpus, 0.5, 0.25, 1).withheld.words, held.withheld.words)
    assert not np.array_equal(make_heldout(corpus, seed=2).rows, held.rows)
    kept.save(tmp_path)
    assert tt.Corpus.load(tmp_path).text_settings == corpus.text_settings


def test_withheld_tokens_by_hand():
    # The last two documents have words of their own, which are lost when they are withheld.
    held = make_heldout([["a"] * 4, ["b"] * 2, ["c", "d"], ["e", "f"]], prop_docs=1)
    model = tt.LDA(1, beta=1).fit(held.documents, iters=5)
    found = eval_heldout(model, held)
    logs = [2 * log(3 / 11), log(2 / 11), 0, 0]
    assert_allclose(found.per_doc_loglik, logs, rtol=1e-6)
    assert found.per_doc_tokens.tolist() == [2, 1, 0, 0]
    assert found.mean_per_doc_loglik == pytest.approx(sum(logs) / 2)
    assert perplexity(model, held) == found.perplexity == pytest.approx(np.exp(-sum(logs) / 3))
    assert next(iter(found)) == {"row": 0, "tokens": 2, "loglik": pytest.approx(logs[0])}
    assert "from 3 tokens in 2 documents" in repr(found)


def test_a_batch_with_covariates_is_the_dense_formula(tmp_path):
    held, x = make_heldout(TOY), np.arange(60.0)[:, None]
    model = tt.STM(2, seed=[1, 2]).fit(held.documents, prevalence=x, content="g", iters=4)
    topics = model.content_topic_word[:, torch.arange(60) % 3]
    logs = torch.einsum("sdk,sdkv->sdv", model.doc_topic, topics).log().numpy()
    expected = (logs[:, held.rows] * held.withheld.counts.toarray()).sum(2)
    model.save(tmp_path)
    for own in (model, tt.load(tmp_path)):
        assert_allclose(withheld(own, held)[0], expected, rtol=1e-5)
        found = training_likelihood(own, held.documents)[0]
        assert_allclose(found, (logs * held.documents.counts.toarray()).sum(2), rtol=1e-5)
    both, second = eval_heldout(model, held), eval_heldout(model.replica(1), held)
    assert both.mean_per_doc_loglik[1] == pytest.approx(second.mean_per_doc_loglik)
    assert both.to_frame()["seed"].tolist() == [1] * 30 + [2] * 30


def test_a_model_that_saw_the_withheld_tokens_is_refused(tmp_path):
    held = make_heldout(TOY)
    tt.LDA(3).fit(TOY, iters=5).save(tmp_path)
    seen = [make_heldout(TOY, seed=1).documents, TOY[::-1], TRAIN]
    for model in [tt.load(tmp_path), *(tt.LDA(3).fit(corpus, iters=5) for corpus in seen)]:
        with pytest.raises(ValueError, match="fitted on the withheld tokens"):
            eval_heldout(model, held)


def test_a_model_of_other_documents_infers_from_the_kept_tokens(lda):
    held = make_heldout(toy_data.documents()[54:], prop_docs=1)
    logs = (lda.transform(held.documents) @ lda.topic_word).log().numpy()
    kept = held.documents.tokens.onto(lda.vocabulary).frequencies > 0
    lost = held.withheld.onto(lda.vocabulary).counts.toarray() * kept
    assert_allclose(eval_heldout(lda, held).per_doc_loglik, (logs * lost).sum(1), rtol=1e-5)


@pytest.mark.parametrize("size", [1, 3, 7])
def test_uniform_topics_score_the_size_of_the_vocabulary(size):
    assert perplexity(tt.LDA(size).build(TOY), TOY) == pytest.approx(18, 1e-5)


def test_completion_by_hand(lda):
    seen, scored = halves(TEST.tokens)
    assert (seen.counts + scored.counts != TEST.counts).nnz == 0
    logs = (lda.transform(seen.counts) @ lda.topic_word).log().numpy()
    expected = (logs * scored.counts.toarray()).sum(1)
    found, tokens = completion(lda, TEST)
    assert tokens.tolist() == [6] * 6
    assert_allclose(found, [expected], rtol=1e-5)
    assert perplexity(lda, TEST) == pytest.approx(np.exp(-expected.sum() / 36), 1e-5)


def test_a_documents_score_depends_on_its_bag_of_words_alone(lda):
    documents, expected = toy_data.documents()[54:], perplexity(lda, TEST)
    for same in (
        documents * 10,
        [[], ["apple"], *documents[::-1]],
        [[*words[::-1], "mango"] for words in documents],
        tt.Corpus.from_counts(TEST.counts[:, ::-1], TEST.vocabulary[::-1]),
        TEST.counts,
    ):
        assert perplexity(lda, same) == pytest.approx(expected, 1e-6)


def test_halves_of_sorted_tokens_are_random():
    counts = np.random.default_rng(0).multinomial(20, [1 / 20] * 20, 2000)
    seen, scored = halves(tt.Corpus.from_counts(counts, list("abcdefghijklmnopqrst")).tokens)
    parted = (seen.counts.toarray() == 1)[counts == 2]
    assert parted.mean() == pytest.approx(10 / 19, abs=0.02)  # every other token would give 1
    assert_allclose(scored.frequencies / counts.sum(0), 0.5, atol=0.04)


def test_more_topics_do_not_win_on_noise():
    counts = np.random.default_rng(0).multinomial(30, [1 / 40] * 40, 200)
    corpus = tt.Corpus.from_counts(counts, [f"w{i}" for i in range(40)])
    few, many = (tt.LDA(size, alpha=0.1).fit(corpus[:150], iters=30) for size in (1, 20))
    assert perplexity(few, corpus[150:]) < perplexity(many, corpus[150:])
    assert training_likelihood(few)[0].sum() < training_likelihood(many)[0].sum()


def test_completion_takes_covariates():
    model = tt.STM(3).fit(TRAIN, prevalence="~ x", content="g", iters=5)
    documents, backwards = toy_data.documents()[54:], TEST.metadata[::-1].assign(x=20)
    assert perplexity(model, documents, data=TEST.metadata) == perplexity(model, TEST)
    assert perplexity(model, TEST, data=backwards) > perplexity(model, TEST)
    with pytest.raises(ValueError, match="'x'"):
        perplexity(model, documents)
    model = tt.STM(3).fit(TRAIN, prevalence=TRAIN.metadata[["x"]], iters=5)
    with pytest.warns(UserWarning, match="training mean"):
        found = perplexity(model, documents)
    assert found == perplexity(model, documents, prevalence=np.full((6, 1), 26.5))


def test_training_documents_are_no_held_out_set(lda):
    with pytest.warns(UserWarning, match="fitted on these documents"):
        perplexity(lda, TRAIN[:10])


def test_wrong_arguments_are_named(lda, monkeypatch):
    for options in ({"prop_docs": 0}, {"prop_docs": 2}, {"prop_words": 1}, {"seed": -1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            make_heldout(TOY, **options)
    with pytest.raises(ValueError, match="two tokens"):
        make_heldout([["apple"], []])
    for documents in ([["apple"], []], [[]], TOY[:0]):
        with pytest.raises(ValueError, match="No token is left"):
            perplexity(lda, documents)
    with pytest.raises(TypeError, match="make_heldout"):
        eval_heldout(lda, TEST)
    monkeypatch.setattr(tt.LDA, "GENERATIVE", False)
    for score in (perplexity, completion, eval_heldout, training_likelihood):
        with pytest.raises(ValueError, match="LDA predicts no unseen words"):
            score(lda, TEST)
