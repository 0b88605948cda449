"""Our batched worlds behind Stable-Baselines3's `VecEnv` interface."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import count
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from uqrl.agents.agent import Agent
from uqrl.agents.relay import Relay
from uqrl.agents.rollout import PLAN_STEPS
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number
from uqrl.core.streams import Draws, Streams, by_step
from uqrl.envs.finite_batch import FiniteBatch
from uqrl.envs.model import Model
from uqrl.envs.sources import EnvLike, open_source


class WorldVecEnv(VecEnv):
    """Copies of a built-in environment or a map file, all stepped by one table look-up.

    It behaves as `DummyVecEnv` over the Gymnasium face does, with other random numbers.
    """

    def __init__(
        self,
        env: EnvLike,
        copies: int,
        *,
        env_options: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> None:
        self._source = open_source(env, env_options)
        if self._source.world is None:
            raise UqrlError(
                f"{self._source.recipe.label} is not a built-in environment or a map file. Use "
                "Stable-Baselines3's make_vec_env for it."
            )
        (self._face,) = self._source.copies(1)
        copies = int(number("copies", copies, 1, 1e7, whole=True))
        super().__init__(copies, self._face.observation_space, self._face.action_space)
        self._streams = Streams.start(seed, copies)
        self._batch: FiniteBatch | None = None
        self._infos = _infos(self._source.require_model())
        self._actions = torch.zeros(copies, dtype=torch.int64)
        self._unsigned = self._actions.numpy().view(np.uint64)  # where a negative one is huge

    def reset(self) -> NDArray[np.int64]:
        if (seed := self._seeds[0]) is not None:
            self._streams = Streams.start(seed, self.num_envs)
            self._reset_seeds()
        self._streams = self._streams.fork("reset")
        self._batch = FiniteBatch([self._source.require_model()], self._streams)
        self._draws = _endless_draws(self._batch)
        self._observation = self._batch.observation.numpy()
        return self._observation.copy()

    def step_async(self, actions: NDArray[Any]) -> None:
        given, most = np.ravel(actions), self._source.spaces.actions - 1
        if fits := len(given) == self.num_envs:
            self._unsigned.view(np.int64)[:] = given
        if not fits or self._unsigned[self._unsigned.argmax()] > most:
            raise UqrlError(f"Give {self.num_envs} actions from 0 to {most}, not {actions}.")

    def step_wait(self) -> VecEnvStepReturn:
        if self._batch is None:
            raise UqrlError("Call reset before step.")
        with torch.inference_mode():
            outcome, _, reward, _, ended = self._batch.move(self._actions, next(self._draws))
        done = ended.numpy()
        infos = list(map(dict.copy, self._infos[done.view(np.uint8), outcome.numpy()].tolist()))
        return self._observation.copy(), reward.numpy().astype(np.float32), done, infos

    def close(self) -> None:
        self._face.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self._face, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise UqrlError("The copies share one table. Make a new WorldVecEnv with env_options=.")

    def env_method(self, method_name: str, *arguments: Any, **options: Any) -> list[Any]:
        raise UqrlError(f"The copies share one table, and have no method {method_name!r}.")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[None]:
        return [None] * self.num_envs


class VecRewardRelay(Relay, VecEnvWrapper):
    """`RewardRelay` for any `VecEnv`."""

    def __init__(self, env: VecEnv, agent: Agent) -> None:
        super().__init__(env)
        self._agent = agent

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        result = self.venv.step_wait()
        self._reward = result[1]
        return result


def _infos(model: Model) -> NDArray[np.object_]:
    """The info of every outcome, to copy: `2 x outcomes`, where the episode goes on or ends."""

    @cache
    def info(cost: float, strayed: bool, truncated: bool, last: int | None) -> dict[str, Any]:
        ending = {} if last is None else {"terminal_observation": last}
        return {"cost": cost, "strayed": strayed, "TimeLimit.truncated": truncated} | ending

    columns = (model.cost, model.strayed, ~model.terminated, model.following)
    outcomes = list(zip(*(column.ravel().tolist() for column in columns), strict=True))
    going_on = [info(cost, strayed, False, None) for cost, strayed, _, _ in outcomes]
    return np.array([going_on, [info(*outcome) for outcome in outcomes]])


def _endless_draws(batch: FiniteBatch) -> Iterator[Draws]:
    for first in count(0, PLAN_STEPS):
        yield from by_step(batch.plan(range(first, first + PLAN_STEPS)))
