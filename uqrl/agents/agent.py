"""One trained seed, ready to act."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uqrl.agents.config import RunConfig
from uqrl.agents.learner import Learner, best_action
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
    ) -> tuple[NDArray[np.int64], State | None]:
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
        scores = self._learner.preferences(inputs, earned)[0]
        if not deterministic:
            doubt = self._learner.belief(inputs, earned).epistemic[0].sqrt()
            scores = scores + doubt * torch.from_numpy(self._random.standard_normal(doubt.shape))
        mask = self._mask(
            inputs[0], mask_inside(observation) if action_masks is None else action_masks
        )
        action = best_action(scores, mask).numpy() + self._spaces.first_action
        return action.reshape(shape)[()], (so_far,) if self.risk_scope == "episode" else None

    def belief(self, observation: Any, *, so_far: ArrayLike = 0.0) -> Belief:
        """The belief about each action's discounted return from here on.

        Its fields have a value per action, with a batch's axes first. `so_far`, the episode's
        return until now, matters only where the risk is over the episode.
        """
        inputs, shape = self._encode(observation)
        earned = torch.tensor(np.broadcast_to(so_far, shape), dtype=torch.float32).view(1, -1)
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
        if self.risk_scope != "episode" or state is None:
            return np.zeros(shape)
        going_on = ~np.asarray(False if starts is None else starts, dtype=bool)
        if reward is None and going_on.any():
            raise UqrlError(
                f"This agent's {self.risk} is of the whole episode, so predict needs the last "
                "step's reward=. For a caller that cannot pass it, such as evaluate_policy, use "
                "uqrl.agents.RewardRelay."
            )
        so_far = state[0] + np.asarray(0 if reward is None else reward, dtype=float)
        if not np.isfinite(so_far).all():
            raise UqrlError(f"The reward must be finite, not {reward}.")
        return np.where(going_on, so_far, 0).reshape(shape)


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
