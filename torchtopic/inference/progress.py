"""The progress bar."""

import sys
from typing import Any

from ..data import checks


def progress_bar(progress: bool | None, label: str, total: int | None, unit: str) -> Any:
    """A tqdm bar; with `progress=None` it shows on a terminal or in a notebook alone."""
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if checks.flag("progress", progress):
        from tqdm.auto import tqdm
    else:
        from tqdm import tqdm  # tqdm.auto warns in a notebook that has no widgets
    return tqdm(desc=label, total=total, unit=unit, disable=not progress)
