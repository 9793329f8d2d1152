import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from torchtopic_kernels.split_words import cpu, split_words


def assert_same(texts):
    ours, reference = split_words(texts), split_words(texts, backend="reference")
    assert ours.distinct == reference.distinct
    assert np.array_equal(ours.ids, reference.ids)
    assert np.array_equal(ours.lengths, reference.lengths)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(st.characters() | st.sampled_from("ab \0\u0301\ud800")), max_size=6))
def test_the_kernel_agrees_with_the_reference(texts):
    assert_same(texts)


def test_batches_and_a_growing_table_change_nothing(monkeypatch):
    monkeypatch.setattr(cpu, "BATCH", 20_000)
    numbers = np.random.default_rng(0).integers(9000, size=(40, 400))
    assert_same([" ".join(f"é{n}" for n in row) for row in numbers])
