"""The encoder beside a default sentence-transformers call, which cuts long texts where we read all.

A case's number is how many texts to encode.
"""

import tempfile

import numpy as np
from sentence_transformers import SentenceTransformer

import torchtopic as tt
from torchtopic.embedding.encoders import DEFAULT
from torchtopic.embedding.vectors import texts_of

from . import corpora
from .timing import print_header, print_row, timed

CASES = [("bbc_news", 600), ("dblp", 5000), ("sotu", 600)]


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    model = SentenceTransformer(DEFAULT, device="cpu")
    print("Texts a second\n")
    print_header("Corpus", "Peer", "torchtopic", "Faster", "32 bits", "Cached", "Least cosine")
    for name, count in cases or corpora.available(CASES):
        texts = texts_of(corpora.load(name))[:count]
        with tempfile.TemporaryDirectory() as folder:
            cached = tt.TextEncoder(model, cache=folder)
            cached(texts)
            tools = model.encode, tt.TextEncoder(model), tt.TextEncoder(model, precision="full")
            runs = [[timed(tool, texts) for tool in (*tools, cached)] for _ in range(repeats)]
        rates = len(texts) / np.median([[took for took, _ in own] for own in runs], 0)
        fit = [
            len(own) <= model.max_seq_length
            for own in model.tokenizer(texts, verbose=False)["input_ids"]
        ]
        cosine = (runs[0][0][1] * runs[0][1][1].numpy()).sum(1)[fit].min()
        peer, own, full, stored = (f"{rate:,.0f}" for rate in rates)
        print_row(name, peer, own, f"{rates[1] / rates[0]:.1f}x", full, stored, f"{cosine:.4f}")
