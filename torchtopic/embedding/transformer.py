"""Run a sentence-transformers model on whole texts, with no padding."""

import hashlib
import math
import sys
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from ..nn.precision import full_precision

CPU_TOKENS, DEVICE_TOKENS = 2**11, 2**16  # in a batch: within the cache, or a GPU's fill
MEASURED_AT_ONCE = 2**21  # characters
PROBES = ["rain", "The council met on Tuesday, and voted to raise the budget for buses by 4%."]
HOLDS = 0.998  # the least cosine between a probe's vectors in 16 and in 32 bits


def is_sentence_transformer(model: Any) -> bool:
    package = sys.modules.get("sentence_transformers")
    return package is not None and isinstance(model, package.SentenceTransformer)


def load_sentence_transformer(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise ImportError(
            "Encoding texts needs sentence-transformers. Install torchtopic with its extra, as in "
            "pip install '.[embed]', or pass ready vectors as embeddings."
        ) from error
    try:
        return SentenceTransformer(name, trust_remote_code=False)
    except OSError as error:
        raise ValueError(
            f"The encoder {name!r} could not be loaded. Check its name and the network, or give a "
            f"folder that holds it. ({str(error).splitlines()[0]})"
        ) from error


class Transformer:
    """Only texts of one length in tokens share a batch, so none depends on another's padding."""

    def __init__(self, model: Any, may_reduce: bool) -> None:
        self.model, self.may_reduce = model, may_reduce
        self.holds: dict[torch.dtype, bool] = {}

    def identity(self) -> bytes:
        """All that a vector depends on, besides its text."""
        model, digest = self.model, hashlib.sha256()
        for tensor in model.state_dict().values():
            digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy())
        settings = model, model.max_seq_length, self._prompt, model.truncate_dim, self._reduced()
        return digest.digest() + repr(settings).encode()

    def __call__(self, texts: list[str], done: Callable[[int], Any]) -> Tensor:
        """Float32 (D, E), on the CPU."""
        if not math.isfinite(self.model.max_seq_length or math.inf):  # static vectors: no window
            done(len(texts))
            return self._run(texts, 1024, None)
        found = np.array(self._pieces(texts), object)
        owners, pieces, lengths = found[:, 0].astype(int), found[:, 1], found[:, 2].astype(int)
        budget = CPU_TOKENS if self.model.device.type == "cpu" else DEVICE_TOKENS
        order, kind, parts = np.argsort(lengths, kind="stable"), self._reduced(), []
        is_first = np.diff(owners, prepend=-1) > 0
        for rows in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
            batch_size = max(1, budget // max(1, int(lengths[rows[0]])))
            parts.append(self._run(pieces[rows].tolist(), batch_size, kind))
            done(int(is_first[rows].sum()))
        vectors = torch.cat(parts)[np.argsort(order)]
        if not vectors.isfinite().all():
            raise ValueError("The encoder gave vectors that are not finite. Try precision='full'.")
        return vectors if len(vectors) == len(texts) else _pooled(vectors, owners, lengths)

    @property
    def _prompt(self) -> str:
        return self.model.prompts.get(self.model.default_prompt_name) or ""

    @full_precision()
    def _run(self, texts: list[str], batch_size: int, kind: torch.dtype | None) -> Tensor:
        was_training = self.model.training
        with torch.autocast(self.model.device.type, kind, enabled=kind is not None):
            found = self.model.encode(
                texts, batch_size=batch_size, convert_to_tensor=True, show_progress_bar=False
            )
        self.model.train(was_training)
        return found.float().cpu().clone()  # no longer an inference tensor

    def _reduced(self) -> torch.dtype | None:
        device = self.model.device.type
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        kind = {"cuda": torch.float16, "cpu": torch.bfloat16 if native else None}.get(device)
        if kind is None or not self.may_reduce:
            return None
        if kind not in self.holds:
            low, high = (self._run(PROBES, 1, own) for own in (kind, None))
            self.holds[kind] = bool(cosine_similarity(low, high).min() > HOLDS)
        return kind if self.holds[kind] else None

    def _pieces(self, texts: list[str]) -> list[tuple[int, str, int]]:
        """Each piece's text number, characters and length in tokens, in order. All fit."""
        tokenizer, found = self.model.tokenizer, []
        room = self.model.max_seq_length - len(tokenizer(self._prompt)["input_ids"])
        ends = np.cumsum([len(text) for text in texts]) // MEASURED_AT_ONCE
        for rows in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(ends)) + 1):
            own = [texts[row] for row in rows]
            encoded = tokenizer(own, add_special_tokens=False, verbose=False)
            for place, (row, text) in enumerate(zip(rows.tolist(), own, strict=True)):
                if (length := len(encoded["input_ids"][place])) <= room or len(text) < 2:
                    found.append((row, text, length))
                else:  # a piece may be spelled in more tokens alone, so it is measured again
                    parts = _split(text, encoded, place, -(-length // max(1, room - 2)))
                    found += [(row, *piece[1:]) for piece in self._pieces(parts)]
        return found


def _split(text: str, encoded: Any, place: int, count: int) -> list[str]:
    """About `count` pieces of equally many tokens, cut between words where there are any."""
    cuts = {len(text) * part // count for part in range(1, count)}
    if encoded.is_fast:
        own, length = encoded[place], len(encoded["input_ids"][place])
        words = (own.token_to_word(length * part // count) for part in range(1, count))
        cuts = {own.word_to_chars(word)[0] for word in words} - {0} or cuts
    return [text[a:b] for a, b in pairwise(sorted({0, len(text), *cuts}))]


def _pooled(vectors: Tensor, owners: np.ndarray, lengths: np.ndarray) -> Tensor:
    """Each text's mean by tokens, made as long as its pieces' vectors are."""
    weights = (lengths + 1e-3) / np.bincount(owners, lengths + 1e-3)[owners]
    both = torch.cat([vectors, vectors.norm(dim=1, keepdim=True)], 1)
    means = both.new_zeros(owners[-1] + 1, both.shape[1])
    means.index_add_(0, torch.from_numpy(owners), both * torch.from_numpy(weights).float()[:, None])
    return normalize(means[:, :-1]) * means[:, -1:]
