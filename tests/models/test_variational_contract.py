"""The contract suite, on both kinds of variational LDA."""

from functools import partial

import pytest

import torchtopic as tt

from .test_contract import (  # noqa: F401
    TestInputs,
    TestLayer,
    TestResults,
    TestRows,
    TestSaving,
    TestSeeds,
    TestTransform,
    fitted,
)


@pytest.fixture(
    params=[{"inference": "online", "batch_size": 30}, {"inference": "batch"}],
    scope="module",
    ids=["online", "batch"],
)
def kind(request):
    make = partial(tt.LDA, **request.param)
    make.NAME, make.EMBEDS, make.extra = tt.LDA.NAME, None, request.param
    return make
