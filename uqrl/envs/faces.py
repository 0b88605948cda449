"""The Gymnasium face of the built-in environments."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from uqrl.core.cells import AGENT_COLOUR, CELL_COLOURS
from uqrl.core.errors import UqrlError, unknown
from uqrl.envs.table import ENVIRONMENTS

SHORTCUT = "uqrl/RiskyShortcut-v0"


def register() -> None:
    """Give Gymnasium the id of each built-in environment."""
    for name, row in ENVIRONMENTS.items():
        if row.gymnasium_id and row.gymnasium_id not in gymnasium.registry:
            gymnasium.register(row.gymnasium_id, f"{__name__}:WorldEnv", kwargs={"name": name})
    if SHORTCUT not in gymnasium.registry:
        gymnasium.register(SHORTCUT, "uqrl.envs.shortcut:RiskyShortcut", max_episode_steps=20)


class WorldEnv(gymnasium.Env[int, int]):
    """One copy of a built-in environment, stepped from the same tables as the batched form."""

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, name: str, render_mode: str | None = None, **options: Any) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise unknown("render mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self.world = ENVIRONMENTS[name].build(options)
        self._model = self.world.model()
        self.observation_space = Discrete(self._model.states)  # type: ignore[assignment]
        self.action_space = Discrete(self._model.actions)  # type: ignore[assignment]
        self._state = self._time = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = int(self.np_random.choice(self._model.states, p=self._model.start))
        self._time = 0
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        model = self._model
        if not 0 <= action < model.actions:
            raise UqrlError(f"The action must be from 0 to {model.actions - 1}, not {action}.")
        pair = (self._state, int(action))
        outcome = (*pair, int(model.thresholds[pair].searchsorted(self.np_random.random())))
        reward = float(model.reward[outcome])
        if model.noise[outcome]:
            reward += float(model.noise[outcome]) * self.np_random.standard_normal()
        self._state = int(model.following[outcome])
        self._time += 1
        terminated = bool(model.terminated[outcome])
        truncated = not terminated and self._time >= model.horizon
        info = {"cost": float(model.cost[outcome]), "strayed": bool(model.strayed[outcome])}
        return self._state, reward, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        rows = self.world.rows()
        row, column = divmod(self._state, len(rows[0]))
        if self.render_mode == "rgb_array":
            return _picture(rows, row, column)
        rows[row] = f"{rows[row][:column]}A{rows[row][column + 1 :]}"
        return "\n".join(rows) + "\n"


def _picture(rows: list[str], row: int, column: int) -> NDArray[np.uint8]:
    """The map as coloured tiles, with a disc for the agent."""
    side = int(np.clip(640 // max(len(rows), len(rows[0])), 4, 48))
    tiles = np.array([[CELL_COLOURS[cell] for cell in line] for line in rows], dtype=np.uint8)
    picture = tiles.repeat(side, axis=0).repeat(side, axis=1)
    picture[::side] = picture[:, ::side] = 255
    offset = np.arange(side) - side / 2
    disc = np.hypot(offset[:, None], offset) <= side / 3
    picture[row * side :, column * side :][:side, :side][disc] = AGENT_COLOUR
    return picture
