"""Share one fit, or many, between the processes that `torchrun` starts."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch import distributed as dist

from ..data import checks

PATIENCE = timedelta(days=2)  # a rank of a search waits for another's whole fits


@dataclass(frozen=True)
class Team:
    """This process's place among those that share the work. Alone, it exchanges nothing."""

    rank: int = 0
    size: int = 1

    def rows(self, offsets: np.ndarray) -> slice:
        """This rank's documents, of those at `offsets` (D + 1,): an even share of the tokens.

        Each rank has at least one, if there are that many.
        """
        places, count = np.arange(self.size + 1), len(offsets) - 1
        cuts = np.searchsorted(offsets, int(offsets[-1]) * places // self.size)
        cuts = np.minimum(np.maximum.accumulate(cuts - places), count - self.size) + places
        cuts[-1] = count
        return slice(*cuts[self.rank : self.rank + 2].clip(0).tolist())

    def share(self, count: int) -> range:
        """This rank's run of `count` things."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def add_up(self, *tensors: Tensor) -> None:
        """Each contiguous tensor becomes its sum over the ranks."""
        if self.size > 1:
            with _in_touch():
                for work in [dist.all_reduce(own, async_op=True) for own in tensors if own.numel()]:
                    work.wait()

    def join(self, result: Tensor, device: torch.device) -> None:
        """`add_up` by way of `device`, for a large result that each rank keeps where it can."""
        for part in result.view(-1).split(2**26) if self.size > 1 else ():
            self.add_up(own := part.to(device))
            part.copy_(own)

    def agree(self, *tensors: Tensor) -> None:
        """Each contiguous tensor becomes the first rank's."""
        for own in tensors if self.size > 1 else ():
            with _in_touch():
                dist.broadcast(own, 0)

    def gather(self, value: Any) -> list[Any]:
        """Each rank's `value`, in order."""
        found = [value] * self.size
        if self.size > 1:
            with _in_touch():
                dist.all_gather_object(found, value)
        return found

    def require_same(self, call: dict[str, Any]) -> None:
        calls = self.gather(call)
        if differ := [name for name in call if any(own.get(name) != call[name] for own in calls)]:
            raise ValueError(
                f"The ranks' calls differ in {checks.listing(differ)}. Each must pass the whole "
                "corpus and the same settings; the work is shared out for you."
            )


ALONE = Team()
_team = ContextVar("team", default=ALONE)


def team(documents: int | None = None) -> Team:
    """Those who share the present work; no others, if there are too few `documents` to go round."""
    found = _team.get()
    return found if documents is None or documents >= found.size else ALONE


@contextmanager
def distributed() -> Iterator[int]:
    """In this block, the processes that `torchrun` started share each fit, search and bootstrap.

    All must make the same calls on the same corpus, and all get the result. It gives this
    process's rank, which is 0 outside `torchrun`. It uses torch's default process group, and if
    there is none starts one: NCCL if each process has a GPU, else Gloo. Make models within the
    block, so that each takes its process's GPU.

    Examples
    --------
    >>> with distributed() as rank:
    ...     rank
    0
    """
    launched = "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1
    if launched and not dist.is_initialized():
        if cards := torch.cuda.device_count() if torch.cuda.is_available() else 0:
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % cards)
        own_card = cards >= int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # NCCL cannot share one
        dist.init_process_group("cpu:gloo,cuda:nccl" if own_card else "gloo", timeout=PATIENCE)
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    joined = dist.is_available() and dist.is_initialized()
    with working_as(Team(dist.get_rank(), dist.get_world_size()) if joined else ALONE):
        yield team().rank


@contextmanager
def working_as(own: Team) -> Iterator[None]:
    token = _team.set(own)
    try:
        yield
    finally:
        _team.reset(token)


@contextmanager
def _in_touch() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise ConnectionError(
            f"Rank {dist.get_rank()} lost touch with another, which may have stopped; its output "
            f"says why. With a checkpoint, the same command resumes. ({str(error)[:200]})"
        ) from error
