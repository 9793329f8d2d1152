"""How often the held-out 1-SE rule finds a planted K, on a doubling grid."""

import warnings

import torchtopic as tt

from .timing import print_header, print_row

GRID, CORPORA = [3, 6, 12, 24, 48, 96, 192], 10


def pick(model: str, size: int, seed: int) -> int:
    held = tt.make_heldout(tt.datasets.make_corpus(1000, size, 1000, 80, seed=seed))
    grid = [k for k in GRID if k <= 10 * size]
    return tt.search_k(held.documents, grid, model, held_out=held, num_seeds=2).best_k(rule="1se")


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    """A case is MODEL:K."""
    warnings.filterwarnings("ignore", ".* that was searched")
    print_header("Model", "Planted K", "Picks", "Within one step")
    for model, size in cases or [(model, k) for model in ("lda", "ctm") for k in (5, 15, 40)]:
        picks = [pick(model, size, seed) for seed in range(CORPORA)]
        near = sum(size / 2 <= k <= 2 * size for k in picks)
        print_row(model, size, " ".join(map(str, picks)), f"{near} of {CORPORA}")
