from collections.abc import Sequence

import numpy as np

from . import CONTINUES, STARTS, Words, role


def split_words(texts: Sequence[str]) -> Words:
    known: dict[str, int] = {}
    ids, lengths = [], np.zeros(len(texts), np.int64)
    for row, text in enumerate(texts):
        word = ""
        for character in text + " ":
            if role(character) == STARTS or (word and role(character) == CONTINUES):
                word += character
            elif word:
                ids.append(known.setdefault(word, len(known)))
                lengths[row] += 1
                word = ""
    return Words(list(known), np.array(ids, np.int32), lengths)
