"""The command line."""

import inspect
import json
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from typer import Argument, Option

from .analysis.heldout import make_heldout
from .analysis.predicted import predicted_prevalence
from .analysis.search import CRITERIA, search_k
from .data import checks, corpus_folder
from .data.corpus import Corpus
from .data.languages import stop_list
from .datasets import load_sotu
from .embedding.clusterers import CLUSTERERS
from .embedding.encoders import DEFAULT, TextEncoder
from .embedding.reducers import REDUCERS
from .inference.ranks import distributed
from .models import MODELS, STM, TopicModel
from .models.clustered import Clustered
from .reporting.findings import Findings, check_questions
from .reporting.report import REFITS, findings_of, write_report
from .reporting.results import FILES, SEARCH_FILES, Destination, write_results, write_search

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
Device = Annotated[str | None, Option(help="By default cuda if there is one.")]
Progress = Annotated[bool | None, Option(help="By default shown on a terminal.")]


def _read_corpus(
    source: Any,
    text: Annotated[str, Option(help="The column that holds the texts.")] = "text",
    stopwords: Annotated[str, Option(help="A language, a file of words, or none.")] = "english",
    lowercase: bool = True,
    stem: Annotated[str | None, Option(help="The language to stem in.")] = None,
    ngrams: Annotated[int, Option(help="Also count runs of up to this many words.")] = 1,
    min_length: Annotated[int, Option(help="The fewest characters in a word.")] = 1,
    min_df: Annotated[str, Option(help="The fewest documents for a word: 5, or 0.01.")] = "1",
    max_df: Annotated[str, Option(help="The most documents for a word: 500, or 0.5.")] = "1.0",
    max_words: Annotated[int | None, Option(help="Keep this many frequent words.")] = None,
    encoding: Annotated[str | None, Option(help="Such as cp1252; by default detected.")] = None,
    separator: Annotated[str | None, Option(help="Between cells; by default detected.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if it is in doubt.")] = None,
    dayfirst: Annotated[bool | None, Option(help="Whether 01/02/2024 is in February.")] = None,
    sheet: Annotated[str | None, Option(help="A workbook's sheet.")] = None,
    quoted: Annotated[bool, Option(help="Whether double quotes enclose cells.")] = True,
) -> Corpus:
    """`source` is a path, or a function that takes these options."""
    if isinstance(source, Path) and (source.expanduser() / corpus_folder.MANIFEST).is_file():
        own = inspect.signature(_read_corpus).parameters
        if set_ := [
            n
            for n, v in locals().copy().items()
            if n in own and n != "source" and v != own[n].default
        ]:
            raise ValueError(
                f"{source} is prepared, so --{set_[0].replace('_', '-')} cannot change it. "
                "Pass that to torchtopic prepare."
            )
        print(corpus := Corpus.load(source))
        return corpus
    corpus = (partial(Corpus.from_file, source) if isinstance(source, Path) else source)(
        text,
        encoding=encoding,
        separator=separator and separator.replace(r"\t", "\t"),
        quoted=quoted,
        decimal=decimal,
        dayfirst=dayfirst,
        sheet=sheet,
        stopwords=_stopwords(stopwords),
        lowercase=lowercase,
        stem=stem,
        ngrams=ngrams,
        min_length=min_length,
        min_df=_count_or_share("--min-df", min_df),
        max_df=_count_or_share("--max-df", max_df),
        max_words=max_words,
    )
    print(corpus)
    return corpus


def _model_options(
    kind: Any,
    prevalence: Annotated[str | None, Option(help="A formula: '~ party + s(year)'.")] = None,
    content: Annotated[str | None, Option(help="A column that the words depend on.")] = None,
    keywords: Annotated[Path | None, Option(help="JSON, from topics' names to words.")] = None,
    time: Annotated[str | None, Option(help="A column of numbers or dates, for keyatm.")] = None,
    num_states: Annotated[int | None, Option(help="The states that time passes through.")] = None,
    inference: Annotated[str | None, Option(help="For lda: gibbs, online or batch.")] = None,
    encoder: Annotated[str | None, Option(help="A sentence-transformers name or folder.")] = None,
    cache: Annotated[Path | None, Option(help="A folder that keeps the encoder's work.")] = None,
    embeddings: Annotated[Path | None, Option(help="A .npy file: a vector for each row.")] = None,
    reducer: Annotated[str | None, Option(help=f"One of: {', '.join(REDUCERS)}.")] = None,
    clusterer: Annotated[str | None, Option(help=f"One of: {', '.join(CLUSTERERS)}.")] = None,
    min_cluster_size: Annotated[int | None, Option(help="HDBSCAN's smallest topic.")] = None,
    batch_size: Annotated[int | None, Option(help="Fit by minibatches, such as 2048.")] = None,
    iters: Annotated[int | None, Option(help="Iterations; by default until converged.")] = None,
    checkpoint: Annotated[Path | None, Option(help="A folder from which to resume.")] = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that were given, for the constructor and for `fit`, once each is seen to be taken."""
    given = {
        name: value for name, value in locals().items() if name != "kind" and value is not None
    }

    def takes(own: Any, name: str) -> list[bool]:
        if name == "embeddings":  # a file of words' vectors would not say which word is which
            return [False, own.EMBEDS == "documents"]
        name = "encoder" if name == "cache" else name
        return [name in inspect.signature(call).parameters for call in (own, own.fit)]

    for name, value in given.items():
        if isinstance(value, int):  # before a long file is read
            checks.whole_number(name, value, 1)
        if not any(takes(kind, name)):
            able = [key for key, own in MODELS.items() if any(takes(own, name))]
            raise ValueError(
                f"--model {kind.NAME} takes no --{name.replace('_', '-')}. "
                f"Leave it out, or pass --model {' or '.join(able)}."
            )
    if "keywords" in given:
        given["keywords"] = _keywords(given["keywords"])
    elif takes(kind, "keywords")[0]:
        raise ValueError(f"--model {kind.NAME} needs --keywords FILE.")
    if takes(kind, "vocabulary")[0]:
        raise ValueError(f"--model {kind.NAME} needs word vectors. Use it from Python.")
    if given.pop("cache", None):
        given["encoder"] = TextEncoder(encoder or DEFAULT, cache=cache)
    if embeddings is not None:
        given["embeddings"] = _embeddings(embeddings)
    own = {name: value for name, value in given.items() if takes(kind, name)[0]}
    return own, {name: value for name, value in given.items() if name not in own}


def _with_options_of(shared: Callable[..., Any]) -> Callable[[Callable[..., None]], Any]:
    """Give a command the options of `shared`, and pass it that function with them filled in."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        added, own = (list(inspect.signature(f).parameters.values())[1:] for f in (shared, command))

        def run(*earlier: Any, **given: Any) -> None:
            command(
                partial(shared, **{p.name: given.pop(p.name) for p in added}), *earlier, **given
            )

        run.__name__, run.__doc__ = command.__name__, command.__doc__
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return run

    return decorate


@app.command()
@_with_options_of(_model_options)
@_with_options_of(_read_corpus)
def fit(
    read: Callable[[Path], Corpus],
    options_for: Callable[[Any], Any],
    file: File,
    out: Annotated[Path, Option(help="The folder for the model, its tables and the report.")],
    model: Model = "lda",
    topics: Annotated[int | None, Option(help="By default 20, the keywords', or found.")] = None,
    formula: Annotated[str | None, Option(help="For effects.csv; by default --prevalence.")] = None,
    trend: Annotated[str | None, Option(help="A column of numbers or dates to plot along.")] = None,
    cluster: Annotated[str | None, Option(help="A column within which errors correlate.")] = None,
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
@_with_options_of(_model_options)
@_with_options_of(_read_corpus)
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
@_with_options_of(_read_corpus)
def prepare(
    read: Callable[[Any], Corpus],
    files: Annotated[list[Path], Argument(help="Files with the same columns.")],
    out: Annotated[Path, Option(help="The folder for the corpus, which fit and search take.")],
) -> None:
    """Split many files into words once, with little memory."""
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


def _keywords(path: Path) -> Any:
    try:
        return json.loads(path.expanduser().read_bytes())
    except ValueError as error:
        raise ValueError(
            f'--keywords must be a JSON file like {{"fruit": ["apple", "pear"]}}; {path}: {error}.'
        ) from None


def _embeddings(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path.expanduser(), "r")
    except ValueError as error:
        raise ValueError(
            f"--embeddings must be a matrix that numpy.save wrote; {path}: {error}"
        ) from None


def _items(value: str) -> list[str]:
    return value.replace(",", " ").split()


def _stopwords(value: str) -> str | list[str] | None:
    if value.lower() == "none":
        return None
    return Path(value).read_text("utf-8-sig").split() if Path(value).is_file() else value


def _count_or_share(name: str, value: str) -> float:
    try:
        return int(value) if value.isdigit() else float(value)
    except ValueError:
        raise ValueError(f"{name} must be a count (5) or a share (0.5); got {value!r}.") from None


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
