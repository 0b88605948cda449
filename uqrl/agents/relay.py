"""Passing rewards to an agent through a caller that knows only observations."""

from typing import TYPE_CHECKING, Any, SupportsFloat

import gymnasium

if TYPE_CHECKING:
    from uqrl.agents.agent import Agent, State


class Relay:
    """Predicts as an agent does, given the last reward that passed through."""

    _agent: "Agent"
    _reward: Any = 0.0

    def predict(
        self, observation: Any, state: "State | None" = None, *arguments: Any, **options: Any
    ) -> tuple[Any, "State | None"]:
        reward = None if state is None else self._reward
        return self._agent.predict(observation, state, *arguments, reward=reward, **options)


class RewardRelay(Relay, gymnasium.Wrapper[Any, Any, Any, Any]):
    """An environment that is also a policy: `agent`, told each reward as it is paid.

    relay = RewardRelay(env, run.agent(0))
    evaluate_policy(relay, relay)
    """

    def __init__(self, env: gymnasium.Env[Any, Any], agent: "Agent") -> None:
        super().__init__(env)
        self._agent = agent

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self._reward = float(result[1])
        return result
