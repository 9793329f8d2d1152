"""Texts to vectors: the stage that all embedding models share."""

import hashlib
from collections.abc import Callable, Iterable
from functools import cached_property
from os import PathLike, fspath
from typing import Any

import torch
from torch import Tensor

from ..data import checks, folders
from ..data.text import text_list
from ..inference.progress import progress_bar
from .cache import Cache
from .transformer import Transformer, is_sentence_transformer, load_sentence_transformer

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
PRECISIONS = ("auto", "full")
CHUNK = 2**15  # texts between writes to the cache


class TextEncoder:
    """Turns texts or words into vectors. Every `encoder=` takes one, or just its `model`.

    Equal texts are encoded once, a text longer than the model's window is encoded in pieces and
    pooled, and a blank text gets zeros.

    Parameters
    ----------
    model : a sentence-transformers name, folder or object, or a function of a list of texts
        For languages other than English, try "paraphrase-multilingual-MiniLM-L12-v2".
    cache : a folder, optional
        Keeps each vector on disk, by the model's weights and the text.
    precision : "auto" or "full"
        "auto" takes 16 bits where the device gains and a probe shows that the vectors hold.

    Examples
    --------
    >>> encoder = TextEncoder(lambda texts: [[len(text), 1] for text in texts])
    >>> encoder(["fig", None, "apple"]).tolist()
    [[3.0, 1.0], [0.0, 0.0], [5.0, 1.0]]
    """

    def __init__(
        self,
        model: Any = DEFAULT,
        *,
        cache: str | PathLike[str] | None = None,
        precision: str = "auto",
    ) -> None:
        self.model = fspath(model) if isinstance(model, PathLike) else model
        self._is_function = self.name is None and not is_sentence_transformer(model)
        if self.name == "" or (self._is_function and not callable(model)):
            raise TypeError(
                "encoder must be a sentence-transformers name or model, or a function from texts "
                f"to vectors; got {checks.describe(model)}. Ready vectors go to fit, as embeddings."
            )
        if self._is_function and cache is not None:
            raise ValueError(
                "cache needs a sentence-transformers model: it could not tell when a function has "
                "changed. Save the vectors yourself, and pass them as embeddings."
            )
        self.cache = None if cache is None else folders.path_of(cache)
        self.precision = checks.one_of("precision", precision, PRECISIONS)

    @property
    def name(self) -> str | None:
        return self.model if isinstance(self.model, str) else None

    def __call__(
        self,
        texts: Iterable[str | None],
        progress: bool | None = None,
        device: str | torch.device | None = None,
    ) -> Tensor:
        """Float32 (D, E), on the CPU. A model given by name runs on `device`; an object stays."""
        # Half an emoji, as in a truncated post, is no text to a tokenizer.
        listed = [text.encode(errors="ignore").decode() for text in text_list("texts", texts)]
        distinct = [text for text in dict.fromkeys(listed) if text.strip()]
        if self.name and device is not None:
            self._transformer.model.to(device)
        with torch.no_grad():
            with progress_bar(progress, "Encoding", len(distinct), "text") as bar:
                found = self._encoded(distinct or ["a"], bar.update)  # which gives the width
            rows = {text: row for row, text in enumerate(distinct)}
            found = torch.nn.functional.pad(found, (0, 0, 0, 1))
            return found[[rows.get(text, -1) for text in listed]]

    def _encoded(self, texts: list[str], done: Callable[[int], Any]) -> Tensor:
        encode = self._by_function if self._is_function else self._transformer
        if self.cache is not None:
            identity = hashlib.sha256(self._transformer.identity()).digest()
            encode = Cache(self.cache, identity, encode)
        chunks = (texts[first : first + CHUNK] for first in range(0, len(texts), CHUNK))
        return torch.cat([encode(chunk, done) for chunk in chunks])

    def _by_function(self, texts: list[str], done: Callable[[int], Any]) -> Tensor:
        found = checks.per_document("The encoder's result", self.model(texts), len(texts))
        done(len(texts))
        return found

    @cached_property
    def _transformer(self) -> Transformer:
        model = load_sentence_transformer(self.name) if self.name else self.model
        return Transformer(model, self.precision == "auto")

    def __deepcopy__(self, memo: Any) -> "TextEncoder":
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_transformer"}

    def __repr__(self) -> str:
        return f"TextEncoder({self.name or type(self.model).__name__!r})"
