"""Our batched worlds behind Stable-Baselines3's `VecEnv` interface."""

from collections.abc import Iterator, Mapping, Sequence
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
from uqrl.envs.batch import Batch
from uqrl.envs.sources import EnvLike, open_source

_UNEVENTFUL = {"cost": 0.0, "strayed": False, "TimeLimit.truncated": False}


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
        self._batch: Batch | None = None

    def reset(self) -> NDArray[np.int64]:
        if (seed := self._seeds[0]) is not None:
            self._streams = Streams.start(seed, self.num_envs)
            self._reset_seeds()
        self._streams = self._streams.fork("reset")
        self._batch = self._source.batch(self._streams)
        self._draws = _endless_draws(self._batch)
        return self._batch.observation.numpy().copy()

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = np.array(actions, np.int64).reshape(-1)
        most = self._source.spaces.actions - 1
        if len(self._actions) != self.num_envs or self._actions.view(np.uint64).max() > most:
            raise UqrlError(f"Give {self.num_envs} actions from 0 to {most}, not {actions}.")

    def step_wait(self) -> VecEnvStepReturn:
        if self._batch is None:
            raise UqrlError("Call reset before step.")
        step = self._batch.step(torch.from_numpy(self._actions), next(self._draws))
        reward, cost, terminated, done, strayed = (part.numpy() for part in step.logged)
        infos: list[dict[str, Any]] = list(map(dict.copy, [_UNEVENTFUL] * self.num_envs))
        eventful = np.flatnonzero(done | strayed | (cost > 0))
        columns = (cost, strayed, done, terminated, step.following.numpy())
        for index, paid, astray, ended, stopped, last in zip(
            eventful.tolist(), *(column[eventful].tolist() for column in columns), strict=True
        ):
            info = infos[index]
            info["cost"], info["strayed"] = paid, astray
            if ended:
                info["TimeLimit.truncated"], info["terminal_observation"] = not stopped, last
        return self._batch.observation.numpy().copy(), reward.astype(np.float32), done, infos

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


def _endless_draws(batch: Batch) -> Iterator[Draws]:
    for first in count(0, PLAN_STEPS):
        yield from by_step(batch.plan(range(first, first + PLAN_STEPS)))
