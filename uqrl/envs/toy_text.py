"""Models of Gymnasium's toy-text environments, from the transition tables that they publish."""

from dataclasses import replace
from typing import Any

import numpy as np

from uqrl.envs.gym_batch import Env
from uqrl.envs.model import Model

_HORIZON_IF_UNLIMITED = 1000


def published_model(env: Env) -> Model | None:
    """The model of FrozenLake, CliffWalking or Taxi, as `gymnasium.make` built it; else None."""
    core: Any = env.unwrapped
    if not type(core).__module__.startswith("gymnasium.envs.toy_text") or not hasattr(core, "P"):
        return None
    if getattr(core, "fickle_passenger", False):  # Taxi's table leaves this out
        return None
    table = [list(actions.values()) for _, actions in sorted(core.P.items())]
    most = max(len(outcomes) for actions in table for outcomes in actions)
    padded = [[list(each) + [(0, 0, 0, 0)] * (most - len(each)) for each in row] for row in table]
    chance, following, reward, terminated = np.moveaxis(np.array(padded, dtype=float), -1, 0)
    model = Model.build(
        chance=chance,
        following=following.astype(np.int64),
        reward=reward,
        terminated=terminated.astype(bool),
        start=np.asarray(core.initial_state_distrib, dtype=np.float64),
        horizon=(env.spec and env.spec.max_episode_steps) or _HORIZON_IF_UNLIMITED,
    )
    if hasattr(core, "action_mask"):
        return replace(model, legal=np.array([core.action_mask(s) for s in sorted(core.P)]) > 0)
    return model
