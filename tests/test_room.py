"""Fits whose state has no room on the device, or in memory, give the results of those that have."""

import warnings

import numpy as np
import pytest
import torch

import torchtopic as tt
from torchtopic.data import described, room
from torchtopic.inference import blocks, chain, ferry

from . import engines
from .processes import python

CASES = [*engines.SAMPLERS, *engines.EXPECTATIONS]


@pytest.fixture(scope="module")
def corpus():
    return engines.corpus()


@pytest.fixture
def on_disk(monkeypatch):
    """Gives a function after which every array that asks for room is sent to a file."""

    def begin():
        monkeypatch.setattr(room, "SMALL", 0)
        monkeypatch.setattr(room, "require", lambda *_: None)
        monkeypatch.setenv(room.CAP, "0")

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*temporary file")
        yield begin


@pytest.mark.parametrize("case", CASES)
def test_state_in_a_file(case, corpus, on_disk, monkeypatch, tmp_path):
    monkeypatch.setattr(chain, "BLOCK_TOKENS", 1000)
    wanted = engines.fit(case, corpus, "cpu")
    one = wanted.replica(0)
    results = one.transform(corpus), one.theta_draws
    on_disk()
    for _ in range(2):  # the second is restored
        found = engines.fit(case, engines.corpus(), "cpu", checkpoint=tmp_path / "progress")
        engines.assert_same(found, wanted)
    one = found.replica(0)
    torch.testing.assert_close((one.transform(corpus), one.theta_draws), results, rtol=0, atol=0)
    found.save(tmp_path / "model")
    engines.assert_same(tt.load(tmp_path / "model", "cpu"), wanted)


@pytest.mark.parametrize("case", CASES)
def test_running_out_of_memory_shrinks_the_blocks_and_goes_on(case, corpus, monkeypatch):
    wanted, each, sizes = engines.fit(case, corpus), blocks.Blocks.each, []

    def cramped(self, work, *states, **options):
        def tried(block, *tensors):
            sizes.append(len(block[1]) if isinstance(block, tuple) else block.num_docs)
            # Memory grows scarce in the middle of passes.
            if sizes[-1] > (150, 80, 40)[min(2, len(sizes) // 6)] or len(sizes) == 15:
                raise torch.OutOfMemoryError
            work(block, *tensors)

        each(self, tried, *states, **options)

    monkeypatch.setattr(blocks.Blocks, "each", cramped)
    engines.assert_same(engines.fit(case, corpus), wanted, 2e-3 * (case in engines.EXPECTATIONS))
    assert sizes[-1] <= 40 < sizes[0]


def test_memory_that_no_block_fits_is_an_error(corpus, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(chain, "sweep", fail)
    with pytest.raises(torch.OutOfMemoryError):
        tt.LDA(3).fit(corpus)


def test_streaming_to_a_strict_device():
    python("-m", "tests.gpu_free.spill_from_pretend")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("case", CASES)
def test_streaming_to_cuda(case, corpus, monkeypatch):
    monkeypatch.setattr(chain, "BLOCK_TOKENS", 500)
    monkeypatch.setattr(described, "DEVICE_CELLS", 300)
    wanted = engines.fit(case, corpus, "cuda")

    def home(what, needed, device, remedy):
        return room.Home() if what == blocks.STATE else room.Home(device)

    monkeypatch.setattr(room.Home, "of", home)
    engines.assert_same(
        engines.fit(case, corpus, "cuda"), wanted, 1e-3 * (case in engines.EXPECTATIONS)
    )


def test_the_next_block_is_sent_before_the_work_and_the_last_awaited_after_it(monkeypatch):
    events = []

    class Noting(ferry.Ferry):
        def send(self, cargo):
            events.append(f"send {cargo[0]}")
            return super().send(ferry.mapped(torch.clone, cargo))

        def fetch(self, tensor, home):
            return lambda: (events.append("await"), home.copy_(tensor))

    monkeypatch.setattr(blocks, "ferry_to", Noting)
    monkeypatch.setattr(blocks.Blocks, "streamed", True)
    runs = [slice(row, row + 1) for row in range(3)]
    own = blocks.Blocks(lambda rows, _: rows.start, runs, np.arange(4), room.CPU, room.Home())
    state = own.by_token(1, torch.int16)
    own.each(lambda n, part: (events.append(f"work {n}"), part.add_(n)), state, changed=1)
    assert ", ".join(events) == (
        "send 0, send 1, work 0, send 2, work 1, await, work 2, await, await"
    )
    assert torch.cat(state, 1).tolist() == [[0, 1, 2]]


class TestHome:
    def test_it_says_what_is_needed_and_where_it_goes(self, monkeypatch):
        monkeypatch.setenv(room.CAP, "0.25")
        assert not room.Home.of("It", 2**27, room.CPU, "").on_disk
        with pytest.warns(UserWarning, match=r"134,217,729 bytes.* 0.2 GiB free.*temporary file"):
            assert room.Home.of("It", 2**27 + 1, room.CPU, "").on_disk

    def test_too_much_for_the_disk_is_refused(self):
        with pytest.raises(ValueError, match=r"TMPDIR.*fewer"):
            room.zeros("It", (2**30, 2**30), room.CPU)

    @pytest.mark.parametrize("cap", ["16GB", "nan", "inf"])
    def test_a_cap_must_be_a_number(self, cap, monkeypatch):
        monkeypatch.setenv(room.CAP, cap)
        with pytest.raises(ValueError, match=f"{room.CAP} must be a number"):
            room.free(room.CPU)


def test_joined_parts_are_a_tensor_like_any_other(monkeypatch):
    monkeypatch.setattr(room, "LAZY", 0)
    whole, scale = torch.arange(12.0).view(2, 6), torch.ones((), requires_grad=True)
    with torch.no_grad():
        found = room.joined(whole.split(4, 1), 6, 1)
    assert torch.equal(found, whole)
    found.mul_(scale).sum().backward()
    assert scale.grad == 66
