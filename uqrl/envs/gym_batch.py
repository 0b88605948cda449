"""Users' Gymnasium environments, one per seed, behind the batched interface."""

import math
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from uqrl.core.errors import UqrlError
from uqrl.core.streams import Draws, Streams
from uqrl.envs.batch import Batch, Step
from uqrl.envs.model import Flags
from uqrl.envs.spaces import MASK_KEY, Spaces, mask_inside

Env = gymnasium.Env[Any, Any]
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


class EnvironmentFailure(UqrlError):
    """A user's environment raised an error, or returned something that cannot be learned from."""

    @classmethod
    def because(cls, error: Exception, when: str) -> "EnvironmentFailure":
        if isinstance(error, UqrlError):
            return cls(f"The environment failed {when}. {error}")
        place = traceback.extract_tb(error.__traceback__)[-1]
        ours = Path(place.filename).is_relative_to(Path(__file__).parent)
        where = "" if ours else f" ({place.filename}, line {place.lineno})"
        return cls(f"The environment failed {when}. {type(error).__name__}: {error}{where}")


def mask_reader(env: Env) -> Callable[[Any, dict[str, Any]], Any]:
    """Finds an action mask in the observation, in `info`, or from `action_masks()`; else None."""
    method = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None

    def read(observation: Any, info: dict[str, Any]) -> Any:
        mask = mask_inside(observation)
        if mask is None:
            mask = info.get(MASK_KEY)
        return method() if mask is None and method else mask

    return read


class GymBatch(Batch):
    """Steps each environment in turn on the host. `limit` truncates episodes that run past it."""

    on_device = False

    def __init__(
        self, envs: list[Env], spaces: Spaces, streams: Streams, limit: float = math.inf
    ) -> None:
        self._envs, self._spaces, self._streams, self._limit = envs, spaces, streams, limit
        self._read_masks = [mask_reader(env) for env in envs]
        shape, dtype = ((), np.int64) if spaces.finite else ((spaces.inputs,), np.float32)
        self._observation = np.zeros((len(envs), *shape), dtype)
        self._mask = np.ones((len(envs), spaces.actions), bool)
        self._lengths = [0] * len(envs)
        self._active: list[int] = []
        self._step = 0
        self._publish()

    def activate(self, seeds: Flags, step: int) -> None:
        self._step = step
        unit = self._streams.uniform(range(step, step + 1))[0].tolist()
        before, self._active = set(self._active), np.flatnonzero(seeds).tolist()
        for seed in self._active:
            if seed not in before:
                self._guarded(self._reset, seed, int(unit[seed] * 2**31))
        self._publish()

    def step(self, action: Tensor, draws: Draws) -> Step:
        self._step += 1
        decoded = self._spaces.decode(action.cpu().numpy())
        actions = list(decoded) if self._spaces.limits else decoded.tolist()
        following, mask = self._observation.copy(), self._mask.copy()
        numbers, flags = np.zeros((2, len(actions))), np.zeros((3, len(actions)), bool)

        def step_one(seed: int) -> None:
            observation, reward, terminated, truncated, info = self._envs[seed].step(actions[seed])
            numbers[0, seed] = _finite("reward", reward)
            numbers[1, seed] = _finite("cost", info.get("cost", 0))
            self._lengths[seed] += 1
            done = terminated or truncated or self._lengths[seed] >= self._limit
            flags[:, seed] = bool(terminated), bool(done), bool(info.get("strayed"))
            self._show(seed, observation, info, ended=done)
            if done:
                following[seed], mask[seed] = self._observation[seed], self._mask[seed]
                self._reset(seed, None)

        with torch.inference_mode(False):  # the environment may use torch for itself
            for seed in self._active:
                self._guarded(step_one, seed)
        ongoing = ~flags[1]
        following[ongoing], mask[ongoing] = self._observation[ongoing], self._mask[ongoing]
        self._publish()
        return Step(
            self._tensor(following),
            self._tensor(mask) if self._spaces.masked else None,
            *self._tensor(numbers).unbind(),
            *self._tensor(flags).unbind(),
        )

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _guarded(self, call: Callable[..., None], seed: int, *arguments: Any) -> None:
        try:
            call(seed, *arguments)
        except Exception as error:
            when = f"at step {self._step:,} of seed {seed}"
            raise EnvironmentFailure.because(error, when) from error

    def _reset(self, seed: int, env_seed: int | None) -> None:
        self._lengths[seed] = 0
        observation, info = self._envs[seed].reset(seed=env_seed)
        self._show(seed, observation, info, ended=False)

    def _show(self, seed: int, observation: Any, info: dict[str, Any], *, ended: bool) -> None:
        self._observation[seed] = self._spaces.encode(observation)
        if not self._spaces.masked:
            if MASK_KEY in info:
                raise UqrlError("It gave an action mask on a step but none on reset. Give both.")
            return
        mask = self._read_masks[seed](observation, info)
        legal = None if mask is None else self._spaces.encode_mask(mask)
        if legal is not None and legal.any():
            self._mask[seed] = legal
        elif ended:
            self._mask[seed] = True
        else:
            raise UqrlError("Its action mask is missing or allows nothing, in mid-episode.")

    def _publish(self) -> None:
        self.observation = self._tensor(self._observation.copy())
        self.mask = self._tensor(self._mask.copy()) if self._spaces.masked else None

    def _tensor(self, array: Any) -> Tensor:
        return torch.from_numpy(array).to(self._streams.device)


def _finite(name: str, value: Any) -> float:
    try:
        number = float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise UqrlError(f"Its {name} must be one number, not {value!r}.") from None
    if not abs(number) <= _LARGEST_FLOAT:
        raise UqrlError(f"Its {name} is {'NaN' if math.isnan(number) else number}.")
    return number
