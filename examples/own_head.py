"""A new head in one file, at work in a labeling loop, a campaign and an agent."""

from dataclasses import dataclass
from typing import Annotated

import fitted_q  # noqa: F401 (it adds the agent)
import numpy as np
import torch

import uqrl
from uqrl.acquisition import Float, LabelingLoop
from uqrl.core.beliefs import Belief
from uqrl.core.distributions import GaussianMixture
from uqrl.core.settings import About, Settings
from uqrl.heads.head import Head
from uqrl.heads.table import DRAW_FUNCTIONS, HEADS, REGRESS, HeadRow


@dataclass(frozen=True)
class WaveSettings(Settings):
    waves: Annotated[int, About("random Fourier features", 1, 10_000)] = 200
    noise: Annotated[float, About("its variance, as a share of the targets'", 1e-9)] = 0.01


class Waves(Head):
    """Bayesian linear regression on random waves. A draw is one set of weights."""

    def features(self, inputs):
        count, width = self.settings.waves, inputs.shape[1]
        angles = inputs @ self.normals("frequencies", 2 * count, width)[:count].T / width**0.5
        return torch.cat([angles.cos(), angles.sin()], dim=1) / count**0.5

    def fit(self, rows):
        features = torch.cat([self.features(inputs) for inputs, _ in rows.chunks()])
        precision = features.T @ features / self.settings.noise
        precision.diagonal().add_(1)
        mean = torch.linalg.solve(precision, features.T @ rows.targets / self.settings.noise)
        root = torch.linalg.cholesky(precision.inverse())
        self.learned = {"weights": mean + self.normals("weights", 32, len(mean)) @ root.T}

    def belief(self, inputs):
        means = (self.learned["weights"] @ self.features(inputs).T)[..., None]
        return Belief(GaussianMixture(means, variances=torch.full_like(means, self.settings.noise)))

    def numbers_per_row(self):
        return 4 * self.settings.waves


HEADS["waves"] = HeadRow("random Fourier features", Waves, WaveSettings, (REGRESS, DRAW_FUNCTIONS))

if __name__ == "__main__":
    pool = np.random.default_rng(0).uniform(-2, 2, (500, 2))
    heights = np.sin(pool).sum(axis=1)
    loop = LabelingLoop(pool, task="regression", model="waves", strategy="variance")
    for _ in range(6):
        rows = loop.ask(5)
        loop.tell(rows, heights[rows])
    print(f"labeling: error {np.abs(loop.predict(pool) - heights).mean():.3f}")

    space = {"x": Float(-2, 2), "y": Float(-2, 2)}
    campaign = uqrl.optimize(
        lambda x, y: np.sin(x) + np.sin(y), space, trials=15, maximize=True, surrogate="waves"
    )
    print(f"campaign: regret {2 - campaign.best().observed['value']:.3f}")

    run = uqrl.train("fitted-q", "cliff-falls", steps=600, head="waves", env_options={"wind": 0})
    print(f"agent: regret {6 - run.evaluate()['mean'][0]:.3f}")
