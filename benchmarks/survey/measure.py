"""Time and memory of a job, on Linux: ours in this process or a new one, a peer's in a worker."""

import contextlib
import ctypes
import gc
import inspect
import multiprocessing
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from ..timing import timed
from .shapes import Shape

SPARE, AGAIN = 0.6, 2  # a job runs as often again as fits in these seconds; the least counts
READY = 60  # seconds for a peer to make what its job needs
COMMAND = (
    "import atexit, runpy; atexit.register(lambda: print(open('/proc/self/status').read())); "
    "runpy.run_module('torchtopic', run_name='__main__')"
)


def arguments_of(call: Callable[..., Any], find: Callable[[str], Any]) -> list[Any]:
    return [find(name) for name in inspect.signature(call).parameters]


def reruns(seconds: float) -> int:
    return min(AGAIN, int(SPARE / seconds))


def peak_of(status: str) -> float:
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def measured(call: Callable[..., Any], find: Callable[[str], Any]) -> tuple[float, float, Any]:
    """Seconds, the peak of MiB above what was held before, and the result."""
    arguments, status = arguments_of(call, find), Path("/proc/self/status")
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    before = peak_of(status.read_text())
    seconds, result = timed(call, *arguments)
    peak = peak_of(status.read_text()) - before
    for _ in range(reruns(seconds)):
        seconds = min(seconds, timed(call, *arguments_of(call, find))[0])
    return seconds, max(0, peak), result


def of_command(arguments: list[Any]) -> tuple[float, float]:
    """Seconds and MiB in all, with Python's start."""
    command = [sys.executable, "-W", "ignore", "-c", COMMAND, *map(str, arguments)]
    seconds, output = timed(subprocess.check_output, command, text=True)
    return seconds, peak_of(output)


class Peers:
    """A process of their own, so that one which is far behind can be stopped."""

    def __init__(self, shape: str) -> None:
        self.shape, self.worker = shape, None

    def seconds(self, job: str, tool: str, limit: float) -> float | None:
        """Infinity past `limit`, and None if the peer fails."""
        if self.worker is None:
            self.pipe, theirs = multiprocessing.Pipe()
            context = multiprocessing.get_context("spawn")
            self.worker = context.Process(target=_serve, args=(self.shape, theirs))
            self.worker.start()
            theirs.close()
        self.pipe.send((job, tool))
        try:
            if not self.pipe.poll(READY):
                raise EOFError
            if self.pipe.recv() and not self.pipe.poll(max(limit, 2 * SPARE) + 0.2):
                self.close()
                return float("inf")
            return self.pipe.recv()
        except EOFError:  # it ran out of memory, or of time to get ready
            self.close()
            return None

    def close(self) -> None:
        if self.worker is not None:
            with contextlib.suppress(psutil.NoSuchProcess):
                for process in psutil.Process(self.worker.pid).children(True):
                    process.kill()
            self.worker.kill()
            self.worker.join()
        self.worker = None


def _serve(name: str, pipe: Any) -> None:
    from .peers import PEERS

    warnings.simplefilter("ignore")
    Path("/proc/self/oom_score_adj").write_text("1000")  # if memory runs out, it is the one to go
    sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    shape = Shape(name)
    while True:
        (job, tool), ready = pipe.recv(), False
        try:
            arguments = arguments_of(call := PEERS[job][tool], shape.__getattribute__)
            gc.freeze()
            pipe.send(ready := True)
            seconds = timed(call, *arguments)[0]
            again = [timed(call, *arguments)[0] for _ in range(reruns(seconds))]
            pipe.send(min([seconds, *again]))
        except Exception as error:
            print(f"{tool} failed at {job}: {error!r}"[:300], file=sys.stderr)
            if not ready:
                pipe.send(False)
            pipe.send(None)
