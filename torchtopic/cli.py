"""The command line."""

import inspect
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from .data import checks
from .data.corpus import Corpus
from .data.languages import stop_list
from .datasets import load_sotu
from .inference.schedule import Schedule
from .models import MODELS, STM, TopicModel
from .reporting.results import check_destination, write_results

app = typer.Typer(
    help="Topic models as PyTorch modules.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def fit(
    file: Annotated[Path, Argument(help="CSV, TSV, JSON Lines, Parquet, or a folder of .txt.")],
    out: Annotated[Path, Option(help="The folder for model/, topics.csv and documents.csv.")],
    text: Annotated[str, Option(help="The column that holds the texts.")] = "text",
    model: Annotated[str, Option(help=f"One of: {', '.join(MODELS)}.")] = "lda",
    topics: Annotated[int, Option(help="The number of topics.")] = 20,
    prevalence: Annotated[str | None, Option(help="A formula: '~ party + s(year)'.")] = None,
    content: Annotated[str | None, Option(help="A column that the words depend on.")] = None,
    batch_size: Annotated[int | None, Option(help="Fit by minibatches, such as 2048.")] = None,
    iters: Annotated[int | None, Option(help="Iterations; by default until converged.")] = None,
    seed: int = 0,
    device: Annotated[str | None, Option(help="By default cuda if there is one.")] = None,
    stopwords: Annotated[str, Option(help="A language, a file of words, or none.")] = "english",
    lowercase: bool = True,
    stem: Annotated[str | None, Option(help="The language to stem in.")] = None,
    ngrams: Annotated[int, Option(help="Also count runs of up to this many words.")] = 1,
    min_length: Annotated[int, Option(help="The fewest characters in a word.")] = 1,
    min_df: Annotated[str, Option(help="The fewest documents for a word: 5, or 0.01.")] = "1",
    max_df: Annotated[str, Option(help="The most documents for a word: 500, or 0.5.")] = "1.0",
    max_words: Annotated[int | None, Option(help="Keep this many frequent words.")] = None,
    encoding: Annotated[str, Option(help="Such as cp1252 or utf-16.")] = "utf-8-sig",
    quoted: Annotated[bool, Option(help="Whether double quotes enclose cells.")] = True,
    progress: Annotated[bool | None, Option(help="By default shown on a terminal.")] = None,
) -> None:
    """Fit a topic model to a file of texts."""
    kind: Any = MODELS[checks.one_of("--model", model.lower(), MODELS)]
    unfitted = kind(topics, seed=seed, device=device)
    Schedule.of(iters)
    options = _model_options(kind, prevalence=prevalence, content=content, batch_size=batch_size)
    check_destination(out := out.expanduser(), file.expanduser())
    corpus = Corpus.from_file(
        file,
        text,
        encoding=encoding,
        quoted=quoted,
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
    fitted = unfitted.fit(corpus, iters=iters, progress=progress, **options)
    write_results(fitted, corpus, out)
    _print_topics(fitted)
    print(f"Wrote model/, topics.csv and documents.csv in {out}")


@app.command()
def demo(topics: Annotated[int, Option(help="The number of topics.")] = 20) -> None:
    """Fit an STM to the State of the Union speeches, by paragraph, and print the topics."""
    model = STM(topics)
    stops = [*stop_list("english"), "000"]  # the tail of a sum such as $5,000
    corpus = Corpus.from_dataframe(
        load_sotu(), stopwords=stops, min_length=3, min_df=5, max_df=0.08
    )
    print(corpus)
    _print_topics(model.fit(corpus, prevalence="~ party + s(year)"))


def _model_options(kind: Any, **options: Any) -> dict[str, Any]:
    """Those that were given, once the model's `fit` is seen to take each."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        able = [key for key, own in MODELS.items() if name in inspect.signature(own.fit).parameters]
        if kind.NAME not in able:
            raise ValueError(
                f"--model {kind.NAME} takes no --{name.replace('_', '-')}. "
                f"Leave it out, or pass --model {' or '.join(able)}."
            )
    return given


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
        print(f"{row.topic:5}  {row.share:5.1%}  {row.top_words}")


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    if hasattr(sys.stdout, "reconfigure"):  # a word that the console cannot show is no failure
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="torchtopic")
    except (ValueError, TypeError, OSError) as error:
        sys.exit(f"error: {error}")
