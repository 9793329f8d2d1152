"""Regress an outcome on a document's topics, which are uncertain, by extending an STM in Pyro."""

import pyro
import torch
from pyro import distributions
from pyro.infer import SVI, Trace_ELBO

import torchtopic as tt

pyro.set_rng_seed(0)
corpus = tt.datasets.make_corpus(1000, num_topics=4, num_words=500)
signal = torch.from_numpy(corpus.doc_topic) @ torch.tensor([2.0, -1.0, 0.0, 0.5])
outcomes = signal + 0.3 * torch.randn(len(corpus))

stm = tt.STM(4, device="cpu").fit(corpus, prevalence="~ treatment + x")
stm.requires_grad_(False)  # to train the topics too, call pyro.module("stm", stm) in `model`
topics = stm.to_pyro()


def model(batch: tt.Batch) -> None:
    theta = topics.model(batch)
    weights = pyro.param("weights", torch.zeros(4))
    noise = pyro.param("noise", torch.tensor(1.0), distributions.constraints.positive)
    with pyro.plate("outcomes", len(batch)):
        normal = distributions.Normal(theta @ weights, noise)
        pyro.sample("outcome", normal, obs=outcomes[batch.rows])


svi = SVI(model, topics.guide, pyro.optim.Adam({"lr": 0.05}), Trace_ELBO())
loader = corpus.loader(100, shuffle=True)
for _ in range(15):
    for batch in loader:
        svi.step(batch)

weights = pyro.param("weights").detach()
agreement = torch.stack([stm.doc_topic @ weights, signal]).corrcoef()[0, 1]
print("Each topic's mean outcome:", [round(weight, 1) for weight in weights.tolist()])
print(f"Correlation of the predictions with the planted signal: {agreement:.3f}")
