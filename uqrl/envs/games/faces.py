"""The built-in games as PettingZoo AEC environments."""

from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import AECEnv

from uqrl.core.errors import UqrlError
from uqrl.envs.games.table import GAMES


class GameEnv(AECEnv):  # type: ignore[misc]
    """One game, such as `GameEnv("leduc")`. Rendering shows what the mover can see."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["ansi"], "name": "uqrl"}

    def __init__(self, name: str, render_mode: str | None = None) -> None:
        super().__init__()
        self.game, self.render_mode = GAMES[name].build(torch.device("cpu")), render_mode
        self.possible_agents, self._random = ["player_0", "player_1"], np.random.default_rng()
        shapes = {"observation": self.game.shape, "action_mask": (len(self.game.moves),)}
        self.observation_spaces, self.action_spaces = {}, {}
        for agent in self.possible_agents:
            parts: Any = {key: spaces.Box(0, 1, shape, np.int8) for key, shape in shapes.items()}
            self.observation_spaces[agent] = spaces.Dict(parts)
            self.action_spaces[agent] = spaces.Discrete(len(self.game.moves))

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._random = self._random if seed is None else np.random.default_rng(seed)
        self._state = self.game.deal(torch.from_numpy(self._random.random((1, self.game.chances))))
        self.agents = list(self.possible_agents)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.truncations = dict.fromkeys(self.agents, False)
        self._settle(0.0, over=False)

    def observe(self, agent: str) -> dict[str, Any]:
        seen = self.game.observe(self._state, torch.tensor([self.possible_agents.index(agent)]))
        to_move = agent == self.agent_selection and not self._over
        parts = {
            "observation": seen.view(self.game.shape),
            "action_mask": self.game.legal(self._state)[0] & to_move,
        }
        return {key: part.numpy().astype(np.int8) for key, part in parts.items()}

    def step(self, action: Any) -> None:
        if self._over:
            self._was_dead_step(action)
            return
        legal = self.game.legal(self._state)[0].nonzero()[:, 0].tolist()
        if action not in legal:
            raise UqrlError(f"The move {action!r} is illegal here. The legal ones are {legal}.")
        self._state, won, over = self.game.step(self._state, torch.tensor([int(action)]))
        self._settle(float(won), over=bool(over))
        self._accumulate_rewards()

    def render(self) -> str:
        return self.game.describe(self._state[0], self.possible_agents.index(self.agent_selection))

    def close(self) -> None:
        """There is nothing to release."""

    def _settle(self, won: float, *, over: bool) -> None:
        self._over, self.terminations = over, dict.fromkeys(self.agents, over)
        self.rewards = dict(zip(self.agents, (won, -won + 0.0), strict=True))
        self.agent_selection = self.agents[int(self.game.mover(self._state))]
