"""Sixty documents of twelve words: ten from group i mod 3 and two from the next group."""

import numpy as np
import pandas as pd

import torchtopic as tt

GROUPS = [
    ["apple", "pear", "plum", "fig", "lime", "kiwi"],
    ["bus", "tram", "ferry", "taxi", "bike", "train"],
    ["rain", "snow", "fog", "wind", "hail", "sun"],
]


def documents():
    rng = np.random.default_rng(0)
    return [
        rng.choice(GROUPS[i % 3], 10).tolist() + rng.choice(GROUPS[(i + 1) % 3], 2).tolist()
        for i in range(60)
    ]


def texts():
    return [" ".join(words) for words in documents()]


def table():
    return pd.DataFrame({"text": texts(), "g": list("abc") * 20, "x": range(60)})


def corpus():
    return tt.Corpus.from_documents(documents(), table().drop(columns="text"))
