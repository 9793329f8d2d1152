"""Every public call on corpora of many shapes, beside the fastest peer or the fit that it follows.

Cases choose shapes by name and jobs by a part of theirs: `python -m benchmarks survey books LDA`.
Results gather in survey.json. A job that is there runs again only if it is named.
"""

import gc
import inspect
import json
import math
import warnings
from pathlib import Path
from typing import Any

import matplotlib

from ..timing import print_header, print_row
from .jobs import JOBS, Command
from .measure import Peers, measured, of_command
from .shapes import SHAPES, Shape

RESULTS = Path("survey.json")
ENOUGH = 2.5  # times our time, after which a peer is stopped
MAKERS = {job.makes: name for name, job in JOBS.items() if job.makes}


class Survey:
    """The jobs on one shape. One whose result another needs runs first."""

    def __init__(self, shape: str) -> None:
        self.shape, self.made, self.found = Shape(shape), dict[str, Any](), dict[str, Any]()

    def find(self, name: str) -> Any:
        if name not in MAKERS:
            return getattr(self.shape, name)
        self.ours(MAKERS[name])
        return self.made[name]

    def ours(self, name: str) -> dict[str, Any]:
        if name not in self.found:
            gc.freeze()  # or each collection would walk the lists of words
            seconds, peak, result = measured((job := JOBS[name]).call, self.find)
            if isinstance(result, Command):
                seconds, peak = of_command(result)
            self.made[job.makes], self.found[name] = result, {"seconds": seconds, "MiB": peak}
            if followed := MAKERS.get(next(iter(inspect.signature(job.call).parameters))):
                self.found[name]["of the fit"] = seconds / self.found[followed]["seconds"]
        return self.found[name]


def cell(found: dict[str, Any] | None) -> str:
    if found is None:
        return ""
    seconds, peers = found["seconds"], [own for own in found.get("peers", {}).values() if own]
    parts = [f"{seconds:.{max(0, 1 - math.floor(math.log10(seconds)))}f}", f"{found['MiB']:.0f}"]
    if peers:
        ratio = min(peers) / seconds
        parts += [f">{ENOUGH}x" if math.isinf(ratio) else f"{ratio:.{int(ratio < 10)}f}x"]
    elif "of the fit" in found:
        parts += [f"{found['of the fit']:.0%}"]
    return " / ".join(parts)


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    from .peers import PEERS

    matplotlib.use("agg")
    warnings.simplefilter("ignore")
    words = [word for word, _ in cases]
    parts = [word for word in words if word not in SHAPES] or [""]
    jobs = [name for name in JOBS if any(part in name for part in parts)]
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for warming in map(Survey, ["answers", "warm-up"]):  # kernels for one thread, and for more
        for name in jobs:
            if not name.startswith("torchtopic"):
                warming.ours(name)
    for shape in [word for word in words if word in SHAPES] or SHAPES:
        survey, peers = Survey(shape), Peers(shape)
        for name in (name for name in jobs if parts != [""] or shape not in results.get(name, {})):
            found = survey.ours(name)
            limit = ENOUGH * found["seconds"]
            found["peers"] = {
                tool: peers.seconds(name, tool, limit) for tool in PEERS.get(name, ())
            }
            print(f"{shape}, {name}: {cell(found)}", flush=True)
            results.setdefault(name, {})[shape] = found
            RESULTS.write_text(json.dumps(results, indent=1))
        peers.close()
        gc.unfreeze()
    print("\nSeconds / MiB / times faster than the fastest peer, or the share of the fit's time\n")
    print_header("Job", "Peers", *SHAPES)
    for name in JOBS:
        own = results.get(name, {})
        print_row(name, ", ".join(PEERS.get(name, ())), *(cell(own.get(shape)) for shape in SHAPES))
