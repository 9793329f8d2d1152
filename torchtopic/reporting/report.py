"""One HTML file that describes a fit, and works offline."""

import base64
import hashlib
import io
import os
import re
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..analysis import fitted
from ..analysis.estimates import Estimates
from ..analysis.search_result import Search
from ..analysis.sensitivity import Sensitivity
from ..data import checks, folders
from ..data.corpus import Corpus
from ..data.inputs import as_corpus
from ..metrics.layout import topic_map
from ..models import TopicModel
from ..models.clustered import Clustered
from . import topic_plots as plots
from .findings import Findings, check_source, is_basis
from .methods import methods_paragraph
from .plots import detached

MARK = '<meta name="generator" content="torchtopic">'
MOST_TOPICS, MOST_TRENDS, MOST_TERMS, MOST_ROWS = 500, 24, 12, 2000  # that the page shows
MAP_WORDS, EXCERPT = 20, 500  # words for each topic, and characters of a document
REFITS = 100


def write_report(
    model: TopicModel,
    corpus: Any,
    path: str | PathLike[str],
    *,
    formula: str | None = None,
    time: str | None = None,
    cluster: str | None = None,
    effects: Estimates | None = None,
    search: Search | None = None,
    sensitivity: Sensitivity | None = None,
    documents: bool = True,
    title: str | None = None,
    n_boot: int = REFITS,
    progress: bool | None = None,
) -> Path:
    """Write a page of a fit's topics, quality, effects and methods, and return its path.

    Parameters
    ----------
    corpus
        The training documents, or None for those in the model's memory.
    formula, cluster : str, optional
        For the effects, which by default are those of the model's own covariates. A model with no
        posterior gets its errors from `n_boot` refits.
    time : a column's name, optional
        Adds each topic's share over it.
    effects, search, sensitivity : optional
        Results of `standard_errors`, `search_k` and `sensitivity` to show.
    documents : bool
        Whether to quote each topic's most typical documents. Pass False before sharing a page of
        confidential texts.
    """
    path, quoted = folders.path_of(path), checks.flag("documents", documents)
    for name, value, kind in [
        ("effects", effects, Estimates),
        ("search", search, Search),
        ("sensitivity", sensitivity, Sensitivity),
    ]:
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"{name} must be a {kind.__name__} result; got {checks.describe(value)}."
            )
    _check_path(path)
    corpus = training_corpus(model, corpus)
    for name, result in [("effects", effects), ("sensitivity", sensitivity)]:
        if result is not None:
            check_source(name, result.names, model)
    options = {"cluster": cluster, "n_boot": n_boot, "progress": progress}
    found = findings_of(model, corpus, formula, time, effects, **options)
    page = report_html(model, corpus, found, quoted, title, search, sensitivity)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        (Path(scratch) / "page").write_bytes(page)
        os.replace(Path(scratch) / "page", path)
    return path


def training_corpus(model: Any, corpus: Any) -> Corpus:
    fitted.built(model)._require_one_seed("write_report")
    given = fitted.corpus_or_own(model, corpus)
    tokens = model._encode(given)
    if (
        not fitted.was_fitted_on(model, tokens)
        or model.sizes.get("checksum", tokens.checksum) != tokens.checksum
    ):
        model._require_fitted()
        raise ValueError("write_report needs the documents that the model was fitted on, in order.")
    model._require_as_fitted("write_report")
    return given if isinstance(given, Corpus) else model._remembered.corpus or as_corpus(given)


def findings_of(model: TopicModel, corpus: Corpus, *asked: Any, **options: Any) -> Findings:
    if not model.num_topics:
        return Findings()
    return Findings.of(model, corpus, plots.chosen(model, None, MOST_TRENDS)[0], *asked, **options)


def report_html(
    model: TopicModel, corpus: Corpus, found: Findings, quoted: bool, title: str | None = None,
    search: Search | None = None, sensitivity: Sensitivity | None = None,
) -> bytes:  # fmt: skip
    from jinja2 import Environment, StrictUndefined

    source = {
        name: resources.files(__package__).joinpath(f"page/report.{name}").read_text("utf-8")
        for name in ("html", "css", "js")
    }
    shown = plots.chosen(model, None, MOST_TOPICS)[0] if model.num_topics else []
    quoted, is_clustered = quoted and corpus.texts is not None, isinstance(model, Clustered)
    page = (
        Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        .from_string(source["html"])
        .render(
            title=title or f"{model.num_topics:,} topics in {len(corpus):,} documents",
            model=type(model).__name__,
            style=source["css"],
            script=source["js"],
            script_hash=base64.b64encode(hashlib.sha256(source["js"].encode()).digest()).decode(),
            quoted=quoted,
            num_topics=model.num_topics,
            outliers=int((model._fit.labels < 0).sum()) if isinstance(model, Clustered) else 0,
            topics=_cards(model, corpus, shown, quoted),
            map=_map(model, shown),
            figures=_figures(model, corpus, found, is_clustered, search, sensitivity)
            if shown
            else {},
            caution=found.caution,
            tables=_tables(found, search, sensitivity),
            methods=methods_paragraph(model, corpus, f"{found.sentence} {found.caution}".strip()),
        )
    )
    return page.encode(errors="backslashreplace")


def _check_path(path: Path) -> None:
    folders.check_destination(path.parent, [], "")
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file, such as {path / 'report.html'}.")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if MARK.encode() not in file.read(400):
                raise ValueError(
                    f"{path} is not a report that torchtopic wrote. Choose another path."
                )


def _cards(
    model: TopicModel, corpus: Corpus, shown: list[int], quoted: bool
) -> list[dict[str, Any]]:
    table, examples = model.topic_table().to_dict("records"), dict[int, list[Any]]()
    if quoted and corpus.texts is not None:
        for row in model.top_documents(3).itertuples():
            text = corpus.texts[row.row]
            text = text if len(text) <= EXCERPT else f"{text[:EXCERPT]}\u2026"
            examples.setdefault(row.topic, []).append(
                {"row": row.row, "share": row.share, "text": text}
            )
    names = model._given_names()
    widest = max((abs(table[topic]["share"]) for topic in shown), default=0) or 1
    return [
        {
            **table[k],
            "name": names.get(k, ""),
            "bar": 100 * abs(table[k]["share"]) / widest,
            "documents": examples.get(k, []),
        }
        for k in shown
    ]


def _map(model: TopicModel, shown: list[int]) -> list[dict[str, Any]]:
    """Each topic's place, and every word that leads it at some setting of the slider."""
    if not shown:
        return []
    weights, frequencies = (
        model._word_weights()[0].cpu()[shown].float(),
        model.word_frequencies.cpu(),
    )
    used = frequencies.nonzero()[:, 0]
    usual, sizes, names = (
        frequencies[used] / frequencies.sum(),
        model._topic_sizes()[0].cpu().abs(),
        model._given_names(),
    )
    listed, settings, found = (
        model._top_numbers(1, "probability")[0],
        torch.linspace(0, 1, 21)[:, None],
        [],
    )
    for topic, own, point in zip(shown, weights[:, used], topic_map(weights), strict=True):
        # A word that is expected under once in the topic would lead by its lift alone.
        mass = own * frequencies.sum() * sizes[topic] / sizes.sum()
        able = (
            (mass >= mass.topk(min(2 * MAP_WORDS, len(mass))).values[-1].clamp(max=1)) & (own > 0)
        ).nonzero()[:, 0]
        able = able if (listed[topic] >= 0).any() else able[:0]
        relevance = own[able].log() - (1 - settings) * usual[able].log()
        best = able[relevance.topk(min(MAP_WORDS, len(able))).indices.unique()].tolist()
        words = [
            [model._vocabulary[used[w]], float(f"{own[w]:.5g}"), float(f"{usual[w]:.5g}")]
            for w in best
        ]
        place = {
            "x": round(point[0], 4),
            "y": round(point[1], 4),
            "share": float(sizes[topic] / sizes.sum().clamp(min=1e-30)),
        }
        found.append({"topic": topic, "name": names.get(topic, ""), **place, "words": words})
    return found


def _figures(
    model: TopicModel, corpus: Corpus, found: Findings, is_clustered: bool, search: Search | None,
    sensitivity: Sensitivity | None,
) -> dict[str, list[str]]:  # fmt: skip
    drawn: dict[str, list[Callable[[], Any]]] = {
        "quality": [lambda: plots.plot_quality(model, corpus=corpus)]
    }
    if model.num_topics > 1:
        related = plots.plot_hierarchy if is_clustered else plots.plot_correlations
        drawn["hierarchy" if is_clustered else "correlations"] = [lambda: related(model)]
    if (effects := found.effects) is not None:
        shown = set(plots.chosen(model, None)[0])
        rows = [row for row in effects.rows if row.topic in shown or isinstance(row.topic, str)]
        largest = replace(effects, rows=rows or effects.rows[:100])
        terms: Any = found.terms[:MOST_TERMS] if effects.of == "effect" else [None]
        drawn["effects"] = [partial(largest.plot, terms=term and [term]) for term in terms]
    drawn["trends"] = [trend.plot for trend in found.trends]
    drawn["search"] = [search.plot] if search is not None else []
    if sensitivity is not None:
        terms = [term for term in sensitivity.reference["term"].unique() if not is_basis(term)]
        drawn["sensitivity"] = [
            partial(sensitivity.plot, terms=[term]) for term in terms[:MOST_TERMS]
        ]
    drawn["history"] = [] if is_clustered else [lambda: plots.plot_history(model)]
    return {name: [_image(draw) for draw in own] for name, own in drawn.items()}


def _image(draw: Callable[[], Any]) -> str:
    """As an image an SVG runs no script, and with its text as text the browser finds the fonts."""
    from matplotlib import rc_context

    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "torchtopic"}
    with detached(), rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        np.ravel(draw())[0].figure.savefig(
            file := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None}
        )
    svg = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "", file.getvalue())  # which XML forbids
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode(errors="replace")).decode()


def _tables(
    found: Findings, search: Search | None, sensitivity: Sensitivity | None
) -> dict[str, Any]:
    frames = {
        "effects": None if found.effects is None else found.effects.to_frame(),
        "search": None if search is None else search.picks(),
        "sensitivity": None if sensitivity is None else sensitivity.summary(),
    }
    return {
        name: {
            "columns": list(frame.columns),
            "rows": [
                [f"{c:.3g}" if isinstance(c, float) else c for c in row]
                for row in frame.head(MOST_ROWS).itertuples(False)
            ],
            "left_out": max(0, len(frame) - MOST_ROWS),
        }
        for name, frame in frames.items()
        if frame is not None
    }
