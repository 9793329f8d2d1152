"""Shares for new documents, by `transform` and by `forward`, beside topica's `transform`."""

from statistics import median

import topica
import torch

import torchtopic as tt

from . import corpora
from .timing import print_header, print_row, timed

CASES = [("sotu", 20), ("sotu", 100), ("poliblog5k", 20), ("poliblog5k", 100), ("dblp", 50)]


def compare(name: str, size: int, repeats: int) -> None:
    corpus = corpora.split(corpora.load(name))[0]
    documents = corpora.token_lists(corpus)
    ours = tt.LDA(size, device="cpu").fit(corpus, iters=300, progress=False)
    peer = topica.LDA(size, num_threads=torch.get_num_threads())
    peer.fit(documents, iters=175)
    calls = [
        lambda: ours.transform(documents),
        lambda: [ours(batch) for batch in corpus.loader(256)],
        lambda: peer.transform(documents),
    ]
    ours.transform(documents[:9])  # load the kernel
    runs = [[timed(call)[0] for call in calls] for _ in range(repeats)]
    seconds = [median(column) for column in zip(*runs, strict=True)]
    gaps = [
        (torch.as_tensor(shares) - torch.as_tensor(model.doc_topic)).abs().sum(1).mean() / 2
        for model, shares in [(ours, calls[0]()), (peer, calls[2]())]
    ]
    times, ratio = (f"{s:.2f} s" for s in seconds), f"{seconds[2] / seconds[0]:.1f}x"
    print_row(name, size, *times, ratio, f"{gaps[0]:.3f}, {gaps[1]:.3f}")


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    cases = cases or corpora.available(CASES)
    print("Gap: the mean total variation from the tool's own fitted shares (ours, topica)\n")
    print_header("Corpus", "K", "transform", "forward", "topica", "Faster", "Gap")
    for name, size in cases:
        compare(name, size, repeats)
