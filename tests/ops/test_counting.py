"""The counting ops, against plain loops."""

import numpy as np
import pytest
import torch

from torchtopic_kernels.doc_counts import add_doc_counts
from torchtopic_kernels.histogram import add_histogram, bin_values
from torchtopic_kernels.histogram.reference import bin_of
from torchtopic_kernels.tally import tally

from .conftest import random_block

CASES = [
    ([3, 0, 70, 1, 9], 7, 1),
    ([5, 0, 0, 12, 2] * 8, 11, 33),
    ([0, 0], 3, 4),
    ([40] * 9, 2, 3),  # tokens far outnumber cells, so threads take copies
]


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize(("lengths", "num_words", "num_topics"), CASES)
def test_counts_are_exact(backend, threads, lengths, num_words, num_topics, seeds, extras):
    threads(2)
    block, topics, width = random_block(
        lengths, num_words, num_topics, backend.device, extras=extras, seeds=seeds
    )
    values = bin_values(40 * max(lengths))
    by_word = np.zeros((seeds, num_words, width), int)
    by_doc = np.zeros((seeds, len(lengths), width), int)
    histogram = np.zeros((seeds, width, len(values)), int)
    times = block.multiplicity.cpu().numpy() if extras else np.ones((seeds, len(lengths)), int)
    words, weights, docs = block.words.tolist(), block.token_weights().tolist(), block.token_docs()
    for (seed, i), k in np.ndenumerate(topics.cpu().numpy()):
        by_word[seed, words[i], k] += weights[i] * times[seed, docs[i]]
        by_doc[seed, docs[i], k] += weights[i]
    for seed, doc, k in zip(*by_doc.nonzero(), strict=True):
        histogram[seed, k, bin_of(torch.tensor(by_doc[seed, doc, k]))] += times[seed, doc]

    for op, expected, kind in [
        (tally, by_word, torch.int64 if extras else torch.int32),
        (add_doc_counts, by_doc, torch.int32),
        (add_histogram, histogram, torch.int64),
    ]:
        found = torch.ones(expected.shape, dtype=kind, device=backend.device)
        op(block, topics, found, backend=backend.name)
        assert np.array_equal(found.cpu().numpy(), expected + 1), op.__name__


def test_totals_pass_32_bits(backend):
    block, topics, width = random_block([8], 1, 1, backend.device, extras=True, seeds=1)
    block.weights.fill_(2**20)
    block.multiplicity.fill_(2**15)
    counts = torch.zeros(1, 1, width, dtype=torch.int64, device=backend.device)
    tally(block, topics, counts, backend=backend.name)
    assert counts.sum() == 2**38


def test_bins_are_exact_for_small_counts_and_close_for_large():
    counts = torch.arange(1, 100_000)
    found = bin_values(99_999)[bin_of(counts)]
    assert np.array_equal(found[:63], counts[:63])
    assert np.abs(found / counts.numpy() - 1).max() < 0.016
