"""What the samplers whose alpha is a regression on covariates share."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.covariates import Covariates
from ..inference.sampling import Job
from ..nn.document_priors import START_ALPHA_SUM
from ..nn.regression_prior import RegressionAlpha


def regression_prior(job: Job, design: np.ndarray) -> RegressionAlpha:
    start = torch.full(
        (len(job.seeds), job.sizes[0]), START_ALPHA_SUM / job.sizes[0], dtype=torch.float64
    )
    return RegressionAlpha(design, start, job.seeds, job.tokens.lengths > 0)


def design_rows(
    covariates: Covariates, used: np.ndarray, documents: Any, prevalence: Any, data: Any
) -> np.ndarray:
    """The standard design (D, 1 + P) of a corpus, a batch or bare documents."""
    table = covariates.table(len(used), getattr(documents, "metadata", None), data)
    if prevalence is None and covariates.design is not None and covariates.design.formula is None:
        prevalence = getattr(documents, "exact_covariates", None)
    return covariates.encode(used, table, prevalence, None)[0]


def regression_alpha(design: np.ndarray, coefficients: Tensor) -> Tensor:
    """(D, 1 + P) and (S, 1 + P, K) -> (S, D, K), as the fit's prior has it."""
    logs = RegressionAlpha.on_grid(design) @ coefficients.cpu().double()
    return logs.clamp(RegressionAlpha.LOWEST, RegressionAlpha.HIGHEST).exp().to(coefficients)
