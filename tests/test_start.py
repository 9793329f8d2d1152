"""The first call on a machine."""

import shutil
import subprocess
import sys

from .processes import ROOT, environment

CODE = "import torchtopic as tt; print(tt.Corpus.from_texts(['rain snow']).vocabulary)"


def messages(folder, **changes):
    done = subprocess.run(
        [sys.executable, "-c", CODE], env=environment(**changes), cwd=folder, capture_output=True
    )
    assert done.stdout.split() == [b"['rain',", b"'snow']"], done.stderr
    return done.stderr.decode()


def test_it_says_once_that_it_compiles(tmp_path):
    first, second = (messages(tmp_path, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert (first.count("is compiling"), second) == (1, "")


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    """A file stands where each folder would go, since permissions do not stop root."""
    package = tmp_path / "torchtopic_kernels"
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "kernels" / package.name, package, ignore=skipped)
    for module in [*package.rglob("__init__.py")]:
        (blocked := module.with_name("__pycache__")).touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert "set NUMBA_CACHE_DIR" in messages(tmp_path, **folders)
