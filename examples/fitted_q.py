"""Adds the agent `fitted-q`: Q-iteration on any regression head (Ernst et al. 2005)."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from uqrl.agents.dqn import epsilon_greedy, plan_whims
from uqrl.agents.learner import Learner, Task
from uqrl.agents.table import AGENTS, AgentRow
from uqrl.core.beliefs import Belief
from uqrl.core.distributions import Atoms
from uqrl.core.settings import About, Settings
from uqrl.core.streams import Draws, Streams
from uqrl.envs.batch import Step
from uqrl.heads.head import Head, Problem, Rows
from uqrl.heads.table import HEADS, REGRESS, require_ability


@dataclass(frozen=True)
class FittedQSettings(Settings):
    head: Annotated[str, About("any that can regress")] = "gp"
    gamma: Annotated[float, About("the discount", 0, 1)] = 0.99
    buffer_size: Annotated[int, About("transitions that each seed remembers", 2)] = 1000
    train_every: Annotated[int, About("steps between fits", 1)] = 20
    optimism: Annotated[float, About("epistemic sds added to a value in training", 0)] = 2.0
    epsilon: Annotated[float, About("final chance of a random action", 0, 1)] = 0.05
    exploration_steps: Annotated[int, About("steps over which that chance falls", 1)] = 400


class FittedQ(Learner):
    """Each seed fits a head of its own, one after another. It explores on the head's doubt.

    Heads differ in what they learn, so the state is the rows of the last fit, from which
    `refresh` fits them again.
    """

    on_device = False

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        self.settings: FittedQSettings = task.settings
        require_ability(self.settings.head, REGRESS)
        spaces, size = task.spaces, (self.seeds, self.settings.buffer_size)

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(*size, *shape, dtype=torch.float32, device=self.device)

        width = spaces.inputs + spaces.actions
        self._memory = {"pair": zeros(width), "following": zeros(spaces.inputs)}
        self._memory |= {"legal": zeros(spaces.actions), "reward": zeros(), "going": zeros()}
        self._fitted = {"pair": zeros(width), "target": zeros()}
        self._stored, self._rows = streams.keys.new_zeros(2, self.seeds)
        self._heads: list[tuple[Head, Tensor, Tensor] | None] = [None] * self.seeds

    @classmethod
    def footprint(cls, task: Task, device: torch.device) -> int:
        return 40 * task.settings.buffer_size * (task.spaces.inputs + task.spaces.actions)

    def plan(self, steps: range) -> Draws:
        return plan_whims(self, steps)

    def act(self, observation: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
        belief = self.belief(observation[:, None], observation)
        hopes = belief.mean + self.settings.optimism * belief.epistemic.sqrt()
        return epsilon_greedy(hopes[:, 0], mask, draws)

    def observe(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> None:
        row = {
            "pair": torch.cat(
                [self._encoded(observation), one_hot(action, self.task.spaces.actions)], 1
            ),
            "following": self._encoded(step.following),
            "legal": torch.ones(()) if step.mask is None else step.mask,
            "reward": step.reward,
            "going": ~step.terminated,
        }
        at = torch.arange(self.seeds, device=self.device), self._stored % self.settings.buffer_size
        for name, values in row.items():
            self._memory[name][at] = values.to(self._memory[name])
        self._stored += 1

    @torch.no_grad()
    def learn(self, step: int) -> None:
        if (step + 1) % self.settings.train_every:
            return
        memory = self._memory
        ahead = self._draws(memory["following"][:, : step + 1]).mean(dim=0)
        legal = memory["legal"][:, : step + 1] > 0
        best = ahead.masked_fill(~legal, -torch.inf).amax(dim=2).nan_to_num(neginf=0)
        self._fitted["pair"].copy_(memory["pair"])
        self._fitted["target"].copy_(memory["reward"])
        self._fitted["target"][:, : step + 1] += (
            self.discount * memory["going"][:, : step + 1] * best
        )
        self._rows.copy_(self._stored.clamp_max(self.settings.buffer_size))
        self.refresh()

    @torch.no_grad()
    def refresh(self) -> None:
        row = HEADS[self.settings.head]
        for seed, count in enumerate(self._rows.tolist()):
            self._heads[seed] = None
            if count > 1:
                pairs, targets = (
                    self._fitted[name][seed, :count].double() for name in ("pair", "target")
                )
                centre, spread = targets.mean(), targets.std().clamp_min(1e-6)
                head = row.head_class()(Problem(row.settings(), pairs.shape[1:], 0, 0, self.device))
                head.fit(Rows(pairs.__getitem__, (targets - centre) / spread))
                self._heads[seed] = head, centre, spread

    @torch.no_grad()
    def belief(self, observations: Tensor, so_far: Tensor) -> Belief:
        return Belief(Atoms(self._draws(self._encoded(observations))[..., None]))

    def state(self) -> dict[str, Tensor]:
        memory = {f"memory.{name}": values for name, values in self._memory.items()}
        memory = memory if self.task.steps else {}  # only training needs it
        return memory | self._fitted | {"stored": self._stored, "rows": self._rows}

    def diverged(self) -> Tensor:
        return ~self._fitted["target"].isfinite().all(dim=1)

    def _encoded(self, observations: Tensor) -> Tensor:
        spaces = self.task.spaces
        return one_hot(observations, spaces.inputs).float() if spaces.finite else observations

    def _draws(self, features: Tensor) -> Tensor:
        """Values one sd either side of the mean: `2 x seeds x rows x actions`."""
        flags = torch.eye(self.task.spaces.actions, device=self.device)
        values = features.new_zeros(2, *features.shape[:2], len(flags))
        for seed, fitted in enumerate(self._heads):
            if fitted:
                head, centre, spread = fitted
                rows = (
                    features[seed].repeat_interleave(len(flags), 0),
                    flags.repeat(features.shape[1], 1),
                )
                belief: Any = head.belief(torch.cat(rows, dim=1).double())
                sd = belief.epistemic.sqrt()
                values[:, seed] = (
                    centre + spread * torch.stack([belief.mean - sd, belief.mean + sd])
                ).view(2, -1, len(flags))
        return values


AGENTS["fitted-q"] = AgentRow("Q-iteration on any head", FittedQ, FittedQSettings)
