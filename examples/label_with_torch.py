"""`select` inside your own torch training loop. The true labels stand in for a person."""

import torch
from sklearn.datasets import load_digits
from torch import nn

from uqrl.acquisition import select

pixels, digits = load_digits(return_X_y=True)
pool, truth = torch.tensor(pixels / 16).float(), torch.tensor(digits)
body, head = nn.Sequential(nn.Linear(64, 64), nn.ReLU()), nn.Linear(64, 10)
optimiser = torch.optim.AdamW([*body.parameters(), *head.parameters()], lr=0.01)

labeled = select(20, features=pool).tolist()  # with no model yet, rows that stand for the pool
for turn in range(5):
    for _ in range(100):
        optimiser.zero_grad()
        nn.functional.cross_entropy(head(body(pool[labeled])), truth[labeled]).backward()
        optimiser.step()
    features = body(pool)
    probs = head(features).softmax(dim=1)
    print(f"{len(labeled)} labels: {(probs.argmax(dim=1) == truth).float().mean():.1%}")
    labeled += select(20, features=features, probs=probs, labeled=labeled, seed=turn).tolist()
