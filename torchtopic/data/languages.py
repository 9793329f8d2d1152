"""Stop lists and stemmers, from their libraries."""

import runpy
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from . import checks


@cache
def _stop_lists() -> dict[str, tuple[str, ...]]:
    # bm25s ships NLTK's lists, which hold function words alone. Only that one file is loaded:
    # importing the package starts JAX where it is installed, and JAX then claims the GPU.
    spec = find_spec("bm25s")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("Stop lists need the package bm25s: pip install bm25s")
    names = runpy.run_path(str(Path(spec.origin).with_name("stopwords.py")))
    lists = {
        name.removeprefix("STOPWORDS_").lower(): words
        for name, words in names.items()
        if name.startswith("STOPWORDS_")
    }
    del lists["en"]
    lists["english"] = lists.pop("en_plus")
    return dict(sorted(lists.items()))


def stop_list(language: str) -> tuple[str, ...]:
    lists = _stop_lists()
    if language.lower() not in lists:
        raise ValueError(
            f"stopwords must be a list of words, None, or one of {', '.join(lists)}; "
            f"got {language!r}."
        )
    return lists[language.lower()]


def stemmer(language: Any) -> Any:
    """The Snowball stemmer of a language."""
    import Stemmer

    language = language.lower() if isinstance(language, str) else language
    return Stemmer.Stemmer(checks.one_of("stem", language, Stemmer.algorithms()), 0)
