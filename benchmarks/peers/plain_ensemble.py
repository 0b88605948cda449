"""A deep ensemble as it is usually written, at its best: no DataLoader, and fused Adam."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn


def plain_ensemble(X, y, new, *, members, hidden, epochs, batch_size, learning_rate) -> np.ndarray:
    """Train each member in turn on the Gaussian log loss, and predict the mean at `new`."""
    inputs, queries = (torch.tensor((each - X.mean(0)) / X.std(0)).float() for each in (X, new))
    targets, means = torch.tensor((y - y.mean()) / y.std()).float(), []
    for member in range(members):
        torch.manual_seed(member)
        layers = [
            part
            for a, b in pairwise((X.shape[1], *hidden))
            for part in (nn.Linear(a, b), nn.ReLU())
        ]
        network = nn.Sequential(*layers, nn.Linear(hidden[-1], 2))
        adam = torch.optim.Adam(network.parameters(), learning_rate, fused=True)
        for _ in range(epochs):
            for batch in torch.randperm(len(inputs)).split(batch_size):
                mean, raw = network(inputs[batch]).unbind(dim=1)
                sd = nn.functional.softplus(raw) + 1e-4
                adam.zero_grad()
                (((mean - targets[batch]) / sd).square() / 2 + sd.log()).mean().backward()
                adam.step()
        means.append(network(queries)[:, 0].detach())
    return torch.stack(means).mean(dim=0).numpy() * y.std() + y.mean()
