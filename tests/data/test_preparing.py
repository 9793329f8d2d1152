"""A corpus prepared from many files is the one that their rows give in memory."""

import pickle

import numpy as np
import pandas as pd
import pytest

import torchtopic as tt
from torchtopic.data.tokens import Tokens, runs
from torchtopic.inference.ranks import Team


@pytest.fixture(scope="module")
def table():
    table = tt.datasets.load_sotu()[::90][["text", "year"]].reset_index(drop=True)
    table.loc[100:104, "text"] = ""
    return table


@pytest.fixture
def files(table, tmp_path):
    table[:100].to_csv(tmp_path / "a.csv", index=False)
    table[100:105].to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    table[105:].to_parquet(tmp_path / "c.parquet")
    return [tmp_path / name for name in ("a.csv", "b.jsonl", "c.parquet")]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_df": 3, "max_df": 0.1, "max_words": 300, "min_length": 4},
        {"stem": "english", "ngrams": 2, "min_df": 2},
        {"tokenizer": lambda text: text.split(), "stopwords": None},
    ],
)
def test_it_equals_the_corpus_in_memory(table, files, tmp_path, monkeypatch, options):
    wanted = tt.Corpus.from_dataframe(table, **options)
    counts = wanted.counts
    monkeypatch.setattr("torchtopic.data.tokens.AT_ONCE", 50)
    if "tokenizer" in options:
        monkeypatch.setattr("torchtopic.data.preparing.IN_PARALLEL_FROM", 0)
    found = tt.Corpus.prepare(files, tmp_path / "out", **options)
    for name in ("vocabulary", "words", "offsets", "positions", "spans"):
        np.testing.assert_array_equal(getattr(found.tokens, name), getattr(wanted.tokens, name))
    assert (found.texts, found.removals) == (wanted.texts, wanted.removals)
    assert found.text_settings == wanted.text_settings
    assert found.metadata["year"].tolist() == table["year"].tolist()
    assert (found.counts != counts).nnz == 0


def test_many_texts_stay_on_disk(table, files, tmp_path, monkeypatch):
    monkeypatch.setattr("torchtopic.data.stored_texts.MOST_HELD", 0)
    monkeypatch.setattr("torchtopic.data.stored_texts.GROUP", 7)
    corpus, texts = tt.Corpus.prepare(files, tmp_path / "out"), table["text"].tolist()
    assert not isinstance(corpus.texts, list)
    assert list(pickle.loads(pickle.dumps(corpus)).texts) == texts
    assert (corpus[[200, 3, -1]].texts, corpus.texts[5:20]) == (
        [texts[i] for i in (200, 3, -1)],
        texts[5:20],
    )
    found = tt.LDA(3).fit(corpus, iters=5).top_documents()
    assert found["text"].tolist() == [texts[row] for row in found["row"]]
    corpus.save(tmp_path / "out")
    assert list(tt.Corpus.load(tmp_path / "out").texts) == texts


def test_a_bad_file_is_named_and_nothing_is_left(files, tmp_path):
    pd.DataFrame({"text": ["fig"], "day": [1]}).to_csv(odd := tmp_path / "d.csv", index=False)
    with pytest.raises(ValueError, match="d.csv and the first file differ in .*'day', 'year'"):
        tt.Corpus.prepare([*files, odd], tmp_path / "out")
    with pytest.raises(FileNotFoundError, match="e.csv"):
        tt.Corpus.prepare([*files, tmp_path / "e.csv"], tmp_path / "out")
    assert sorted(tmp_path.iterdir()) == [*files, odd]


def test_offsets_past_32_bits():
    """The words are one number seen many times, so they take no memory."""
    offsets = np.arange(301) * 2**24
    tokens = Tokens(["a"], np.broadcast_to(np.int32(0), offsets[-1]), offsets)
    assert [own.start for own in runs(offsets, 2**31)] == [0, 128, 256]
    assert [Team(rank, 3).rows(offsets) for rank in range(3)] == [
        slice(a, a + 100) for a in (0, 100, 200)
    ]
    assert tokens.take(np.array([299])).lengths.tolist() == [2**24]
