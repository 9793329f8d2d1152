"""Models as Pyro programs, to extend with other likelihoods. Pyro is imported on first use."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from torchtopic_kernels.bags import Bags
from torchtopic_kernels.newton.reference import shares

from ..nn.fold_in import shares_of_counts
from ..nn.laplace import read_normal

if TYPE_CHECKING:
    from .etm import ETM
    from .logistic import Logistic
    from .sampler import Sampler


class Programs(NamedTuple):
    """Each takes what `forward` takes, and returns the sampled shares (B, K).

    The latent site is in the plate "documents", and "words" is the log-likelihood of the tokens
    with their topics summed out. Both read the torchtopic model's parameters as they stand.
    """

    model: Callable[..., Tensor]
    guide: Callable[..., Tensor]


def logistic_normal(owner: "Logistic") -> Programs:
    """The latent site is "eta", and the guide is each document's Laplace posterior."""
    import pyro
    from pyro.distributions import MultivariateNormal

    def model(batch: Any, **covariates: Any) -> Tensor:
        laplace, (counts, design, levels) = owner._layer_inputs(batch, **covariates)
        objective = laplace.objective(*Bags.of_dense(counts, levels).rectangle(), design)
        prior = MultivariateNormal(objective.mean[0], precision_matrix=objective.precision[0])
        with pyro.plate("documents", len(counts), dim=-1, device=str(owner.device)):
            theta = shares(pyro.sample("eta", prior))
            mixed = torch.einsum("...bk,bek->...be", theta, objective.columns[0])
            pyro.factor("words", (objective.amounts * mixed.log()).sum(-1))
        return theta

    def guide(batch: Any, **covariates: Any) -> Tensor:
        laplace, inputs = owner._layer_inputs(batch, **covariates)
        found = laplace.of_counts(*inputs, read_normal)[0]
        with pyro.plate("documents", len(found), dim=-1, device=str(owner.device)):
            normal = MultivariateNormal(found[:, 0], precision_matrix=found[:, 1:])
            return shares(pyro.sample("eta", normal))

    return Programs(model, guide)


def dirichlet(owner: "Sampler") -> Programs:
    """The latent site is "theta", and the guide adds the fold-in's expected counts to alpha."""
    import pyro
    from pyro.distributions import Dirichlet

    def model(batch: Any, **covariates: Any) -> Tensor:
        counts, alpha = owner._layer_inputs(batch, **covariates)
        with pyro.plate("documents", len(counts), dim=-1, device=str(owner.device)):
            theta = pyro.sample("theta", Dirichlet(alpha[0]))
            pyro.factor("words", (counts * (theta @ owner.topics[0]).log()).sum(-1))
        return theta

    def guide(batch: Any, **covariates: Any) -> Tensor:
        counts, alpha = owner._layer_inputs(batch, **covariates)
        total = counts.sum(1, keepdim=True) + alpha[0].sum(1, keepdim=True)
        mean = shares_of_counts(counts, owner.topics, alpha)[0]
        with pyro.plate("documents", len(counts), dim=-1, device=str(owner.device)):
            return pyro.sample("theta", Dirichlet(total * mean))

    return Programs(model, guide)


def embedded(owner: "ETM") -> Programs:
    """The latent site is "delta", and the guide is the encoder's normal."""
    import pyro
    from pyro.distributions import Normal

    def model(batch: Any) -> Tensor:
        network = owner.network
        counts, scale = owner._counts(batch).to(network.dtype), network.variance()[0, 0].sqrt()
        prior = Normal(counts.new_zeros(owner.num_topics), scale).to_event(1)
        with pyro.plate("documents", len(counts), dim=-1, device=str(owner.device)):
            theta = pyro.sample("delta", prior).softmax(-1)
            pyro.factor("words", (counts * (theta @ network.log_topics()[0].exp().T).log()).sum(-1))
        return theta

    def guide(batch: Any) -> Tensor:
        counts = owner._counts(batch).to(owner.network.dtype)
        mean, variance = owner.network.posterior(counts, owner.network.log_topics())
        with pyro.plate("documents", len(counts), dim=-1, device=str(owner.device)):
            return pyro.sample("delta", Normal(mean[0], variance[0].sqrt()).to_event(1)).softmax(-1)

    return Programs(model, guide)
