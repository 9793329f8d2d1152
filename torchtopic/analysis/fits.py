"""Many fits of one kind of model to one corpus: the one search under all its views."""

import inspect
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import cycle, groupby
from typing import Any

import numpy as np
import torch

from torchtopic_kernels.block import MAX_TOPICS

from ..data import checks, folders
from ..data.corpus import Corpus
from ..data.tables import table_of
from ..data.tokens import Tokens
from ..inference.checkpoints import CheckpointError
from ..inference.progress import progress_bar
from ..inference.ranks import ALONE, team, working_as
from ..models import LDA, MODELS, TopicModel
from ..models.arguments import device_of
from ..models.clustered import Clustered
from ..models.sampler import Prepared, Sampler

BUDGET = 2**30  # bytes for the seeds that run together; on CUDA, half of what is free
PER_DOCUMENT = ("prevalence", "content", "time", "data", "embeddings", "labels")
Failure = ValueError | FloatingPointError | MemoryError | RuntimeError


@dataclass(frozen=True)
class Fits:
    """How to fit at any K and seeds: by `kind` with its arguments, or by a user's `hook`."""

    corpus: Corpus
    kind: Any = None
    settings: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    hook: Callable[[int, int], Any] | None = None

    @staticmethod
    def of(corpus: Corpus, model: Any, hook: Any, arguments: Mapping[str, Any]) -> "Fits":
        """Each of `arguments` goes to the constructor or to `fit`."""
        # None is a value of `weights`, whose default may differ.
        given = {n: v for n, v in arguments.items() if v is not None or n == "weights"}
        if hook is not None:
            if not callable(hook):
                raise TypeError(
                    f"fit must be a function of (k, seed); got {checks.describe(hook)}."
                )
            if unused := [*given, *["model"] * (model is not None)]:
                raise TypeError(
                    f"fit= makes the model, so pass {checks.listing(unused)} inside it."
                )
            return Fits(corpus, hook=hook)
        kind = kind_of("lda" if model is None else model)
        own, of_fit = (
            set(inspect.signature(call).parameters) - {"self", "num_topics", "seed", "corpus"}
            for call in (kind, kind.fit)
        )
        own |= {"over"} if issubclass(kind, Clustered) else set()
        checks.keywords(kind.__name__, given, sorted(own | of_fit))
        settings = {name: value for name, value in given.items() if name in own}
        options = {name: value for name, value in given.items() if name not in own}
        if kind.EMBEDS:
            options = kind._of_size(2, **settings)._shared_options(corpus, options)
        return Fits(corpus, kind, settings, options)

    @staticmethod
    def like(
        model: TopicModel, corpus: Corpus, settings: Mapping[str, Any], documents: Any
    ) -> "Fits":
        """As `model` was fitted, with these of its settings. `documents` may have the texts."""
        own = {
            name: value for name, value in settings.items() if name not in ("num_topics", "seed")
        }
        options = {n: v for n, v in model._refit_arguments(documents).items() if v is not None}
        own |= {"over": "num_clusters"} if isinstance(model, Clustered) else {}
        return Fits(
            corpus, type(model), {**own, **model._unsaved_settings, "device": model.device}, options
        )

    def one(self, size: Any, seed: int) -> TopicModel:
        return self._fit([(size, [seed])], False)[0]

    def subset(self, rows: np.ndarray) -> "Fits":
        """The same on some documents, with their rows of each per-document argument."""
        taken = {n: _rows(n, v, rows, len(self.corpus)) for n, v in self.covariates.items()}
        own = self.apart(f"rows-{zlib.crc32(rows.tobytes()):08x}")
        return replace(own, corpus=self.corpus[rows], options={**own.options, **taken})

    def apart(self, name: str) -> "Fits":
        """The same, with any checkpoints in a folder of their own."""
        if "checkpoint" not in self.options:
            return self
        folder = folders.path_of(self.options["checkpoint"]) / name
        return replace(self, options={**self.options, "checkpoint": folder})

    @property
    def covariates(self) -> dict[str, Any]:
        by_word = {"embeddings"} if self.kind and self.kind.EMBEDS == "words" else set()
        return {n: v for n, v in self.options.items() if n in PER_DOCUMENT and n not in by_word}

    def each(
        self, seeds: Mapping[int, list[int]], keep_draws: bool = False
    ) -> Iterator[tuple[int, TopicModel | Failure]]:
        """For each K, its seeds in order as one or more batched models, or why a fit failed."""
        if self.hook is not None:
            for size, own in seeds.items():
                yield from ((size, _attempt(self._hooked, size, seed)) for seed in own)
            return
        for group in self._groups(seeds):
            found = _attempt(self._fit, group, keep_draws)
            if isinstance(found, list):
                yield from zip((size for size, _ in group), found, strict=True)
            elif len(group) == 1:
                yield group[0][0], found
            else:  # find out which of them it was
                for size, own in group:
                    yield from self.each({size: own}, keep_draws)

    def _hooked(self, size: int, seed: int) -> TopicModel:
        model = self.hook and self.hook(size, seed)
        if not isinstance(model, TopicModel) or not model.histories or len(model.seeds) > 1:
            raise TypeError(
                "fit must return a fitted torchtopic model with one seed, as in lambda k, seed: "
                f"LDA(k, seed=seed).fit(corpus); got {checks.describe(model)}."
            )
        return model

    def _groups(self, seeds: Mapping[int, list[int]]) -> Iterator[list[tuple[int, list[int]]]]:
        """What runs at once. A GPU is not filled by one small fit, and pads K to a power of two."""
        device = device_of(self.settings.get("device"))
        if "checkpoint" in self.options or team().size > 1:
            device = torch.device("cpu")  # whose groups do not follow the free memory
        together = joins_sizes(device) and self.kind is LDA
        for _, alike in groupby(seeds, lambda k: (k - 1).bit_length() if together else k):
            sizes = list(alike)
            room = (
                1
                if self.kind.FINDS_K
                else room_for(self.corpus.tokens, max(sizes), device, self.kind)
            )
            pairs = [(size, seed) for size in sizes for seed in seeds[size]]
            for start in range(0, len(pairs), room):
                chunk = groupby(pairs[start : start + room], lambda pair: pair[0])
                yield [(size, [seed for _, seed in own]) for size, own in chunk]

    def _fit(self, group: list[tuple[int, list[int]]], keep_draws: bool) -> list[TopicModel]:
        models, (size, seeds) = [self._unfitted(*pair) for pair in group], group[0]
        options = self.apart(f"k{size}-seeds-{seeds[0]}-to-{seeds[-1]}").options
        if not isinstance(models[0], Sampler):
            fitted = [model.fit(self.corpus, **options, progress=False) for model in models]
            if group[0][0] is not None and not fitted[0].num_topics:
                raise ValueError("it found no clusters.")
            return fitted
        keep = options.get("keep_theta_draws", keep_draws)
        if len(models) > 1 and options.keys() <= {"iters", "keep_theta_draws"}:
            models[0]._fit_together(
                models, Prepared(self.corpus), options.get("iters"), False, keep
            )
            return models
        options = {**options, "keep_theta_draws": keep}
        return [model.fit(self.corpus, **options, progress=False) for model in models]

    def _unfitted(self, size: int, seeds: list[int]) -> Any:
        """With the start that several seeds would get, since a chunk may hold only one."""
        several = self.kind._of_size(size, seed=[0, 1], **self.settings).settings
        start = {"init": several["init"]} if "init" in several else {}
        return self.kind._of_size(size, seed=seeds, **{**start, **self.settings})


def room_for(tokens: Tokens, size: int, device: torch.device, kind: Any) -> int:
    """How many seeds of `size` topics may run together."""
    budget = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else BUDGET
    cells = 48 * len(tokens.vocabulary) + 16 * len(tokens)
    vectors = 2**14 * len(tokens.vocabulary) * bool(kind.EMBEDS)  # with their optimiser's state
    return max(1, budget // (size * cells + vectors + 2 * len(tokens.words) + 1))


def joins_sizes(device: torch.device) -> bool:
    return device.type == "cuda"


def scan(
    fits: Fits,
    seeds: Mapping[int, list[int]],
    read: Callable[[TopicModel], Any],
    progress: bool | None,
    keep_draws: bool = False,
) -> tuple[dict[int, list[Any]], dict[int, str]]:
    """What `read` gives for each batch at each K, and the message of each K whose fit failed."""
    found: dict[int, list[Any]] = {}
    failed: dict[int, Failure] = {}
    if team().size > 1:
        team().require_same({"corpus": fits.corpus.tokens.checksum, "grid": [*seeds.items()]})
    # Whole models do not travel, so ranks that keep them share each fit instead.
    sharing = ALONE if keep_draws or fits.hook or len(seeds) < team().size else team()
    costly = sorted(seeds, reverse=True)
    turns = cycle([*range(sharing.size), *reversed(range(sharing.size))])
    mine = {size for size, turn in zip(costly, turns, strict=False) if turn == sharing.rank}
    own = {size: listed for size, listed in seeds.items() if size in mine}
    with (
        progress_bar(progress, "Fits", sum(map(len, own.values())), "fit") as bar,
        working_as(team() if sharing is ALONE else ALONE),
    ):
        for size, model in fits.each(own, keep_draws):
            if isinstance(model, TopicModel):
                found.setdefault(size, []).append(read(model))
                bar.update(len(model.seeds))
            else:
                failed.setdefault(size, model)
    for parts, errors in sharing.gather((found, failed)):
        found, failed = found | parts, failed | errors
    if len(failed) == len(seeds):
        raise next(iter(failed.values()))
    for size, error in failed.items():
        checks.warn(f"K={size} is left out, since its fit failed: {error}")
    whole = {size: found[size] for size in seeds if size not in failed}
    return whole, {size: str(error) for size, error in failed.items()}


def grid_of(name: str, ks: Any) -> list[int]:
    """Distinct numbers of topics, in the order given."""
    listed = checks.sequence(name, ks, "numbers of topics")
    sizes = [checks.whole_number(f"Each of {name}", k, 1, MAX_TOPICS) for k in listed]
    if not sizes or len(set(sizes)) < len(sizes):
        raise ValueError(f"{name} must hold one or more different numbers; got {listed}.")
    return sizes


@contextmanager
def thread_limit(name: str, most: Any) -> Iterator[None]:
    """At most this many CPU threads within the block; None and -1 leave them as they are."""
    before = torch.get_num_threads()
    if most is not None and most != -1:
        torch.set_num_threads(min(before, checks.whole_number(f"{name}, if not -1,", most, 1)))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def kind_of(model: Any) -> Any:
    if isinstance(model, type) and issubclass(model, TopicModel):
        return model
    if not isinstance(model, str):
        raise TypeError(
            f"model must be a name or a class such as STM; got {checks.describe(model)}."
        )
    return MODELS[checks.one_of("model", model.lower(), MODELS)]


def _attempt(call: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return call(*arguments)
    except CheckpointError:
        raise
    except Failure.__args__ as error:
        if team().size > 1:  # the others may be within this fit, and would wait for ever
            raise
        return error.with_traceback(None)  # whose frames would keep the fit's memory


def _rows(name: str, value: Any, rows: np.ndarray, num_docs: int) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        value = table_of(name, value)
    if not hasattr(value, "shape"):
        value = checks.sequence(name, value, "rows")
    checks.same_rows(name, len(value), num_docs)
    if isinstance(value, list):
        return [value[row] for row in rows]
    return getattr(value, "iloc", value)[rows]
