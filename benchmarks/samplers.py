"""keyATM, SeededLDA, DMR and HDP beside their peers, from lists of words, at equal sweeps."""

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tomotopy
import topica
import torch

import torchtopic as tt

from . import corpora, judge
from .timing import print_header, print_row, timed

THREADS = torch.get_num_threads()
BLOG_KEYWORDS = {
    "war": ["iraq", "troop", "militari"],
    "economy": ["tax", "economi", "market"],
    "energy": ["oil", "energi", "drill"],
    "polls": ["poll", "voter", "lead"],
}
Documents = list[list[str]]


def trained(model: Any, documents: Documents, sweeps: int, labels: Any = None) -> Any:
    for row, document in enumerate(documents):
        model.add_doc(document, **({} if labels is None else {"metadata": str(labels[row])}))
    model.train(sweeps, workers=THREADS)
    return model


def seeded_tomotopy(documents: Documents, size: int, sweeps: int) -> Any:
    model = tomotopy.LDAModel(k=size, eta=0.1, seed=1)
    for topic, words in enumerate(BLOG_KEYWORDS.values()):
        for word in words:
            count = sum(document.count(word) for document in documents)
            model.set_word_prior(word, 0.1 + count * np.eye(size)[topic])
    return trained(model, documents, sweeps)


def topics_of(model: Any) -> tuple[np.ndarray, list[str]]:
    if hasattr(model, "topic_word"):
        return np.array(model.topic_word.tolist()), model.vocabulary
    live = [k for k in range(model.k) if getattr(model, "is_live_topic", lambda _: True)(k)]
    return np.array([model.get_topic_word_dist(k) for k in live]), list(model.used_vocabs)


def compare(
    label: str, corpus: str, fits: list[Callable[..., Any] | None], keywords: Any = None
) -> None:
    """Ours, topica's and tomotopy's, each a function of the documents and a 0/1 covariate."""
    train, held_out = corpora.split(corpora.load(corpus))
    documents, first = corpora.token_lists(train), train.metadata.iloc[:, 0]
    covariate, cells, seconds = (first == first[0]).to_numpy(float)[:, None], [], []
    for fit in fits:
        if fit is None:
            cells.append("")
            continue
        took, model = timed(fit, documents, covariate)
        topics = judge.in_columns(*topics_of(model), train)
        scores = judge.perplexity(topics, held_out), judge.npmi(topics, train)
        cells.append(f"{took:.2f} s, {scores[0]:.0f}, {scores[1]:.3f}")
        if keywords:
            top = np.array(train.vocabulary)[np.argsort(-topics)[:, :10]]
            shown = [
                len(set(own) & set(words))
                for own, words in zip(top, keywords.values(), strict=False)
            ]
            cells[-1] += f"; {'+'.join(map(str, shown))}"
        cells[-1] += f"; K={len(topics)}" * label.startswith("HDP")
        seconds.append(took)
    print_row(label, corpus, *cells, f"{min(seconds[1:]) / seconds[0]:.1f}x")


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    if corpora.DATA is None:
        raise SystemExit("Set TORCHTOPIC_DATA to the folder that holds bills and poliblog5k.")
    warnings.simplefilter("ignore")
    bills = json.loads((Path(corpora.DATA) / "bills_keywords.json").read_text())
    tt.KeyATM(bills, 9, device="cpu").fit(corpora.load("bills"), iters=20)  # load the kernels
    tt.SeededLDA(BLOG_KEYWORDS, 20, device="cpu").fit(corpora.load("poliblog5k"), iters=20)
    ours, peer = {"device": "cpu", "seed": 1}, {"num_threads": THREADS, "seed": 1}
    print("Seconds, held-out perplexity and NPMI; keywords among each topic's top ten\n")
    print_header("Model", "Corpus", "torchtopic", "topica", "tomotopy", "Faster")
    fits: list[Any] = [
        lambda d, x: tt.KeyATM(bills, 9, **ours).fit(d, iters=1500),
        lambda d, x: topica.KeyATM(bills, num_topics=9, **peer).fit(d, iters=1500),
        None,
    ]
    compare("keyATM, K=9, 1,500 sweeps", "bills", fits, bills)
    fits = [
        lambda d, x: tt.SeededLDA(BLOG_KEYWORDS, 20, **ours).fit(d, iters=300),
        lambda d, x: topica.SeededLDA(BLOG_KEYWORDS, residual=16, **peer).fit(d, iters=300),
        lambda d, x: seeded_tomotopy(d, 20, 300),
    ]
    compare("SeededLDA, K=20, 300 sweeps", "poliblog5k", fits, BLOG_KEYWORDS)
    fits = [
        lambda d, x: tt.DMR(20, **ours).fit(d, x, iters=300),
        lambda d, x: topica.DMR(20, burn_in=100, **peer).fit(d, x, iters=250, num_samples=2),
        lambda d, x: trained(tomotopy.DMRModel(k=20, seed=1), d, 300, x[:, 0]),
    ]
    for corpus in ("poliblog5k", "dblp"):
        compare("DMR, K=20, 300 sweeps", corpus, fits)
    fits = [
        lambda d, x: tt.HDP(**ours).fit(d, iters=150),
        lambda d, x: topica.HDP(seed=1).fit(d, iters=150),
        lambda d, x: trained(tomotopy.HDPModel(seed=1), d, 150),
    ]
    compare("HDP, defaults, 150 sweeps", "poliblog5k", fits)
    fits[0] = lambda d, x: tt.HDP(4, **ours).fit(d, iters=150)
    compare("HDP, ours held to 4 topics", "poliblog5k", fits)
    fits = [
        lambda d, x: tt.HDP(64, **ours).fit(d, iters=150),
        None,
        lambda d, x: trained(tomotopy.HDPModel(initial_k=64, gamma=1, seed=1), d, 150),
    ]
    compare("HDP, both from 64 topics", "poliblog5k", fits)
