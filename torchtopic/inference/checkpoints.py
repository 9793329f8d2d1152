"""Keep an engine's state on disk, so that the same call goes on from where it was stopped.

A fit is a fixed series of stages, each one run of an engine. On resuming, whatever comes between
them is computed again, and each engine takes up its saved state in place of its start.
"""

import copy
import os
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from torch import nn

from ..data import checks, folders
from .blocks import Rows
from .history import History
from .ranks import ALONE, Team, team

MANIFEST = "checkpoint.json"
INTERVAL, PATIENCE = 30.0, 20  # between writes: seconds, and times the last write's duration


class CheckpointError(ValueError):
    """A checkpoint cannot serve this call."""


@dataclass
class _Store:
    folder: Path
    device: torch.device
    stages: int = 0


_store: ContextVar[_Store | None] = ContextVar("store", default=None)


@contextmanager
def kept_in(folder: Path, identity: dict[str, str], device: torch.device) -> Iterator[None]:
    """Engines that run in the block keep their state in `folder`, if it is of this `identity`."""
    own = folder / f"rank-{team().rank}"
    begun, written = zip(
        *team().gather(((own / MANIFEST).exists(), any(own.glob("*.pt")))), strict=True
    )
    if begun[team().rank]:
        with folders.reading(own, MANIFEST) as saved:
            before = dict(saved["identity"])
        if differ := [name for name in identity | before if identity.get(name) != before.get(name)]:
            raise CheckpointError(
                f"The checkpoint in {folder} is of another fit: it differs in "
                f"{checks.listing(differ)}. Repeat the first call, or choose another folder."
            )
    if any(written) and not all(begun):
        raise CheckpointError(
            f"The checkpoint in {folder} has no part for rank {begun.index(False)}. Bring its "
            "folder back, run as many ranks as before, or choose another folder."
        )
    if not begun[team().rank]:
        folders.check_destination(own, [path.name for path in own.glob("stage-*")], MANIFEST)
        with folders.writing(own, [MANIFEST], MANIFEST) as scratch:
            folders.write_manifest(scratch, MANIFEST, {"identity": identity})
    token = _store.set(_Store(own, device))
    try:
        yield
    finally:
        _store.reset(token)


class Stage:
    """One run of `engine`, whose `STATE` names the attributes that change. It restores them.

    Ranks that `share` the run write together, and each keeps its last file until all have the next.
    `records` are the dataclasses in that state.
    """

    def __init__(
        self, engine: Any, iters: int | None, share: Team = ALONE, records: tuple[type, ...] = ()
    ) -> None:
        self.engine, self.iters, self.share, self.records = engine, iters, share, records
        self.finished = False
        if (store := _store.get()) is None:
            self.folder = None
            return
        self.folder, self.number, store.stages = store.folder, store.stages, store.stages + 1
        self.due = time.monotonic() + INTERVAL
        self.written = min(share.gather(max(self._files(self.number), default=0)))
        if self.written:
            self._resume(self._files(self.number).get(self.written), store.device)
        self._keep_only(self.written)

    def offer(self, finished: bool) -> None:
        """Call it between steps. It writes if it is time, or if the run has `finished`."""
        if self.folder is None or self.finished:
            return
        began = time.monotonic()
        if not (finished or any(self.share.gather(began >= self.due))):
            return
        self._write(self.folder, {"iters": self.iters, "finished": finished})
        self.share.gather(None)
        self._keep_only(self.written)
        now = time.monotonic()
        self.due = now + (INTERVAL and max(INTERVAL, PATIENCE * (now - began)))

    def _write(self, folder: Path, content: dict[str, Any]) -> None:
        scratch = folder / "stage-partial"
        try:
            with scratch.open("wb") as file:
                torch.save({**content, "state": _state_of(self.engine)}, file)
                file.flush()
                os.fsync(file.fileno())
        except (OSError, RuntimeError) as error:  # torch reports a short write as the second
            scratch.unlink(missing_ok=True)
            raise OSError(
                f"The checkpoint cannot be written in {folder.parent} "
                f"({error.__context__ or error}). The last one is whole: make room, and run the "
                "same call again."
            ) from error
        self.written += 1
        scratch.replace(folder / f"stage-{self.number}-{self.written}.pt")

    def _resume(self, path: Path | None, device: torch.device) -> None:
        try:
            with zipfile.ZipFile(path or "") as file:
                if file.testzip():  # torch.load reads no checksums
                    raise zipfile.BadZipFile("a checksum is wrong")
            with torch.serialization.safe_globals([History, *self.records]):
                saved = torch.load(str(path), partial(_onto, device), weights_only=True, mmap=True)
        except (zipfile.BadZipFile, UnpicklingError, FileNotFoundError) as error:
            raise CheckpointError(
                f"The checkpoint in {self.folder} is damaged ({str(error)[:100]}). Choose another "
                "folder to start again."
            ) from None
        _restore(self.engine, saved["state"])
        self.finished = saved["finished"] and saved["iters"] == self.iters
        if saved["iters"] == self.iters:
            return
        least = self.engine.least_to_go_on() if saved["finished"] else None
        if least is None or self.iters is None or self.iters < least:
            remedy = "Repeat that" + (f", or go on with iters={least} or more" if least else "")
            raise CheckpointError(
                f"The checkpoint in {self.folder} was made with iters={saved['iters']}. {remedy}; "
                "else choose another folder."
            )
        self.engine.go_on(self.iters)
        for later in [*self.folder.glob("stage-*-*.pt")] if self.folder else []:
            if int(later.stem.split("-")[1]) > self.number:
                later.unlink()

    def _files(self, number: int) -> dict[int, Path]:
        found = self.folder.glob(f"stage-{number}-*.pt") if self.folder else []
        return {int(path.stem.split("-")[2]): path for path in found}

    def _keep_only(self, kept: int) -> None:
        for written, path in self._files(self.number).items():
            if written != kept:
                path.unlink()


def _onto(device: torch.device, storage: Any, location: str) -> Any:
    return storage.cuda(device) if location.startswith("cuda") else None


def _is_holder(value: Any) -> bool:
    return isinstance(value, nn.Module) or hasattr(value, "STATE")


def _state_of(holder: Any) -> dict[str, Any]:
    """As tensors and plain values, which load without running code."""
    if isinstance(holder, nn.Module):
        plain = vars(holder).keys() - vars(nn.Module()).keys()
        names = [*plain, *holder._parameters, *holder._buffers, *holder._modules]
    else:
        names = holder.STATE

    def stored(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return torch.from_numpy(value)
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Rows):
            return [own.cpu() for own in value]  # so that loading puts no second copy on a GPU
        return _state_of(value) if _is_holder(value) else value

    return {name: stored(getattr(holder, name)) for name in names}


def _restore(holder: Any, state: dict[str, Any]) -> None:
    for name, value in state.items():
        own = getattr(holder, name, None)
        if _is_holder(own) and value is not None:
            _restore(own, value)
        elif isinstance(own, Rows):  # into its own home, with the seeds that were still active
            own[:] = [
                mine[: len(saved)].copy_(saved) for mine, saved in zip(own, value, strict=True)
            ]
        else:
            value = copy.deepcopy(value)  # it is mapped from a file that will be deleted
            setattr(holder, name, value.numpy() if isinstance(own, np.ndarray) else value)
