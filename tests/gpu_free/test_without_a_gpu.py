"""With tests/ops, which runs Triton's interpreter, these check the GPU code where there is none."""

import json
import re

import pytest

from ..models.test_contract import NAMES
from ..processes import ROOT, python


@pytest.mark.parametrize("capability", [80, 90])
def test_every_triton_kernel_compiles_without_spilling(capability, tmp_path):
    pytest.importorskip("triton")
    output = python(
        "-m", "tests.gpu_free.compile_kernels", capability, TRITON_CACHE_DIR=str(tmp_path)
    )
    built = [json.loads(line) for line in output.splitlines()]
    sources = "".join(path.read_text() for path in ROOT.glob("kernels/*/*/cuda*.py"))
    assert {row["kernel"] for row in built} == set(re.findall(r"def (\w+_kernel)\(", sources))
    for row in built:
        room = 2048 * (row["kernel"] == "newton_kernel")  # on an H200 it is quickest so
        assert int(row["STACK"]) + int(row["LOCAL"]) <= room, row


@pytest.mark.parametrize("name", NAMES)
def test_models_keep_to_their_device(name):
    python("-m", "tests.gpu_free.fit_on_pretend", name)


def test_the_gpu_benchmark_runs(tmp_path):
    python("-m", "benchmarks.gpu", "--rehearse", "--out", tmp_path / "results.json")
    results = json.loads((tmp_path / "results.json").read_text())
    assert len(results["steps"]) >= 4
    assert all(step["passed"] for step in results["steps"].values())
