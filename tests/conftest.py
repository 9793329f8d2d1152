import os

import pytest
import torch

from . import toy as toy_data

# Read when a Triton kernel is defined, which is when its op is first called.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def toy():
    return toy_data.corpus()


@pytest.fixture
def threads():
    """Sets torch's number of threads for one test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
