"""STM's shortcuts beside its exact paths: minibatch fits, the encoder, and use as a layer."""

import numpy as np
import torch

import torchtopic as tt

from . import corpora, judge
from .timing import median_time, print_header, print_row, timed

CASES = [("poliblog5k", 20), ("poliblog5k", 60), ("sotu", 40), ("dblp", 20)]


def minibatches() -> None:
    print("200,000 planted documents: seconds and held-out perplexity\n")
    print_header("K", "Words", "Tokens a document", "Full EM", "`batch_size=2048`")
    for shape in [(20, 5000, 100), (50, 20_000, 60)]:
        corpus, cells = tt.datasets.make_corpus(203_000, *shape), []
        for batch_size in (None, 2048):
            fit = tt.STM(shape[0], device="cpu").fit
            took, model = timed(
                fit, corpus[:200_000], prevalence="~ treatment + x", batch_size=batch_size
            )
            score = judge.perplexity(model.topic_word.double().numpy(), corpus[200_000:])
            cells.append(f"{took:.1f} s, {score:.1f}")
        print_row(*shape, *cells)


def encoder(name: str, size: int, repeats: int) -> None:
    train, held_out = corpora.split(corpora.load(name))
    held_out, cells, exact = held_out[~held_out.empty], [], None
    for steps in (None, 0, 1, 3):
        model = tt.STM(size, refine_steps=steps, device="cpu")
        shares = model.fit(train, prevalence=corpora.FORMULAS[name]).transform(held_out)
        exact = shares if exact is None else exact
        error = f", {(shares - exact).abs().sum(1).mean() / 2:.3f}" * (steps is not None)
        cells.append(f"{1000 * median_time(repeats, model.transform, train):.0f} ms{error}")
    print_row(name, size, *cells)


def layer(name: str, size: int) -> None:
    corpus = corpora.load(name)
    model = tt.STM(size, device="cpu").build(corpus, prevalence=corpora.FORMULAS[name])
    batches = list(corpus[:2560].loader(256))
    calls = torch.no_grad()(model), model, lambda batch: model.loss(batch).backward()
    times = [np.median([timed(call, batch)[0] for batch in batches]) for call in calls]
    print_row(name, size, *(f"{1000 * took:.0f} ms" for took in times))


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    cases = cases or corpora.available(CASES)
    tt.STM(3, device="cpu").fit(tt.datasets.make_corpus(3000), prevalence="~ x")  # load the kernels
    minibatches()
    print("\n`transform` of the training set; mean total variation from the mode, held out\n")
    print_header("Corpus", "K", "Converged", "`refine_steps=0`", "1", "3")
    for name, size in cases:
        encoder(name, size, repeats)
    print("\nA batch of 256\n")
    print_header("Corpus", "K", "`forward`, no gradient", "`forward`", "`loss` and `backward`")
    for name, size in cases:
        layer(name, size)
