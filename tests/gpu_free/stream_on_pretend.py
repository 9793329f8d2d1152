"""Use variational LDA on the pretend device: python -m THIS_MODULE online"""

import sys
import tempfile

import torch

import torchtopic as tt
from torchtopic.inference import variational

from .. import toy
from .fit_on_pretend import reads_by_step
from .pretend import DEVICE, Pretending


def check(inference, mode):
    variational.STEPS = 5  # each call on this device is slow
    reads, corpus = reads_by_step(variational.Online, mode), toy.corpus()
    settings = {"inference": inference, "beta": "auto", "seed": [1, 2]}
    settings["batch_size"] = 30 if inference == "online" else None
    model, near = (
        tt.LDA(3, **settings, device=device).fit(corpus).partial_fit(corpus[:30])
        for device in (DEVICE, "cpu")
    )
    assert set(reads) == {0}, reads
    torch.testing.assert_close(model.topic_word.cpu(), near.topic_word, rtol=0, atol=1e-3)

    batch = next(iter(corpus.loader(7)))
    tensors = [model.doc_topic, model.alpha, model.beta, model.theta_draws, model(batch)]
    tensors += [tt.LDA(3, **settings, device=DEVICE).partial_fit(corpus).transform(corpus)]
    assert all(tensor.device == DEVICE for tensor in tensors)
    assert len(tt.standard_errors(model.replica(0), formula="~ g", nsims=2)) == 3
    assert len(tt.search_k(corpus, [2, 3], inference=inference, device=DEVICE, iters=2)) == 2
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        assert tt.load(folder, DEVICE).partial_fit(corpus).doc_topic.device == DEVICE


if __name__ == "__main__":
    with Pretending() as pretending:
        check(sys.argv[1], pretending)
