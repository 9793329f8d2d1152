"""A fit for each path through the engines, on a corpus that no model fits exactly."""

import torch

import torchtopic as tt
from torchtopic.models import MODELS

from . import toy as toy_data

KEYWORDS = {"keywords": {"a": ["w00?"]}}
SAMPLERS = {
    "lda": ("lda", {"beta": "auto"}, {"iters": 100}),
    "lda until converged": ("lda", {}, {}),
    "keyatm": ("keyatm", KEYWORDS, {"iters": 30}),
    "keyatm over time": ("keyatm", KEYWORDS, {"iters": 30, "time": "year", "num_states": 2}),
    "seededlda": ("seededlda", KEYWORDS, {"iters": 30}),
    "embeddinglda": ("embeddinglda", toy_data.maker("embeddinglda").extra, {"iters": 30}),
    "dmr": ("dmr", {}, {"iters": 30, "prevalence": "~ x"}),
    "hdp": ("hdp", {}, {"iters": 30}),
}
EXPECTATIONS = {
    "stm": ("stm", {}, {"iters": 12, "prevalence": "~ x", "content": "treatment"}),
    "ctm until converged": ("ctm", {}, {}),
    "stm by minibatches": ("stm", {}, {"iters": 25, "batch_size": 50}),
    "online": ("lda", {"inference": "online", "batch_size": 50}, {"iters": 6}),
    "batch": ("lda", {"inference": "batch"}, {"iters": 6}),
}
FACTORS = {
    "nmf": ("nmf", {}, {}),
    "nmf by divergence": ("nmf", {"beta_loss": "kl"}, {"iters": 12}),
    "lsa": ("lsa", {}, {}),
    "lca": ("lca", {}, {}),
}
GRADIENTS = {
    "etm": ("etm", {"embedding_size": 8}, {"iters": 30, "batch_size": 50}),
    "fastopic": ("fastopic", {"encoder": toy_data.encode}, {"iters": 30, "batch_size": 50}),
}
CASES = SAMPLERS | EXPECTATIONS | FACTORS | GRADIENTS


def corpus():
    planted = tt.datasets.make_corpus(150, 4, 120, 25, beta=0.2)
    table = planted.metadata.assign(year=[row % 6 for row in range(150)])
    return toy_data.with_texts(tt.Corpus(planted.tokens, table))


def fit(case, documents, device=None, **changes):
    name, settings, options = CASES[case]
    model = MODELS[name](num_topics=4, seed=[1, 2], device=device, **settings)
    return model.fit(documents, **options | changes)


def assert_same(found, wanted, tolerance=0):
    torch.testing.assert_close(found._state(), wanted._state(), rtol=tolerance, atol=tolerance)
    assert tolerance or found.histories == wanted.histories
