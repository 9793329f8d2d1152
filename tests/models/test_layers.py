"""STM, CTM, ETM and FASTopic inside other people's training code."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import torchtopic as tt

from .. import toy as toy_data
from ..processes import ROOT, python

NAMES = ["stm", "ctm", "etm", "fastopic"]


@pytest.fixture(params=NAMES)
def make(request):
    return toy_data.maker(request.param)


@pytest.fixture
def layer(make, toy):
    return make(3).build(toy)


@pytest.fixture
def batch(layer, toy):
    return next(iter(toy_data.loader(layer, toy, 60)))


def dense(batch):
    return batch.counts if batch.embeddings is None else batch.embeddings


def gradients(layer, loss):
    return torch.autograd.grad(loss, list(layer.parameters()), materialize_grads=True)


def test_a_users_optimiser_and_loader_train_it(layer, batch, toy):
    noise = torch.Generator().manual_seed(0)
    for parameter in layer.parameters():  # away from the start, which has the topics already
        parameter.data = 0.1 * torch.randn(parameter.shape, generator=noise).to(parameter)
    groups, before = sorted(map(sorted, toy_data.GROUPS)), layer.transform(toy)
    assert sorted(map(sorted, layer.top_words(6))) != groups
    optimiser = torch.optim.AdamW(layer.parameters(), 0.03)
    loader = DataLoader(
        TensorDataset(batch.counts, dense(batch)), 30, shuffle=True, generator=noise
    )
    for _ in range(100):
        for counts, vectors in loader:
            optimiser.zero_grad()
            layer.loss(
                counts, **{"embeddings": vectors} if layer.NAME == "fastopic" else {}
            ).backward()
            optimiser.step()
    assert sorted(map(sorted, layer.top_words(6))) == groups
    torch.testing.assert_close(layer.transform(toy), layer(batch), rtol=0, atol=1e-3)
    assert (layer.transform(toy) - before).abs().max() > 0.2
    for row, topic in enumerate(layer.transform(toy).argmax(1).tolist()):
        assert set(layer.top_words(6)[topic]) == set(toy_data.GROUPS[row % 3])


def test_state_copies_and_pickles_are_the_same_layer(make, layer, batch, toy):
    torch.save(nn.Sequential(layer).state_dict(), file := io.BytesIO())
    other = nn.Sequential(make(3, seed=9).build(toy[:9]))
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    copied = copy.deepcopy(layer)
    for again in (other, copied, pickle.loads(pickle.dumps(layer))):
        assert torch.equal(again(batch), layer(batch))
    before = layer(batch)
    for parameter in copied.parameters():
        parameter.data.zero_()
    assert torch.equal(layer(batch), before)


def test_it_moves_between_devices_and_types(layer, batch, toy):
    """tests/gpu_free does the same on a pretend device."""
    shares, home = layer(batch), layer.device
    for device, kind, near in [("cpu", torch.float64, 1e-4), (home, torch.bfloat16, 0.1)]:
        moved = copy.deepcopy(layer).to(device, kind)
        found = moved(batch.to(device))
        assert (found.device, found.dtype) == (
            moved.device,
            torch.promote_types(kind, torch.float32),
        )
        for own in (found, moved.transform(toy)):
            torch.testing.assert_close(own.to(shares), shares, rtol=0, atol=near)
        assert all(own.isfinite().all() for own in gradients(moved, moved.loss(batch)))


@pytest.mark.parametrize("kind", [torch.bfloat16, torch.float16])
def test_autocast_changes_nothing(layer, batch, kind):
    plain = copy.deepcopy(layer)
    with torch.autocast(layer.device.type, kind):
        shares, loss = layer(batch), layer.loss(batch)
    torch.testing.assert_close(shares, plain(batch))
    torch.testing.assert_close(gradients(layer, loss), gradients(plain, plain.loss(batch)))


@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor")  # the compiler's own reading
def test_forward_compiles(layer, batch):
    torch.compiler.reset()
    whole = layer.NAME in ("etm", "fastopic")  # Newton's method runs outside the graph
    compiled = torch.compile(layer, fullgraph=whole)
    for given in (batch, dense(batch)):
        found, wanted = compiled(given), layer(given)
        torch.testing.assert_close(found, wanted, rtol=0, atol=1e-5)
        both = (gradients(layer, shares[:, 0].square().sum()) for shares in (found, wanted))
        torch.testing.assert_close(*both, rtol=1e-3, atol=1e-3)


def test_gradients_reach_a_users_encoder(layer, batch):
    """It gives embeddings to FASTopic, and soft counts to the others."""
    layer, width = layer.cpu().double(), dense(batch).shape[1]
    weights = torch.randn(18, width, generator=torch.Generator().manual_seed(0)).double()
    counts = batch.counts[:6].double()

    def objective(weights):
        own = copy.deepcopy(layer)  # so that ETM draws alike
        made = dense(batch)[:6] + 0.1 * (counts @ weights).sigmoid()
        loss = own.loss(counts, embeddings=made) if own.NAME == "fastopic" else own.loss(made)
        return torch.cat([own(made)[:, 0], loss[None]])

    assert torch.autograd.gradcheck(objective, weights.requires_grad_(), atol=1e-4, fast_mode=True)
    assert torch.autograd.grad(objective(weights)[0], weights)[0].abs().max() > 1e-4


def test_a_batch_carries_its_rows_of_everything(toy):
    vectors = toy_data.encode(toy_data.texts())
    batch = next(iter(toy.loader(7, "~ x", vectors, shuffle=True))).to("meta")
    assert isinstance(batch, tt.Batch)
    parts = batch.rows, batch.counts, batch.covariates, batch.embeddings
    assert [(own.device.type, *own.shape[1:]) for own in parts] == [
        ("meta",),
        ("meta", 18),
        ("meta", 1),
        ("meta", 8),
    ]


@pytest.mark.parametrize("example", ["supervised.py", "supervised_lightning.py"])
def test_the_supervised_examples_learn_their_labels(example):
    assert float(python(ROOT / "examples" / example).split()[-1]) > 0.9
