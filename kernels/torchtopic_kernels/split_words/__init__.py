"""Split texts into words: runs of letters, digits and combining marks, in any script.

A mark belongs to the character before it, so it cannot start a word. Otherwise the invisible
selector that follows an emoji would be one.
"""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from ..dispatch import implementation

BREAKS, CONTINUES, STARTS = 1, 2, 3


class Words(NamedTuple):
    """Documents as numbers into a list of the distinct words, in order of first appearance."""

    distinct: list[str]
    ids: np.ndarray  # int32 (N,)
    lengths: np.ndarray  # int64 (D,)


def role(character: str) -> int:
    """Whether a character BREAKS, only CONTINUES, or also STARTS a word."""
    kind = unicodedata.category(character)[0]
    return STARTS if kind in "LN" else CONTINUES if kind == "M" else BREAKS


def split_words(texts: Sequence[str], *, backend: str | None = None) -> Words:
    """The words of each text, exactly as written."""
    return implementation(__name__, torch.device("cpu"), backend).split_words(texts)
