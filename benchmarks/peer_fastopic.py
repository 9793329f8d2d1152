"""Fit the `fastopic` package, in an environment of its own: python THIS_FILE IN.npz OUT.npz K SEED

It gets ready counts and embeddings, so none of its preprocessing is timed.
"""

import sys
import time
from types import SimpleNamespace

import numpy as np
import torch
from fastopic import FASTopic
from scipy import sparse

source, destination, size, seed = sys.argv[1:]
given = np.load(source)
counts = sparse.csr_matrix((given["data"], given["indices"], given["indptr"]), given["shape"])
ready = {"train_bow": counts.astype(np.float32), "vocab": list(map(str, range(counts.shape[1])))}
torch.manual_seed(int(seed))
model = FASTopic(
    int(size),
    SimpleNamespace(preprocess=lambda _: ready),
    device="cpu",
    doc_embed_model=SimpleNamespace(encode=None),
)
start = time.perf_counter()
_, shares = model.fit_transform([""] * counts.shape[0], preset_doc_embeddings=given["embeddings"])
np.savez(destination, seconds=time.perf_counter() - start, shares=shares, topics=model.get_beta())
