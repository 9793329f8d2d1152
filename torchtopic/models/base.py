"""What every model shares."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from torchtopic_kernels.block import MAX_TOPICS

from ..data import checks, folders, room
from ..data.batches import Batch
from ..data.corpus import Corpus
from ..data.covariates import Covariates
from ..data.inputs import as_corpus, encode
from ..data.tables import notebook_html
from ..data.text import TextSettings
from ..data.tokens import Tokens
from ..inference.history import History
from ..metrics.coherence import u_mass
from ..metrics.rankings import top_word_numbers
from . import allocation, changes, folder, tables
from .arguments import Columns, device_of, names_of, seeds_of
from .remembered import _Remembered

if TYPE_CHECKING:
    from pandas import DataFrame

Resampled = tuple[Tensor, Tensor]  # topics at each level (S, A, K, V), and shares (S, D, K)


class TopicModel(nn.Module, ABC):
    """The base of all models.

    Inside, every tensor but those in `SHARED` leads with the seeds, S. The public members drop
    that axis unless `seed` was a list. `state_dict` holds what `forward` needs; what describes
    the training documents is in buffers outside it, and `save` writes both.
    """

    NAME: ClassVar[str]
    GENERATIVE: ClassVar[bool] = True  # whether shares times topics predict a document's tokens
    FINDS_K: ClassVar[bool] = False  # whether a fit may end with fewer topics than were asked for
    EMBEDS: ClassVar[str | None] = None  # "documents" or "words", if `fit` takes their embeddings
    SHARED: ClassVar[frozenset[str]] = frozenset({"word_frequencies", "lengths"})

    word_frequencies: Tensor
    lengths: Tensor
    shares: Tensor
    _columns: Columns

    def __init__(
        self, num_topics: int, seed: int | Sequence[int], device: str | torch.device | None
    ) -> None:
        super().__init__()
        self.num_topics = checks.whole_number("num_topics", num_topics, 1, MAX_TOPICS)
        self.seed = seeds_of(seed)
        self.text_settings: TextSettings | None = None
        self.covariates = Covariates()
        self.learned: dict[str, Any] = {}  # what a fit found besides tensors, as JSON
        self.sizes: dict[str, int] = {}
        self.histories = []
        self._vocabulary: list[str] = []
        self._names: dict[int, str] = {}
        self._remembered = _Remembered()
        empty = torch.zeros(0, dtype=torch.int64, device=device_of(device))
        self.register_buffer("word_frequencies", empty)
        self.register_load_state_dict_pre_hook(changes.note_topics)
        self.register_load_state_dict_post_hook(changes.void_if_other_topics)

    @classmethod
    def _of_size(cls, size: Any, **settings: Any) -> Self:
        """The model that a search or the command line means by K = `size`."""
        return cls(num_topics=size, **settings)

    @abstractmethod
    def fit(self, corpus: Any, *, progress: bool | None = None) -> Self:
        """Learn from a corpus, texts or token lists, and return the model."""

    @abstractmethod
    def transform(self, corpus: Any) -> Tensor:
        """Topic shares (D, K) of new documents. A row's result depends on that row alone."""

    @abstractmethod
    def forward(self, batch: Batch | Tensor) -> Tensor:
        """Topic shares (B, K), differentiable."""

    @abstractmethod
    def loss(self, batch: Batch | Tensor) -> Tensor:
        """A scalar: the mean over seeds and non-empty documents."""

    @abstractmethod
    def _create_state(self) -> None:
        """Register the model's own tensors, for its vocabulary and `sizes`."""

    @abstractmethod
    def _topics(self) -> Tensor:
        """(S, K, V)."""

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, less the device."""
        return {"num_topics": self.num_topics, "seed": self.seed}

    @property
    def seeds(self) -> list[int]:
        return self.seed if isinstance(self.seed, list) else [self.seed]

    @property
    def device(self) -> torch.device:
        return self.word_frequencies.device

    @property
    def vocabulary(self) -> list[str]:
        self._require_built()
        return list(self._vocabulary)

    @property
    def topic_names(self) -> list[str] | None:
        """A name for each topic, or None. Set it to K names, or to a dict from some numbers.

        Names reach every table, plot and report, and are saved. A new fit forgets them.
        """
        own = self._own_names()
        if not (self._names or own):
            return None
        usual = enumerate(own or self._word_labels())
        return changes.Names([self._names.get(topic, name) for topic, name in usual], self)

    @topic_names.setter
    def topic_names(self, names: Any) -> None:
        self._require_one_seed("topic_names")
        self._names = names_of(names, self.num_topics, self._names)

    @property
    def topic_word(self) -> Tensor:
        """Each topic's distribution over the words, (K, V)."""
        self._require_built()
        return self._by_seed(self._topics().detach())

    @property
    def doc_topic(self) -> Tensor:
        """Each training document's topic shares, (D, K), in corpus order."""
        self._require_fitted()
        return self._by_seed(self.shares)

    @property
    def doc_lengths(self) -> Tensor:
        """Each training document's number of tokens, int64 (D,)."""
        self._require_built()
        return self.lengths

    @property
    def history(self) -> Any:
        """The objective by iteration and whether the fit converged; a list for several seeds."""
        self._require_fitted()
        return self._by_seed(self.histories)

    @property
    def histories(self) -> list[History]:
        return self._histories

    @histories.setter
    def histories(self, histories: list[History]) -> None:
        """A fit ends by setting them, so the parameters are then its own."""
        self._histories = histories
        self._as_fitted: list[Tensor] | None = changes.sample_of(self) if histories else []

    def build(self, corpus: Any) -> Self:
        """Take the corpus's vocabulary and create the parameters, unfitted."""
        allocation.adopt(self, self._training_corpus(corpus))
        return self

    def top_words(self, n: int = 10, by: str = "probability") -> list[Any]:
        """K lists of words, ranked by probability, frex, lift, score or relevance."""
        return self._by_seed(self._top_words(n, by))

    def topic_table(self, n: int = 10) -> "DataFrame":
        """A row for each topic: its mean share, and its top words by probability and by FREX."""
        self._require_fitted()
        if self._trained_further:
            checks.warn("The model was trained further, so its shares are of its earlier topics.")
        ranked = {
            "top_words": self._top_words(n, "probability"),
            "frex": self._top_words(n, "frex"),
        }
        return self._stacked(tables.topic_tables(self._topic_sizes(), ranked))

    def top_documents(self, n: int = 5) -> "DataFrame":
        """Each topic's n documents of largest share, with texts while the corpus is in memory."""
        self._require_fitted()
        corpus, n = self._remembered.corpus, checks.whole_number("n", n, 1)
        texts = None if corpus is None else corpus.texts
        return self._stacked(tables.document_tables(self.shares, self.lengths, texts, n))

    def coherence(self, n: int = 10, *, corpus: Any = None) -> np.ndarray:
        """UMass coherence (K,) of the top n words, in the training corpus or in `corpus`."""
        tokens = self._encode(self._training_documents("coherence") if corpus is None else corpus)
        return self._by_seed(u_mass(self._top_numbers(n, "probability").numpy(), tokens))

    def replica(self, i: int) -> Self:
        """The i-th seed's fit as a plain model."""
        self._require_built()
        i = checks.whole_number("i", i, 0, len(self.seeds) - 1)
        one = self._with_seed(self.seeds[i])
        state = {
            name: (tensor if name in self.SHARED else tensor[i : i + 1]).clone()
            for name, tensor in self._state().items()
        }
        one.covariates, one.learned = self.covariates, self.learned
        allocation.restore(one, self._vocabulary, self.text_settings, self.sizes, state)
        one.histories, one._remembered = self.histories[i : i + 1], self._remembered
        one._names, one._as_fitted = self._names, None if self._trained_further else one._as_fitted
        return one

    def save(self, path: str | PathLike[str]) -> None:
        """Write a folder of safetensors and JSON, which holds no document text or metadata."""
        self._require_built()
        folder.save(self, folders.path_of(path))

    def _repr_html_(self) -> str | None:
        if not self.histories or (self.FINDS_K and len(self.seeds) > 1):
            return None
        return notebook_html(f"{type(self).__name__}({self.extra_repr()})", self.topic_table(7))

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.settings.items())

    def _with_seed(self, seed: int) -> Self:
        """An unfitted model that has this one's other settings."""
        settings = {**self.settings, **self._unsaved_settings, "seed": seed}
        return type(self)(**settings, device=self.device)

    def _given_names(self) -> dict[int, str]:
        """Those that are no mere list of top words, for a place that shows the words anyway."""
        return dict(enumerate(self._own_names() or [])) | self._names

    def _word_labels(self) -> list[str]:
        """What a topic with no name is called."""
        return [", ".join(words) for words in self._top_words(3, "probability")[0]]

    def _own_names(self) -> list[str] | None:
        """Those that the topics have without the user."""
        return None

    def _word_weights(self) -> Tensor:
        """What words are ranked and topics compared by: (S, K, V), positive, rows summing to 1."""
        return self._topics().detach()

    def _topic_sizes(self) -> Tensor:
        """(S, K), on any device."""
        return tables.mean_shares(self.shares, self.lengths)

    def _resampled(self, corpus: Any, multiplicity: Tensor, seeds: list[int]) -> Resampled | None:
        """Refits, as one batch, that count each training document int32 (S, D) times.

        None if the model's engine takes no multiplicities.
        """
        return None

    def _fit_arguments(self) -> dict[str, Any]:
        """What `fit` needs, besides the corpus, to fit this model again."""
        return self._remembered.arguments or self.covariates.arguments()

    def _refit_arguments(self, documents: Any) -> dict[str, Any]:
        """The same, with what has to be made anew from the training `documents`."""
        return self._fit_arguments()

    def _shared_options(self, corpus: Corpus, options: dict[str, Any]) -> dict[str, Any]:
        """`fit`'s options, with the work done that many fits to `corpus` would repeat."""
        return options

    def _edit_alike(self, refit: Any, rows: np.ndarray) -> None:
        """Do to a fit on these `rows` of the training documents what was done to this one."""

    def _take_encoder(self, encoder: Any) -> None:
        raise TypeError(f"{type(self).__name__} takes no encoder.")

    @property
    def _unsaved_settings(self) -> dict[str, Any]:
        """The constructor's arguments that are too large for `settings`."""
        return {}

    def _level_topics(self) -> Tensor:
        """The topics at each level of the content covariate, (S, A, K, V); A is 1 without one."""
        return self._topics()[:, None]

    @property
    def _working_device(self) -> torch.device:
        """Apple's GPUs have neither Triton nor float64, and the CPU kernels beat plain torch."""
        return torch.device("cpu") if self.device.type == "mps" else self.device

    def _training_corpus(self, documents: Any) -> Corpus:
        corpus = as_corpus(documents)
        if not len(corpus.tokens.words):
            remedy = "Relax the filters." if corpus.removals else "Check that it holds text."
            raise ValueError(f"The corpus has no words to learn from. {remedy}\n{corpus!r}")
        return corpus

    def _topics_to_allocate(self) -> int:
        return self.num_topics

    def _create_shares(self) -> None:
        shape = len(self.seeds), len(self.lengths), self.num_topics
        shares = room.zeros("The matrix of shares", shape, self.device)
        if shares.device != self.device:
            checks.warn("The model moves to the CPU, to be with its shares.")
            self.cpu()
        self.register_buffer("shares", shares, persistent=False)

    def _state(self) -> dict[str, Tensor]:
        tensors = [*self.named_parameters(), *self.named_buffers()]
        return {name: tensor.detach() for name, tensor in tensors}

    def _shape_like(self, state: dict[str, Tensor]) -> None:
        """Resize the tensors whose shapes only a fit decides."""

    def _restored(self) -> None:
        """Check those, and derive what follows from them."""

    def _encode(self, documents: Any) -> Tokens:
        self._require_built()
        return encode(documents, self._vocabulary, self.text_settings)

    def _counts(self, batch: Any) -> Tensor:
        self._require_built()
        return self._columns.counts(batch, self.device)

    def _top_numbers(self, n: int, by: str) -> Tensor:
        """Int64 (S, K, n or fewer) on the CPU, where -1 is no word."""
        return top_word_numbers(self._word_weights(), self.word_frequencies, n, by)

    def _top_words(self, n: int, by: str, topics: Tensor | None = None) -> list[list[list[str]]]:
        self._require_built()
        if topics is None:
            return self._spelled(self._top_numbers(n, by))
        return self._spelled(top_word_numbers(topics, self.word_frequencies, n, by))

    def _spelled(self, numbers: Tensor) -> list[list[list[str]]]:
        """(S, K, n), where -1 is no word."""
        words = self._vocabulary
        return [[[words[w] for w in row if w >= 0] for row in rows] for rows in numbers.tolist()]

    def _training_documents(self, method: str) -> Corpus:
        self._require_built()
        if self._remembered.corpus is None:
            raise ValueError(
                f"A saved model holds no documents. Pass them: model.{method}(corpus=corpus)."
            )
        return self._remembered.corpus

    def _by_seed(self, values: Any) -> Any:
        return values if isinstance(self.seed, list) else values[0]

    def _returned(self, found: Tensor) -> Tensor:
        """From the working device to the model's. What had no room on a GPU stays on the host."""
        return self._by_seed(
            found if self._working_device == self.device else found.to(self.device)
        )

    def _stacked(self, frames: list["DataFrame"]) -> "DataFrame":
        frames = [tables.with_names(frame, self.topic_names) for frame in frames]
        return tables.with_seeds(frames, self.seed) if isinstance(self.seed, list) else frames[0]

    def _require_built(self) -> None:
        if not self.sizes:
            raise ValueError(f"This {type(self).__name__} is not fitted. Call fit(corpus) first.")

    def _require_one_seed(self, method: str) -> None:
        self._require_built()
        if len(self.seeds) > 1:
            raise ValueError(f"{method} needs one seed's fit. Take model.replica(i) first.")

    @property
    def _trained_further(self) -> bool:
        return changes.has_moved(self, self._as_fitted)

    def _require_as_fitted(self, function: str) -> None:
        self._require_fitted()
        if self._trained_further:
            raise ValueError(
                f"{function} describes a fit, but this model was trained further, so its topics no "
                "longer match the fit's shares. Call it before you train, or use model.transform."
            )

    def _require_fitted(self) -> None:
        self._require_built()
        if not self.histories:
            raise ValueError(
                f"This {type(self).__name__} is not fitted. Call fit(corpus) first or, if you "
                "trained it in your own loop, read it by top_words and transform."
            )
