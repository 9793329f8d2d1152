"""The folders that `torchtopic fit` and `torchtopic search` write."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..analysis.search_result import Search
from ..data import checks, folders
from ..data.corpus import Corpus
from ..inference.ranks import team
from ..models import STM, TopicModel, folder
from ..models.clustered import Clustered
from .findings import Findings
from .plots import detached
from .report import report_html

if TYPE_CHECKING:
    from pandas import DataFrame

MANIFEST, SEARCH_MANIFEST = "results.json", "search.json"
FILES = [MANIFEST, f"model/{folder.MANIFEST}", f"model/{folder.TENSORS}"]
FILES += ["topics.csv", "documents.csv", "effects.csv", "report.html"]
SEARCH_FILES = [SEARCH_MANIFEST, "search.csv", "search.png", "lineage.csv"]
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


@dataclass(frozen=True)
class Destination:
    """A folder for `files`, of which the first is their manifest."""

    out: Path
    source: Path
    files: list[str]
    overwrite: bool

    def check(self) -> None:
        """Unasked, only untouched results from the same input are replaced."""
        if self.source.resolve() in [(self.out / name).resolve() for name in self.files]:
            raise ValueError(
                f"The results would replace the input, {self.source}. Choose another --out."
            )
        folders.check_destination(self.out, [], "")
        if self.overwrite:
            return
        changed, saved = folders.changed(self.out, self.files, self.files[0])
        if changed:
            cause = f"{checks.listing(changed)}, which torchtopic did not write as they stand"
        elif saved and saved.get("place") != self._place:
            cause = f"the results for {saved.get('source')!r}, another file than {self.source}"
        else:
            return
        raise ValueError(
            f"{self.out} already holds {cause}. Choose another --out, or pass --overwrite."
        )

    @contextmanager
    def writing(self, **content: Any) -> Iterator[Path]:
        """All of the files or none."""
        self.check()
        with folders.writing(self.out, self.files, None) as scratch:
            yield scratch
            folders.write_manifest(
                scratch,
                self.files[0],
                {"source": self.source.name, "place": self._place, **content},
            )

    @property
    def _place(self) -> int:
        """Where the input lies, seen from the results, without showing the folders' names."""
        source, out = self.source.resolve(), self.out.resolve()
        path = os.path.relpath(source, out) if source.drive == out.drive else source
        return zlib.crc32(os.fsencode(path))


def write_results(
    model: TopicModel, corpus: Corpus, found: Findings, quoted: bool, destination: Destination
) -> None:
    if team().rank:
        return
    with destination.writing() as scratch:
        model.save(scratch / "model")
        _write_csv(_topics(model), scratch / "topics.csv")
        _write_csv(_documents(model, corpus), scratch / "documents.csv")
        if found.effects is not None:
            _write_csv(found.effects.to_frame(), scratch / "effects.csv")
        (scratch / "report.html").write_bytes(report_html(model, corpus, found, quoted))


def write_search(search: Search, destination: Destination) -> None:
    """The table, its plot and the lineage, with the picks in the manifest."""
    if team().rank:
        return
    picks, failures = search.picks().to_dict("records"), [*search.failures.items()]
    with destination.writing(seeds=search.seeds, picks=picks, failures=failures) as scratch:
        _write_csv(search.to_frame(), scratch / "search.csv")
        _write_csv(search.lineage(), scratch / "lineage.csv")
        with detached():
            search.plot()[0].figure.savefig(scratch / "search.png", dpi=150)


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
