import argparse
import os
import platform
from importlib import import_module

import torch

NAMES = ["lda", "samplers", "online", "stm", "amortized", "factorization", "tokenize", "transform"]
NAMES += ["scale", "coherence", "search", "choice", "effects", "coverage", "neural", "encode"]
NAMES += ["clusters", "ranks"]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("name", choices=NAMES)
parser.add_argument("cases", nargs="*", metavar="CORPUS:K", help="in place of the default cases")
parser.add_argument("--repeats", type=int, default=3, help="runs of each tool, each with its seed")
arguments = parser.parse_intermixed_args()

print(f"{platform.machine()}, {os.cpu_count()} cores, torch {torch.__version__}\n")
cases = [(name, int(size)) for name, size in (case.split(":") for case in arguments.cases)]
import_module(f"benchmarks.{arguments.name}").run(cases, arguments.repeats)
