import pytest

from ..processes import python


@pytest.mark.parametrize("inference", ["online", "batch"])
def test_variational_lda_keeps_to_its_device(inference):
    python("-m", "tests.gpu_free.stream_on_pretend", inference)
