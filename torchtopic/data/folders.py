"""Folders that are written whole or not at all, and checked when they are read."""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import checks

FORMAT_VERSION = 1


def path_of(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a Path; got {checks.describe(path)}.")
    return Path(path).expanduser()


def check_destination(folder: Path, names: Sequence[str], manifest: str) -> None:
    """Refuse to replace any of `names` in `folder` unless `manifest` shows that they are ours."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file, and a folder is needed. Choose another path.")
    if not os.access(nearest, os.W_OK):
        raise PermissionError(f"{nearest} cannot be written to. Choose another path.")
    taken = [name for name in names if os.path.lexists(folder / name)]
    if taken and _read_json(folder / manifest).get("format") != _format(manifest):
        raise ValueError(
            f"{folder} already holds {checks.listing(taken)}, which torchtopic did not write. "
            "Choose another folder, or remove them."
        )


@contextmanager
def writing(folder: Path, names: Sequence[str], manifest: str | None) -> Iterator[Path]:
    """Give a scratch folder whose files replace `names` in `folder` if the block ends well.

    Whatever else `folder` holds is left alone. An existing folder is never renamed, since it may
    be a mount point or the working directory. Without a `manifest`, `names` may be anyone's.
    """
    check_destination(folder, names if manifest else [], manifest or "")
    fresh = not folder.exists()
    scratch = (folder.parent if fresh else folder) / f".torchtopic-{uuid.uuid4().hex[:8]}"
    new, old, moves = scratch / "new", scratch / "old", []
    try:
        new.mkdir(parents=True)
        old.mkdir()
        yield new
        moves = [(new, folder)]
        if not fresh:
            moves = [(folder / n, old / n) for n in names if os.path.lexists(folder / n)]
            moves += [(new / n, folder / n) for n in reversed(names) if (new / n).exists()]
        for source, target in moves:
            if source.is_dir() and source != new:  # which would be deleted with all that it holds
                raise ValueError(f"{source} is a folder, where a file is to go. Move it away.")
            target.parent.mkdir(exist_ok=True)
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_manifest(folder: Path, manifest: str, content: dict[str, Any]) -> None:
    """Write `content` with the format version and a checksum of each file in `folder`."""
    files = {path.relative_to(folder).as_posix(): _checksum(path) for path in _files(folder)}
    whole = {"format": _format(manifest), "version": FORMAT_VERSION, "files": files, **content}
    whole["checksum"] = _signature(whole)
    (folder / manifest).write_text(json.dumps(whole, allow_nan=False), encoding="ascii")
    for path in _files(folder):  # on disk before the rename makes them the only copy
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def changed(folder: Path, names: Sequence[str], manifest: str) -> tuple[list[str], dict[str, Any]]:
    """Those of `names` that are there, but not as `manifest` recorded them; and its content."""
    saved = _read_json(folder / manifest)
    saved = saved if saved.get("format") == _format(manifest) else {}
    sums = saved.get("files", {})

    def is_ours(name: str) -> bool:
        path = folder / name
        return (
            bool(saved)
            and path.is_file()
            and (name == manifest or sums.get(name) == _checksum(path))
        )

    return [name for name in names if os.path.lexists(folder / name) and not is_ours(name)], saved


@contextmanager
def reading(folder: Path, manifest: str) -> Iterator[dict[str, Any]]:
    """Give the manifest of a whole folder. A fault in the block is reported as damage."""
    kind = _format(manifest)
    if not folder.exists():
        raise FileNotFoundError(f"There is no {kind} at {str(folder)!r}.")
    if not (folder / manifest).is_file():
        inner = folder / Path(manifest).stem
        remedy = f"Load {inner}." if (inner / manifest).is_file() else "Give the folder save wrote."
        raise ValueError(f"{folder} is not a {kind}: it has no {manifest}. {remedy}")
    content = _read_json(folder / manifest)
    if content.get("format") != kind:
        raise ValueError(
            f"{folder} is not a {kind}: its {manifest} is cut short or from another program."
        )
    if content.get("version") != FORMAT_VERSION:
        raise ValueError(
            f"{folder} has format version {content.get('version')!r}, and this release reads "
            f"version {FORMAT_VERSION}. Upgrade torchtopic."
        )
    try:
        if content["checksum"] != _signature(content):
            raise ValueError(f"{manifest} was changed after it was saved.")
        present = {path.name: path for path in folder.iterdir() if path.is_file()}
        for name, checksum in content["files"].items():
            if name not in present or _checksum(present[name]) != checksum:
                raise ValueError(f"{name} is missing, cut short or changed.")
        yield content
    except (PermissionError, MemoryError):
        raise
    except Exception as error:
        cause = f"{manifest} lacks {error}." if isinstance(error, KeyError) else error
        raise ValueError(
            f"The {kind} at {folder} is damaged: {cause} Copy or save it again."
        ) from error


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _format(manifest: str) -> str:
    return f"torchtopic {Path(manifest).stem}"


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError, FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return {}
    return content if isinstance(content, dict) else {}


def _signature(content: dict[str, Any]) -> int:
    rest = {key: value for key, value in content.items() if key != "checksum"}
    return zlib.crc32(json.dumps(rest, sort_keys=True).encode())


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while piece := file.read(2**22):
            checksum = zlib.crc32(piece, checksum)
    return checksum
