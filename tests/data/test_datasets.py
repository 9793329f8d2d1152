import numpy as np
import pytest

import torchtopic as tt
from torchtopic.data import planted


def test_a_planted_corpus_follows_its_truth(monkeypatch):
    monkeypatch.setattr(planted, "BLOCK_TOKENS", 50_000)
    corpus = tt.datasets.make_corpus(6000, 4, 50, 40, alpha=0.5, effect=1)
    assert corpus.doc_lengths.mean() == pytest.approx(40, rel=0.01)
    expected = corpus.doc_lengths[:, None] * corpus.doc_topic @ corpus.topic_word
    observed = corpus.counts.toarray()
    for rows in corpus.doc_topic.argmax(1) == np.arange(4)[:, None]:
        assert (
            np.abs(observed[rows].sum(0) - expected[rows].sum(0)).sum()
            < 0.02 * expected[rows].sum()
        )

    treated = corpus.doc_topic[corpus.metadata["treatment"] == 1].mean(0)
    np.testing.assert_allclose(
        np.log(treated[:2] / treated[2]), corpus.effects.loc["treatment"][:2], atol=0.15
    )
    assert np.corrcoef(corpus.metadata["x"], corpus.doc_topic[:, 3])[0, 1] > 0.2


def test_the_seed_fixes_a_planted_corpus():
    first, again, other = (tt.datasets.make_corpus(20, seed=s).tokens.words for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_too_large_a_corpus_is_refused():
    with pytest.raises(ValueError, match="bytes.*num_docs"):
        tt.datasets.make_corpus(10**12)


def test_paragraphs_keep_their_speechs_metadata():
    speeches, paragraphs = tt.datasets.load_sotu(paragraphs=False), tt.datasets.load_sotu()
    assert len(paragraphs) > 20_000 > 200 < len(speeches)
    for row in paragraphs[::997].itertuples():
        assert row.text in speeches["text"][row.speech]
        assert row.year == speeches["year"][row.speech]
