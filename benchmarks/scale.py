"""Time and memory of LDA as a planted corpus grows tenfold."""

import resource
import sys

import torchtopic as tt

from .timing import print_header, print_row, timed

SWEEPS, TOPICS, WORDS, LENGTH = 50, 100, 20_000, 200


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    tt.LDA(TOPICS, device="cpu").fit(tt.datasets.make_corpus(20), iters=2)  # load the kernels
    print(f"K={TOPICS}, {WORDS:,} words, {SWEEPS} sweeps\n")
    print_header("Documents", "Tokens", "make_corpus", "fit", "Tokens a second", "Peak memory")
    for num_docs in (5_000, 50_000, 500_000):
        making, corpus = timed(tt.datasets.make_corpus, num_docs, TOPICS, WORDS, LENGTH)
        fitting, _ = timed(tt.LDA(TOPICS, device="cpu").fit, corpus, iters=SWEEPS, progress=False)
        tokens = len(corpus.tokens.words)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print_row(
            f"{num_docs:,}",
            f"{tokens / 1e6:.0f}M",
            f"{making:.1f} s",
            f"{fitting:.1f} s",
            f"{tokens * SWEEPS / fitting / 1e6:.0f}M",
            f"{peak / (2**30 if sys.platform == 'darwin' else 2**20):.2f} GiB",
        )
