"""Two Gloo ranks on loopback."""

import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import torchtopic as tt
from torchtopic.data.tokens import offsets_of
from torchtopic.inference.ranks import Team

from . import toy as toy_data
from .processes import environment, python

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def on_two_ranks(*arguments):
    """Their exit codes. Without torchrun, which would end the one when the other does."""
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    command = [sys.executable, "-m", "tests.on_two_ranks", *map(str, arguments)]
    ranks = [
        subprocess.Popen(command, env=environment(RANK=r, **meeting, **LOOPBACK)) for r in "01"
    ]
    try:
        return [rank.wait(500) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 50), min_size=1, max_size=30), st.integers(1, 6))
def test_ranks_hold_each_document_once_and_even_shares_of_the_tokens(lengths, size):
    shards = [Team(rank, size).rows(offsets_of(np.array(lengths))) for rank in range(size)]
    assert [row for own in shards for row in range(len(lengths))[own]] == list(range(len(lengths)))
    assert len(lengths) < size or all(own.start < own.stop for own in shards)
    assert max(sum(lengths[own]) for own in shards) <= sum(lengths) / size + max(lengths) + 1


def test_two_ranks_give_what_one_does(tmp_path):
    assert on_two_ranks("fits", tmp_path) == [0, 0]


def test_a_dead_rank_is_an_error_and_the_checkpoint_resumes(tmp_path):
    assert on_two_ranks("one_dies", tmp_path) == [0, 9]
    assert sorted(path.stem for path in tmp_path.glob("*/*.pt")) == [
        "stage-0-26",
        "stage-0-26",
        "stage-0-27",
    ]
    assert on_two_ranks("both_resume", tmp_path) == [0, 0]
    assert list(tmp_path.glob("rank-0/*.pt"))


def test_the_command_line_under_torchrun(tmp_path):
    toy_data.table().to_csv(tmp_path / "toy.csv")
    printed = python(
        "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1",
        f"--master-port={free_port()}", "-m", "torchtopic", "fit", tmp_path / "toy.csv",
        "--topics=3", "--iters=30", f"--out={tmp_path}/out", f"--checkpoint={tmp_path}/kept",
        **LOOPBACK,
    )  # fmt: skip
    assert printed.count("Wrote") == 1
    wanted = tt.LDA(3, device="cpu").fit(toy_data.texts(), iters=30)
    assert tt.load(tmp_path / "out/model", "cpu").doc_topic.equal(wanted.doc_topic)
    assert len(pd.read_csv(tmp_path / "out/documents.csv")) == 60
