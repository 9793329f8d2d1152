"""Check and time everything on a GPU, offline: python -m benchmarks.gpu

A step that fails is recorded and the rest go on. The results go to one JSON file.
"""

import argparse
import json
import platform
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import cache, partial
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.nn.functional import normalize

import torchtopic as tt
from torchtopic.data.room import Home
from torchtopic.embedding.vectors import Vectors
from torchtopic.models import MODELS
from torchtopic.models.clustered import Clustered
from torchtopic.models.neural import Neural
from torchtopic.models.sampler import Sampler

from . import corpora, judge
from .timing import timed

ROOT = Path(__file__).parents[1]
TARGET = 5e9  # tokens a second
STM_TARGET = 60  # seconds for a million documents


def ops_match_their_references(selection: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/ops", "-k", selection]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=270)
    return {"passed": done.returncode == 0, "output": done.stdout[-6000:]}


def agrees_with_the_cpu(name: str, device: str, docs: int) -> dict[str, Any]:
    corpus = tt.datasets.make_corpus(docs)
    train, held_out = corpora.split(corpus)
    extra = corpora.guidance(name, corpus.topic_word, corpus.vocabulary)
    options: dict[str, Any] = {"progress": False}
    options |= {"prevalence": "~ x"} if name in ("dmr", "keyatm") else {}
    new = {}
    if MODELS[name].EMBEDS == "documents":
        options["embeddings"], new["embeddings"] = (
            corpora.planted_embeddings(part, corpus.topic_word) for part in (train, held_out)
        )
    make = partial(MODELS[name], num_topics=10, **extra)
    there, here = (
        make(seed=[1, 2, 3], device=where).fit(train, **options) for where in (device, "cpu")
    )
    factors = hasattr(here, "reconstruction_error") and not here.GENERATIVE
    scores = [
        float(batch.reconstruction_error.min())
        if factors
        else min(
            judge.perplexity(batch.replica(i).topic_word.cpu().numpy(), held_out) for i in range(3)
        )
        for batch in (there, here)
    ]
    score, within = ("reconstruction error", 0.001) if factors else ("perplexity", 0.01)
    solo = make(**{**there.settings, "seed": 2}, device=device).fit(train, **options)
    with tempfile.TemporaryDirectory() as folder:
        solo.save(folder)
        loaded = tt.load(folder, "cpu")
    shares = solo.transform(held_out, **new)
    near = 0 if isinstance(solo, Sampler) else 0.02 if isinstance(solo, Neural) else 1e-3
    gap = float((there.replica(1).doc_topic - solo.doc_topic).abs().max())
    checks = {
        f"{score} within {within:.1%} of the CPU's": abs(scores[0] / scores[1] - 1) < within,
        f"a replica is the solo fit, within {near}": gap <= near,
        "transform repeats": torch.equal(shares, solo.transform(held_out, **new)),
        "loads on the CPU": all(
            torch.equal(loaded._state()[name], own.cpu()) for name, own in solo._state().items()
        ),
        "transforms alike there": torch.allclose(
            loaded.transform(held_out, **new), shares.cpu(), atol=1e-3
        ),
    }
    return {"passed": all(checks.values()), score: scores, "replica's gap": gap, **checks}


def clusters_agree_with_the_cpu(name: str, device: str, docs: int) -> dict[str, Any]:
    from sklearn.metrics import adjusted_rand_score

    corpus, (vectors, truth) = tt.datasets.make_corpus(docs), corpora.blobs(docs, 10)
    there, again, here = (
        MODELS[name](device=where).fit(corpus, vectors, progress=False)
        for where in (device, device, "cpu")
    )
    with tempfile.TemporaryDirectory() as folder:
        there.save(folder)
        loaded = tt.load(folder, "cpu")
    scores = [adjusted_rand_score(truth, model.labels.cpu()) for model in (there, here)]
    predicted = [model.predict(corpus, embeddings=vectors).cpu() for model in (there, loaded)]
    checks = {
        "as near the truth as on the CPU": scores[0] > scores[1] - 0.02,
        "the fit repeats": torch.equal(there.doc_topic, again.doc_topic),
        "assigns alike on the CPU": torch.equal(*predicted),
    }
    return {"passed": all(checks.values()), "adjusted Rand index": scores, **checks}


def cluster_speed(num_docs: int, device: str) -> dict[str, Any]:
    from sklearn.metrics import adjusted_mutual_info_score

    corpus, (vectors, truth) = (
        tt.datasets.make_corpus(num_docs, doc_length=20),
        corpora.blobs(num_docs, 100),
    )
    found: dict[str, Any] = {"documents": num_docs, "target, seconds": 2}
    models = {
        "kmeans": tt.BERTopic(num_clusters=100, device=device),
        "hdbscan": tt.BERTopic(device=device),
    }
    for name, model in models.items():
        timed(model.fit, corpus[:2000], vectors[:2000], progress=False)
        found[f"{name}: a whole fit, seconds"] = timed(model.fit, corpus, vectors, progress=False)[
            0
        ]
        found[f"{name}: AMI"] = adjusted_mutual_info_score(truth, model.labels.cpu())
    shared = Vectors(torch.from_numpy(vectors))
    found["neighbours and layout, seconds"] = timed(model._stages[0], shared, 0, model.device)[0]
    return {"passed": bool(found["kmeans: AMI"] > 0.5), **found}


@cache
def planted(num_docs: int) -> tt.Corpus:
    return tt.datasets.make_corpus(num_docs, 100, 20_000, 200)


def lda_speed(num_docs: int, num_topics: int, sweeps: int, device: str) -> dict[str, Any]:
    corpus, model = planted(num_docs), tt.LDA(num_topics, device=device)
    first, _ = timed(model.fit, corpus[:100], iters=5, progress=False)
    seconds, _ = timed(model.fit, corpus, iters=sweeps, progress=False)
    return {
        "passed": bool(np.isfinite(model.history.objective).all()),
        "tokens": len(corpus.tokens.words),
        "sweeps": sweeps,
        "first call, seconds": first,
        "seconds": seconds,
        "tokens a second": len(corpus.tokens.words) * sweeps / seconds,
        "target": TARGET,
    }


def streamed(num_docs: int, sweeps: int, device: str) -> dict[str, Any]:
    """With the chain's state in host memory, which must change no bit."""
    fit = partial(tt.LDA(100, device=device).fit, planted(num_docs), iters=sweeps, progress=False)
    wanted = fit().topic_word.clone()
    with mock.patch("torchtopic.inference.chain.Home", of=lambda *_: Home()):
        seconds, model = timed(fit)
    return {"passed": torch.equal(model.topic_word, wanted), "seconds": seconds}


def stm_speed(num_docs: int, device: str, **options: Any) -> dict[str, Any]:
    corpus, model = planted(num_docs), tt.STM(100, device=device)
    first, _ = timed(model.fit, corpus[:100], iters=2, progress=False)
    seconds, _ = timed(model.fit, corpus, prevalence="~ treatment + x", progress=False, **options)
    return {
        "passed": bool(np.isfinite(model.history.objective).all()),
        "documents": num_docs,
        "history": repr(model.history),
        "first call, seconds": first,
        "seconds": seconds,
        "target, seconds": STM_TARGET * num_docs / 1e6,
    }


def neural_speed(name: str, num_docs: int, device: str) -> dict[str, Any]:
    corpus, model = planted(num_docs), MODELS[name](100, device=device)
    vectors = corpora.planted_embeddings(corpus, corpus.topic_word) if name == "fastopic" else None
    model.fit(corpus[:1000], None if vectors is None else vectors[:1000], iters=2, progress=False)
    iters = None if device == "cuda" else 2
    seconds, _ = timed(model.fit, corpus, vectors, iters=iters, progress=False)
    cosines = (
        normalize(torch.from_numpy(corpus.topic_word).float()) @ normalize(model.topic_word.cpu()).T
    )
    return {
        "passed": bool(np.isfinite(model.history.objective).all()),
        "documents": num_docs,
        "history": repr(model.history),
        "planted topics found": int((cosines.amax(1) > 0.8).sum()),
        "seconds": seconds,
    }


def stm_as_a_layer(device: str) -> dict[str, Any]:
    corpus, results = tt.datasets.make_corpus(500), []
    for where, steps in product((device, "cpu"), (None, 1)):
        layer = tt.STM(10, init="random", refine_steps=steps, device=where)
        layer.build(corpus, prevalence="~ x", content="treatment")
        layer.loss(next(iter(corpus.loader(256)))).backward()
        results.append(torch.cat([value.grad.flatten().cpu() for value in layer.parameters()]))
    gap = float((torch.cat(results[:2]) - torch.cat(results[2:])).abs().max())
    return {"passed": gap < 1e-3, "largest difference in a gradient": gap}


def search_speed(num_docs: int, sweeps: int, device: str) -> dict[str, Any]:
    held = tt.make_heldout(tt.datasets.make_corpus(num_docs, 40, 2600, 200), 0.3)
    options = {"held_out": held, "num_seeds": 4, "device": device, "progress": False}
    grid = [10, 20, 30, 40, 60, 80, 100, 120]
    tt.search_k(held.documents, grid, iters=2, **options)  # compile for each width
    seconds, found = timed(tt.search_k, held.documents, grid, iters=sweeps, **options)
    return {"passed": found.ks == grid, "seconds": seconds, "target, seconds": 1.5}


def effects_speed(num_docs: int, refits: int, device: str) -> dict[str, Any]:
    model = tt.LDA(20, device=device).fit(tt.datasets.make_corpus(num_docs, 20, 2600, 200))
    ask = partial(tt.standard_errors, formula="~ treatment", progress=False)
    there, here = ask(model).to_frame(), ask(model.replica(0).cpu()).to_frame()
    seconds, _ = timed(ask, model, method="bootstrap", n_boot=refits)
    gap = float(((there["estimate"] - here["estimate"]).abs() / here["std_error"]).max())
    return {
        "passed": gap < 1,
        "errors from the CPU's": gap,
        "seconds": seconds,
        "target, seconds": 10,
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    parser.add_argument("only", nargs="*", help="run the steps whose names hold any of these")
    parser.add_argument("--out", type=Path, default=Path("gpu-results.json"))
    parser.add_argument(
        "--rehearse", action="store_true", help="try this script, small, on the CPU"
    )
    arguments = parser.parse_args()
    if not arguments.rehearse and not torch.cuda.is_available():
        parser.error("there is no CUDA device; --rehearse tries the script on the CPU")
    device, docs, sweeps = ("cpu", 200, 5) if arguments.rehearse else ("cuda", 500_000, 100)
    selection = "splitmix" if arguments.rehearse else "cuda"
    steps: dict[str, Callable[[], dict[str, Any]]] = {
        "ops": partial(ops_match_their_references, selection),
        **{
            f"{name} beside the CPU": partial(agrees_with_the_cpu, name, device, min(docs, 2000))
            for name, kind in MODELS.items()
            if not issubclass(kind, Clustered)
        },
        **{
            f"{name} beside the CPU": partial(
                clusters_agree_with_the_cpu, name, device, min(2 * docs, 5000)
            )
            for name in ("bertopic", "top2vec")
        },
        **{f"lda K={k}": partial(lda_speed, docs, k, sweeps, device) for k in (100, 1024)},
        "lda K=100, streamed": partial(streamed, docs, sweeps, device),
        "search": partial(search_speed, min(docs // 4, 2000), 4 * sweeps, device),
        "effects and bootstrap": partial(effects_speed, min(docs, 4500), 2 * sweeps, device),
        **{
            f"{name} K=100": partial(neural_speed, name, docs, device)
            for name in ("etm", "fastopic")
        },
        "reduce and cluster": partial(cluster_speed, min(docs, 200_000), device),
        "stm as a layer": partial(stm_as_a_layer, device),
        "stm K=100": partial(stm_speed, docs, device, iters=min(sweeps, 40)),
        "stm K=100, minibatches": partial(stm_speed, docs, device, iters=sweeps, batch_size=8192),
    }
    packages = ["torch", "numba", "numpy", *([] if arguments.rehearse else ["triton"])]
    results: dict[str, Any] = {
        "card": "none: a rehearsal" if arguments.rehearse else torch.cuda.get_device_name(),
        "python": platform.python_version(),
        "versions": {package: metadata.version(package) for package in packages},
        "steps": {},
    }
    for name, step in steps.items():
        if arguments.only and not any(part in name for part in arguments.only):
            continue
        try:
            outcome = step()
        except Exception:
            outcome = {"passed": False, "error": traceback.format_exc()}
        results["steps"][name] = outcome
        print(name, json.dumps(outcome, indent=1), flush=True)
        arguments.out.write_text(json.dumps(results, indent=1))
    return int(not all(step["passed"] for step in results["steps"].values()))


if __name__ == "__main__":
    sys.exit(main())
