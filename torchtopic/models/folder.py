"""A model on disk: its tensors in safetensors and all else in JSON."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors.torch import load_file, save_file

from ..data import checks, folders, room
from ..data.covariates import Covariates
from ..data.text import TextSettings, Tokenizer
from ..inference.history import History
from . import allocation
from .arguments import device_of, names_of

if TYPE_CHECKING:
    from .base import TopicModel

MANIFEST, TENSORS = "model.json", "tensors.safetensors"


def save(model: "TopicModel", folder: Path) -> None:
    with folders.writing(folder, [MANIFEST, TENSORS], MANIFEST) as scratch:
        tensors = {name: tensor.cpu().contiguous() for name, tensor in model._state().items()}
        save_file(tensors, scratch / TENSORS)
        content = {
            "model": model.NAME,
            "settings": model.settings,
            "sizes": model.sizes,
            "histories": [asdict(history) for history in model.histories],
            "text_settings": model.text_settings and model.text_settings.to_json(),
            "vocabulary": model.vocabulary,
            "covariates": model.covariates.to_json(),
            "learned": model.learned,
            "trained_further": model._trained_further,
            "topic_names": list(model._names.items()),
        }
        folders.write_manifest(scratch, MANIFEST, content)
        shutil.copymode(scratch / MANIFEST, scratch / TENSORS)  # safetensors ignores the umask


def load(
    folder: Path, models: Mapping[str, Any], device: Any, tokenizer: Tokenizer | None
) -> "TopicModel":
    device = device_of(device)
    with folders.reading(folder, MANIFEST) as saved:
        kind = models[checks.one_of("its kind of model", saved["model"], models)]
        model, settings = kind(**saved["settings"], device="cpu"), saved["text_settings"]
        # Copied, since the tensors are otherwise views of a file that may be replaced.
        state = {
            name: room.zeros(f"The model's {name}", own.shape, room.CPU, own.dtype).copy_(own)
            for name, own in load_file(folder / TENSORS).items()
        }
        if saved["sizes"]["documents"] != len(state["lengths"]):
            raise ValueError("its number of documents does not fit its tensors.")
        model.covariates = Covariates.from_json(saved.get("covariates", {}))
        model.learned = dict(saved.get("learned", {}))
        allocation.restore(
            model,
            checks.word_list("vocabulary", saved["vocabulary"]),
            settings and TextSettings.from_json(settings, tokenizer),
            saved["sizes"],
            state,
        )
        model.histories = [History(**history) for history in saved["histories"]]
        model._as_fitted = None if saved.get("trained_further") else model._as_fitted
        model._names = names_of(dict(saved.get("topic_names", [])), model.num_topics, {})
    return model.to(device)
