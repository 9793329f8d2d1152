import argparse
import os
import platform
from importlib import import_module

import torch

NAMES = ["lda", "samplers", "online", "stm", "amortized", "factorization", "tokenize", "transform"]
NAMES += ["scale", "coherence", "search", "choice", "effects", "coverage", "neural", "encode"]
NAMES += ["clusters", "ranks", "survey", "startup", "offsets", "shuffled"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("cases", nargs="*", metavar="CORPUS:K", help="in place of the defaults")
    parser.add_argument(
        "--repeats", type=int, default=3, help="runs of each tool, each with a seed"
    )
    arguments = parser.parse_intermixed_args()

    print(f"{platform.machine()}, {os.cpu_count()} cores, torch {torch.__version__}\n")
    parts = (case.partition(":") for case in arguments.cases)
    cases = [(name, int(size or 0)) for name, _, size in parts]
    import_module(f"benchmarks.{arguments.name}").run(cases, arguments.repeats)


if __name__ == "__main__":
    main()
