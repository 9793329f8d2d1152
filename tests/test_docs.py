"""The manual's code and the notebooks run, on a sample of the speeches, and its links lead on."""

import json
import re
import runpy
import shlex
import sys

import pytest
from matplotlib import pyplot

import torchtopic as tt
from torchtopic import cli

from .processes import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))

# So small a sample moves a search's pick to the grid's end.
pytestmark = pytest.mark.filterwarnings("ignore:.* picks K=")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def name_of(path):
    return path.name


@pytest.fixture(scope="module")
def speeches():
    table = tt.datasets.load_sotu()[::36]
    return table.assign(text=table["text"].str[:400])


@pytest.fixture
def run(speeches, monkeypatch, tmp_path):
    def run(path, parts, **names):
        if "TextEncoder" in "".join(parts):
            pytest.importorskip("sentence_transformers")
        for number, code in enumerate(parts):
            exec(compile(code, f"{path.name}, block {number}", "exec"), names)

    monkeypatch.setattr(tt.datasets, "load_sotu", lambda: speeches)
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield run
    pyplot.close("all")


@pytest.mark.parametrize("page", [own for own in PAGES if blocks(own, "python")], ids=name_of)
def test_a_pages_python_runs(page, run, speeches):
    run(page, blocks(page, "python"), tt=tt, corpus=tt.Corpus.from_dataframe(speeches, min_df=3))


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=name_of)
def test_a_notebook_runs_and_keeps_no_output(notebook, run):
    cells = json.loads(notebook.read_bytes())["cells"]
    assert not any(cell.get("outputs") for cell in cells)
    run(notebook, ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"])


def test_the_commands_run(speeches, monkeypatch, tmp_path):
    shell = "\n".join(block for page in PAGES for block in blocks(page, "sh"))
    lines = sorted(set(re.findall(r"^torchtopic (?:fit|search) \w+\.csv .*", shell, re.M)))
    assert len(lines) >= 3
    monkeypatch.chdir(tmp_path)
    speeches.to_csv("speeches.csv")
    speeches.rename(columns={"text": "answer"}).to_csv("answers.csv")
    for line in lines:
        monkeypatch.setattr(sys, "argv", [*shlex.split(line), "--iters", "5", "--overwrite"])
        with pytest.raises(SystemExit, match="^0$"):
            cli.main()


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["reference"](), "Run docs/reference.py."


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings]
