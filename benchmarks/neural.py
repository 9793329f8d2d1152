"""ETM beside topica, and FASTopic beside its package: default fits, with MiniLM's vectors given.

The `fastopic` package needs an environment of its own, whose interpreter is FASTOPIC_PYTHON.
Figures are means over the seeds.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import topica
from sklearn.metrics import normalized_mutual_info_score

import torchtopic as tt

from . import corpora, judge
from .timing import print_header, print_row, timed

CASES = [("bbc_news", 50)]
PEER = os.environ.get("FASTOPIC_PYTHON")
Fit = tuple[float, np.ndarray, np.ndarray]  # seconds, topics and shares


def ours(model: tt.TopicModel, name: str, vectors: np.ndarray) -> Fit:
    seconds, _ = timed(model.fit, corpora.load(name), vectors, progress=False)
    return seconds, model.topic_word.numpy(), model.doc_topic.numpy()


def our_etm(name: str, size: int, seed: int) -> Fit:
    return ours(tt.ETM(size, seed=seed, device="cpu"), name, corpora.encoded(name, words=True))


def our_fastopic(name: str, size: int, seed: int) -> Fit:
    return ours(tt.FASTopic(size, seed=seed, device="cpu"), name, corpora.encoded(name))


def topicas_etm(name: str, size: int, seed: int) -> Fit:
    corpus, vectors = corpora.load(name), corpora.encoded(name, words=True).astype(float)
    fit = topica.ETM(size, seed=seed).fit
    seconds, model = timed(fit, corpora.token_lists(corpus), vectors, corpus.vocabulary)
    return seconds, np.array(model.topic_word), np.array(model.doc_topic)


def their_fastopic(name: str, size: int, seed: int) -> Fit:
    counts, script = corpora.load(name).counts, Path(__file__).with_name("peer_fastopic.py")
    parts = {part: getattr(counts, part) for part in ("data", "indices", "indptr", "shape")}
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder) / "in.npz", Path(folder) / "out.npz"
        np.savez(files[0], embeddings=corpora.encoded(name), **parts)
        command = map(str, [PEER, "-I", script, *files, size, seed])
        subprocess.run(list(command), check=True, capture_output=True)
        with np.load(files[1]) as found:
            return float(found["seconds"]), found["topics"], found["shares"]


def compare(
    model: str, name: str, size: int, repeats: int, *tools: Callable[[str, int, int], Fit]
) -> None:
    corpus = corpora.load(name)

    def scored(seconds: float, topics: np.ndarray, shares: np.ndarray) -> list[float]:
        labels = corpus.metadata.get("label")
        nmi = np.nan if labels is None else normalized_mutual_info_score(labels, shares.argmax(1))
        return [seconds, judge.npmi(topics, corpus), nmi, judge.diversity(topics)]

    tools[0](name, 2, 0)  # load the kernels
    runs = [[scored(*tool(name, size, seed)) for tool in tools] for seed in range(repeats)]
    means = np.mean(runs, 0)
    cells = ["{:.2f} s, {:.3f}, {:.3f}, {:.2f}".format(*own) for own in means]
    print_row(model, name, size, *cells, f"{means[1, 0] / means[0, 0]:.1f}x")


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    print("Seconds, NPMI, label NMI and diversity\n")
    print_header("Model", "Corpus", "K", "torchtopic", "Peer", "Faster")
    for name, size in cases or corpora.available(CASES) or [("sotu", 50)]:
        compare("ETM", name, size, repeats, our_etm, topicas_etm)
        if PEER:
            compare("FASTopic", name, size, repeats, our_fastopic, their_fastopic)
    if not PEER:
        print("\nFASTOPIC_PYTHON is unset, so FASTopic was not run.")
