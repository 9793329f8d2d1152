"""The command line."""

import gc
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from .analysis.heldout import make_heldout
from .analysis.predicted import predicted_prevalence
from .analysis.search import CRITERIA, search_k
from .cli_options import (
    Device,
    file_options,
    model_folder,
    model_options,
    naming,
    read_corpus,
    read_for,
    saved_model,
    with_options_of,
)
from .data import checks
from .data.corpus import Corpus
from .data.languages import stop_list
from .datasets import load_sotu
from .inference.ranks import distributed
from .models import MODELS, STM, TopicModel
from .models.clustered import Clustered
from .reporting.findings import Findings, check_questions
from .reporting.report import REFITS, findings_of, write_report
from .reporting.results import (
    FILES,
    SEARCH_FILES,
    TRANSFORM_FILES,
    Destination,
    write_results,
    write_search,
    write_transformed,
)

app = typer.Typer(
    help="Topic models as PyTorch modules.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


TOPICS = 20

File = Annotated[
    Path,
    Argument(help="CSV, TSV, Excel, JSON Lines, Parquet, a folder of .txt, or what prepare wrote."),
]
Model = Annotated[str, Option(help=f"One of: {', '.join(MODELS)}.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace other work in --out.")]
Progress = Annotated[bool | None, Option(help="By default shown on a terminal.")]


@app.command()
@with_options_of(model_options)
@with_options_of(read_corpus)
def fit(
    read: Callable[[Path], Corpus],
    options_for: Callable[[Any], Any],
    file: File,
    out: Annotated[Path, Option(help="The folder for the model, its tables and the report.")],
    model: Model = "lda",
    topics: Annotated[int | None, Option(help="By default 20, the keywords', or found.")] = None,
    formula: Annotated[str | None, naming("For effects.csv; by default --prevalence.")] = None,
    trend: Annotated[str | None, naming("A column of numbers or dates to plot along.")] = None,
    cluster: Annotated[str | None, naming("A column within which errors correlate.")] = None,
    documents: Annotated[bool, Option(help="Whether the report quotes documents.")] = True,
    overwrite: Overwrite = False,
    seed: int = 0,
    device: Device = None,
    progress: Progress = None,
) -> None:
    """Fit a topic model to a file of texts."""
    kind: Any = MODELS[checks.one_of("--model", model.lower(), MODELS)]
    settings, options = options_for(kind)
    size = TOPICS if topics is None and not (kind.FINDS_K or "keywords" in settings) else topics
    settings |= {"over": "num_clusters"} if issubclass(kind, Clustered) else {}
    unfitted = kind._of_size(size, seed=seed, device=device, **settings)
    destination = Destination(out.expanduser(), file.expanduser(), FILES, overwrite)
    destination.check()
    check_questions(corpus := read(file), formula or options.get("prevalence"), trend, cluster)
    fitted = unfitted.fit(corpus, progress=progress, **options)
    try:
        found = findings_of(
            fitted, corpus, formula, trend, None, cluster=cluster, n_boot=REFITS, progress=progress
        )
    except (ValueError, FloatingPointError) as error:  # the fit is worth keeping without them
        write_results(fitted, corpus, Findings(), documents, destination)
        raise ValueError(f"The fit is in {out}, but its effects are not: {error}") from None
    write_results(fitted, corpus, found, documents, destination)
    _print_topics(fitted)
    if found.caution:
        print(found.caution)
    tables = "topics.csv, documents.csv" + ", effects.csv" * (found.effects is not None)
    print(f"Wrote model/, {tables} and report.html in {out}")


@app.command()
@with_options_of(saved_model)
@with_options_of(file_options)
def transform(
    reading_of: Callable[[Path], Any],
    opened: Callable[[Path], Any],
    model: Annotated[Path, Argument(help="The folder that fit wrote, or a saved model.")],
    file: File,
    out: Annotated[Path, Option(help="The folder for documents.csv.")],
    overwrite: Overwrite = False,
) -> None:
    """Find the topic shares of new documents under a saved model."""
    if out.suffix.lower() == ".csv" and not out.expanduser().is_dir():
        raise ValueError(f"--out is the folder for documents.csv, such as {out.with_suffix('')}.")
    model, file = model_folder(model.expanduser()), file.expanduser()
    destination = Destination(out.expanduser(), file, TRANSFORM_FILES, overwrite, model)
    destination.check()
    fitted, embeddings = opened(model)
    write_transformed(fitted, read_for(fitted, file, reading_of(file)), embeddings, destination)
    print(f"Wrote documents.csv in {out}")


@app.command()
@with_options_of(model_options)
@with_options_of(read_corpus)
def search(
    read: Callable[[Path], Corpus],
    options_for: Callable[[Any], Any],
    file: File,
    out: Annotated[Path, Option(help="The folder for search.csv, search.png and lineage.csv.")],
    model: Model = "lda",
    topics: Annotated[str, Option(help="The numbers of topics to try.")] = "5,10,20,40,80",
    num_seeds: Annotated[int, Option(help="Fits at each number of topics.")] = 4,
    held_out: Annotated[bool, Option(help="Score words withheld from the fits.")] = True,
    criteria: Annotated[str, Option(help=f"Any of: {','.join(CRITERIA)}.")] = "",
    overwrite: Overwrite = False,
    seed: int = 0,
    device: Device = None,
    progress: Progress = None,
) -> None:
    """Score a model at several numbers of topics."""
    kind: Any = MODELS[checks.one_of("--model", model.lower(), MODELS)]
    if not all(size.isdecimal() for size in _items(topics)):
        raise ValueError(f"--topics must be whole numbers, such as 10,20,40; got {topics!r}.")
    settings, options = options_for(kind)
    destination = Destination(out.expanduser(), file.expanduser(), SEARCH_FILES, overwrite)
    destination.check()
    corpus = read(file)
    held = make_heldout(corpus, seed=seed) if held_out and kind.GENERATIVE else None
    found = search_k(
        corpus if held is None else held.documents,
        [int(size) for size in _items(topics)],
        kind,
        num_seeds=num_seeds,
        seed=seed,
        held_out=held,
        criteria=_items(criteria),
        device=device,
        progress=progress,
        **settings,
        **options,
    )
    write_search(found, destination)
    print(f"\n{found}\nWrote search.csv, search.png and lineage.csv in {out}")


@app.command()
@with_options_of(read_corpus)
def prepare(
    read: Callable[[Any], Corpus],
    files: Annotated[list[Path], Argument(help="Files with the same columns.")],
    out: Annotated[Path, Option(help="The folder for the corpus, which other commands take.")],
) -> None:
    """Split one large file, or many, into words once, with little memory."""
    read(partial(Corpus.prepare, files, out))
    print(f"Wrote the corpus in {out}")


@app.command()
def demo(
    topics: Annotated[int, Option(help="The number of topics.")] = 20,
    report: Annotated[Path, Option(help="Where to write the report.")] = Path("demo-report.html"),
) -> None:
    """Fit an STM to the State of the Union speeches, and report its topics and effects."""
    model = STM(topics)
    stops = [*stop_list("english"), "000"]  # the tail of a sum such as $5,000
    corpus = Corpus.from_dataframe(
        load_sotu(), stopwords=stops, min_length=3, min_df=5, max_df=0.08
    )
    print(corpus)
    _print_topics(model.fit(corpus, prevalence="~ party + s(year)"))
    at = {"party": ["Democratic", "Republican"]}
    effects = predicted_prevalence(model, at=at, contrast="party", cluster="year")
    print("\nRepublican less Democratic, in points of share, allowing for the year")
    print("topic  effect  95% interval   top words")
    for row in effects.to_frame().sort_values("estimate").itertuples():
        interval = f"{100 * row.lower:+.1f} to {100 * row.upper:+.1f}"
        print(
            f"{row.topic:5}  {100 * row.estimate:+6.1f}  {interval:13}  {effects.names[row.topic]}"
        )
    written = write_report(model, corpus, report, cluster="year", title="The State of the Union")
    print(f"\nThe report is {written.resolve()}")


def _items(value: str) -> list[str]:
    return value.replace(",", " ").split()


def _print_topics(model: TopicModel) -> None:
    print("\ntopic  share  top words")
    for row in model.topic_table().itertuples():
        name = f"{row.name}: " if row.topic in model._given_names() else ""
        print(f"{row.topic:5}  {row.share:5.1%}  {name}{row.top_words}")


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    if hasattr(sys.stdout, "reconfigure"):  # a word that the console cannot show is no failure
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with distributed() as rank, redirect_stdout(None if rank else sys.stdout):
            app(prog_name="torchtopic")
    except (ValueError, TypeError, OSError, ImportError, FloatingPointError) as error:
        sys.exit(f"error: {error}")
    finally:
        gc.freeze()  # or Python walks the libraries' million objects several times as it exits
