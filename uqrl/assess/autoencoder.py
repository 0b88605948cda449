"""A variational autoencoder of encoded rows, whose latents stand for plausible rows."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from uqrl.core.devices import own_generators, seed_generators

_WIDTH, _STEPS, _BATCH = 128, 1500, 128
_NOISE = 0.25  # of a number around its reconstruction, in sds, as a variance


class Autoencoder(nn.Module):
    """Kingma and Welling 2014. Each of `categories` is a slice of flags; the rest are numbers."""

    def __init__(self, rows: Tensor, categories: Sequence[slice], seed: int) -> None:
        super().__init__()
        width, latent = rows.shape[1], min(rows.shape[1], 16)
        with own_generators(rows.device), torch.enable_grad():
            seed_generators(seed, rows.device)
            self.encoder, self.decoder = _network(width, 2 * latent), _network(latent, width)
            self.to(rows.device)._learn(rows.float(), categories)
        self.double().requires_grad_(False)

    def code(self, rows: Tensor) -> Tensor:
        return self.encoder(rows).chunk(2, dim=-1)[0]

    def _learn(self, rows: Tensor, categories: Sequence[slice]) -> None:
        numeric = torch.ones_like(rows[0])
        for flags in categories:
            numeric[flags] = 0
        adam = torch.optim.Adam(self.parameters(), 3e-3, fused=True)
        for step in range(_STEPS):
            adam.param_groups[0]["lr"] = 3e-3 * (1 - step / _STEPS)
            batch = rows[torch.randint(len(rows), (_BATCH,), device=rows.device)]
            mean, log_variance = self.encoder(batch).chunk(2, dim=1)
            outputs = self.decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
            loss = ((outputs - batch).square() @ numeric).sum() / (2 * _NOISE)
            loss += (mean.square() + log_variance.exp() - log_variance).sum() / 2
            for flags in categories:
                loss -= 3 * (batch[:, flags] * outputs[:, flags].log_softmax(dim=1)).sum()
            adam.zero_grad()
            (loss / _BATCH).backward()
            adam.step()


def _network(inputs: int, outputs: int) -> nn.Module:
    hidden = nn.Linear(inputs, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU()
    return nn.Sequential(*hidden, nn.Linear(_WIDTH, outputs))
