import os
from unittest import mock

import pytest
import torch

from . import toy as toy_data
from .on_the_host import ComparedOnTheHost

# Read when a Triton kernel is defined, which is when its op is first called.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=torch.cuda.is_available(), scope="session")
def _compared_on_the_host():
    with ComparedOnTheHost():
        yield


@pytest.fixture(autouse=True, scope="session")
def _few_shuffled_refits():
    """Nearly all corpora here are small enough to get them, and 16 would take most of the time."""
    with mock.patch("torchtopic.analysis.overfitting.MOST_REFITS", 1):
        yield


@pytest.fixture
def toy():
    return toy_data.corpus()


@pytest.fixture
def threads(monkeypatch):
    """Sets the number of threads for one test, and has even small jobs use them."""
    monkeypatch.setattr("torchtopic_kernels.threads.GRAIN", 1)
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
