"""Whether a sampler's seeds agree."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor

from ..metrics.alignment import align
from ..models.sampler import Sampler
from ..models.tables import with_names
from . import fitted

if TYPE_CHECKING:
    from pandas import DataFrame


def chain_diagnostics(model: Any) -> "DataFrame":
    """Split R-hat and effective sample size, by Pyro, of each topic's mean share across seeds.

    Topics are matched to the first seed's, and `similarity` is the least cosine of a topic's
    matches. An R-hat well above 1.1 says that the seeds found different solutions.
    """
    import pandas as pd
    from pyro.ops.stats import effective_sample_size, split_gelman_rubin

    if not isinstance(fitted.built(model), Sampler) or len(model.seeds) < 2:
        raise ValueError(
            "chain_diagnostics compares chains: fit a sampler, as in LDA(20, seed=[1, 2])."
        )
    model._require_fitted()
    if (count := model.sizes["draws"]) < 4:
        raise ValueError(
            "chain_diagnostics needs kept draws. Fit with keep_theta_draws and iters >= 20."
        )
    weights, used = model._word_weights(), model.lengths > 0
    matched = align(weights[0], weights, "cosine")
    draws = (
        model._draws(count, None)
        if model.kept.shape[1]
        else cast(Tensor, model.theta_draws).unbind(1)
    )
    means = torch.stack([used.to(own) @ own for own in draws], 1).cpu().double() / int(used.sum())
    means = means.take_along_dim(torch.from_numpy(matched.order)[:, None], 2)
    columns = {
        "topic": np.arange(model.num_topics),
        "share": means.mean((0, 1)).numpy(),
        "r_hat": split_gelman_rubin(means).numpy(),
        "effective_draws": effective_sample_size(means).numpy(),
        "similarity": matched.similarity.min(0),
    }
    return with_names(pd.DataFrame(columns), model.topic_names)
