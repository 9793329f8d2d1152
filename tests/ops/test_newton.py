from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import softmax
from torch.autograd.functional import hessian, jacobian

from torchtopic.inference.em import logit_variance
from torchtopic_kernels.bags import Bags
from torchtopic_kernels.expected import expected
from torchtopic_kernels.newton import approach, deviate, least_pivots, newton
from torchtopic_kernels.newton.reference import Objective, shares

from .conftest import problem


def plain_objective(bags, table, mean, precision, doc):
    """F of one document under the first seed, from its definition, in float64."""
    entries, size = slice(*bags.offsets[doc : doc + 2].tolist()), mean.shape[2] + 1
    rows = table[0, bags.words[entries].long(), :size].cpu().double()
    amounts, mean, precision = (
        tensor.cpu().double() for tensor in (bags.amounts[entries], mean[0, doc], precision[0])
    )

    def value(eta):
        theta = torch.cat([eta, eta.new_zeros(1)]).softmax(0)
        return (eta - mean) @ precision @ (eta - mean) / 2 - amounts @ (rows @ theta).log()

    return value


def objective_of(bags, table, mean, precision):
    words, amounts = bags.rectangle()
    parts = table[:, words, : mean.shape[2] + 1], amounts, mean, precision
    return Objective(*(part.double() for part in parts))


def test_the_references_derivatives_are_autograds():
    inputs = problem([0, 1, 7, 40], 6, variance=0.05)
    objective, eta = objective_of(*inputs), inputs[2].double() + 0.3
    factor = objective.factor(eta, 0 * least_pivots(objective.precision))
    for doc in range(4):
        value, here = plain_objective(*inputs, doc), eta[0, doc]
        torch.testing.assert_close(objective.value(eta)[0, doc], value(here))
        torch.testing.assert_close(objective.gradient(eta)[0, doc], jacobian(value, here))
        torch.testing.assert_close(factor[0, doc] @ factor[0, doc].T, hessian(value, here))


@pytest.mark.parametrize("num_topics", [2, 5, 18])
def test_a_step_is_newtons_by_autograd(backend, num_topics):
    _bags, _table, mean, _precision = inputs = problem(
        [33, 0, 5], num_topics, backend.device, variance=0.02
    )
    eta = mean.clone()
    evidence, spread = newton(*inputs, eta, 1, spread=True, backend=backend.name)
    total = 0
    for doc in range(3):
        value, start = plain_objective(*inputs, doc), mean[0, doc].cpu().double()
        curvature = hessian(value, start)
        end = start - torch.linalg.solve(curvature, jacobian(value, start))
        np.testing.assert_allclose(eta[0, doc].cpu(), end, atol=1e-5)
        wanted = -value(end) - curvature.logdet() / 2
        np.testing.assert_allclose(evidence[0, doc].cpu(), wanted, rtol=1e-5)
        total += curvature.inverse()
    np.testing.assert_allclose(spread[0].cpu(), total, atol=1e-6)


@pytest.mark.parametrize("num_topics", [2, 5, 18])
def test_deviations_have_the_inverse_of_autograds_hessian_as_covariance(backend, num_topics):
    sizes, free = [33, 0, 5, *range(1, 18)], num_topics - 1
    mean = (inputs := problem(sizes, num_topics, backend.device, variance=0.02))[2]
    eta, noise = mean.clone(), torch.eye(free).to(mean).repeat(*mean.shape[:2], 1, 1)
    deviate(*inputs, eta, noise, backend=backend.name)
    assert torch.equal(eta, mean)
    for doc, own in enumerate(noise[0].cpu()):
        curvature = hessian(plain_objective(*inputs, doc), mean[0, doc].cpu().double())
        np.testing.assert_allclose(own.T @ own, curvature.inverse(), atol=1e-6)


@pytest.mark.parametrize("num_topics", [2, 5, 16, 18, 131])
def test_cheap_steps_are_the_references_and_end_where_autograds_gradient_is_zero(
    backend, num_topics
):
    sizes = [33, 0, 5, *range(1, 18)]
    mean = (inputs := problem(sizes, num_topics, backend.device, variance=0.2))[2]
    approach(*inputs, eta := mean.clone(), 3, backend=backend.name)
    approach(*inputs, wanted := mean.clone(), 3, backend="reference")
    torch.testing.assert_close(eta, wanted, atol=1e-3, rtol=0)
    approach(*inputs, eta, 60, backend=backend.name)
    for doc, here in enumerate(eta[0].cpu().double()):
        assert jacobian(plain_objective(*inputs, doc), here).abs().max() < 0.01


def test_no_variance_gives_the_counts_at_the_mode(backend):
    bags, table, mean, _ = problem([40, 0, 3], 11, backend.device)
    words, amounts = bags.rectangle()
    mass = table[0, words, :11] * shares(mean)[0, :, None]
    counts = amounts[..., None] * mass / mass.sum(2, keepdim=True)
    wanted = torch.zeros_like(table[0, :, :11]).index_add_(0, words.flatten(), counts.flatten(0, 1))
    found = expected(bags, shares(mean), None, table, backend=backend.name)
    torch.testing.assert_close(found[0, :, :11], wanted, rtol=1e-4, atol=1e-5)


def test_steps_descend_to_the_mode_where_the_hessian_is_indefinite(backend):
    inputs = problem([30, 12], 4, backend.device, seeds=1, variance=20)
    eta = torch.tensor([[[6.0, -6, 0], [-7, 5, -7]]], device=backend.device)
    values = [plain_objective(*inputs, doc) for doc in range(2)]

    def heights():
        return np.array([f(here) for f, here in zip(values, eta[0].cpu().double(), strict=True)])

    for value, here in zip(values, eta[0].cpu().double(), strict=True):
        assert torch.linalg.eigvalsh(hessian(value, here))[0] < 0
    for _ in range(3):
        before = heights()
        spread = newton(*inputs, eta, 1, spread=True, backend=backend.name)[1]
        assert (heights() < before).all()
        assert torch.linalg.eigvalsh(spread)[0, 0] > 0
    newton(*inputs, eta, 100, 1e-3, backend=backend.name)
    for value, here in zip(values, eta[0].cpu().double(), strict=True):
        best = minimize(lambda x, value=value: value(torch.tensor(x)).item(), np.zeros(3))
        np.testing.assert_allclose(here, best.x, atol=1e-3)


@pytest.mark.parametrize("num_topics", [1, 3, 8, 9, 33, 70])
def test_back_ends_agree(backend, num_topics, monkeypatch):
    if backend.name == "cuda":
        monkeypatch.setattr("torchtopic_kernels.newton.cuda.STRANDS", 2)
    interpreted = (backend.name, backend.device) == ("cuda", "cpu")
    sizes = [70, 0, 1, 17] if interpreted else [*range(90), 0, *[3] * 50]
    results = []
    for name, device in [(backend.name, backend.device), ("reference", "cpu")]:
        bags, table, mean, _precision = inputs = problem(sizes, num_topics, device, variance=0.5)
        times = (1 + torch.arange(2 * len(sizes)).view(2, -1)) % 4
        bags, eta = replace(bags, multiplicity=times.to(mean)), mean.clone()
        found = newton(bags, *inputs[1:], eta, 2, spread=True, backend=name)
        counts = expected(bags, shares(eta), 3 * shares(mean), table, backend=name)
        results.append([tensor.cpu() for tensor in (eta, *found, counts)])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(results[0][-1].sum((1, 2)), times.float() @ bags.lengths, rtol=1e-5)


def test_threads_and_other_documents_change_no_bit(threads):
    bags, table, mean, precision = problem([*range(90)] * 3, 7)
    results = []
    for count in (1, 2):
        threads(count)
        eta = mean.clone()
        found = newton(bags, table, mean, precision, eta, 50, 1e-3, spread=True)
        results.append((eta, *found, expected(bags, shares(eta), shares(mean), table)))
    torch.testing.assert_close(*results, rtol=0, atol=0)
    first = Bags.of(*(t.numpy() for t in (bags.offsets[:6], bags.words, bags.amounts)), "cpu")
    few = mean[:, :5].clone()
    newton(first, table, few.clone(), precision, few, 50, 1e-3)
    assert torch.equal(few, eta[:, :5])


def test_a_book_keeps_its_precision(backend):
    bags, *rest = problem([90], 5, backend.device, seeds=1)
    bags.amounts.mul_(50_000)
    eta = rest[1].clone()
    evidence = newton(bags, *rest, eta, 100, 1e-3, backend=backend.name)[0]
    value, mode = plain_objective(bags, *rest, 0), eta[0, 0].cpu().double()
    curvature = hessian(value, mode)
    assert torch.linalg.solve(curvature, jacobian(value, mode)).abs().max() < 1e-3
    np.testing.assert_allclose(evidence.item(), -value(mode) - curvature.logdet() / 2, rtol=1e-6)


def test_leaving_out_a_tokens_pull_brings_counts_nearer_the_exact_posterior():
    bags, table, mean, precision = problem([4] * 40, 10, seeds=1, variance=1)
    bags.amounts.fill_(1)
    rng, exact = np.random.default_rng(0), np.zeros((90, 10))
    noise = rng.multivariate_normal(np.zeros(9), precision[0].double().inverse().numpy(), 20_000)
    for words, centre in zip(bags.rectangle()[0].numpy(), mean[0].numpy(), strict=True):
        theta = softmax(np.pad(centre + noise, [(0, 0), (0, 1)]), 1)
        mass = theta[:, None] * table[0, words, :10].numpy()
        weights = mass.sum(2).prod(1)
        exact[words] += np.average(mass / mass.sum(2, keepdims=True), 0, weights)
    eta = mean.clone()
    newton(bags, table, mean, precision, eta, 100, 1e-3)
    variance = logit_variance(shares(eta), bags.lengths, precision)
    corrected, at_the_mode = (
        np.abs(expected(bags, shares(eta), v, table)[0, :, :10].numpy() - exact).sum()
        for v in (variance, 0 * variance)
    )
    assert corrected < 0.75 * at_the_mode
