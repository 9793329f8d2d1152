"""Sixty documents of twelve words: ten from group i mod 3 and two from the next group."""

import re
import zlib
from functools import cache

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


def encode(texts):
    """Width 8: one tight cluster for each group, with a little of every word's own direction."""
    found = np.zeros((len(texts), 8))
    for vector, text in zip(found, texts, strict=True):
        for word in re.findall(r"\w+", text.lower()):
            vector += direction(word)
    return found


@cache
def direction(word):
    own = np.random.default_rng(zlib.crc32(word.encode())).normal(0, 0.1, 8)
    own[:3] += [word in group for group in GROUPS]
    return own


def with_texts(corpus):
    """The same, with something for an encoder to read."""
    if corpus.texts is not None:
        return corpus
    texts = [" ".join(np.repeat(corpus.vocabulary, row)) for row in corpus.counts.toarray()]
    return tt.Corpus(corpus.tokens, corpus.metadata, texts)


def loader(model, corpus, batch_size):
    """With embeddings, if the model reads them."""
    vectors = encode(with_texts(corpus).texts) if model.EMBEDS == "documents" else None
    return corpus.loader(batch_size, embeddings=vectors)


CLUSTERED = ("bertopic", "top2vec")


def maker(name):
    """A model's constructor, with keywords or word vectors for the corpora that tests use."""
    extra = {}
    if name in ("keyatm", "seededlda"):
        extra = {"keywords": {"fruit": ["appl*", "fig", "kiwi", "hello", "喜欢", "w00?"]}}
    if MODELS[name].EMBEDS == "documents":
        extra = {"encoder": encode}
    if name == "embeddinglda":
        words = [word for group in GROUPS for word in group] + ["hello", "喜欢"]
        words += [f"w{word:03}" for word in range(40)]
        vectors = np.eye(10)[np.arange(60) // 6] + np.random.default_rng(0).normal(
            0, 0.05, (60, 10)
        )
        extra = {"embeddings": vectors, "vocabulary": words}

    def make(num_topics, **settings):
        if name in CLUSTERED:
            settings = {own: value for own, value in settings.items() if own != "num_clusters"}
        return MODELS[name]._of_size(num_topics, **{**extra, **settings})

    make.NAME, make.EMBEDS, make.extra = name, MODELS[name].EMBEDS, extra
    return make
