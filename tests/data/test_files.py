import gzip
import io

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import torchtopic as tt

TEXTS = ['café, "au" lait;\nnoir', "", "NA", "null\tapple", "007"]
TABLE = pd.DataFrame({"x": [1, 2, 3, 4, 5], "text": TEXTS, "zip": ["01", "02", "NA", "04", "05"]})
CSV = TABLE.to_csv(index=False)


def workbook(sheets, **options):
    with pd.ExcelWriter(file := io.BytesIO(), engine="openpyxl") as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False, **options)
    return file.getvalue()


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
    "unicode.txt": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "big-endian.csv": CSV.encode("utf-16-be"),
    "gaps.csv": CSV.replace("\n3,", "\n,,\n\n3,").encode(),
    "book.xlsx": workbook({"notes": pd.DataFrame({"a": [1]}), "answers": TABLE}),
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
    assert (list(corpus.metadata), corpus.texts) == (["Q1\nlong", "n"], ["apple"])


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
    assert corpus.texts == [long, "b"]
    assert corpus.metadata["n"].isna().tolist() == [False, True]
    assert (corpus.metadata["n"][0], corpus.metadata["id"][0]) == (1.5, str(10**20))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Le café était très “cher”, 4 €"),
        ("cp1250", "Zażółć gęślą jaźń, proszę państwa"),
        ("cp1251", "Правительство повысило налоги"),
    ],
)
def test_a_windows_encoding_is_read_and_named(tmp_path, encoding, text):
    content = f"id;text\n1;{text}\n".encode(encoding)
    with pytest.warns(UserWarning, match="is read as .* encoding="):
        assert read(tmp_path, "a.csv", content).texts == [text]
    assert read(tmp_path, "a.csv", content, encoding=encoding).texts == [text]
    with pytest.raises(ValueError, match="not utf-8 text"):
        read(tmp_path, "a.csv", content, encoding="utf-8")


@pytest.mark.parametrize("odd", ["é", "😀", "a\x1b[0m", "~{ +AGE- \x0c\x07", "Ã©", "\x00"])
def test_utf_8_is_never_taken_for_something_else(tmp_path, odd):
    for plain in (0, 30_000):
        content = "id,text\n" + "1,some words\n" * plain + f"2,{odd}\n"
        assert read(tmp_path, "a.csv", content).texts[-1] == odd


def column(tmp_path, cells, others=None, **options):
    table = pd.DataFrame({"text": "a", "own": cells, **(others or {})})
    return (
        read(tmp_path, "a.csv", table.to_csv(sep=";", index=False), **options)
        .metadata["own"]
        .tolist()
    )


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (["1,5", "-2", "0,125"], [1.5, -2, 0.125]),
        (["1.234,5", "7"], [1234.5, 7]),
        (["1,234.5", "1,000,000"], [1234.5, 1e6]),
        (["1\u202f234,5", "\u22122,5e-1"], [1234.5, -0.25]),
        (["+1.5", "1'000"], [1.5, 1000]),
        (["31/12/2020", "1/2/2021"], ["2020-12-31", "2021-02-01"]),
        (["12/31/2020", "1/2/2021 3:04 PM"], ["2020-12-31", "2021-01-02 15:04:00"]),
        (["January 2024", "Mar 1999"], ["2024-01-01", "1999-03-01"]),
        (["01.02.2020", "3. 4. 2021"], ["2020-02-01", "2021-04-03"]),
        (
            ["2020/1/2", "3 Feb 2021", "March 4th, 2022", "05-Apr-2023"],
            ["2020-01-02", "2021-02-03", "2022-03-04", "2023-04-05"],
        ),
        *(
            (own, own)
            for own in (
                ["1.2.10", "1.2.11"],
                ["31/12/2020", "12/31/2020"],
                ["May", "June"],
                ["30/02/2020"],
            )
        ),
    ],
    ids=str,
)
def test_numbers_and_dates_in_any_spelling(tmp_path, cells, wanted):
    assert column(tmp_path, cells) == wanted


@pytest.mark.parametrize(
    ("cells", "option", "hint", "wanted"),
    [
        (["1.234", "5"], {"decimal": ","}, "0,5", [1234, 5]),
        (["1,234", "5"], {"decimal": ","}, "0,5", [1.234, 5]),
        (["1,234", "5"], {"decimal": "."}, "0.5", [1234, 5]),
        (["01/02/2020"], {"dayfirst": True}, "13/01/2020", ["2020-02-01"]),
        (["01/02/2020"], {"dayfirst": False}, "01/13/2020", ["2020-01-02"]),
    ],
)
def test_two_readings_are_settled_by_an_option_or_another_column(
    tmp_path, cells, option, hint, wanted
):
    with pytest.warns(UserWarning, match=f"'own' stays text.* {next(iter(option))}="):
        assert column(tmp_path, cells) == cells
    assert column(tmp_path, cells, **option) == column(tmp_path, cells, {"hint": hint}) == wanted


@pytest.mark.parametrize("cells", [["2", "1.1", "1.10"], ["2,25", "1,5", "1,50"]])
def test_one_number_in_two_spellings_may_be_two_codes(tmp_path, cells):
    twins = f"'{cells[1]}' and '{cells[2]}'"
    with pytest.warns(UserWarning, match=f"'own' stays text, since {twins} may be two codes"):
        assert column(tmp_path, cells) == cells


def test_a_formula_names_the_two_spellings():
    corpus = tt.Corpus.from_texts(["fig"] * 4, {"x": ["2", "1.5", "1.50", "2"]})
    with pytest.raises(ValueError, match=r"'1.5' and '1.50' differ.*C\(x\)"):
        corpus.loader(2, prevalence="~ x")


def test_a_guessed_century_is_named(tmp_path):
    with pytest.warns(UserWarning, match="two digits"):
        assert column(tmp_path, ["31/12/68", "1/2/03"]) == ["1968-12-31", "2003-02-01"]


def test_a_workbook_keeps_its_numbers_and_dates(tmp_path):
    table = pd.DataFrame(
        {"Survey Text": ["a", 7], "x": [1.234, 2], "day": pd.to_datetime(["2020-01-02", None])}
    )
    content = workbook({"a": table, "b": table[:1]}, startrow=2, startcol=1)
    corpus = read(tmp_path, "a.xlsx", content, text="survey_text", sheet="a", decimal=",")
    assert (corpus.texts, corpus.metadata["x"].tolist()) == (["a", "7"], [1.234, 2])
    assert corpus.metadata["day"].fillna("").tolist() == ["2020-01-02", ""]


def test_the_header_settles_the_separator(tmp_path):
    assert (
        read(tmp_path, "a.csv", "id;text;Price, EUR\n1;a, b, c;2,5\n").metadata["Price, EUR"][0]
        == 2.5
    )
    assert read(tmp_path, "a.csv", "text\na; b\nc; d\n").texts == ["a; b", "c; d"]
    assert read(tmp_path, "a.csv", "id:text\n1:a\n", separator=":").texts == ["a"]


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
        ("a.csv", "id,body\n1,apple\n", "no column 'text'.*id, body"),
        ("a.csv", "text,text\na,b\n", "several columns"),
        ("a.csv", "", "empty"),
        ("a.jsonl", "\n", "empty"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-9], "gzip"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "Line 2 .*JSON object"),
        ("a.jsonl", '["a"]\n', "Line 1 .*JSON object"),
        ("a.parquet", TABLE.to_parquet()[:-20], "Parquet"),
        ("a.xlsx", b"PK", "workbook"),
        ("a.xlsx", workbook({"a": TABLE, "b": TABLE}), "sheets 'a', 'b' .* sheet="),
        ("a.csv", "id,text\n1,a\nid,text\n", "Line 3 .* repeats the header"),
        ("a.txt", "It was a dark night.\nRain fell.\n", "one document, give the folder"),
        ("a.xlsx.gz", gzip.compress(workbook({"a": TABLE})), "Unpack it, and give 'a.xlsx'"),
        ("a.csv", workbook({"a": TABLE}), "rename it to end in .xlsx"),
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


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_labels_and_dates_are_read_in_one_spelling(tmp_path, name):
    table = pd.DataFrame({"text": "a", "g": ["é", " e\u0301 "], "day": ["31/01/2024", "1/2/2024"]})
    lines = table.to_json(orient="records", lines=True)
    (tmp_path / name).write_text(table.to_csv() if name == "a.csv" else lines, "utf-8")
    found = tt.Corpus.from_file(tmp_path / name).metadata
    assert found[["g", "day"]].to_numpy().tolist() == [["é", "2024-01-31"], ["é", "2024-02-01"]]


@pytest.mark.parametrize("twin", ["NORTH", "north.", "ｎｏｒｔｈ"])
def test_a_label_in_two_spellings_is_never_two_levels(tmp_path, twin):
    (tmp_path / "a.csv").write_text(f"text,g\nfig,north\nfig,{twin}\nbus,south", "utf-8")
    with pytest.raises(ValueError, match="Spell them alike"):
        tt.STM(2).fit(tt.Corpus.from_file(tmp_path / "a.csv"), prevalence="~ g")


def test_a_list_in_one_column_changes_no_number_in_another(tmp_path):
    content = 'text,choices,score\na,"1,2",1.125\nb,5,2.375\n'
    with pytest.warns(UserWarning, match="decimal="):
        assert read(tmp_path, "a.csv", content).metadata["score"].tolist() == ["1.125", "2.375"]
    found = read(tmp_path, "a.csv", content, decimal=".").metadata
    assert found.to_dict("list") == {"choices": ["1,2", "5"], "score": [1.125, 2.375]}
    with pytest.warns(UserWarning, match="'sum' stays text"):
        read(tmp_path, "a.tsv", "text\tsum\tday\na\t1.200\t31.01.2024\n")


def test_a_survey_tools_extra_rows_are_no_documents(tmp_path):
    ids = '"{""ImportId"":""Q1""}","{""ImportId"":""Q2""}"'
    corpus = read(tmp_path, "a.csv", f"age,text\nHow old?,Why?\n{ids}\n31,apple\n")
    assert (corpus.texts, corpus.metadata["age"].tolist()) == (["apple"], [31])
    with pytest.warns(UserWarning, match="title"):
        assert read(tmp_path, "a.csv", "Exported:,2024-01-01\nid,text\n1,fig\n").texts == ["fig"]
