"""A few books among short documents."""

import numpy as np
import pytest
import torch

import torchtopic as tt
from torchtopic.data.tokens import Tokens, offsets_of
from torchtopic.inference import chain, long_documents
from torchtopic.metrics.alignment import align

from .. import engines

BOOKS = [0, 41, 42, 103]


@pytest.fixture(scope="module")
def books():
    planted = tt.datasets.make_corpus(104, 4, 120, 5000, alpha=0.5, beta=0.05)
    lengths = np.where(np.isin(np.arange(104), BOOKS), planted.doc_lengths, 40)
    parts = np.split(planted.tokens.words, planted.tokens.offsets[1:-1])
    rng = np.random.default_rng(0)
    words = np.concatenate(
        [rng.permutation(own)[:n] for own, n in zip(parts, lengths, strict=True)]
    )
    table = planted.metadata.assign(year=np.arange(104) % 6)
    corpus = tt.Corpus(Tokens(planted.vocabulary, words, offsets_of(lengths)), table)
    assert long_documents.long_rows(lengths, torch.device("cpu")).tolist() == BOOKS
    return corpus, planted


def test_their_planted_shares_are_found(books):
    corpus, planted = books
    model = tt.LDA(4).fit(corpus)
    order = align(torch.from_numpy(planted.topic_word), model.topic_word[None], "cosine").order[0]
    found = model.doc_topic.cpu().numpy()[BOOKS][:, order]
    np.testing.assert_allclose(found, planted.doc_topic[BOOKS], atol=0.04)


@pytest.mark.parametrize("case", ["lda", "keyatm over time", "dmr", "hdp"])
def test_blocks_and_threads_change_no_bit(case, books, threads, monkeypatch):
    threads(2)
    wanted = engines.fit(case, books[0])
    threads(1)
    monkeypatch.setattr(chain, "BLOCK_TOKENS", 6000)
    engines.assert_same(engines.fit(case, books[0]), wanted)


def test_a_replica_equals_its_solo_fit_and_a_bootstrap_runs(books):
    solo, batch = (tt.LDA(4, seed=seed).fit(books[0], iters=40) for seed in (2, [1, 2]))
    engines.assert_same(batch.replica(1), solo)
    solo.fit(books[0])
    errors = tt.standard_errors(solo, formula="~ x", method="bootstrap", n_boot=4).to_frame()
    assert 0.01 < errors["std_error"].median() < 0.05  # 0.25 over the root of 104 documents


def test_running_out_of_memory_between_the_two_sweeps_changes_no_bit(books, monkeypatch):
    wanted, sweep, calls = engines.fit("lda", books[0]), chain.sweep, []

    def failing(*arguments):
        calls.append(None)
        if len(calls) == 8:
            raise torch.OutOfMemoryError
        sweep(*arguments)

    monkeypatch.setattr(chain, "sweep", failing)
    engines.assert_same(engines.fit("lda", books[0]), wanted)


def test_a_block_of_one_document_draws_as_a_larger_one_does(toy, monkeypatch):
    wanted = tt.DMR(256).fit(toy, "~ x", iters=3)
    monkeypatch.setattr(chain, "BLOCK_TOKENS", 1)
    engines.assert_same(tt.DMR(256).fit(toy, "~ x", iters=3), wanted)
