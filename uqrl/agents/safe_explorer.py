"""`safe-explorer`: follow one draw of the belief for an episode, and act on that draw's risk.

Which draw leads is chance, so the agent explores where draws disagree: epistemic uncertainty. The
risk is taken within the draw, so it prices only what the world itself leaves to chance: aleatoric
uncertainty. This file holds the acting. The belief comes from counts where states are finite
(`safe_tables`), and from quantile networks with randomized priors elsewhere (`safe_networks`).
"""

from abc import abstractmethod
from pkgutil import resolve_name

import torch
from torch import Tensor

from uqrl.agents.learner import Learner, Task, best_action
from uqrl.agents.reward_scale import RewardScale
from uqrl.core.streams import Draws, Streams
from uqrl.core.tensors import sections
from uqrl.envs.batch import Step
from uqrl.envs.spaces import Spaces

_LONGEST_LEAD = 500  # steps, so that an episode with no end still sees other draws


class SafeExplorer(Learner):
    """Carries the return so far, and changes leader between episodes.

    Attributes:
        whole_episode: whether the risk is of the episode's return, or of the rest at each step.
        shares: for an episode's risk, each seed's share of worst outcomes.
        threshold: for an episode's risk, the return that the leader sets out to secure.
        lead: how many leaders there have been, which names the present one.
        age: steps since the episode began.
    """

    @classmethod
    def suited_to(cls, spaces: Spaces) -> type[Learner]:
        name = "safe_tables:TableExplorer" if spaces.finite else "safe_networks:NetworkExplorer"
        return resolve_name(f"uqrl.agents.{name}")

    @staticmethod
    def over_episode(task: Task) -> bool:
        return task.risk.kind == "cvar" and not task.risk.neutral

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        self.whole_episode = self.over_episode(task)
        self.shares = self.risk_levels.float()
        self.scale = RewardScale(self.zeros(2), self.zeros(), self.zeros(2), self.zeros())
        self.so_far, self.threshold = (self.zeros() for _ in range(2))
        self.lead, self.age = (torch.zeros_like(streams.keys) for _ in range(2))

    @abstractmethod
    def leaders_scores(self, observation: Tensor, needed: Tensor) -> Tensor:
        """The risk of each action in the leading draw, `seeds x actions`."""

    @abstractmethod
    def remember(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> None:
        """Store a transition, while `so_far` and `age` are still those before it."""

    def act(self, observation: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
        return best_action(self.leaders_scores(observation, self.threshold - self.so_far), mask)

    def observe(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> None:
        self.remember(observation, action, step, draws)
        self.scale.update(step, self.discount)
        self.so_far.add_(step.reward).masked_fill_(step.done, 0)
        self.age.add_(1).masked_fill_(step.done, 0)
        self.lead.add_(self.age % _LONGEST_LEAD == 0)

    def abandon_episode(self) -> None:
        self.so_far.zero_()
        self.age.zero_()

    def episode_state(self) -> dict[str, Tensor]:
        episode = {name: getattr(self, name) for name in ("so_far", "threshold", "lead", "age")}
        return sections(episode=episode, scale=vars(self.scale))

    def zeros(self, *shape: int) -> Tensor:
        return torch.zeros(self.seeds, *shape, dtype=torch.float32, device=self.device)
