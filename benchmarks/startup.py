"""Whole processes, from Python's start: the import, and each model's tiny fit, cold and cached."""

import os
import statistics
import subprocess
import sys
import tempfile

from .timing import print_header, print_row, timed

TEXTS = "['apple pear plum', 'bus tram ferry', 'rain snow fog'] * 20"
VECTORS = "torch.eye(3).repeat(20, 1) + torch.rand(60, 3) / 9"
FITS = {
    "LDA": "tt.LDA(3).fit(texts)",
    "LDA, 200,000 tokens": "tt.LDA(3).fit([text * 50 for text in texts] * 33, iters=20)",
    "KeyATM": "tt.KeyATM({'fruit': ['apple']}, 3).fit(texts)",
    "HDP": "tt.HDP().fit(texts)",
    "STM": "tt.STM(3).fit(texts)",
    "NMF": "tt.NMF(3).fit(texts)",
    "ETM": "tt.ETM(3, embedding_size=8).fit(texts)",
    "FASTopic": f"tt.FASTopic(3).fit(texts, {VECTORS})",
    "BERTopic": f"tt.BERTopic().fit(texts, {VECTORS})",
}


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    def seconds(code: str, **variables: str) -> float:
        command = [sys.executable, "-W", "ignore", "-c", code]
        options = {"env": os.environ | variables, "stderr": subprocess.DEVNULL, "check": True}
        return timed(subprocess.run, command, **options)[0]

    def beside_torch(code: str, **variables: str) -> str:
        runs = [(seconds(code, **variables), seconds("import torch")) for _ in range(repeats)]
        own, alone = map(statistics.median, zip(*runs, strict=True))
        return f"{own:.2f} s, {own / alone:.2f}x"

    print_header("Job", "Time, against `import torch`", "The first time")
    print_row("`import torchtopic`", beside_torch("import torchtopic"), "")
    for name in dict(cases) or FITS:
        code = f"import torch, torchtopic as tt; texts = {TEXTS}; {FITS[name]}"
        with tempfile.TemporaryDirectory() as cache:
            cold = seconds(code, NUMBA_CACHE_DIR=cache)
            print_row(name, beside_torch(code, NUMBA_CACHE_DIR=cache), f"{cold:.1f} s")
