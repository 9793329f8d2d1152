"""Vectors on disk, by a hash of their model and text. The texts themselves are not stored."""

import hashlib
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

FILE = "vectors.sqlite"


@dataclass
class Cache:
    """`encode`, which is asked only for the texts that the folder lacks."""

    folder: Path
    identity: bytes
    encode: Callable[[list[str], Callable[[int], Any]], Tensor]

    def __call__(self, texts: list[str], done: Callable[[int], Any]) -> Tensor:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.folder / FILE, timeout=60)) as store:
                return self._through(store, texts, done)
        except sqlite3.Error as error:
            raise OSError(
                f"The cache {self.folder / FILE} cannot be used ({error}). Delete that file, or "
                "choose another folder."
            ) from error

    def _through(
        self, store: sqlite3.Connection, texts: list[str], done: Callable[[int], Any]
    ) -> Tensor:
        store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        keys = [hashlib.sha256(self.identity + text.encode()).digest() for text in texts]
        query = "SELECT vector FROM vectors WHERE key = ?"
        found = [(store.execute(query, [key]).fetchone() or [None])[0] for key in keys]
        missing = [row for row, vector in enumerate(found) if vector is None]
        done(len(texts) - len(missing))
        if missing:
            fresh = self.encode([texts[row] for row in missing], done).numpy().astype("<f4")
            for row, vector in zip(missing, fresh, strict=True):
                found[row] = vector.tobytes()
            with store:
                pairs = ((keys[row], found[row]) for row in missing)
                store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", pairs)
        flat = np.frombuffer(b"".join(found), "<f4").astype(np.float32)
        return torch.from_numpy(flat).view(len(texts), -1)
