"""Timings beside the peers. Run `python -m benchmarks --help` from a checkout."""

import sys
from pathlib import Path

# So that a checkout runs as it is, with nothing installed from it.
sys.path.insert(0, str(Path(__file__).parents[1] / "kernels"))
