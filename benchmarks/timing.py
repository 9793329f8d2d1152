"""Clocks and tables."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import torch


def timed(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    """Seconds until the work is done, on a GPU too, and the result."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    start = time.perf_counter()
    result = call(*arguments, **options)
    wait()
    return time.perf_counter() - start, result


def median_time(repeats: int, call: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    return statistics.median(timed(call, *arguments, **options)[0] for _ in range(repeats))


def in_new_process(setup: str, call: str) -> float:
    """Seconds that `call` takes as the first of its kind in a process."""
    code = (
        f"import time, benchmarks.corpora, torchtopic as tt; {setup}; start = time.perf_counter(); "
        f"{call}; print(time.perf_counter() - start)"
    )
    return float(subprocess.check_output([sys.executable, "-c", code]))


def print_header(*names: str) -> None:
    print_row(*names)
    print("|" + "---|" * len(names))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
