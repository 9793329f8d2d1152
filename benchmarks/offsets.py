"""A whole fit to more than 2^31 tokens, with its state in files. It writes about 32 GB in TMPDIR.

The two topics share no word. Only documents past token 2^31 have the second, so an offset that
wrapped round would lose it.
"""

import os

import numpy as np

import torchtopic as tt
from torchtopic.data import room
from torchtopic.data.tokens import Tokens

from .timing import timed

LENGTH, WORDS, SWEEPS = 1024, 8, 5
EARLY, LATE = 2**31 // LENGTH, 2**17  # documents


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    os.environ[room.CAP] = "2"
    words = room.Home(on_disk=True).array((EARLY + LATE) * LENGTH, np.int32)
    by_doc = words.reshape(-1, LENGTH)
    by_doc[:EARLY], by_doc[EARLY:] = (np.arange(LENGTH) % WORDS + first for first in (0, WORDS))
    offsets = np.arange(EARLY + LATE + 1) * LENGTH
    corpus = tt.Corpus(Tokens([f"w{word:02}" for word in range(2 * WORDS)], words, offsets))
    model = tt.SeededLDA({"early": ["w00"], "late": [f"w{WORDS:02}"]}, 2, device="cpu")
    seconds, _ = timed(model.fit, corpus, iters=SWEEPS)
    shares = model.doc_topic[:EARLY, 0].min(), model.doc_topic[EARLY:, 1].min()
    print(f"{len(words):,} tokens, {SWEEPS} sweeps: {seconds:.0f} s")
    print("The least share of a document's own topic: {:.3f} early, {:.3f} late".format(*shares))
    if min(shares) < 0.9:
        raise SystemExit("The planted topics were not found.")
