"""Use a model on the pretend device, and fail if it mixes devices: python -m THIS_MODULE lda"""

import sys
import tempfile

import pytest
import torch

import torchtopic as tt
from torchtopic.inference.gibbs import Gibbs
from torchtopic.models import MODELS

from .. import toy
from .pretend import DEVICE, Pretending


def check(name, mode):
    for mistake in (lambda far: far + torch.ones(2), lambda far: far.numpy()):
        with pytest.raises((RuntimeError, TypeError)):
            mistake(torch.ones(2).to(DEVICE))

    reads, step = [], Gibbs.step

    def counted(self):
        before = mode.reads
        step(self)
        reads.append(mode.reads - before)

    Gibbs.step = counted
    corpus = toy.corpus()
    model = MODELS[name](3, seed=[1, 2], device=DEVICE).fit(corpus, iters=100)
    assert len(reads) == 100
    assert sum(map(bool, reads)) == 2, reads  # the pilot's end and the one test of convergence

    batch = next(iter(corpus.loader(7)))
    shares = model.transform(corpus)
    tensors = [model.topic_word, model.doc_topic, shares, model(batch), model.loss(batch)]
    tensors += [model(batch.counts), model(batch.to(DEVICE))]
    tensors += [model.theta_draws, model.draw_theta(corpus[:2])]
    assert all(tensor.device == DEVICE for tensor in tensors)
    assert sorted(map(sorted, model.top_words(6)[0])) == sorted(map(sorted, toy.GROUPS))
    assert len(model.topic_table()) == len(model.top_documents(1)) == model.coherence().size == 6
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        loaded = tt.load(folder, "cpu")
    assert torch.equal(loaded.topic_word, model.topic_word.cpu())
    torch.testing.assert_close(loaded.transform(corpus), shares.cpu())


if __name__ == "__main__":
    with Pretending() as pretending:
        check(sys.argv[1], pretending)
