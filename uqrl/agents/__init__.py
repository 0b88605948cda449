"""Learners, and the driver that trains many seeds of one at once."""

from uqrl.agents.relay import RewardRelay

__all__ = ["RewardRelay"]
