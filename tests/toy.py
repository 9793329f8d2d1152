"""Sixty documents of twelve words: ten from group i mod 3 and two from the next group."""

import numpy as np
import pandas as pd

import torchtopic as tt
from torchtopic.models import MODELS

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


def maker(name):
    """A model's constructor, with keywords or word vectors for the corpora that tests use."""
    extra = {}
    if name in ("keyatm", "seededlda"):
        extra = {"keywords": {"fruit": ["appl*", "fig", "kiwi", "hello", "喜欢", "w00?"]}}
    if name == "embeddinglda":
        words = [word for group in GROUPS for word in group] + ["hello", "喜欢"]
        words += [f"w{word:03}" for word in range(40)]
        vectors = np.eye(10)[np.arange(60) // 6] + np.random.default_rng(0).normal(
            0, 0.05, (60, 10)
        )
        extra = {"embeddings": vectors, "vocabulary": words}

    def make(num_topics, **settings):
        return MODELS[name](num_topics=num_topics, **{**extra, **settings})

    make.NAME, make.extra = name, extra
    return make
