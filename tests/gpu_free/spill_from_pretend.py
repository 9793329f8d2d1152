"""Fit on a pretend device that has too little room: python -m THIS_MODULE"""

import warnings

import torch

import torchtopic as tt
from torchtopic.data import described, room
from torchtopic.inference import blocks, chain, variational

from .. import toy
from .pretend import DEVICE, Pretending

FITS = [
    (lambda: tt.LDA(3, seed=[1, 2], device=DEVICE), {"iters": 10}),
    (lambda: tt.DMR(3, device=DEVICE), {"iters": 5, "prevalence": "~ x"}),
    (lambda: tt.STM(3, seed=[1, 2], device=DEVICE), {"iters": 2, "prevalence": "~ x"}),
    (lambda: tt.LDA(3, inference="batch", device=DEVICE), {"iters": 2}),
]


def failing(numbers):
    """`Blocks.each`, in which these calls of the work run out of memory."""
    each, calls = blocks.Blocks.each, iter(range(10**6))

    def cramped(self, work, *states, **options):
        def tried(*arguments):
            if next(calls) in numbers:
                raise torch.OutOfMemoryError
            work(*arguments)

        each(self, tried, *states, **options)
        cramped.streamed |= self.streamed
        kept = [own() for own in self._states if own()]
        assert all(state[0].device == self.home.device for state in kept)

    cramped.streamed = False
    return cramped


def check(make, options):
    corpus, each, free = toy.corpus(), blocks.Blocks.each, room.free
    wanted = make().fit(corpus, **options)

    def assert_same(model):
        for name in ("topic_word", "doc_topic"):
            pair = (getattr(own, name).cpu() for own in (model, wanted))
            torch.testing.assert_close(*pair, rtol=0, atol=1e-4)

    room.SMALL, room.require = 0, lambda *_: None
    room.free = lambda device: 0 if device == DEVICE else free(device)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        assert_same(model := make().fit(corpus, **options))
    assert "state needs about" in str(said[0].message)
    assert model.device == model.doc_topic.device == model.transform(corpus).device == room.CPU
    room.free = free

    if wanted.settings.get("inference") != "batch":
        blocks.Blocks.each = failing({3, 4, 6})
        assert_same(model := make().fit(corpus, **options))
        assert blocks.Blocks.each.streamed
        assert model.doc_topic.device == DEVICE
        blocks.Blocks.each = each


if __name__ == "__main__":
    chain.BLOCK_TOKENS, described.DEVICE_CELLS, variational.STEPS = 400, 150, 3
    with Pretending():
        for fit in FITS:
            check(*fit)
