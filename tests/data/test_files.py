import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import torchtopic as tt

TEXTS = ['café, "au" lait;\nnoir', "", "NA", "null\tapple", "007"]
TABLE = pd.DataFrame({"x": [1, 2, 3, 4, 5], "text": TEXTS, "zip": ["01", "02", "NA", "04", "05"]})
CSV = TABLE.to_csv(index=False)
WRITERS = {
    "plain.csv": CSV.encode(),
    "UPPER.CSV": CSV.replace("x,text,zip", " x, Text ,zip").encode(),
    "mark.csv": CSV.encode("utf-8-sig"),
    "crlf.csv": TABLE.to_csv(index=False, lineterminator="\r\n").encode(),
    "semicolons.csv": TABLE.to_csv(index=False, sep=";").encode(),
    "blank.csv": f"\n,,\n{CSV}\n\n".encode(),
    "trailing.csv": TABLE.assign(**{"": ""}).to_csv(index=False).encode(),
    "tabs.tsv": TABLE.to_csv(index=False, sep="\t").encode(),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "lines.jsonl": (TABLE.to_json(orient="records", lines=True) + "\n").encode(),
    "table.parquet": TABLE.to_parquet(),
}


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tt.Corpus.from_file(tmp_path / name, **options)


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_corpus(tmp_path, name):
    corpus = read(tmp_path, name, WRITERS[name])
    assert corpus.texts == TEXTS
    assert corpus.metadata.to_dict("list") == TABLE[["x", "zip"]].to_dict("list")


def test_a_title_is_skipped_and_named_but_rows_never_are(tmp_path):
    with pytest.warns(UserWarning, match="title.*Answers, wave 2"):
        assert read(tmp_path, "a.csv", f"Answers, wave 2\n\n{CSV}").texts == TEXTS
    with pytest.raises(ValueError, match="no column 'text'"):
        read(tmp_path, "a.csv", "id,kind,body\n1,image,apple\n2,text,bus\n3,image,rain\n")
    corpus = read(tmp_path, "a.csv", '"Q1\nlong",n,text\n1,2,apple\n,\n')
    assert (list(corpus.metadata), corpus.texts) == (["Q1\nlong", "n"], ["apple", ""])


def test_long_ids_stay_exact_beside_gaps(tmp_path):
    big = 1234567890123456789
    pq.write_table(pa.table({"id": [big, None], "text": ["a", "b"]}), tmp_path / "a.parquet")
    lines = f'{{"id": {big}, "text": "half \\ud83d"}}\n{{"text": "b"}}\n'
    for corpus in (read(tmp_path, "a.jsonl", lines), tt.Corpus.from_file(tmp_path / "a.parquet")):
        assert int(corpus.metadata["id"][0]) == big


def test_a_named_index_is_metadata(tmp_path):
    content = TABLE.set_index("x", append=True).to_parquet()
    assert read(tmp_path, "a.parquet", content).metadata["x"].tolist() == [1, 2, 3, 4, 5]


def test_blank_lines_in_a_single_column_are_documents(tmp_path):
    assert read(tmp_path, "a.csv", "text\napple\n\npear\n").texts == ["apple", "", "pear"]


def test_numbers_with_gaps_and_long_cells(tmp_path):
    long = "word " * 100_000
    corpus = read(tmp_path, "a.csv", f"text,n,id\n{long},1.5,{10**20}\nb,NA,1\n,,\n")
    assert corpus.texts == [long, "b", ""]
    assert corpus.metadata["n"].isna().tolist() == [False, True, True]
    assert (corpus.metadata["n"][0], corpus.metadata["id"][0]) == (1.5, str(10**20))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(tmp_path, encoding):
    with pytest.raises(ValueError, match="encoding="):
        read(tmp_path, "a.csv", CSV.encode(encoding))
    assert read(tmp_path, "a.csv", CSV.encode(encoding), encoding=encoding).texts == TEXTS


def test_a_stray_quote_never_swallows_rows(tmp_path):
    content = 'id\ttext\n1\t"open\n2\tapple\n3\the said "no" twice\n'
    with pytest.raises(ValueError, match="line 2 .*quoted=False"):
        read(tmp_path, "a.tsv", content)
    assert len(read(tmp_path, "a.tsv", content, quoted=False)) == 3
    with pytest.warns(UserWarning, match="lines 2 .*quoted=False"):
        read(tmp_path, "a.tsv", 'id\ttext\n1\t"open\n2\tsize 5"\n')


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,text\n1,apple, pear\n", "Line 2 .* 3 cells, but the header has 2"),
        ("a.csv", "id,text\n1,apple\npear\n", "Line 3 .* 1 cells"),
        ("a.csv", "id,body\n1,apple\n", "no column 'text'.*id,body"),
        ("a.csv", "text,text\na,b\n", "several columns"),
        ("a.csv", "", "empty"),
        ("a.jsonl", "\n", "empty"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-9], "gzip"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "Line 2 .*JSON object"),
        ("a.jsonl", '["a"]\n', "Line 1 .*JSON object"),
        ("a.parquet", TABLE.to_parquet()[:-20], "Parquet"),
        ("a.docx", "", "Give a .csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_broken_files_are_named(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, name, content)


def test_a_folder_gives_a_row_for_each_text_file(tmp_path):
    (tmp_path / "inner").mkdir()
    files = {"b.TXT": "pear", "a.txt": "", "inner/c.md": "plum", ".hidden.txt": "x", "d.pdf": "x"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.warns(UserWarning, match="not 'd.pdf'"):
        corpus = tt.Corpus.from_file(tmp_path)
    assert corpus.metadata["file"].tolist() == ["a.txt", "b.TXT", "inner/c.md"]
    assert corpus.texts == ["", "pear", "plum"]
    with pytest.raises(FileNotFoundError, match="nowhere"):
        tt.Corpus.from_file(tmp_path / "nowhere.csv")
