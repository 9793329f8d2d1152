import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import torchtopic as tt

from .. import toy as toy_data

DOCUMENTS = [["b", "a", "b"], ["a", "c"], [], ["a", "b", "d", "d", "d", "d"]]
COUNTS = np.array([[1, 2, 0, 0], [1, 0, 1, 0], [0, 0, 0, 0], [1, 1, 0, 4]])


def by_every_route(**filters):
    texts = [" ".join(words) for words in DOCUMENTS]
    dense = torch.tensor(COUNTS)
    matrices = COUNTS, COUNTS.astype("f2"), sparse.csc_array(COUNTS), dense, dense.to_sparse()
    return [
        tt.Corpus.from_documents(DOCUMENTS, **filters),
        tt.Corpus.from_documents((tuple(words) for words in DOCUMENTS), **filters),
        tt.Corpus.from_texts(np.array(texts), stopwords=None, **filters),
        tt.Corpus.from_dataframe({"text": texts}, stopwords=None, **filters),
        *(tt.Corpus.from_counts(matrix, list("abcd"), **filters) for matrix in matrices),
    ]


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ({}, "abcd"),
        ({"min_df": 2}, "ab"),
        ({"min_df": 0.6}, "ab"),
        ({"max_df": 2}, "bcd"),
        ({"max_df": 0.9}, "bcd"),
        ({"max_words": 2}, "ad"),
        ({"min_df": 2, "max_words": 1}, "a"),
        ({"min_df": 9}, ""),
    ],
)
def test_routes_and_filters_agree(filters, kept):
    expected = COUNTS[:, ["abcd".index(word) for word in kept]]
    for corpus in by_every_route(**filters):
        assert corpus.vocabulary == list(kept)
        assert np.array_equal(corpus.counts.toarray(), expected)
        assert np.array_equal(corpus.doc_lengths, expected.sum(1))
        assert np.array_equal(corpus.empty, expected.sum(1) == 0)
        assert (len(corpus.metadata), corpus.tokens.offsets.dtype) == (4, np.int64)


def test_the_repr_says_what_each_filter_removed():
    corpus = tt.Corpus.from_texts(
        ["The ox and the apple", "apple pear", ""], min_length=3, min_df=2
    )
    assert repr(corpus).splitlines() == [
        "Corpus: 3 documents (1 empty), 1 words, 2 tokens",
        "  stopwords removed 2 words, 3 tokens",
        "  min_length=3 removed 1 words, 1 tokens",
        "  min_df=2 removed 1 words, 1 tokens",
    ]


def test_missing_texts_are_flagged_and_never_words():
    corpus = tt.Corpus.from_texts([np.nan, None, "apple pear", pd.NA])
    assert corpus.empty.tolist() == [True, True, False, True]
    assert (corpus.vocabulary, corpus.texts) == (["apple", "pear"], ["", "", "apple pear", ""])


def test_counts_know_that_they_have_no_order():
    corpus = tt.Corpus.from_counts([[2.0, 0, 1.0]], ["z", "unused", "a"])
    assert (corpus.has_order, corpus.texts, corpus.vocabulary) == (
        False,
        None,
        ["z", "unused", "a"],
    )
    assert tt.Corpus.from_documents(DOCUMENTS).has_order


@pytest.mark.parametrize(
    ("matrix", "vocabulary", "message"),
    [
        ([[0.3, 0.7], [0.5, 0]], ["a", "b"], r"0.3 at row 0, column 0\. Raw counts.*not TF-IDF"),
        ([[-1, 2]], ["a", "b"], "-1 at row 0, column 0"),
        ([[1, 2], [0, np.nan]], ["a", "b"], "nan at row 1, column 1"),
        (np.full((30, 1), np.inf), ["a"], r"8, 9, \.\.\. \(30 in all\)"),
        ([[1, 2]], ["a"], "2 columns but the vocabulary has 1"),
        ([[1, 2]], ["a", "a"], "repeats 'a'"),
        (pd.DataFrame({"b": [1], "a": [2]}), ["a", "b"], "different orders"),
        ([[1, 2]], "ab", "sequence of words"),
        ([[1, 2]], {"b": 1, "a": 0}, "sequence of words"),
        ([1, 2], ["a", "b"], "matrix of numbers"),
        (torch.ones(2), ["a", "b"], "matrix of numbers"),
        ([[1], [1, 2]], ["a", "b"], "different lengths"),
        ([[1e15]], ["a"], "16,777,216 tokens at most"),
    ],
)
def test_wrong_counts(matrix, vocabulary, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tt.Corpus.from_counts(matrix, vocabulary)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tt.Corpus.from_texts("apple pear"), "sequence of documents"),
        (lambda: tt.Corpus.from_texts(["a", 3, b"b"]), "rows 1, 2 "),
        (lambda: tt.Corpus.from_documents(["apple pear"]), "from_texts"),
        (lambda: tt.Corpus.from_documents([["a"], [["b"]], [None]]), "rows 1, 2 "),
        (lambda: tt.Corpus.from_texts(["a"] * 60, {"x": range(59)}), "59 rows .* 60 documents"),
        (lambda: tt.Corpus.from_texts(["a"], {"x": "y"}), r"metadata\['x'\]"),
        (lambda: tt.Corpus.from_texts(["a"], [1]), "DataFrame"),
        (lambda: tt.Corpus.from_dataframe(toy_data.table(), "body"), "'body'.*'text', 'g', 'x'"),
        (lambda: tt.Corpus.from_dataframe(toy_data.table(), "x"), "column 'x'"),
        (lambda: tt.Corpus.from_dataframe(toy_data.table()[["text", "text"]]), "several columns"),
        (lambda: tt.Corpus(["apple"]), "from_texts"),
    ],
)
def test_wrong_documents(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_metadata_goes_by_position_and_is_a_copy():
    table = pd.DataFrame({"x": [1, 2]}, index=[1, 0])
    for metadata in (table, {"x": table["x"], "y": pd.Series([3, 4])}):
        corpus = tt.Corpus.from_texts(pd.Series(["apple", "pear"], index=[7, 5]), metadata)
        assert corpus.metadata["x"].to_dict() == {0: 1, 1: 2}
        corpus.metadata.loc[0, "x"] = 9
    assert table["x"].tolist() == [1, 2]
    with pytest.raises(ValueError, match="1 rows"):
        corpus.metadata = table[:1]


@pytest.mark.parametrize(
    "rows", [slice(5, 1, -2), [5, 3], [-55, 3], torch.tensor([5, 3]), pd.Series([5, 3], [9, 8])]
)
def test_subsets_keep_rows_together(rows):
    whole = tt.Corpus.from_dataframe(toy_data.table())
    part = whole[rows]
    assert part.metadata["x"].tolist() == [5, 3]
    assert part.texts == [whole.texts[5], whole.texts[3]]
    assert (part.counts != whole.counts[[5, 3]]).nnz == 0


def test_changing_what_a_corpus_returns_leaves_it_alone(toy):
    toy.vocabulary.reverse()
    toy.counts.data[:] = 0
    assert (toy.vocabulary[0], toy.counts.sum()) == ("apple", 720)


def test_masks_and_wrong_rows(toy):
    assert set(toy[toy.metadata["g"] == "b"].metadata["x"] % 3) == {1}
    assert len(toy[[]]) == 0
    for rows, error in [
        ([60], IndexError),
        ([True], ValueError),
        ("g", TypeError),
        ([0.5], TypeError),
    ]:
        with pytest.raises(error):
            toy[rows]


def test_batches_pair_their_rows(toy):
    vectors = np.arange(120.0).reshape(60, 2)
    loader = toy.loader(59, toy.metadata[["x"]], vectors, shuffle=True)
    assert isinstance(loader, torch.utils.data.DataLoader)
    batches = list(loader)
    assert [len(batch) for batch in batches] == [59, 1]
    assert sorted(torch.cat([batch.rows for batch in batches]).tolist()) == list(range(60))
    for batch in batches:
        assert np.array_equal(batch.counts, toy.counts[batch.rows.numpy()].toarray())
        assert np.array_equal(batch.covariates[:, 0], batch.rows)
        assert np.array_equal(batch.embeddings, vectors[batch.rows.numpy()])
    with pytest.raises(ValueError, match="embeddings has 59 rows but the corpus has 60"):
        toy.loader(8, embeddings=vectors[:59])
    vectors[[2, 7]] = np.nan
    with pytest.raises(ValueError, match="prevalence .* rows 2, 7"):
        toy.loader(8, prevalence=vectors)


def test_a_saved_corpus_opens_whole_and_memory_mapped(tmp_path):
    table = toy_data.table().assign(
        day=pd.date_range("2020-01-01", periods=60),
        level=pd.Categorical(list("yx") * 30, ["y", "x"]),
    )
    texts = ["the café 天气 \ud83d", None, *table.pop("text")[2:]]
    corpus = tt.Corpus.from_texts(texts, table, stem="english", ngrams=2, min_df=2)
    corpus.save(tmp_path)
    loaded = tt.Corpus.load(tmp_path)
    assert (repr(loaded), loaded.texts) == (repr(corpus), corpus.texts)
    assert (loaded.vocabulary, loaded.text_settings) == (corpus.vocabulary, corpus.text_settings)
    pd.testing.assert_frame_equal(loaded.metadata, corpus.metadata)
    for name in ("words", "offsets", "positions", "spans"):
        assert np.array_equal(getattr(loaded.tokens, name), getattr(corpus.tokens, name))
    assert isinstance(loaded.tokens.words.base, np.memmap)
    assert torch.equal(*(tt.LDA(3).fit(c, iters=5).doc_topic for c in (loaded, corpus)))


@pytest.mark.parametrize("rows", [0, 2])
def test_a_bare_corpus_replaces_a_full_one(tmp_path, rows):
    tt.Corpus.from_dataframe(toy_data.table()).save(tmp_path)
    tt.Corpus.from_counts(np.ones((rows, 1)), ["a"]).save(tmp_path)
    loaded = tt.Corpus.load(tmp_path)
    assert (len(loaded), loaded.texts, loaded.has_order) == (rows, None, False)
    assert not (tmp_path / "texts.parquet").exists()


def test_metadata_that_cannot_be_saved_is_named(tmp_path):
    with pytest.raises(ValueError, match="column mixed"):
        tt.Corpus.from_texts(["a", "b"], {"mixed": [1, "x"]}).save(tmp_path / "corpus")
    assert list(tmp_path.iterdir()) == []
