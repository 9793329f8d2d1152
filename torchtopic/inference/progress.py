"""The progress bar."""

import sys
from typing import Any

from ..data import checks
from .ranks import team


def progress_bar(
    progress: bool | None, label: str, total: int | None, unit: str, done: int = 0
) -> Any:
    """A tqdm bar; with `progress=None` it shows on a terminal or in a notebook alone."""
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if checks.flag("progress", progress):
        from tqdm.auto import tqdm
    else:
        from tqdm import tqdm  # tqdm.auto warns in a notebook that has no widgets
    return tqdm(
        desc=label, total=total, unit=unit, initial=done, disable=not progress or team().rank > 0
    )
