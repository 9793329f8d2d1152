"""The options that the commands share: how to read a corpus, and how to fit a model."""

import inspect
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from .data import checks, corpus_folder
from .data.corpus import Corpus
from .data.files import read_whole
from .data.sheets import Reading
from .embedding.clusterers import CLUSTERERS
from .embedding.encoders import DEFAULT, TextEncoder
from .embedding.reducers import REDUCERS
from .models import MODELS, TopicModel, folder, load

Device = Annotated[str | None, Option(help="By default cuda if there is one.")]
Encoder = Annotated[str | None, Option(help="A sentence-transformers name or folder.")]
Cache = Annotated[Path | None, Option(help="A folder that keeps the encoder's work.")]
Embeddings = Annotated[Path | None, Option(help="A .npy file: a vector for each row.")]


def naming(help: str) -> Any:
    """An option that names a part of a file, and so is UTF-8 even where the locale is ASCII.

    Paths must stay as the system spelled them.
    """

    def decoded(value: str | None) -> str | None:
        return value and value.encode(errors="surrogateescape").decode(errors="surrogateescape")

    return Option(help=help, callback=decoded)


def with_options_of(shared: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Give a command the options of `shared`, and pass it that function with them filled in."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        added, own = (list(inspect.signature(f).parameters.values())[1:] for f in (shared, command))

        def run(*earlier: Any, **given: Any) -> Any:
            return command(
                partial(shared, **{p.name: given.pop(p.name) for p in added}), *earlier, **given
            )

        run.__name__, run.__doc__ = command.__name__, command.__doc__
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return run

    return decorate


def file_options(
    source: Any,
    text: Annotated[str, naming("The column that holds the texts.")] = "text",
    encoding: Annotated[str | None, Option(help="Such as cp1252; by default detected.")] = None,
    separator: Annotated[str | None, naming("Between cells; by default detected.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if it is in doubt.")] = None,
    dayfirst: Annotated[bool | None, Option(help="Whether 01/02/2024 is in February.")] = None,
    sheet: Annotated[str | None, naming("A workbook's sheet.")] = None,
    quoted: Annotated[bool, Option(help="Whether double quotes enclose cells.")] = True,
) -> Reading | None:
    """None for a prepared folder."""
    if isinstance(source, Path) and (source.expanduser() / corpus_folder.MANIFEST).is_file():
        _require_defaults(file_options, locals())
        return None
    separator = separator and separator.replace(r"\t", "\t")
    return Reading(text, encoding, separator, quoted, decimal, dayfirst, sheet)


@with_options_of(file_options)
def read_corpus(
    reading_of: Callable[[Any], Reading | None],
    source: Any,
    stopwords: Annotated[str, Option(help="A language, a file of words, or none.")] = "english",
    lowercase: bool = True,
    stem: Annotated[str | None, Option(help="The language to stem in.")] = None,
    ngrams: Annotated[int, Option(help="Also count runs of up to this many words.")] = 1,
    min_length: Annotated[int, Option(help="The fewest characters in a word.")] = 1,
    min_df: Annotated[str, Option(help="The fewest documents for a word: 5, or 0.01.")] = "1",
    max_df: Annotated[str, Option(help="The most documents for a word: 500, or 0.5.")] = "1.0",
    max_words: Annotated[int | None, Option(help="Keep this many frequent words.")] = None,
) -> Corpus:
    """`source` is a path, or a function that takes these options."""
    if (reading := reading_of(source)) is None:
        _require_defaults(read_corpus, locals())
        print(corpus := Corpus.load(source))
        return corpus
    corpus = (partial(Corpus.from_file, source) if isinstance(source, Path) else source)(
        **asdict(reading),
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


def read_for(model: TopicModel, source: Path, reading: Reading | None) -> Corpus:
    """New documents, split once, by the model's own settings and into its vocabulary."""
    if reading is None:
        prepared = Corpus.load(source)
        tokens, metadata, texts = model._encode(prepared), prepared.metadata, prepared.texts
    else:
        texts, metadata = read_whole(source, reading)
        tokens = model._encode(texts)
    print(corpus := Corpus(tokens, metadata, texts, model.text_settings))
    return corpus


def model_folder(path: Path) -> Path:
    """A saved model, or the one in the results of `fit`."""
    return path / "model" if (path / "model" / folder.MANIFEST).is_file() else path


def saved_model(
    path: Path,
    encoder: Encoder = None,
    cache: Cache = None,
    embeddings: Embeddings = None,
    device: Device = None,
) -> tuple[TopicModel, np.ndarray | None]:
    """The model, and the new documents' vectors if they were given."""
    model: Any = load(path, device)
    if len(model.seeds) > 1:
        raise ValueError(f"{path} holds several seeds' fits. Save one, as model.replica(i).")
    model = model.replica(0) if isinstance(model.seed, list) else model
    if model.EMBEDS != "documents":
        for name, value in [("encoder", encoder), ("cache", cache), ("embeddings", embeddings)]:
            if value is not None:
                raise ValueError(
                    f"{model.NAME} reads new documents by their words. Leave out --{name}."
                )
    elif name := encoder or (model.encoder and model.encoder.name):
        model._take_encoder(TextEncoder(name, cache=cache))
    elif embeddings is None:
        raise ValueError(
            "The model was fitted on embeddings that it cannot make itself. Pass --embeddings for "
            "these documents too, or name their --encoder."
        )
    return model, None if embeddings is None else _embeddings(embeddings)


def model_options(
    kind: Any,
    prevalence: Annotated[str | None, naming("A formula: '~ party + s(year)'.")] = None,
    content: Annotated[str | None, naming("A column that the words depend on.")] = None,
    keywords: Annotated[Path | None, Option(help="JSON, from topics' names to words.")] = None,
    time: Annotated[str | None, naming("A column of numbers or dates, for keyatm.")] = None,
    num_states: Annotated[int | None, Option(help="The states that time passes through.")] = None,
    inference: Annotated[str | None, Option(help="For lda: gibbs, online or batch.")] = None,
    encoder: Encoder = None,
    cache: Cache = None,
    embeddings: Embeddings = None,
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


def _require_defaults(options: Callable[..., Any], given: dict[str, Any]) -> None:
    """Refuse any of `options`, after the source, that is not at its default in `given`."""
    for name, own in list(inspect.signature(options).parameters.items())[1:]:
        if given.get(name, own.default) != own.default:
            raise ValueError(
                f"{given['source']} is prepared, so --{name.replace('_', '-')} cannot change it. "
                "Pass that to torchtopic prepare."
            )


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


def _stopwords(value: str) -> str | list[str] | None:
    if value.lower() == "none":
        return None
    return Path(value).read_text("utf-8-sig").split() if Path(value).is_file() else value


def _count_or_share(name: str, value: str) -> float:
    try:
        return int(value) if value.isdigit() else float(value)
    except ValueError:
        raise ValueError(f"{name} must be a count (5) or a share (0.5); got {value!r}.") from None
