"""Compile every Triton kernel, as its op really launches it, for a card that is not here.

It prints one JSON line for each. Run it without TRITON_INTERPRET: python -m THIS_MODULE 90
"""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from torchtopic_kernels.block import MAX_TOPICS
from torchtopic_kernels.expected import expected
from torchtopic_kernels.histogram import add_histogram
from torchtopic_kernels.layout import layout
from torchtopic_kernels.mixture import mixture
from torchtopic_kernels.newton import newton
from torchtopic_kernels.newton.reference import shares
from torchtopic_kernels.seat import seat
from torchtopic_kernels.sweep import sweep
from torchtopic_kernels.table import fill_table
from torchtopic_kernels.tally import tally

from ..ops.conftest import problem, random_block, random_graph


def compile_only(kernel, grid):
    def launch(*arguments, **options):
        built = kernel.run(*arguments, grid=grid, warmup=True, **options)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "kernel.cubin").write_bytes(built.asm["cubin"])
            command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", path]
            usage = dict(
                re.findall(r"(REG|STACK|LOCAL):(\d+)", subprocess.check_output(command, text=True))
            )
        print(
            json.dumps(
                {
                    "kernel": kernel.__name__,
                    "width": options.get("W") or options.get("WIDE"),
                    **usage,
                }
            )
        )

    return launch


def launch_everything():
    for size, extras in [
        (3, True),
        (20, False),
        (100, True),
        (1024, False),
        (600, True),
        (MAX_TOPICS, False),
    ]:
        seeds = 1 + extras
        block, topics, width = random_block([3, 2], 5, size, extras=extras, seeds=seeds)
        block = replace(block, first_token=2**33 * extras)
        counts = torch.zeros(seeds, 5, width, dtype=torch.int64 if extras else torch.int32)
        table, keys = counts.float(), torch.arange(seeds)
        tally(block, topics, counts, backend="cuda")
        add_histogram(block, topics, counts.mT.long(), backend="cuda")
        prior = table if extras else torch.ones(seeds, 1, 1)
        fill_table(counts, prior, table, backend="cuda")
        totals = fill_table(counts, prior, table, keys, 1, backend="cuda")
        alpha, own = torch.ones(seeds, 1 + (size == 100), width), torch.ones(seeds, 1 + extras)
        sweep(block, topics, table, totals, alpha, own, keys.int(), keys, 1, backend="cuda")
        seat(block, topics, torch.ones(seeds, 2, width), keys, 1, backend="cuda")
    for width in (2, 5, 256):
        layout(*random_graph(9, width), [0.1], 1.9, 0.8, backend="cuda")
    for size in (3, 20, 60, 128, 1024):
        bags, table, mean, precision = problem([3, 2], size)
        newton(bags, table, mean, precision, mean.clone(), 1, spread=True, backend="cuda")
        expected(bags, shares(mean), shares(mean), table, backend="cuda")
        mixture(bags, shares(mean), table[..., :size], backend="cuda")


if __name__ == "__main__":
    card = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", int(sys.argv[1]), 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(card)
    triton.JITFunction.__getitem__ = compile_only
    launch_everything()
