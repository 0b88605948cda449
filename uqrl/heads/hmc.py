"""`hmc`: samples of a small network's exact posterior, by Pyro's No-U-Turn sampler."""

import warnings
from functools import cached_property
from typing import Any

import torch
from pyro.infer import NUTS
from pyro.ops.stats import split_gelman_rubin
from torch import Tensor, nn

from uqrl.core.beliefs import AnyBelief, Belief, ClassBelief
from uqrl.core.devices import own_generators, seed_generators
from uqrl.core.distributions import GaussianMixture
from uqrl.core.errors import UqrlError
from uqrl.heads.head import Head, Rows
from uqrl.heads.minimising import minimise, with_gradient
from uqrl.heads.neural import probes
from uqrl.heads.neural.modules import built

_MOST_WORK = 2e9  # rows times weights
_MIXED = 1.2  # the R-hat up to which chains are taken to agree
_LEAST_SD = 1e-3


class HMC(Head):
    """A position is standard normals under the prior: one for each weight, and one for the noise.

    `learned["r_hat"]` is the mean split R-hat of the outputs on some training rows.
    """

    def fit(self, rows: Rows) -> None:
        if len(rows) * (size := sum(self._sizes)) > _MOST_WORK:
            raise UqrlError(
                f"hmc is for small problems, not {len(rows):,} rows by {size:,} weights."
            )
        inputs = torch.cat([inputs for inputs, _ in rows.chunks()])
        if (width := self._outputs(inputs.new_zeros(size + 1), inputs[:2]).shape[1]) != (
            self.problem.classes or 1
        ):
            raise UqrlError(
                f"The network has {width} outputs, and hmc needs {self.problem.classes or 1}."
            )

        def potential(position: Tensor) -> Tensor:
            outputs, prior = self._outputs(position, inputs), position @ position / 2
            if self.problem.classes:
                return prior + nn.functional.cross_entropy(outputs, rows.targets, reduction="sum")
            sd = _noise_sd(position)
            return (
                prior
                + ((outputs[:, 0] - rows.targets) / sd).square().sum() / 2
                + len(rows) * sd.log()
            )

        with own_generators(self.device), torch.enable_grad():
            seed_generators(self.problem.seed, self.device)
            starts = self.streams.fork("starts").normal(None, self.settings.chains, size + 1)[0]
            chains = torch.stack([self._chain(potential, start.double() / 2) for start in starts])
        some = inputs[self.shuffled("judged", len(rows))[:50]]
        outputs = torch.stack([self._outputs(each, some) for each in chains.flatten(0, 1)])
        outputs = outputs.log_softmax(dim=-1).mean(dim=-1) if self.problem.classes else outputs
        r_hat = (
            split_gelman_rubin(outputs.unflatten(0, chains.shape[:2])).mean().nan_to_num(torch.inf)
        )
        if r_hat > _MIXED:
            warnings.warn(
                f"hmc has not converged: its predictions' R-hat is {r_hat:.3g}, over {_MIXED}. "
                "Give more samples, warmup or depth, or a smaller network.",
                RuntimeWarning,
                stacklevel=4,
            )
        kept = torch.linspace(0, len(outputs) - 1, min(self.settings.draws, len(outputs))).long()
        self.learned = {"positions": chains.flatten(0, 1)[kept], "r_hat": r_hat}

    def belief(self, inputs: Tensor) -> AnyBelief:
        positions = self.learned["positions"]
        outputs = torch.stack([self._outputs(position, inputs) for position in positions])
        if self.problem.classes:
            return ClassBelief(outputs.softmax(dim=-1))
        return Belief(
            GaussianMixture(
                outputs, variances=_noise_sd(positions)[:, None, None].square().expand_as(outputs)
            )
        )

    def numbers_per_row(self) -> int:
        return 4 * self.settings.draws * (self.problem.classes or 1) + sum(self._sizes)

    def _chain(self, potential: Any, start: Tensor) -> Tensor:
        """From near a mode, which spares a long warm-up."""
        settings, kept = self.settings, []
        sampler = NUTS(
            potential_fn=lambda named: potential(named["position"]),
            step_size=0.01,
            adapt_mass_matrix=False,
            max_tree_depth=settings.depth,
        )
        state = {"position": minimise(with_gradient(potential), start, steps=40)}
        sampler.initial_params = state
        sampler.setup(settings.warmup)
        for _ in range(settings.warmup + settings.samples):
            kept.append((state := sampler.sample(state))["position"].detach())
        return torch.stack(kept[settings.warmup :])

    def _outputs(self, position: Tensor, inputs: Tensor) -> Tensor:
        parts, weights = position[:-1].split(self._sizes), {}
        for (name, like), part in zip(self._module.named_parameters(), parts, strict=True):
            sd = self.settings.prior_sd / like[0].numel() ** 0.5 if like.ndim > 1 else 1
            weights[name] = (part * sd).view_as(like).to(like)
        return probes.call(self._module, inputs, weights).double()

    @cached_property
    def _module(self) -> nn.Module:
        with own_generators(self.device):
            seed_generators(self.problem.seed, self.device)
            return built(self.problem, self.problem.classes or 1).double()

    @cached_property
    def _sizes(self) -> list[int]:
        return [weights.numel() for weights in self._module.parameters()]


def _noise_sd(position: Tensor) -> Tensor:
    return (position[..., -1] - 1).exp() + _LEAST_SD
