"""What a model knows of its fit only while both are in memory."""

from typing import Any

from ..data.corpus import Corpus


class _Remembered:
    """Holds a corpus in memory alone: copies of a model share it, and a pickle leaves it out."""

    def __init__(self, corpus: Corpus | None = None) -> None:
        self.corpus = corpus
        self.documents: Any = None  # the same with their covariates, for a model that has them
        self.arguments: dict[str, Any] = {}  # of `fit`
        self.widenings: dict[int, float] = {}  # of effects' errors, by the covariates' checksum

    def __deepcopy__(self, memo: Any) -> "_Remembered":
        return self

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Remembered, ()
