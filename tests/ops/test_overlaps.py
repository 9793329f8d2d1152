import numpy as np
import pytest

from torchtopic_kernels.overlaps import overlaps


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_by_hand(backend):
    # Word 0 is in windows 0 to 4, twice over in some; word 1 in 3 to 69; word 2 in none.
    tokens = np.array([0, 0, 1], np.int32), np.array([0, 1, 3]), np.array([3, 5, 70])
    pairs = np.array([[0, 0], [0, 1], [1, 1], [1, 2]])
    assert overlaps(*tokens, pairs, 3, backend=backend).tolist() == [5, 2, 67, 0]
    assert not overlaps(*(part[:0] for part in tokens), pairs, 3, backend=backend).any()


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(("size", "longest"), [(1, 1), (5000, 1), (900, 130), (30, 9000)])
def test_the_kernel_agrees_with_the_reference(threads, count, size, longest):
    threads(count)
    rng = np.random.default_rng(size)
    starts = np.sort(rng.integers(15_000, size=size))
    stops = starts + rng.integers(1, longest + 1, size)
    given = rng.integers(7, size=size, dtype=np.int32), starts, stops, rng.integers(8, size=(40, 2))
    assert np.array_equal(overlaps(*given, 8), overlaps(*given, 8, backend="reference"))
