"""Use a model on the pretend device, and fail if it mixes devices: python -m THIS_MODULE lda"""

import sys
import tempfile

import numpy as np
import pytest
import torch

import torchtopic as tt
from torchtopic.analysis import overfitting
from torchtopic.embedding import umap
from torchtopic.inference import amortize, conditioned, draws, sampling
from torchtopic.inference.classes import Classes
from torchtopic.inference.descent import Descent
from torchtopic.inference.em import EM
from torchtopic.inference.gibbs import Gibbs
from torchtopic.inference.nonnegative import Divergence, Frobenius
from torchtopic.inference.sampling import FIXED_SWEEPS
from torchtopic.inference.svd import Lanczos
from torchtopic.models import MODELS
from torchtopic.models import sampler as samplers
from torchtopic.models.bertopic import STRATEGIES
from torchtopic.models.factorization import Factorization
from torchtopic.models.sampler import Sampler

from .. import toy
from .pretend import DEVICE, Pretending

ENGINES = {"stm": EM, "ctm": EM, "nmf": Frobenius, "lsa": Lanczos, "lca": Classes}
ENGINES |= {"etm": Descent, "fastopic": Descent}


def reads_by_step(engine, mode):
    """A list that each step of the engine adds its number of reads to."""
    reads, step = [], engine.step

    def counted(self):
        before = mode.reads
        step(self)
        reads.append(mode.reads - before)

    engine.step = counted
    return reads


def check(name, mode):
    for mistake in (lambda far: far + torch.ones(2), lambda far: far.numpy()):
        with pytest.raises((RuntimeError, TypeError)):
            mistake(torch.ones(2).to(DEVICE))

    sampler = issubclass(MODELS[name], Sampler)
    reads = reads_by_step(Gibbs if sampler else ENGINES[name], mode)
    corpus = toy.corpus()
    corpus.metadata["side"] = [0, 1] * 30
    covariates = {"prevalence": "~ x", "content": "side"} if name == "stm" else {}
    iters = 100 if sampler else 10
    covariates |= {"keyatm": {"time": "x"}, "dmr": {"prevalence": "~ x"}}.get(name, {})
    make = toy.maker(name)
    model = make(3, seed=[1] if name == "hdp" else [1, 2], device=DEVICE)
    model.fit(corpus, iters=iters, **covariates)
    assert len(reads) == iters + FIXED_SWEEPS * (name in ("keyatm", "hdp"))
    # A sampler reads at the pilot's end and to test convergence; EM tests it between steps.
    assert sum(map(bool, reads)) == (sampler and 1 + model.PILOT), reads

    batch = next(iter(toy.loader(model, corpus, 7)))
    shares = model.transform(corpus)
    tensors = [model.topic_word, model.doc_topic, shares, model(batch), model.loss(batch)]
    data = {"data": batch.metadata} if covariates else {}
    dense = batch.counts if batch.embeddings is None else batch.embeddings
    tensors += [model(dense, **data), model(batch.to(DEVICE))]
    if name == "stm":
        tensors += [model.topic_correlation, model.covariance, model.content_topic_word]
        assert len(model.content_table()) == 12
    if name == "ctm":
        amortize.STEPS = 3
        amortized = tt.CTM(3, refine_steps=1, device=DEVICE).fit(corpus, iters=3, batch_size=30)
        tensors += [amortized.transform(corpus), amortized.loss(batch)]
    if name == "etm":
        tuned = tt.ETM(3, encoder=toy.encode, fine_tune=True, device=DEVICE).fit(corpus, iters=3)
        tensors += [tuned.word_embeddings, tuned.topic_embeddings]
    if name == "keyatm":
        exact = make(3, weights=None, device=DEVICE).fit(corpus, iters=10)
        tensors += [exact.keyword_rate, exact.theta_draws]
        assert len(model.state_table()) == 120
    if name == "nmf":
        reads = reads_by_step(Divergence, mode)
        other = tt.NMF(3, beta_loss="kl", init="random", seed=[1, 2], device=DEVICE).fit(corpus)
        tensors += [other.transform(corpus), other.loss(batch)]
        assert set(reads) == {0}
    if isinstance(model, Factorization):
        assert model.reconstruction_error.shape == (2,)
        tensors += [MODELS[name](3, device=DEVICE).build(corpus).loss(batch)]
    elif not model.EMBEDS:
        tensors += [model.theta_draws, model.draw_theta(corpus[:2])]
    assert all(tensor.device == DEVICE for tensor in tensors)
    groups = sorted(map(sorted, model.top_words(6)[0]))
    assert name == "lsa" or groups == sorted(map(sorted, toy.GROUPS))
    assert len(model.topic_table()) == len(model.top_documents(1)) == model.coherence().size
    assert model.coherence().size == 3 * len(model.seeds)
    one = model.replica(0)
    for options in ({}, {"method": "bootstrap", "n_boot": 2, "of": "top_words"}):
        if options or not (isinstance(model, Factorization) or model.EMBEDS):
            asked = options or {"formula": "~ g", "cluster": "side", "nsims": 2}
            assert len(tt.standard_errors(one, **asked)) == 3
    assert len(tt.search_k(corpus, [2, 3], name, device=DEVICE, iters=3, **make.extra)) == 2
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        loaded = tt.load(folder, "cpu", encoder=make.extra.get("encoder"))
    assert torch.equal(loaded.topic_word, model.topic_word.cpu())
    torch.testing.assert_close(loaded.transform(corpus), shares.cpu())


def check_clusters(name):
    corpus, make = toy.corpus(), toy.maker(name)
    model = make(None, device=DEVICE).fit(corpus)
    assert sorted(map(sorted, model.top_words(6))) == sorted(map(sorted, toy.GROUPS))
    assert make(3, reducer="pca", device=DEVICE).fit(corpus).labels.cpu().equal(model.labels.cpu())
    model.merge_topics([0, 1])
    if name == "bertopic":
        labels = np.where(np.arange(60) < 9, -1, np.arange(60) % 3)
        for strategy in STRATEGIES:
            other = make(None, diversity=0.3, device=DEVICE).fit(corpus, labels=labels)
            assert other.reduce_outliers(strategy).labels.min() == 0
        assert len(other.topics_per_class("g")) == len(other.top_words()) == 3
    else:
        assert len(model.search_documents("fog", 3)) == len(model.search_words(0, 3)) == 3
    tensors = [model.topic_word, model.doc_topic, model.labels, model.topic_embeddings]
    tensors += [
        model.transform(corpus),
        model.predict(corpus),
        model(next(iter(toy.loader(model, corpus, 7)))),
    ]
    assert all(tensor.device == DEVICE for tensor in tensors)
    assert (
        len(model.topic_table()) == len(model.top_documents(1)) == len(model.hierarchy()) + 1 == 2
    )
    assert len(tt.standard_errors(model, method="bootstrap", n_boot=2, formula="~ g")) == 2
    assert len(tt.search_k(corpus, [2, 3], name, device=DEVICE, **make.extra)) == 2
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        assert torch.equal(
            tt.load(folder, "cpu", encoder=toy.encode).predict(corpus), model.labels.cpu()
        )


if __name__ == "__main__":
    overfitting.AMPLE = 0  # its refits run until they converge, which is slow on this device
    sampling.SETTLING, draws.REDRAW_BURN_IN, draws.REDRAW_EVERY, conditioned.BURN_IN = 3, 2, 1, 2
    samplers.REFIT_SWEEPS = 10
    with Pretending() as pretending:
        if sys.argv[1] in toy.CLUSTERED:
            umap.SMALL_EPOCHS = 40
            check_clusters(sys.argv[1])
        else:
            check(sys.argv[1], pretending)
