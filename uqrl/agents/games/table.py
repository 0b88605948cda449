"""The self-play learners, by name."""

from dataclasses import dataclass

from uqrl.agents.games.settings import EnsembleSettings, IETSettings, PlaySettings, SingleSettings
from uqrl.core.registry import Registry


@dataclass(frozen=True)
class PlayerRow:
    """A learner is its settings, which say what population of policies it trains."""

    summary: str
    settings: type[PlaySettings]


PLAYERS = Registry(
    "self-play learner",
    {
        "iet": PlayerRow("an implicit ensemble: one network, under random latents", IETSettings),
        "ensemble": PlayerRow("several policies, paired at random", EnsembleSettings),
        "single": PlayerRow("one policy against itself", SingleSettings),
    },
)
