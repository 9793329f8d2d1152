"""Plans and gradients, against POT and against autograd through plain Sinkhorn iterations."""

import pytest
import torch

from torchtopic.nn.transport import transport

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def problem(sharpness, rows=30, columns=7):
    generator = torch.Generator().manual_seed(0)
    shapes = (2, rows, columns), (2, rows), (2, columns), (2, rows, columns)
    logits, a, b, probe = (torch.randn(s, generator=generator).double().to(DEVICE) for s in shapes)
    return [own.requires_grad_() for own in (sharpness * logits, a, b)], probe


def ours(logits, a, b):
    start = torch.zeros_like(b).detach()
    logs = transport(logits, a.log_softmax(1), b.log_softmax(1), start)[0]
    return logs.exp() * a.softmax(1)[..., None]


def unrolled(logits, a, b):
    u = torch.zeros_like(a)
    for _ in range(600):
        v = b.log_softmax(1) - (logits + u[..., None]).logsumexp(1)
        u = a.log_softmax(1) - (logits + v[:, None]).logsumexp(2)
    return (logits + u[..., None] + v[:, None]).exp()


def by_pot(logits, a, b):
    solve = pytest.importorskip("ot").sinkhorn
    options = {"method": "sinkhorn_log", "stopThr": 1e-14, "numItermax": 5000}
    problems = zip(a.softmax(1), b.softmax(1), -logits, strict=True)
    return torch.stack([solve(*own, 1.0, **options) for own in problems])


@pytest.mark.parametrize("other", [unrolled, by_pot])
@pytest.mark.parametrize("sharpness", [0.5, 4])
def test_plans_and_gradients_agree(other, sharpness):
    inputs, probe = problem(sharpness)
    plans = [solve(*inputs) for solve in (ours, other)]
    torch.testing.assert_close(*plans, rtol=0, atol=1e-10)
    gradients = (torch.autograd.grad((plan * probe).sum(), inputs) for plan in plans)
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("sharpness", "columns"), [(30, 7), (30, 60), (1, 1)])
def test_sharp_plans_meet_their_marginals_in_float32(sharpness, columns):
    inputs = [own.float() for own in problem(sharpness, 200, columns)[0]]
    plan = ours(*inputs)
    assert (plan.sum(1) - inputs[2].softmax(1)).abs().sum(1).max() < 1e-4
    assert all(own.isfinite().all() for own in torch.autograd.grad(plan[:, 0, 0].sum(), inputs))


def test_one_round_from_a_warm_start_is_enough():
    (logits, a, b), probe = problem(4)
    marginals = a.log_softmax(1), b.log_softmax(1)
    start = transport(logits, *marginals, torch.zeros_like(b))[1]
    once, fully = (transport(logits + 0.01 * probe, *marginals, start, n)[0] for n in (1, None))
    torch.testing.assert_close(once, fully, rtol=0, atol=1e-4)
