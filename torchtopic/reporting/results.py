"""The folders that `torchtopic fit`, `transform` and `search` write."""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from ..analysis.search_result import Search
from ..data import checks, folders
from ..data.corpus import Corpus
from ..embedding.vectors import Vectors
from ..inference.ranks import team
from ..models import STM, TopicModel, folder
from ..models.clustered import Clustered
from ..models.embedded import Embedded
from .csv_files import write_csv
from .findings import Findings
from .plots import detached
from .report import report_html

if TYPE_CHECKING:
    from pandas import DataFrame

MANIFEST, SEARCH_MANIFEST = "results.json", "search.json"
FILES = [MANIFEST, f"model/{folder.MANIFEST}", f"model/{folder.TENSORS}"]
FILES += ["topics.csv", "documents.csv", "effects.csv", "report.html"]
TRANSFORM_FILES = [MANIFEST, "documents.csv"]
SEARCH_FILES = [SEARCH_MANIFEST, "search.csv", "search.png", "lineage.csv"]


@dataclass(frozen=True)
class Destination:
    """A folder for `files`, of which the first is their manifest.

    `model` is the saved model that they come from, if any.
    """

    out: Path
    source: Path
    files: list[str]
    overwrite: bool
    model: Path | None = None

    def check(self) -> None:
        """Unasked, only untouched results from the same input are replaced."""
        if self.source.resolve() in [(self.out / name).resolve() for name in self.files]:
            raise ValueError(
                f"The results would replace the input, {self.source}. Choose another --out."
            )
        folders.check_destination(self.out, [], "")
        if self.model and (self.out / "model" / folder.MANIFEST).exists():
            raise ValueError(
                f"{self.out} holds a fit, and documents.csv there is for the documents that it "
                f"learned from. Choose another --out, such as {self.out / 'new'}."
            )
        if self.overwrite:
            return
        changed, saved = folders.changed(self.out, self.files, self.files[0])
        if changed:
            cause = f"{checks.listing(changed)}, which torchtopic did not write as they stand"
        elif saved and saved.get("place") != self._place(self.source):
            cause = f"the results for {saved.get('source')!r}, another file than {self.source}"
        elif saved and saved.get("model") != self._place(self.model):
            cause = "the results of another model"
        else:
            return
        raise ValueError(
            f"{self.out} already holds {cause}. Choose another --out, or pass --overwrite."
        )

    @contextmanager
    def writing(self, **content: Any) -> Iterator[Path]:
        """All of the files or none. An old one that has no successor would pass for new."""
        self.check()
        origin = {"source": self.source.name, "place": self._place(self.source)}
        origin |= {"model": self._place(self.model)} if self.model else {}
        old = [name for name in self.files if (self.out / name).exists()]
        with folders.writing(self.out, self.files, None) as scratch:
            yield scratch
            folders.write_manifest(scratch, self.files[0], origin | content)
        if gone := [name for name in old if not (self.out / name).exists()]:
            checks.warn(
                f"Removed {checks.listing(gone)} from {self.out}: it described the model that "
                "this run replaced."
            )

    def _place(self, path: Path | None) -> int | None:
        """Where an input lies, seen from the results, without showing the folders' names."""
        if path is None:
            return None
        path, out = path.resolve(), self.out.resolve()
        return zlib.crc32(
            os.fsencode(os.path.relpath(path, out) if path.drive == out.drive else path)
        )


def write_results(
    model: TopicModel, corpus: Corpus, found: Findings, quoted: bool, destination: Destination
) -> None:
    if team().rank:
        return
    with destination.writing() as scratch:
        model.save(scratch / "model")
        write_csv(_topics(model), scratch / "topics.csv")
        if isinstance(model, Clustered):  # whose doc_topic is made when it is asked for
            _write_documents(scratch, corpus, model._fit.shares, model._fit.labels)
        else:
            _write_documents(scratch, corpus, model.doc_topic.__getitem__)
        if found.effects is not None:
            write_csv(found.effects.to_frame(), scratch / "effects.csv")
        (scratch / "report.html").write_bytes(report_html(model, corpus, found, quoted))


def write_transformed(
    model: TopicModel, corpus: Corpus, embeddings: Any, destination: Destination
) -> None:
    """The shares of a `corpus` that is in the model's vocabulary."""
    if team().rank:
        return
    given, labels = {}, None
    if isinstance(model, Embedded) and model.EMBEDS == "documents":  # encoded once, for both calls
        given["embeddings"] = Vectors(model._new_vectors(corpus, embeddings))
    if isinstance(model, Clustered):
        labels = model.predict(corpus, **given)
    shares = model.transform(corpus, **given)
    with destination.writing() as scratch:
        _write_documents(scratch, corpus, shares.__getitem__, labels)


def write_search(search: Search, destination: Destination) -> None:
    """The table, its plot and the lineage, with the picks in the manifest."""
    if team().rank:
        return
    picks, failures = search.picks().to_dict("records"), [*search.failures.items()]
    with destination.writing(seeds=search.seeds, picks=picks, failures=failures) as scratch:
        write_csv(search.to_frame(), scratch / "search.csv")
        write_csv(search.lineage(), scratch / "lineage.csv")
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


def _write_documents(
    out: Path, corpus: Corpus, shares: Callable[[slice], Tensor], labels: Tensor | None = None
) -> None:
    """A line for each input row: its number, metadata, token count, cluster and shares."""
    import pandas as pd

    names = [f"topic_{topic}" for topic in range(shares(slice(0)).shape[1])]
    own = {"num_tokens": corpus.doc_lengths}
    own |= {} if labels is None else {"topic": labels.cpu().numpy()}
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
    ]
    write_csv(pd.concat(parts, axis=1), out / "documents.csv", names, shares)
