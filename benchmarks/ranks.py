"""One rank against two Gloo ranks on loopback, each with one thread."""

import json
import os
import subprocess
import sys

import torchtopic as tt

from .timing import median_time, print_header, print_row

DOCUMENTS = 50_000
FITS = {
    "LDA, K=100, 50 sweeps": lambda corpus: tt.LDA(100).fit(corpus, iters=50),
    "DMR, K=20, 100 sweeps": lambda corpus: tt.DMR(20).fit(corpus, "~ x", iters=100),
    "STM, K=50, 20 iterations": lambda corpus: tt.STM(50).fit(corpus, prevalence="~ x", iters=20),
}


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    def times(ranks: int) -> list[float]:
        launch = ["torch.distributed.run", f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1"]
        command = [sys.executable, "-m", *launch, "-m", "benchmarks.ranks", str(repeats)]
        own = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
        return json.loads(subprocess.check_output(command, env=os.environ | own))

    print_header("Fit", "One rank", "Two ranks", "Faster")
    for name, one, two in zip(FITS, times(1), times(2), strict=True):
        print_row(name, f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}x")


if __name__ == "__main__":
    planted = tt.datasets.make_corpus(DOCUMENTS, 100, 5000, 200)
    with tt.distributed() as rank:
        for fit in FITS.values():
            fit(planted[:500])
        found = [median_time(int(sys.argv[1]), fit, planted) for fit in FITS.values()]
    if not rank:
        print(json.dumps(found))
