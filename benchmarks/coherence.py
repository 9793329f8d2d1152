"""Coherence of the same lists of words, beside topica. Each tool gets its own corpus, ready."""

from statistics import median

import numpy as np
import topica

import torchtopic as tt
from torchtopic.analysis.scores import coherence

from . import corpora
from .timing import print_header, print_row, timed

CASES = [("sotu", 50), ("poliblog5k", 50)]


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    print_header(
        "Corpus", "K", "Score", "torchtopic", "From lists", "topica", "Faster", "Differ by"
    )
    for name, size in corpora.available(cases or CASES):
        # topica's lists have no gaps where words were removed, so ours are made from them too.
        lists = [words for words in corpora.token_lists(corpora.load(name)) if words]
        corpus = tt.Corpus.from_documents(lists)
        topics = tt.LDA(size).fit(corpus, iters=100, keep_theta_draws=False).top_words(10)
        coherence(topics, corpus)  # loads the kernel
        tools = [
            (coherence, corpus),
            (coherence, lists),
            (topica.coherence, topica.Corpus.from_documents(lists)),
            (topica.coherence, lists),
        ]
        for score in ("c_v", "c_npmi", "u_mass"):
            runs = [
                [timed(tool, topics, given, coherence_type=score) for tool, given in tools]
                for _ in range(repeats)
            ]
            ours, unready, *peer = (median(run[i][0] for run in runs) for i in range(len(tools)))
            print_row(
                name,
                size,
                score,
                *(f"{seconds:.3f} s" for seconds in (ours, unready, min(peer))),
                f"{min(peer) / ours:.1f}x",
                f"{np.abs(runs[0][0][1] - runs[0][-1][1]).max():.0e}",
            )
