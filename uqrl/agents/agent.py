"""One trained seed, ready to act."""

import math
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uqrl.agents.config import RunConfig
from uqrl.agents.learner import Learner
from uqrl.core.arrays import as_array
from uqrl.core.beliefs import Belief
from uqrl.core.errors import UqrlError
from uqrl.envs.spaces import mask_inside

State = tuple[NDArray[Any], ...]
Holder = TypeVar("Holder")


class Agent:
    """Acts on the risk that it was trained for. Get one from `Run.agent`."""

    def __init__(self, config: RunConfig, learner: Learner, legal: Tensor, seed: int) -> None:
        self.risk, self.risk_scope = config.risk, config.risk_scope
        self._spaces, self._learner, self._legal = config.spaces, learner, legal
        self._random = np.random.default_rng([config.schedule.seed, seed])

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
        *,
        reward: ArrayLike | None = None,
        action_masks: ArrayLike | None = None,
    ) -> tuple[NDArray[Any], State | None]:
        """The action for one observation or for each of a batch, as in Stable-Baselines3.

        Args:
            state: what the last call returned, or None at the start of an episode.
            episode_start: which rows of a batch begin an episode.
            deterministic: if false, act on a random draw from the belief about each action.
            reward: the last step's. Only an agent whose risk is over the episode needs it.
            action_masks: the legal actions, if the observation does not hold them.
        """
        inputs, shape = self._encode(observation)
        so_far = self._return_so_far(shape, state, episode_start, reward)
        earned = torch.tensor(so_far, dtype=torch.float32).view(1, -1)
        mask = self._mask(
            inputs[0], mask_inside(observation) if action_masks is None else action_masks
        )
        chosen = self._learner.choose(inputs, earned, mask, None if deterministic else self._random)
        actions = self._spaces.decode(chosen[0].numpy())
        action = actions.reshape((*shape, *actions.shape[1:]))[()]
        return action, (so_far,) if self.risk_scope == "episode" else None

    def belief(self, observation: Any, *, so_far: ArrayLike = 0.0) -> Belief:
        """The belief about each action's discounted return from here on.

        Its fields have a value per action, with a batch's axes first. `so_far`, the episode's
        return until now, matters only where the risk is over the episode.
        """
        inputs, shape = self._encode(observation)
        earned = torch.tensor(_per_row("so_far", so_far, shape), dtype=torch.float32).view(1, -1)
        return _with_rows(self._learner.belief(inputs, earned), shape)

    def _encode(self, observation: Any) -> tuple[Tensor, tuple[int, ...]]:
        """The observation as `1 x rows (x features)`, and the shape of its batch."""
        encoded = self._spaces.encode(observation)
        features = () if self._spaces.finite else encoded.shape[-1:]
        shape = encoded.shape[: encoded.ndim - len(features)]
        return torch.tensor(encoded).reshape(1, -1, *features), shape

    def _mask(self, inputs: Tensor, given: Any) -> Tensor | None:
        if given is not None:
            return torch.tensor(self._spaces.encode_mask(given)).view(-1, self._spaces.actions)
        if not self._spaces.masked:
            return None
        if self._spaces.finite:
            return self._legal[inputs]
        raise UqrlError("This agent was trained with action masks. Pass them as action_masks=.")

    def _return_so_far(
        self, shape: tuple[int, ...], state: State | None, starts: Any, reward: Any
    ) -> NDArray[np.float64]:
        if self.risk_scope != "episode":
            return np.zeros(shape)
        going_on = _per_row("episode_start", 0 if starts is None else starts, shape) == 0
        last = _per_row("reward", 0 if reward is None else reward, shape)
        needs = f"This agent's {self.risk} is of the whole episode, so predict needs"
        if state is None:
            if last[going_on].any():
                raise UqrlError(f"{needs} the state= that its last call returned, beside reward=.")
            return np.zeros(shape)
        if reward is None and going_on.any():
            raise UqrlError(
                f"{needs} the last step's reward=. For a caller that cannot pass it, such as "
                "evaluate_policy, use uqrl.agents.RewardRelay, or VecRewardRelay for a VecEnv."
            )
        return np.where(going_on, _per_row("state", state[0], shape) + last, 0)


def _per_row(name: str, values: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """One finite number, or one for each observation, in the observations' batch shape."""
    numbers = as_array(values).astype(float)
    if numbers.size not in (1, math.prod(shape)) or not np.isfinite(numbers).all():
        raise UqrlError(
            f"{name} needs a finite number for each of {math.prod(shape)} rows, not {values}."
        )
    return np.resize(numbers, shape)


def _with_rows(holder: Holder, shape: tuple[int, ...]) -> Holder:
    """Reshape the rows of a belief's tensors, each `draws x 1 x rows x actions x components`."""
    if isinstance(holder, Tensor):
        return holder.reshape(len(holder), *shape, *holder.shape[3:])  # type: ignore[return-value]
    if is_dataclass(holder):
        parts = {
            part.name: _with_rows(getattr(holder, part.name), shape) for part in fields(holder)
        }
        return replace(holder, **parts)  # type: ignore[type-var]
    return holder
