"""STM inside other people's training code: gradients, the encoder and Pyro."""

import copy

import numpy as np
import pyro
import pytest
import torch
from pyro import distributions, poutine
from pyro.infer import Trace_ELBO
from scipy.special import gammaln

import torchtopic as tt

from .. import planted
from ..processes import ROOT, python


@pytest.fixture(scope="module")
def truth():
    return planted.logistic_normal(1200, 100)


def central_difference(function, tensor, direction, step=1e-5):
    values = []
    for move in (step, -2 * step, step):
        tensor.data += move * direction
        values.append(function().item())
    return (values[0] - values[1]) / (2 * step)


@pytest.mark.parametrize("refine_steps", [None, 0, 2])
@pytest.mark.parametrize("content", [None, "g"])
def test_gradients_match_differences(toy, refine_steps, content):
    covariates = {"prevalence": "~ x", "content": content}
    model = tt.STM(3, refine_steps=refine_steps, device="cpu").build(toy, **covariates).double()
    generator, rows = torch.Generator().manual_seed(0), toy[:5]

    def noise(like):
        return torch.randn(like.shape, generator=generator, dtype=torch.float64)

    for parameter in model.parameters():
        parameter.data += 0.05 * noise(parameter)
    counts = torch.tensor(rows.counts.toarray()).double().add(0.1).requires_grad_()
    weights, tensors = noise(counts[:, :3]), [counts, *model.parameters()]
    for function in (
        lambda: (model(counts, data=rows.metadata) * weights).sum(),
        lambda: model.loss(counts, data=rows.metadata),
    ):
        gradients = torch.autograd.grad(function(), tensors, materialize_grads=True)
        for tensor, gradient in zip(tensors, gradients, strict=True):
            wanted = central_difference(function, tensor, direction := noise(tensor))
            assert (gradient * direction).sum().item() == pytest.approx(wanted, rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("refine_steps", [None, 0, 1])
def test_a_users_own_loop_finds_the_topics(truth, refine_steps):
    corpus = truth.corpus
    layer = tt.STM(5, init="random", refine_steps=refine_steps).build(
        corpus, prevalence="~ treatment"
    )
    slow = [value for name, value in layer.named_parameters() if name.startswith("encoder")]
    groups = [{"params": layer.network.parameters(), "lr": 0.05}, {"params": slow, "lr": 0.002}]
    optimiser, loader = torch.optim.Adam(groups), corpus.loader(100, shuffle=True)
    for _ in range(30):
        for batch in loader:
            optimiser.zero_grad()
            layer.loss(batch).backward()
            optimiser.step()
    assert planted.matched(truth.topics, layer)[1].max() < 0.25
    torch.testing.assert_close(layer(batch), layer.transform(corpus[batch.rows]), rtol=0, atol=1e-3)


def test_the_loss_is_the_fits_objective(truth):
    model = tt.STM(5).fit(truth.corpus, prevalence="~ treatment")
    batch = next(iter(truth.corpus.loader(1200)))
    assert -model.loss(batch).item() / 100 == pytest.approx(model.history.objective[-1], abs=2e-4)
    with torch.autocast(model.device.type, torch.bfloat16):
        torch.testing.assert_close(model(batch), model.doc_topic, rtol=0, atol=1e-4)


def test_the_encoder_comes_near_the_mode_and_steps_come_nearer(truth, tmp_path):
    train, new, errors = truth.corpus[:1000], truth.corpus[1000:], []
    exact = tt.STM(5).fit(train, prevalence="~ treatment")
    for steps in (0, 2):
        with torch.no_grad():
            model = tt.STM(5, refine_steps=steps).fit(train, prevalence="~ treatment")
        assert torch.equal(model.doc_topic, exact.doc_topic)
        errors.append((model.transform(new) - exact.transform(new)).abs().sum(1).mean() / 2)
    assert errors[1] < 1e-3 < errors[0] < 0.03
    model.save(tmp_path)
    assert torch.equal(tt.load(tmp_path).transform(new), model.transform(new))


def test_the_objective_is_pyros_laplace_approximation(toy):
    """The model is written out anew here, with Pyro's own distributions."""
    fitted = tt.STM(3, device="cpu").fit(toy, prevalence="~ x", iters=4)
    stm = copy.deepcopy(fitted).double()
    counts, data = torch.tensor(toy.counts[7].toarray()).double(), toy.metadata[7:8]

    def model():
        mean = stm.coefficients[0] + 7 * stm.coefficients[1]
        eta = pyro.sample("eta", distributions.MultivariateNormal(mean, stm.covariance))
        theta = torch.cat([eta, eta.new_zeros(1)]).softmax(0)
        pyro.sample("counts", distributions.Multinomial(12, theta @ stm.topic_word), obs=counts[0])

    def log_joint(eta):
        orders = gammaln(13) - (counts + 1).lgamma().sum()
        return (
            poutine.trace(poutine.condition(model, {"eta": eta})).get_trace().log_prob_sum()
            - orders
        )

    mode = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([mode], max_iter=200, line_search_fn="strong_wolfe")

    def closure():
        optimiser.zero_grad()
        (value := -log_joint(mode)).backward()
        return value

    optimiser.step(closure)
    curvature = -torch.autograd.functional.hessian(log_joint, mode)
    laplace = log_joint(mode) + np.log(2 * np.pi) - curvature.logdet() / 2
    assert -fitted.loss(counts.float(), data=data).item() == pytest.approx(laplace.item(), abs=1e-3)

    exported, guide = stm.to_pyro()
    joint = poutine.trace(poutine.condition(exported, {"eta": mode[None]}))
    torch.testing.assert_close(joint.get_trace(counts, data=data).log_prob_sum(), log_joint(mode))
    normal = poutine.trace(guide).get_trace(counts, data=data).nodes["eta"]["fn"]
    torch.testing.assert_close(normal.precision_matrix[0], curvature, rtol=0, atol=1e-3)


@pytest.mark.parametrize("kind", [tt.STM, tt.CTM, tt.LDA])
def test_pyros_bound_is_near_the_evidence(truth, kind):
    """Importance sampling gives the evidence; a good guide's bound is just below it."""
    corpus = truth.corpus[:400]
    fitted = kind(5).fit(corpus, **({"prevalence": "~ treatment"} if kind is tt.STM else {}))
    (model, guide), batch = fitted.to_pyro(), next(iter(corpus.loader(1)))
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        assert guide(batch).shape == (1, 5)
        weights = pyro.infer.importance.vectorized_importance_weights(
            model, guide, batch, num_samples=4000, max_plate_nesting=1
        )[0]
        bound = -Trace_ELBO(1000, 1, vectorize_particles=True).loss(model, guide, batch)
    evidence = (weights.logsumexp(0) - np.log(4000)).item()
    assert evidence - 0.5 < bound < evidence
    if kind is not tt.LDA:
        assert -fitted.loss(batch).item() == pytest.approx(evidence, abs=0.15)


def test_several_seeds_have_no_one_pyro_model(toy):
    with pytest.raises(ValueError, match="replica"):
        tt.CTM(3, seed=[1, 2]).build(toy).to_pyro()


def test_the_pyro_example_recovers_its_outcome():
    output = python(ROOT / "examples" / "pyro_outcome.py")
    assert float(output.split()[-1]) > 0.95
