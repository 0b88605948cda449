"""Passing rewards to an agent through a caller that knows only observations."""

from typing import TYPE_CHECKING, Any, SupportsFloat

import gymnasium

if TYPE_CHECKING:
    from uqrl.agents.agent import Agent, State


class RewardRelay(gymnasium.Wrapper[Any, Any, Any, Any]):
    """An environment that is also a policy: `agent`, told each reward as it is paid.

    relay = RewardRelay(env, run.agent(0))
    evaluate_policy(relay, relay)
    """

    def __init__(self, env: gymnasium.Env[Any, Any], agent: "Agent") -> None:
        super().__init__(env)
        self._agent, self._reward = agent, 0.0

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self._reward = float(result[1])
        return result

    def predict(
        self, observation: Any, state: "State | None" = None, *arguments: Any, **options: Any
    ) -> tuple[Any, "State | None"]:
        return self._agent.predict(observation, state, *arguments, reward=self._reward, **options)
