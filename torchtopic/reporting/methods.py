"""A paragraph for a paper's methods section, from what the corpus and the model record."""

import platform
import sys
from importlib import metadata
from typing import Any

from ..data.corpus import Corpus
from ..models import TopicModel
from ..models.embedded import Embedded


def methods_paragraph(model: TopicModel, corpus: Corpus | None, effects: str = "") -> str:
    lengths, history = model.lengths.cpu(), model.histories[0]
    empty = int((lengths == 0).sum())
    sentences = [
        f"We analysed {len(lengths):,} documents"
        + (
            f", of which {empty:,} had no words left and count in no mean share or effect."
            if empty
            else "."
        ),
        _preparation(model),
    ]
    if corpus is not None and corpus.removals:
        removed = (f"{setting} removed {words:,}" for setting, words, _ in corpus.removals)
        sentences.append(f"Of the distinct words, {', '.join(removed)}.")
    words = int(model.word_frequencies.count_nonzero())
    sentences.append(f"This left {words:,} distinct words and {int(lengths.sum()):,} tokens.")
    if isinstance(model, Embedded) and (model.EMBEDS == "documents" or model.sizes["given"]):
        source = model.encoder and model.encoder.name
        sentences.append(
            f"The {model.EMBEDS}' embeddings, of width {model.sizes['width']}, "
            + (f"came from {source}." if source else "were supplied.")
        )
    own = {
        k: v
        for k, v in model.settings.items()
        if k not in ("num_topics", "seed", "encoder") and v is not None
    }
    covariates = {
        name: value for name, value in model.covariates.arguments().items() if value is not None
    }
    settings = ", ".join(f"{name}={_short(value)}" for name, value in (own | covariates).items())
    name, seed, edits = type(model).__name__, model.seeds[0], model.learned.get("edits", [])
    size = edits[0][0] if edits else model.num_topics
    sentences.append(
        f"We fitted {name} with {size:,} topics and seed {seed}"
        + (f" ({settings})." if settings else ".")
    )
    if edits:
        calls = ", then ".join(call for _, call in edits)
        sentences.append(f"We applied {calls}, which left {model.num_topics:,} topics.")
    if history.iterations[-1] > 1:
        state = "met" if history.converged else "had not met"
        sentences.append(
            f"After {history.iterations[-1]:,} iterations it {state} its test of convergence."
        )
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "numba", "numpy"))
    ours, python = sys.modules["torchtopic"].__version__, platform.python_version()
    sentences += [effects, f"We used torchtopic {ours} (Python {python}, {versions})."]
    return " ".join(filter(None, sentences))


def _preparation(model: TopicModel) -> str:
    if (settings := model.text_settings) is None:
        return "They were supplied as words or counts."
    steps = [
        "split by a tokenizer of our own"
        if settings.own_tokenizer
        else "split into runs of letters and digits",
        "lowercased" * settings.lowercase,
        f"cleared of a list of {len(settings.stopwords):,} stop words" * bool(settings.stopwords),
        f"cleared of words under {settings.min_length} characters" * (settings.min_length > 1),
        f"stemmed (Snowball, {settings.stem})" * bool(settings.stem),
        f"counted with runs of up to {settings.ngrams} words" * (settings.ngrams > 1),
    ]
    *first, last = filter(None, steps)
    return f"Texts were {', '.join(first)}{' and ' * bool(first)}{last}."


def _short(value: Any) -> str:
    return text if len(text := repr(value)) <= 400 else f"{text[:400]}..."
