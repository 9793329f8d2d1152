"""What the models that read vectors share: their encoder, and where their vectors came from."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..data import checks
from ..data.batches import Batch
from ..data.corpus import Corpus
from ..data.counts import is_matrix
from ..data.inputs import as_corpus
from ..embedding.encoders import TextEncoder
from ..embedding.vectors import Vectors, given_vectors, texts_of
from .base import TopicModel


class Embedded(TopicModel):
    """A saved model keeps its encoder's name, in `learned`, and never an object or a function."""

    EMBEDS = "documents"

    def __init__(
        self, num_topics: int, encoder: Any, seed: int | Sequence[int],
        device: str | torch.device | None,
    ) -> None:  # fmt: skip
        super().__init__(num_topics, seed, device)
        self._encoder = self._wrapped(encoder)
        self._fitted_encoder: TextEncoder | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, "encoder": self._encoder and self._encoder.name}

    @property
    def encoder(self) -> TextEncoder | None:
        """What encodes new texts; None if the vectors were given, from a source unknown to it."""
        if not (self._encoder or self._fitted_encoder) and self.learned.get("encoder"):
            self._fitted_encoder = self._wrapped(str(self.learned["encoder"]))
        return self._encoder or self._fitted_encoder

    @property
    def _unsaved_settings(self) -> dict[str, Any]:
        return {"encoder": self._encoder}

    def _take_encoder(self, encoder: Any) -> None:
        self._encoder = self._wrapped(encoder)

    def _wrapped(self, encoder: Any) -> TextEncoder | None:
        if encoder is None or isinstance(encoder, TextEncoder):
            return encoder
        return TextEncoder(encoder)

    def _shared_options(self, corpus: Corpus, options: dict[str, Any]) -> dict[str, Any]:
        return {
            **options,
            "embeddings": self._training_vectors(corpus, options.get("embeddings"), None),
        }

    def _refit_arguments(self, documents: Any) -> dict[str, Any]:
        if self._remembered.arguments:
            return self._remembered.arguments
        if self.encoder is None:
            raise ValueError(
                "A saved model holds no embeddings, and this one knows no encoder. Pass encoder= "
                "to load, or fit it again in this program."
            )
        return {"embeddings": self._encoded(self.encoder, texts_of(documents), None)}

    def _training_vectors(self, corpus: Corpus, embeddings: Any, progress: bool | None) -> Any:
        if embeddings is not None:
            given = given_vectors(embeddings, len(corpus), corpus.texts)
            return given if given is embeddings else Vectors(given.values, self._encoder)
        encoder = self._encoder or self._fitted_encoder or TextEncoder()
        return self._encoded(encoder, texts_of(corpus), progress)

    def _encoded(self, encoder: TextEncoder, texts: list[str], progress: bool | None) -> Vectors:
        return Vectors(encoder(texts, progress, self.device), encoder)

    def _note_source(self, vectors: Vectors | None) -> None:
        self._fitted_encoder = encoder = vectors.encoder if vectors is not None else None
        self.learned = {"encoder": encoder and encoder.name}

    def _new_vectors(self, documents: Any, embeddings: Any) -> Tensor:
        """(D, E) on the CPU, in the space of the fit's."""
        self._require_built()
        if embeddings is not None:
            corpus = None if is_matrix(documents) else as_corpus(documents)
            rows = documents.shape[0] if corpus is None else len(corpus)
            found = given_vectors(embeddings, rows, getattr(corpus, "texts", None)).values
        elif self.encoder is None:
            raise ValueError(
                "The model was fitted on embeddings that it cannot make itself. Pass embeddings= "
                "for these documents too, or give the model their encoder as encoder=."
            )
        else:
            found = self._encoded(self.encoder, texts_of(documents), None).values
        return self._of_its_width(found)

    def _batch_vectors(self, batch: Any, embeddings: Any = None) -> Tensor:
        """(B, E) on the model's device, with their gradient."""
        self._require_built()
        if embeddings is None:
            embeddings = batch.embeddings if isinstance(batch, Batch) else batch
        if not isinstance(embeddings, Tensor) or embeddings.ndim != 2:
            raise TypeError(
                f"{type(self).__name__} reads embeddings. Pass a batch from corpus.loader(..., "
                f"embeddings=...), or a dense tensor (B, E); got {checks.describe(embeddings)}."
            )
        # A compiled graph cannot stop to look at values.
        if not torch.compiler.is_compiling() and not embeddings.isfinite().all():
            checks.per_document("embeddings", embeddings, len(embeddings))
        return self._of_its_width(embeddings).to(self.device)

    def _of_its_width(self, vectors: Tensor) -> Tensor:
        if vectors.shape[1] != self.sizes["width"]:
            raise ValueError(
                f"embeddings has {vectors.shape[1]:,} columns but the model's have "
                f"{self.sizes['width']:,}. Encode these documents as the fit's were."
            )
        return vectors
