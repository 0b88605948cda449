"""Per-pixel uncertainty on generated scenes: DDU beside MC dropout and an ensemble.

Run with: python examples/segmentation.py [STEPS]
"""

import sys
import time

import numpy as np
import torch
from torch import nn

from uqrl.assess import PatchCounts, PixelDDU, pixel_belief
from uqrl.report.pictures import pixel_maps

COLOURS = torch.tensor([[0.2, 0.2, 0.2], [0.8, 0.3, 0.3], [0.3, 0.8, 0.3], [0.3, 0.3, 0.9]])


def scenes(count, seed, strange=False):
    """Red discs and green squares in noise. A strange scene has a blue diamond too."""
    random = torch.Generator().manual_seed(seed)
    grid = torch.cartesian_prod(torch.arange(32), torch.arange(32)).view(32, 32, 2)
    masks = torch.zeros(count, 32, 32, dtype=torch.long)
    for label, norm in [(1, 2), (2, torch.inf), (3, 1)][: 2 + strange]:
        centres = 32 * torch.rand(count, 1, 1, 2, generator=random)
        sizes = 4 + 4 * torch.rand(count, 1, 1, generator=random)
        masks[(grid - centres).norm(norm, dim=-1) < sizes] = label
    images = COLOURS[masks].movedim(-1, 1)
    return images + 0.3 * torch.randn(images.shape, generator=random), masks


def trained(images, masks, steps, seed, dropout=0.0):
    torch.manual_seed(seed)
    layers = [nn.Conv2d(3, 24, 3, padding=1), nn.LeakyReLU(0.2), nn.Conv2d(24, 24, 3, padding=1)]
    layers += [nn.LeakyReLU(0.2), nn.Dropout2d(dropout), nn.Conv2d(24, 8, 3, padding=1)]
    network = nn.Sequential(*layers, nn.Conv2d(8, 3, 1))
    adam = torch.optim.Adam(network.parameters(), 0.01)
    for rows in torch.randint(len(images), (steps, 8)):
        adam.zero_grad()
        nn.functional.cross_entropy(network(images[rows]), masks[rows]).backward()
        adam.step()
    return network


def main(steps=200):
    images, masks = scenes(200, seed=0)
    usual, (new, truth) = scenes(50, seed=1)[0], scenes(steps, seed=2, strange=True)
    ensemble = [trained(images, masks, steps, seed) for seed in range(5)]
    dropping = trained(images, masks, steps, seed=5, dropout=0.2)
    methods = {
        "DDU": PixelDDU(ensemble[0]).fit(images, masks).maps,
        "MC dropout": lambda batch: pixel_belief(dropping, batch, draws=5),
        "ensemble": lambda batch: pixel_belief(ensemble, batch),
    }
    shown = {"truth": truth[:4]}
    for name, maps_of in methods.items():
        normal, began = maps_of(usual), time.perf_counter()
        maps = maps_of(new)
        print(f"{name}: {time.perf_counter() - began:.2f} s")
        for kind in ("epistemic", "entropy"):
            threshold = np.quantile(getattr(normal, kind), 0.95)
            scores = PatchCounts(threshold).add(maps.labels, truth, getattr(maps, kind)).scores()
            print(f"  by {kind}:", ", ".join(f"{key} {value:.3f}" for key, value in scores.items()))
        shown[name] = maps.epistemic[:4]
    pixel_maps(shown).savefig("segmentation.png")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
