import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import torchtopic as tt
from torchtopic import cli
from torchtopic.reporting import csv_files

from . import toy as toy_data
from .models.test_folders import contents
from .processes import environment


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command line beside toy.csv, and returns its exit status or message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.formatwarning", None)
    toy_data.table().to_csv("toy.csv", index=False)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["torchtopic", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code

    return command


def test_fit_writes_what_python_gives(run, tmp_path, capsys):
    table = toy_data.table()
    table.loc[1, "text"] = None
    table.to_csv("toy.csv", index=False)
    (tmp_path / "stops.txt").write_text("Apple\npear\n")
    options = "--topics 3 --seed 2 --stopwords stops.txt --min-df 2 --max-df 0.9"
    assert run(f"fit toy.csv --text text --model lda {options} --out results/first") == 0
    corpus = tt.Corpus.from_dataframe(table, stopwords=["apple", "pear"], min_df=2, max_df=0.9)
    model = tt.LDA(3, seed=2).fit(corpus)

    documents = pd.read_csv("results/first/documents.csv")
    assert list(documents) == ["row", "g", "x", "num_tokens", "topic_0", "topic_1", "topic_2"]
    assert documents.index[documents["num_tokens"] == 0].tolist() == [1]
    np.testing.assert_allclose(documents.iloc[:, 4:], model.doc_topic.cpu(), rtol=1e-6)
    pd.testing.assert_frame_equal(pd.read_csv("results/first/topics.csv"), model.topic_table())
    assert tt.load("results/first/model").top_words() == model.top_words()
    assert ", ".join(model.top_words()[0]) in capsys.readouterr().out


@pytest.mark.parametrize("name", ["stm", "ctm"])
def test_covariates_come_from_the_files_columns(run, name):
    days = pd.date_range("2020-02-01", periods=60).strftime("%Y-%m-%d")
    toy_data.table().assign(Day=days, side=[0, 1] * 30).to_csv("toy.csv", index=False, sep=";")
    assert (
        run(f"fit toy.csv --model {name} --topics 3 --prevalence ~g+day --content side --out o")
        == 0
    )
    corpus = tt.Corpus.from_dataframe(toy_data.table())
    model = tt.STM(3).fit(corpus, prevalence="~ g + x", content=[0, 1] * 30)
    shares = pd.read_csv("o/documents.csv").filter(like="topic_")
    np.testing.assert_allclose(shares, model.doc_topic.cpu(), atol=1e-4)
    wanted = model.content_table().query("level == 1")["top_words"]
    assert pd.read_csv("o/topics.csv")["top_words[1]"].tolist() == wanted.tolist()


def test_keywords_and_time(run, tmp_path):
    (tmp_path / "words.json").write_text('{"=travel": ["Bus", "tr*"]}', "utf-8-sig")
    options = "--model keyatm --keywords words.json --time x --num-states 2 --iters 100"
    assert run(f"fit toy.csv {options} --topics 3 --out o") == 0
    assert pd.read_csv("o/topics.csv")["name"].tolist() == ["'=travel", "other_1", "other_2"]
    assert tt.load("o/model").keywords == {"=travel": ["bus", "train", "tram"]}
    assert run(f"search toy.csv {options} --topics 2,3 --num-seeds 1 --out s") == 0
    assert run("fit toy.csv --model hdp --out h") == 0
    assert len(pd.read_csv("h/topics.csv")) == tt.load("h/model").num_topics < 20


def test_search_writes_what_python_gives(run, tmp_path, capsys):
    for _ in range(2):  # the second replaces the first
        assert run("search toy.csv --topics 2,3,5 --num-seeds 2 --criteria deveaud --out o") == 0
    held = tt.make_heldout(tt.Corpus.from_dataframe(toy_data.table()))
    search = tt.search_k(
        held.documents, [2, 3, 5], held_out=held, num_seeds=2, criteria=["deveaud"]
    )
    pd.testing.assert_frame_equal(pd.read_csv("o/search.csv"), search.to_frame(), check_dtype=False)
    assert (tmp_path / "o/search.png").read_bytes().startswith(b"\x89PNG")
    assert set(pd.read_csv("o/lineage.csv")["k"]) == {3, 5}
    assert "heldout_loglik: best K=" in capsys.readouterr().out
    assert "--topics must be whole numbers" in run("search toy.csv --topics 2-5 --out p")


@pytest.mark.parametrize("start", "=+-@")
def test_users_text_stays_text_in_a_spreadsheet(run, start):
    toy_data.table().assign(**{"=name": f"{start}A1", "topic_0": -1}).to_csv("toy.csv", index=False)
    assert run("fit toy.csv --topics 2 --iters 5 --out out") == 0
    first = pd.read_csv("out/documents.csv").iloc[0]
    assert (first["'=name"], first["input_topic_0"]) == (f"'{start}A1", -1)
    assert 0 < first["topic_0"] < 1


def test_other_work_is_never_overwritten(run, tmp_path):
    assert run("fit toy.csv --topics 2 --iters 5 --out .") == 0
    assert run("fit toy.csv --topics 3 --iters 5 --out .") == 0
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == [
        "documents.csv",
        "model",
        "report.html",
        "results.json",
        "topics.csv",
        "toy.csv",
    ]
    assert len(pd.read_csv("topics.csv")) == 3

    assert "replace the input" in run("fit documents.csv --text g --out .")

    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/topics.csv").write_text("mine")
    assert "did not write" in run("fit toy.csv --out mine")
    assert (tmp_path / "mine/topics.csv").read_text() == "mine"
    assert run("fit toy.csv --topics 2 --iters 5 --out mine --overwrite") == 0

    toy_data.table().to_csv("other.csv")
    assert "the results for 'toy.csv'" in run("fit other.csv --out mine")
    (tmp_path / "wave2").mkdir()
    toy_data.table().to_csv("wave2/toy.csv")
    assert "another file than wave2" in run("fit wave2/toy.csv --out mine")
    (tmp_path / "mine/topics.csv").write_text("with my own names")
    assert "'topics.csv', which torchtopic did not write as" in run("fit toy.csv --out mine")


def test_effects_come_with_a_formula_and_go_without(run, tmp_path):
    assert run("fit toy.csv --topics 3 --formula ~g --trend x --no-documents --out o") == 0
    wanted = tt.standard_errors(
        tt.LDA(3).fit(tt.Corpus.from_dataframe(toy_data.table())), formula="~ g"
    )
    pd.testing.assert_frame_equal(pd.read_csv("o/effects.csv"), wanted.to_frame())
    page = (tmp_path / "o/report.html").read_text()
    assert ('id="trends"' in page, "<blockquote>" in page) == (True, False)
    with pytest.warns(UserWarning, match="Removed 'effects.csv' from o: it described the model"):
        assert run("fit toy.csv --topics 3 --out o") == 0
    assert not (tmp_path / "o/effects.csv").exists()
    for wrong in ("--formula ~party", "--trend party", "--trend x --cluster party"):
        assert "'party'" in run(f"fit toy.csv {wrong} --out p")
    assert not (tmp_path / "p").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("none.csv", "no file or folder 'none.csv'"),
        ("toy.csv --text body", "no column 'body'"),
        ("toy.csv --model hal", "--model must be one of 'lda'"),
        ("toy.csv --prevalence ~g", "takes no --prevalence. Leave it out, or pass --model keyatm"),
        ("toy.csv --model keyatm", "needs --keywords"),
        ("toy.csv --model keyatm --keywords toy.csv", "must be a JSON file"),
        ("toy.csv --model stm --prevalence ~party", "'party'"),
        ("toy.csv --topics 0", "num_topics must be at least 1"),
        ("toy.csv --min-df 99", "min_df=99 removed 18 words"),
        ("toy.csv --max-df half", "--max-df must be"),
        ("toy.csv --device cuda:99", "not available"),
    ],
)
def test_errors_are_messages_and_leave_nothing(run, tmp_path, arguments, message):
    assert message in run(f"fit {arguments} --out out")
    assert [path.name for path in tmp_path.iterdir()] == ["toy.csv"]


def test_a_failed_write_leaves_nothing(run, tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError("No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_csv", full)
    assert "No space" in run("fit toy.csv --iters 5 --out out")
    assert [path.name for path in tmp_path.iterdir()] == ["toy.csv"]


def test_ctrl_c_ends_a_fit_and_leaves_nothing(run, tmp_path):
    arguments = ["fit", "toy.csv", "--iters", "100000000", "--out", "out", "--progress"]
    process = subprocess.Popen(
        [sys.executable, "-m", "torchtopic", *arguments],
        env=environment(),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell may ignore it
    )
    try:
        next(line for line in process.stderr if "sweeps/s" in line and " 0/" not in line)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert [path.name for path in tmp_path.iterdir()] == ["toy.csv"]


def test_the_demo_finds_known_themes(run, capsys):
    assert run("demo") == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[-23].startswith("topic  effect  95% interval")
    assert lines[-1] == f"The report is {Path('demo-report.html').resolve(strict=True)}"
    topics = [set(line.replace(",", "").split()) for line in lines]
    themes = ["health care", "navy naval", "indian lands", "fiscal treasury", "gold currency"]
    themes += ["tariff trade", "constitution rights", "tax budget"]
    found = [theme for theme in themes if any(set(theme.split()) <= topic for topic in topics)]
    assert len(found) >= 5, found  # which ones come out differs between devices


@pytest.mark.parametrize("command", ["fit --topics 3", "search --topics 2,3 --num-seeds 2"])
def test_embeddings_come_from_a_file(run, command):
    np.save("vectors.npy", toy_data.encode(toy_data.texts()))
    np.save("objects.npy", np.array([[{}]] * 60))
    line = f"{command} toy.csv --out out --model"
    assert run(f"{line} etm") == run(f"{line} fastopic --embeddings vectors.npy") == 0
    for wrong in ("toy.csv", "objects.npy"):
        assert "that numpy.save wrote" in run(f"{line} fastopic --embeddings {wrong}")
    assert "takes no --embeddings" in run(f"{line} etm --embeddings vectors.npy")
    assert "takes no --cache" in run(f"{line} lda --cache kept")


def test_cluster_models_write_their_labels(run):
    np.save("vectors.npy", toy_data.encode(toy_data.texts()))
    given = "toy.csv --embeddings vectors.npy --model"
    for line in ("bertopic", "top2vec --topics 3", "bertopic --clusterer hdbscan --topics 3"):
        assert run(f"fit {given} {line} --out out") == 0
        assert pd.read_csv("out/documents.csv")["topic"].tolist() == [0, 1, 2] * 20
    assert run(f"search {given} bertopic --clusterer hdbscan --topics 10,15 --out scan") == 0
    assert pd.read_csv("scan/search.csv")["num_topics"].tolist() == [3, 3]
    with pytest.warns(UserWarning, match="Found 0 topics"):
        assert run(f"fit {given} bertopic --min-cluster-size 100 --out out") == 0
    assert run("transform out toy.csv --embeddings vectors.npy --out new") == 0
    assert pd.read_csv("new/documents.csv").equals(pd.read_csv("out/documents.csv"))


def test_a_prepared_folder_is_fitted_as_its_files_are(run):
    toy_data.table()[:25].to_csv("a.csv", index=False)
    toy_data.table()[25:].to_csv("b.csv", index=False)
    assert run("prepare a.csv b.csv --min-df 2 --out corpus") == 0
    assert run("fit corpus --topics 3 --formula ~x --out one") == 0
    assert run("fit toy.csv --min-df 2 --topics 3 --formula ~x --out two") == 0
    assert pd.read_csv("one/effects.csv").equals(pd.read_csv("two/effects.csv"))
    assert "--stem cannot change it" in run("fit corpus --stem english --out three")


def shares_in(folder):
    return pd.read_csv(f"{folder}/documents.csv").filter(regex=r"^topic_\d")


@pytest.mark.parametrize(
    "model",
    ["lda", "nmf", "stm --prevalence ~x --content g", "dmr --prevalence ~g", "etm --iters 5"],
)
def test_transform_writes_what_python_gives(run, model):
    assert run(f"fit toy.csv --model {model} --topics 3 --stem english --ngrams 2 --out o") == 0
    texts = ["Apples, pears and zebras", None, "The ferries and trams"]
    new = pd.DataFrame({"body": texts, "g": list("cab"), "x": [5, 9, 50], "note": "=A1"})
    new.to_csv("new.csv", index=False, sep=";")
    assert run("prepare new.csv --text body --min-length 6 --out corpus") == 0
    wanted = tt.load("o/model").transform(tt.Corpus.from_dataframe(new, "body")).cpu()
    for number, given in enumerate(["o new.csv --text body", "o/model corpus"]):
        assert run(f"transform {given} --out {number}") == 0
        np.testing.assert_allclose(shares_in(number), wanted, rtol=1e-6)
        table = pd.read_csv(f"{number}/documents.csv")
        assert list(table)[:5] == ["row", "g", "x", "note", "num_tokens"]
        assert table["num_tokens"].tolist() == [3, 0, 2]  # appl, pear and "appl pear"
        assert set(table["note"]) == {"'=A1"}


@pytest.mark.parametrize("model", ["bertopic", "fastopic --topics 3 --iters 20"])
def test_transform_takes_embeddings(run, model):
    np.save("vectors.npy", vectors := toy_data.encode(toy_data.texts()))
    np.save("new.npy", vectors[4:9])
    toy_data.table()[4:9].to_csv("new.csv", index=False)
    assert run(f"fit toy.csv --model {model} --embeddings vectors.npy --out o") == 0
    assert "Pass --embeddings" in run("transform o new.csv --out new")
    assert "60 rows" in run("transform o new.csv --embeddings vectors.npy --out new")
    assert run("transform o new.csv --embeddings new.npy --out new") == 0
    np.testing.assert_allclose(shares_in("new"), shares_in("o")[4:9], atol=1e-4)
    if model == "bertopic":
        assert pd.read_csv("new/documents.csv")["topic"].tolist() == [1, 2, 0, 1, 2]


def test_transform_encodes_once_by_the_models_encoder(run, monkeypatch):
    names = []

    def encoded(self, texts, *_):
        names.append(self.name)
        return torch.from_numpy(toy_data.encode(texts)).float()

    monkeypatch.setattr(tt.TextEncoder, "__call__", encoded)
    assert run("fit toy.csv --model bertopic --encoder first --out o") == 0
    assert run("transform o toy.csv --out new") == 0
    assert run("transform o toy.csv --encoder moved --out new") == 0
    assert names == ["first", "first", "moved"]


def test_transform_spares_other_work(run, tmp_path):
    assert run("fit toy.csv --model stm --prevalence ~x --topics 2 --iters 3 --out o") == 0
    corpus = tt.Corpus.from_file("toy.csv")
    tt.NMF(2, seed=[1]).fit(corpus).save("one")
    tt.NMF(2, seed=[1, 2]).fit(corpus).save("two")
    toy_data.table().drop(columns="x").to_csv("other.csv", index=False)
    assert run("transform o toy.csv --out o/new") == run("transform o toy.csv --out o/new") == 0
    before = contents(tmp_path)
    for line, message in [
        ("transform o toy.csv --out o --overwrite", "holds a fit"),
        ("transform o other.csv --out o/new", "the results for 'toy.csv'"),
        ("transform one toy.csv --out o/new", "another model"),
        ("fit toy.csv --out o/new", "another model"),
        ("transform o o/new/documents.csv --out o/new --overwrite", "replace the input"),
        ("transform o other.csv --out p", "'x'"),
        ("transform o toy.csv --out p.csv", "--out is the folder"),
        ("transform o toy.csv --embeddings v.npy --out p", "Leave out --embeddings"),
        ("transform two toy.csv --out p", "several seeds"),
        ("transform none toy.csv --out p", "no torchtopic model"),
    ]:
        assert message in run(line)
    assert contents(tmp_path) == before
    assert run("transform one toy.csv --out o/new --overwrite") == 0


def test_blocks_of_rows_read_as_one_table_from_pandas(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_files, "CELLS", 24)  # two rows
    table = pd.DataFrame(
        {
            "text": pd.Series(['a,"b"\r\nc', None, "é\ud83d", "x\ry\n", ""], dtype=object),
            "time": pd.to_datetime(
                ["2020-01-01", None, *["2020-01-02 03:04"] * 3], format="ISO8601"
            ),
            "day": pd.date_range("2020-01-01", periods=5),
            "zoned": pd.date_range("2020-01-01", periods=5, tz="UTC"),
            "span": pd.to_timedelta([-1, 2, None, 0.5, 1], "D"),
            "id": pd.array([2**62 + 1, None, -3, 4, 5], "Int64"),
            "real": [1.0, 2.0, np.nan, -0.1, 1e30],
            "flag": [True, False] * 2 + [True],
            "kind": pd.Categorical(["u", None, "v", "u", "v"]),
        }
    )
    shares = torch.tensor([[0, 1, 1e-30], [1 / 3, -2 / 3, 1e-5]]).repeat(3, 1)[:5]
    csv_files.write_csv(table, tmp_path / "ours", list("abc"), shares.__getitem__)
    style = {"encoding": "utf-8-sig", "errors": "backslashreplace"}
    table.to_csv(tmp_path / "theirs", index=False, **style)
    ours, theirs = (pd.read_csv(tmp_path / name, dtype=str) for name in ("ours", "theirs"))
    pd.testing.assert_frame_equal(ours[list(table)], theirs)
    assert ours[list("abc")].astype("float32").to_numpy().tolist() == shares.tolist()
    assert (tmp_path / "ours").read_bytes().startswith(b"\xef\xbb\xbftext,time")


def test_a_formula_names_any_column_in_an_ascii_locale(run):
    toy_data.table().rename(columns={"text": "réponse", "g": "année"}).to_csv("é.csv", index=False)
    line = "fit é.csv --text réponse --topics 2 --iters 5 --formula ~année --out o"
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "torchtopic", *line.split()]
    subprocess.run(command, env=environment() | locale, check=True)
    assert pd.read_csv("o/effects.csv")["term"].str.contains("année").any()
