"""Small Gymnasium environments of the kinds that users bring."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Corridor(gymnasium.Env):
    """Walk right along four cells for a reward of 1. Both spaces start away from zero."""

    observation_space = spaces.Discrete(4, start=10)
    action_space = spaces.Discrete(2, start=-1)

    def __init__(self, fail_at=None, failure=None):
        self.fail_at, self.failure = fail_at, failure
        self.steps = 0

    def show(self):
        return 10 + self.cell

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.time = 0
        return self.show(), self.info()

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        self.time += 1
        self.cell = self.cell + 1 if action == 0 else max(self.cell - 1, 0)
        reward = 1.0 if self.cell == 3 else -0.1
        if self.steps == self.fail_at:
            if isinstance(self.failure, BaseException):
                raise self.failure
            reward = self.failure
        return self.show(), reward, self.cell == 3, self.time >= 12, self.info()


class ReusedArray(Corridor):
    observation_space = spaces.Box(0, 1, (4,))

    def show(self):
        self.array = getattr(self, "array", np.zeros(4, np.float32))
        self.array[:] = np.arange(4) == self.cell
        return self.array


class Nested(Corridor):
    observation_space = spaces.Dict(
        cell=spaces.Discrete(4, start=10),
        extras=spaces.Tuple([spaces.Box(0, 3, (1, 2)), spaces.MultiDiscrete([2, 3], start=[1, 1])]),
    )

    def show(self):
        extras = (np.full((1, 2), self.cell, np.float32), np.array([1, 3]))
        return {"cell": 10 + self.cell, "extras": extras}


class Masked(Corridor):
    """A third action is never legal, and left is not legal in the first cell."""

    action_space = spaces.Discrete(3, start=-1)

    def legal(self):
        return np.array([self.cell > 0, 1, 0], np.int8)

    def step(self, action):
        assert self.legal()[action + 1], "illegal action"
        return super().step(action)


class MaskInInfo(Masked):
    def info(self):
        return {"action_mask": self.legal()}


class MaskByMethod(Masked, ReusedArray):
    action_masks = Masked.legal


class MaskInObservation(Masked):
    observation_space = spaces.Dict(
        observation=spaces.Box(0, 3, (1,)), action_mask=spaces.MultiBinary(3)
    )

    def show(self):
        return {"observation": np.array([self.cell], np.float32), "action_mask": self.legal()}


class OneStep(gymnasium.Env):
    """Every episode is one step that pays 1, and ends by termination or by truncation."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(1)

    def __init__(self, terminates):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, self.terminates, not self.terminates, {}


class CatchUp(gymnasium.Env):
    """A coin pays 0 or 6; two steps later, take 3 for sure or gamble on 0 or 10.

    For `cvar:0.5`, gamble only when behind: the returns 0, 9, 9, 10 give 4.5. A rule that cannot
    see the coin gets 3, whether it always gambles (0, 6, 10, 16) or never does (3, 3, 9, 9).
    """

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        heads = self.np_random.random() < 0.5
        reward = (6 * heads, 0, 10 * heads if action else 3)[self.time]
        self.time += 1
        return min(self.time, 2), reward, self.time == 3, False, {}


def as_vectors(make):
    """The same environment, with one-hot observations."""
    return lambda: gymnasium.wrappers.FlattenObservation(make())


class Door(gymnasium.Env):
    """Take 5, or go on to a door that pays 10. One time in five it is `masked`, or pays nothing."""

    observation_space = action_space = spaces.Discrete(2)

    def __init__(self, masked):
        self.masked = masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.inside, self.open = False, self.np_random.random() < 0.8
        return 0, {"action_mask": [1, 1]} if self.masked else {}

    def step(self, action):
        if self.inside:
            return 1, 10 * action * self.open, True, False, {}
        self.inside = action == 1
        info = {"action_mask": [1, self.open]} if self.masked else {}
        return 1, 5 * (action == 0), action == 0, False, info
