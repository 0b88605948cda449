"""Learners, and the driver that trains many seeds of one at once."""

from typing import TYPE_CHECKING

from uqrl.core.exports import on_first_use

if TYPE_CHECKING:
    from uqrl.agents.relay import RewardRelay
    from uqrl.agents.sb3.vec_env import VecRewardRelay, WorldVecEnv

__all__ = ["RewardRelay", "VecRewardRelay", "WorldVecEnv"]
__getattr__ = on_first_use(
    __name__,
    {"RewardRelay": "relay", "VecRewardRelay": "sb3.vec_env", "WorldVecEnv": "sb3.vec_env"},
)
