"""Teach an encoder the modes that Newton's method finds."""

import torch
from torch.nn.functional import pad

from ..data.described import Described
from ..nn.encoder import Encoder, votes
from ..nn.laplace import Laplace
from ..nn.logistic_normal import LogisticNormal
from ..nn.sparse import tallied
from .minibatches import minibatches

MOST_DOCS, BATCH_SIZE, STEPS, RATE = 32_768, 256, 1000, 1e-2
RARE_TOPICS = 0.01  # the weight on log shares: they hardly move a divergence, but Newton needs them


def train_encoder(encoder: Encoder, network: LogisticNormal, documents: Described) -> None:
    """Fit it to a sample of documents that have tokens, with the network held fixed."""
    device = network.word_logits.device
    bags, design = documents[next(minibatches(len(documents), MOST_DOCS))].on(device)
    with torch.no_grad():
        exact = Laplace(network)
        targets = pad(exact.log_ratios(bags, design), (0, 1)).log_softmax(-1)
        counts, mean = tallied(bags, votes(exact.table[..., : exact.size])), network.mean(design)

    optimiser = torch.optim.Adam(encoder.parameters(), RATE, foreach=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, STEPS, pct_start=0.1)
    with torch.enable_grad():
        for _, listed in zip(range(STEPS), minibatches(len(bags), BATCH_SIZE), strict=False):
            rows = torch.from_numpy(listed).to(device)
            logs = pad(encoder(counts[:, rows], mean[:, rows]), (0, 1)).log_softmax(-1)
            gap = (target := targets[:, rows]) - logs
            loss = (target.exp() * gap).sum(-1) + RARE_TOPICS * gap.square().mean(-1)
            loss.mean(1).sum().backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
