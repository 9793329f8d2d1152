"""A corpus prepared from files is the one that their rows give in memory."""

import gzip
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest

import torchtopic as tt
from torchtopic.data import preparing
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
        monkeypatch.setattr("torch.get_num_threads", lambda: 2)
        # Workers read the smaller files whole, and share the largest.
        largest = max(path.stat().st_size for path in files)
        monkeypatch.setattr("torchtopic.data.preparing.SHARED_FROM", largest)
    monkeypatch.setattr("torchtopic.data.pieces.PIECE", 5000)
    found = tt.Corpus.prepare(files, tmp_path / "out", **options)
    for name in ("vocabulary", "words", "offsets", "positions", "spans"):
        np.testing.assert_array_equal(getattr(found.tokens, name), getattr(wanted.tokens, name))
    assert (found.texts, found.removals) == (wanted.texts, wanted.removals)
    assert found.text_settings == wanted.text_settings
    assert found.metadata["year"].tolist() == table["year"].tolist()
    assert (found.counts != counts).nnz == 0


@pytest.fixture
def tiny(monkeypatch):
    """From its call on, every row is a piece and every line a block."""

    def shrink():
        monkeypatch.setattr("torchtopic.data.pieces.PIECE", 1)
        monkeypatch.setattr("torchtopic.data.decoding.BLOCK", 16)

    return shrink


# The last row alone settles each column's type.
LATE = pd.DataFrame(
    {
        "code": ["1", "2", "3", "A1"],
        "text": ["fig ox", 'the "bus",\r\nrain\rfog', "", "café fig 😀"],
        "n": pd.array([1, 2, 3, None], "Int64"),
        "x": [1, 2, 3, 4.5],
        "day": ["01/02/2024", "02/02/2024", "03/02/2024", "13/02/2024"],
        "on": [True, False, True, True],
        "level": pd.Categorical(list("aaab"), ["b", "c", "a"]),
    }
)
LINES = LATE.to_csv(index=False, lineterminator="\r\n")
ONE_FILE = {
    "a.csv": LINES.encode(),
    "marked.csv.gz": gzip.compress(LINES.encode("utf-8-sig")),
    "a.tsv": LATE.to_csv(index=False, sep="\t").encode("utf-16"),
    "a.jsonl": LATE.to_json(orient="records", lines=True).replace(',"x":1.0', "").encode(),
    "a.parquet": LATE.to_parquet(row_group_size=3),
    "index.parquet": LATE.set_index(["text", "code"]).to_parquet(),
    "alone.parquet": LATE[["text"]].to_parquet(),
}


@pytest.mark.parametrize("name", ONE_FILE)
def test_one_file_in_pieces_equals_it_whole(tmp_path, tiny, name):
    (path := tmp_path / name).write_bytes(ONE_FILE[name])
    wanted = tt.Corpus.from_file(path, min_length=3)
    tiny()
    found = tt.Corpus.prepare(path, tmp_path / "out", min_length=3)
    assert found.texts == wanted.texts == LATE["text"].tolist()
    assert (found.vocabulary, found.removals) == (wanted.vocabulary, wanted.removals)
    for part in ("words", "offsets", "positions", "spans"):
        np.testing.assert_array_equal(getattr(found.tokens, part), getattr(wanted.tokens, part))
    pd.testing.assert_frame_equal(found.metadata, wanted.metadata, check_column_type=False)
    if name != "alone.parquet":
        assert found.metadata["code"].tolist() == ["1", "2", "3", "A1"]
        assert found.metadata["day"][0] == ("01/02/2024" if "parquet" in name else "2024-02-01")


def test_several_files_are_typed_as_one(tmp_path):
    header, parts = "text,code,zip,day\n", ["a,1,10,01/02/2024\n", "b,A1,01,13/02/2024\n"]
    for name, rows in zip("abc", [*parts, "".join(parts)], strict=True):
        (tmp_path / f"{name}.csv").write_text(header + rows)
    found = tt.Corpus.prepare([tmp_path / "a.csv", tmp_path / "b.csv"], tmp_path / "out").metadata
    pd.testing.assert_frame_equal(found, tt.Corpus.from_file(tmp_path / "c.csv").metadata)
    assert found.to_numpy().tolist() == [["1", "10", "2024-02-01"], ["A1", "01", "2024-02-13"]]


def test_a_column_that_is_text_in_one_kind_of_file_is_text_in_all(tmp_path):
    (tmp_path / "a.csv").write_text("text,code,n\na,1.50,1\n")
    (tmp_path / "b.jsonl").write_text('{"n": 2, "text": "b", "code": "A1"}')
    pd.DataFrame({"text": ["c"], "code": [7], "n": [3]}).to_parquet(tmp_path / "c.parquet")
    paths = [tmp_path / name for name in ("a.csv", "b.jsonl", "c.parquet", "a.csv")]
    found = tt.Corpus.prepare(paths, tmp_path / "out").metadata.to_dict("list")
    assert found == {"code": ["1.50", "A1", "7", "1.50"], "n": [1, 2, 3, 1]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b'id,text\n1,"a\nb"\n\n2,c\n3,d\n4,e,f\n', "Line 7 of .* 3 cells"),
        ("a.csv", b"id,text\r\n" + b"1,a\r\n" * 60 + b'2,"b\r\n', "line 62 of .* stray quote"),
        ("a.csv", b"id,text\r" + b"1,a\r" * 60 + b"id,text\r", "Line 62 of .* repeats"),
        ("a.jsonl", b'{"text": "a"}\n\n' * 3 + b"{\n", "Line 7 of"),
        ("a.jsonl", b'{"text": "a"}\n' * 3 + b'{"text": 1}', "rows 3 do not"),
        ("a.csv.gz", gzip.compress(b"text\n" + b"a\n" * 99)[:-9], "gzip"),
    ],
    ids=range(6),
)
def test_an_error_in_a_later_piece_has_its_place_in_the_file(
    tmp_path, tiny, name, content, message
):
    (path := tmp_path / name).write_bytes(content)
    tiny()
    with pytest.raises((ValueError, TypeError), match=message):
        tt.Corpus.prepare(path, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [path]


def test_a_code_page_is_found_after_blocks_of_ascii(tmp_path, monkeypatch):
    monkeypatch.setattr("torchtopic.data.decoding.BLOCK", 64)
    texts = ["fig"] * 99 + ["Le café était très “cher”"]
    (path := tmp_path / "a.csv").write_text("\n".join(["text", *texts]), "cp1252")
    with pytest.warns(UserWarning, match="is read as"):
        assert tt.Corpus.prepare(path, tmp_path / "out").texts == texts


def test_reading_waits_for_the_workers():
    jobs = iter([int] * 100)
    next(results := preparing._results(jobs, 2))
    results.close()
    assert len(list(jobs)) == 96


def test_it_has_the_options_of_from_file_and_from_texts():
    def options(call):
        given = inspect.signature(call).parameters.values()
        return {own.name: own.default for own in given if own.kind is own.KEYWORD_ONLY}

    wanted = options(tt.Corpus.from_file) | options(tt.Corpus.from_texts)
    assert options(tt.Corpus.prepare) == wanted


def test_too_many_words_are_refused(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr("torchtopic.data.filters.MAX_WORDS", 2)
    texts, refusal = ["fig bus", "fig fog", "fig"], "at most 2 words.* 3. Raise min_df.*max_words"
    with pytest.raises(ValueError, match=refusal):
        tt.Corpus.from_texts(texts)
    with pytest.raises(ValueError, match=refusal):
        tt.Corpus.from_counts(np.eye(3), list("abc"))
    tiny()
    (path := tmp_path / "a.csv").write_text("\n".join(["text", *texts]))
    for cut in ({"min_df": 2}, {"max_words": 2}, {"max_df": 0.5}):
        assert len(tt.Corpus.prepare(path, tmp_path / "out", **cut).vocabulary) <= 2
    path.write_text("\n".join(["text", *texts * 3, "a,row,never,reached"]))
    with pytest.raises(ValueError, match=refusal):
        tt.Corpus.prepare(path, tmp_path / "out")


def test_a_quote_left_open_stops_at_the_largest_cell(tmp_path, monkeypatch):
    monkeypatch.setattr("torchtopic.data.sheets.MAX_CELL", 1000)
    (path := tmp_path / "a.csv").write_text('text\n"open\n' + "fig\n" * 999)
    with pytest.raises(ValueError, match="line 2 .*limit.*quoted=False"):
        tt.Corpus.prepare(path, tmp_path / "out")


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
