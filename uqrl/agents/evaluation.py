"""How good each seed's greedy policy is: exactly where the model is known, else by sampling."""

from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from uqrl.agents.config import RunConfig
from uqrl.agents.learner import Learner
from uqrl.agents.log import Columns, EpisodeLog
from uqrl.core.distributions import Atoms
from uqrl.core.risk import Risk
from uqrl.core.streams import Streams, by_step
from uqrl.envs.model import Floats
from uqrl.envs.outcomes import Outcomes, TooLarge, exact_outcomes
from uqrl.envs.sources import Source

COLUMNS = ("value", "mean", "sd", "fall_probability", "cost_probability", "episodes")
LONGEST_EPISODE = 10_000
_STATES_AT_ONCE = 1024


@dataclass(frozen=True)
class Verdict:
    """What becomes of each seed's greedy episodes.

    Attributes:
        episodes: how many were sampled per seed, or 0 if the figures are exact.
        visits: where they are exact, those of `Outcomes`.
    """

    returns: Atoms
    fall_probability: Floats
    cost_probability: Floats
    episodes: int
    visits: Tensor | None = None

    @classmethod
    def of(cls, known: Outcomes) -> "Verdict":
        chances = known.fall_probability.numpy(), known.cost_probability.numpy()
        return cls(known.returns, *chances, episodes=0, visits=known.visits)

    def columns(self, risk: Risk) -> Columns:
        """A row per seed."""
        returns, seeds = self.returns, len(self.fall_probability)
        moments = (x.numpy() for x in (risk.of(returns), returns.mean, returns.variance.sqrt()))
        rest = (self.fall_probability, self.cost_probability, np.full(seeds, self.episodes))
        return {"seed": np.arange(seeds)} | dict(zip(COLUMNS, (*moments, *rest), strict=True))


def exact(config: RunConfig, learner: Learner, source: Source) -> Outcomes:
    """The exact outcomes of every seed's greedy policy."""
    model = source.require_model()
    masks = None if model.legal is None else torch.tensor(model.legal, device=learner.device)

    def greedy(time: int, states: Tensor, so_far: Tensor) -> Tensor:
        states, so_far = states.to(learner.device), so_far.to(learner.device, torch.float32)
        mask = None if masks is None else masks[states]
        return learner.choose(states, so_far, mask).cpu()

    if config.risk_scope == "episode":
        return exact_outcomes(model, greedy, learner.seeds)
    parts = torch.arange(model.states).expand(learner.seeds, -1).split(_STATES_AT_ONCE, 1)
    table = torch.cat([greedy(0, part, torch.zeros_like(part)) for part in parts], dim=1)
    return exact_outcomes(model, lambda _, states, __: table.gather(1, states), learner.seeds)


def judge(
    config: RunConfig,
    learner: Learner,
    source: Source,
    *,
    episodes: int,
    streams: Streams,
    prefer_exact: bool,
) -> Verdict:
    if prefer_exact and source.model:
        with suppress(TooLarge):
            return Verdict.of(exact(config, learner, source))
    played = _play(learner, source, episodes, streams)
    falls, costs = played["fell"].mean(axis=1), (played["cost"] > 0).mean(axis=1)
    return Verdict(Atoms(torch.from_numpy(played["return"])), falls, costs, episodes)


def _play(learner: Learner, source: Source, episodes: int, streams: Streams) -> Columns:
    """Each seed's first greedy episodes in fresh environments, `seeds x episodes`."""
    log = EpisodeLog(learner.seeds)
    so_far = torch.zeros(learner.seeds, 1, dtype=torch.float32, device=learner.device)
    with closing(source.batch(streams, LONGEST_EPISODE)) as batch:
        while (active := log.episodes < episodes).any():
            now = int(log.steps.max())
            steps, records = range(now, now + 50), []
            batch.activate(active, now)
            for draws in by_step(batch.plan(steps)) or [{}] * len(steps):
                mask = None if batch.mask is None else batch.mask[:, None]
                action = learner.choose(batch.observation[:, None], so_far, mask).squeeze(1)
                step = batch.step(action, draws)
                so_far.add_(step.reward[:, None]).masked_fill_(step.done[:, None], 0)
                records.append(step.logged)
            log.record(active, records)
    early = log.numbers() <= episodes
    return {name: values[early].reshape(-1, episodes) for name, values in log.columns().items()}
