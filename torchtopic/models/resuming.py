"""What makes two calls of `fit` the same fit: for a checkpoint, and across ranks."""

import inspect
from collections.abc import Mapping
from contextlib import nullcontext
from functools import wraps
from typing import Any, cast

import torch

from ..data import checks, folders
from ..data.corpus import Corpus
from ..data.tables import row_hashes, table_of
from ..embedding.encoders import TextEncoder
from ..embedding.vectors import Vectors
from ..inference.checkpoints import kept_in
from ..inference.ranks import team
from ..nn.precision import Function

LAYOUT = 3  # of the engines' states; a checkpoint of another is refused
NAME_COLUMNS = ("prevalence", "content", "time")
COVARIATES = " Pass the formula to standard_errors, or fit an STM or a DMR."
PROBE = "The council voted to raise the budget for buses."


def resumable(fit: Function) -> Function:
    """Gives a `fit` the meaning of its argument `checkpoint`, and holds ranks to the same call."""
    signature = inspect.signature(fit)
    known = list(signature.parameters)[1:]
    most = sum(own.kind is not own.KEYWORD_ONLY for own in signature.parameters.values()) - 1

    @wraps(fit)
    def call(model: Any, *arguments: Any, **options: Any) -> Any:
        name, folder = f"{type(model).__name__}.fit", options.get("checkpoint")
        checks.keywords(name, options, known, COVARIATES * ("prevalence" in options.keys() - known))
        if len(arguments) > most:
            raise TypeError(
                f"{name} takes {checks.listing(known[most:])} by name, not as positional arguments."
            )
        if folder is None and team().size == 1:
            return fit(model, *arguments, **options)
        bound = signature.bind(model, *arguments, **options)
        bound.apply_defaults()
        given = bound.arguments
        given["corpus"] = model._training_corpus(given["corpus"])
        identity = _identity(model, given)
        team().require_same({**identity, "iters": given["iters"], "checkpoint": folder is None})
        kept = folder is not None and kept_in(folders.path_of(folder), identity, model.device)
        with kept or nullcontext():
            return fit(*bound.args, **bound.kwargs)

    return cast(Function, call)


def _identity(model: Any, given: dict[str, Any]) -> dict[str, str]:
    corpus: Corpus = given["corpus"]
    left_out = ("self", "corpus", "iters", "progress", "checkpoint")
    parts = {name: value for name, value in given.items() if name not in left_out}
    if given.get("data") is not None:
        parts["data"] = table_of("data", given["data"])
    elif any(isinstance(given.get(name), str) for name in NAME_COLUMNS):
        parts["metadata"] = corpus.metadata
    if model.EMBEDS == "documents" and given["embeddings"] is None:
        parts["texts"] = corpus.texts and list(corpus.texts)
    parts |= {
        "corpus": [corpus.tokens.checksum, corpus.vocabulary],
        "model": type(model).__name__,
        "device": model.device.type,
        "number of ranks": team().size,
        "release": LAYOUT,
    }
    settings = {**model.settings, **model._unsaved_settings}
    parts |= {f"{name} setting" if name in parts else name: own for name, own in settings.items()}
    return {name: _digest(value) for name, value in parts.items()}


def _digest(value: Any) -> str:
    import joblib
    import pandas as pd

    if isinstance(value, TextEncoder):
        value = value.name or value([PROBE]).mul(100).round().long()
    if isinstance(value, Vectors):
        value = value.values
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().double().numpy()
    if isinstance(value, pd.Series | pd.DataFrame):
        table = pd.DataFrame(value)
        value = [[*map(str, table)], row_hashes(table)]
    if isinstance(value, Mapping):  # whose order matters, as that of keyword topics
        value = list(value.items())
    return joblib.hash(value)
