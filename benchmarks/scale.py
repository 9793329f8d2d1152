"""Time and private memory from files to topics, as a planted corpus grows tenfold."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import torchtopic as tt

from .timing import print_header, print_row

TOPICS, WORDS, LENGTH, IN_A_FILE = 100, 20_000, 200, 10_000
JOBS = {
    "prepare": "tt.Corpus.prepare(sorted(here.glob('*.csv')), here / 'corpus')",
    "LDA, K=100, 50 sweeps": "tt.LDA(100, device='cpu').fit(load(), iters=50)",
    "STM, K=20, 20 iterations": "tt.STM(20, device='cpu').fit(load(), prevalence='~ x', iters=20)",
    "The same under a cap of 0.5 GiB": "os.environ['TORCHTOPIC_MEMORY_GIB'] = '0.5'; "
    "tt.STM(20, device='cpu').fit(load(), prevalence='~ x', iters=20)",
    "`torchtopic fit`, that LDA": "from torchtopic.cli import app; sys.stdout = None; app(['fit', "
    "f'{here}/corpus', '--topics', '100', '--iters', '50', '--out', f'{here}/out'], "
    "standalone_mode=False)",
}
PROGRAM = (
    "import os, pathlib, sys, time, torchtopic as tt; here = pathlib.Path(sys.argv[1]); "
    "load = lambda: tt.Corpus.load(here / 'corpus'); start = time.perf_counter(); {}; "
    "print(time.perf_counter() - start, file=sys.__stdout__)"
)


def write_files(num_docs: int, folder: Path) -> None:
    corpus = tt.datasets.make_corpus(num_docs, TOPICS, WORDS, LENGTH)
    spelled, tokens = np.array([f"{word} " for word in corpus.vocabulary], "S"), corpus.tokens
    for first in range(0, num_docs, IN_A_FILE):
        with (folder / f"{first:09}.csv").open("wb") as file:
            file.write(b"x,text\n")
            for row, x in corpus.metadata["x"][first : first + IN_A_FILE].items():
                words = tokens.words[tokens.offsets[row] : tokens.offsets[row + 1]]
                file.write(b"%.5f,%s\n" % (x, spelled[words].tobytes()))


def measured(job: str, folder: Path) -> str:
    """In a new process. Memory is what it and its workers hold that no file backs, on Linux."""
    command = [sys.executable, "-W", "ignore", "-c", PROGRAM.format(job), str(folder)]
    process, peak = psutil.Popen(command, stdout=subprocess.PIPE), 0
    while process.poll() is None:
        try:
            held = [own.memory_info() for own in (process, *process.children(True))]
        except psutil.NoSuchProcess:
            continue
        peak = max(peak, sum(own.rss - getattr(own, "shared", 0) for own in held))
        time.sleep(0.02)
    return f"{float(process.stdout.read()):.1f} s, {peak / 2**30:.2f} GiB"


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    print_header("Documents", *JOBS)
    sizes = [size for _, size in cases] or [10_000, 100_000, 1_000_000]
    for place, num_docs in enumerate([5_000, *sizes]):  # the first compiles the kernels
        with tempfile.TemporaryDirectory() as folder:
            write_files(num_docs, Path(folder))
            cells = [measured(job, Path(folder)) for job in JOBS.values()]
        if place:
            print_row(f"{num_docs:,}", *cells)
