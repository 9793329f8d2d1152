"""The folders that `torchtopic fit` and `torchtopic search` write."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..analysis.search_result import Search
from ..data import folders
from ..data.corpus import Corpus
from ..models import STM, TopicModel, folder
from ..models.clustered import Clustered

if TYPE_CHECKING:
    from pandas import DataFrame

FILES = [f"model/{folder.MANIFEST}", f"model/{folder.TENSORS}", "topics.csv", "documents.csv"]
SEARCH_FILES = ["search.json", "search.csv", "search.png", "lineage.csv"]
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def check_destination(out: Path, source: Path, files: list[str]) -> None:
    if source.resolve() in [(out / name).resolve() for name in files]:
        raise ValueError(f"The results would replace the input, {source}. Choose another --out.")
    folders.check_destination(out, files, files[0])


def write_results(model: TopicModel, corpus: Corpus, out: Path) -> None:
    """Write model/, topics.csv and documents.csv: all of them or none."""
    with folders.writing(out, FILES, FILES[0]) as scratch:
        model.save(scratch / "model")
        _write_csv(_topics(model), scratch / "topics.csv")
        _write_csv(_documents(model, corpus), scratch / "documents.csv")


def write_search(search: Search, out: Path) -> None:
    """Write the table, its plot, the lineage, and the picks as JSON: all of them or none."""
    from matplotlib import pyplot

    with folders.writing(out, SEARCH_FILES, SEARCH_FILES[0]) as scratch:
        _write_csv(search.to_frame(), scratch / "search.csv")
        _write_csv(search.lineage(), scratch / "lineage.csv")
        pyplot.switch_backend("agg")  # a command opens no window
        figure = search.plot()[0].figure
        figure.savefig(scratch / "search.png", dpi=150)
        pyplot.close(figure)
        picks = search.picks().to_dict("records")
        content = {"seeds": search.seeds, "picks": picks, "failures": [*search.failures.items()]}
        folders.write_manifest(scratch, SEARCH_FILES[0], content)


def _topics(model: TopicModel) -> "DataFrame":
    """A line for each topic, with two more columns for each level of a content covariate."""
    table = model.topic_table()
    if isinstance(model, STM) and model.covariates.levels is not None:
        for level, rows in model.content_table().groupby("level", sort=False):
            for name in ("top_words", "distinctive"):
                table[f"{name}[{level}]"] = rows[name].tolist()
    return table


def _documents(model: TopicModel, corpus: Corpus) -> "DataFrame":
    """A line for each input row: its number, metadata, token count and shares."""
    import pandas as pd

    names = [f"topic_{topic}" for topic in range(model.num_topics)]
    own = {"num_tokens": corpus.doc_lengths}
    own |= {"topic": model._fit.labels.cpu().numpy()} if isinstance(model, Clustered) else {}
    taken, renamed = {"row", *own, *names}, []
    for name in map(str, corpus.metadata.columns):
        while name in taken:
            name = f"input_{name}"
        taken.add(name)
        renamed.append(name)
    parts = [
        pd.DataFrame({"row": np.arange(len(corpus))}),
        corpus.metadata.set_axis(renamed, axis=1),
        pd.DataFrame(own),
        pd.DataFrame(model.doc_topic.cpu().numpy(), columns=names),
    ]
    return pd.concat(parts, axis=1)


def _write_csv(table: "DataFrame", path: Path) -> None:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    for name in table.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        table[name] = table[name].astype(object).map(_as_text)
    table.rename(columns=_as_text).to_csv(
        path, index=False, encoding="utf-8-sig", errors="backslashreplace"
    )


def _as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
