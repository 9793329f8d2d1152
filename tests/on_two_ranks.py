"""Run by each of two ranks: what they do together must be what each does alone."""

import os
import sys
import warnings

import numpy as np
import pytest
import torch

import torchtopic as tt
from torchtopic.inference import checkpoints

from . import engines


def alone_and_together(call):
    alone = call()
    with tt.distributed():
        return call(), alone


def fits(corpus, folder):
    for case in engines.SAMPLERS:
        engines.assert_same(*alone_and_together(lambda case=case: engines.fit(case, corpus)))
    for case in [*engines.EXPECTATIONS, "nmf"]:
        found, wanted = alone_and_together(lambda case=case: engines.fit(case, corpus))
        torch.testing.assert_close(found.doc_topic, wanted.doc_topic, rtol=0, atol=1e-3)
        torch.testing.assert_close(found.topic_word, wanted.topic_word, rtol=0, atol=1e-4)
    for case in engines.GRADIENTS:
        found, wanted = alone_and_together(lambda case=case: engines.fit(case, corpus, iters=200))
        for own, other in zip(found.history, wanted.history, strict=True):
            assert own.objective[-1] > other.objective[-1] - 0.03
        torch.distributed.broadcast(first := found.topic_word.contiguous().clone(), 0)
        torch.testing.assert_close(found.topic_word, first, rtol=0, atol=1e-4)
    for few in (["fig plum"], ["", "fig plum " * 30, ""]):
        engines.assert_same(*alone_and_together(lambda few=few: tt.LDA(2).fit(few, iters=20)))

    model = tt.LDA(4).fit(corpus)
    for call in (
        lambda: tt.search_k(corpus, [2, 3, 4], num_seeds=2, iters=20),
        lambda: tt.select_model(corpus, 3, runs=2, iters=20),
        lambda: tt.standard_errors(model, formula="~ x", method="bootstrap", n_boot=5),
    ):
        found, wanted = (own.to_frame().select_dtypes("number") for own in alone_and_together(call))
        np.testing.assert_allclose(found, wanted, rtol=1e-6)
    for call in (tt.LDA(2).fit, tt.LDA(2, inference="online").partial_fit):
        with tt.distributed() as rank, pytest.raises(ValueError, match="differ in 'corpus'"):
            call(corpus[rank::2])


def one_dies(corpus, folder):
    """Rank 1 ends as it is about to write, so that the two have different last files."""
    write, checkpoints.INTERVAL = checkpoints.Stage._write, 0

    def fatal(stage, *arguments):
        if stage.written == 26 and stage.share.rank:
            os._exit(9)
        write(stage, *arguments)

    checkpoints.Stage._write = fatal
    with tt.distributed(), pytest.raises(ConnectionError, match="lost touch"):
        engines.fit("dmr", corpus, checkpoint=folder)


def both_resume(corpus, folder):
    with tt.distributed():
        found = engines.fit("dmr", corpus, checkpoint=folder)
    engines.assert_same(found, engines.fit("dmr", corpus))
    with tt.distributed() as rank, pytest.raises(ValueError, match="no part for rank 1"):
        engines.fit("dmr", corpus, checkpoint=folder + "-elsewhere" * rank)


warnings.filterwarnings("ignore", "The topics .* hold under")
globals()[sys.argv[1]](engines.corpus(), sys.argv[2])
