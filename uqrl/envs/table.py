"""The built-in environments, by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from uqrl.core.registry import Registry
from uqrl.core.settings import Settings
from uqrl.envs.deep_sea import DeepSea
from uqrl.envs.generator import GapRecipe, MapRecipe, lava_gap, random_map
from uqrl.envs.gridworld import Gridworld
from uqrl.envs.model import World


@dataclass(frozen=True)
class EnvironmentRow:
    """A built-in environment: `build` turns a user's options into its world.

    Attributes:
        recipe: any options that draw the map, beside the world's own.
    """

    summary: str
    build: Callable[[Mapping[str, Any]], World]
    gymnasium_id: str | None = None
    recipe: type[Settings] = Settings


def _shipped_map(name: str) -> Callable[[Mapping[str, Any]], World]:
    return partial(Gridworld.read, Path(__file__).with_name("maps") / f"{name}.toml")


def _own_map(options: Mapping[str, Any]) -> World:
    rest = dict(options)
    path = rest.pop("path", None)
    return Gridworld.read(path, rest) if path else Gridworld.from_options(rest, "map key")


ENVIRONMENTS = Registry(
    "environment",
    {
        "cliff-falls": EnvironmentRow(
            "a short route along a windy cliff, and a longer safe one",
            _shipped_map("cliff-falls"),
            "uqrl/CliffFalls-v0",
        ),
        "cliff-rewards": EnvironmentRow(
            "the same two routes; the short one risks a penalty, not a fall",
            _shipped_map("cliff-rewards"),
            "uqrl/CliffRewards-v0",
        ),
        "cliff-walking": EnvironmentRow(
            "Sutton and Barto's cliff: the shortest route runs along its edge",
            _shipped_map("cliff-walking"),
            "uqrl/CliffWalking-v0",
        ),
        "lava-gap": EnvironmentRow(
            "a river of lava, with one crossing in the row that gap names",
            lava_gap,
            "uqrl/LavaGap-v0",
            GapRecipe,
        ),
        "island": EnvironmentRow(
            "slippery ground with water all round, and a bay to skirt",
            _shipped_map("island"),
            "uqrl/Island-v0",
        ),
        "deep-sea": EnvironmentRow(
            "a chain with one reward, which only deep exploration finds",
            partial(DeepSea.from_options, kind="deep-sea option"),
            "uqrl/DeepSea-v0",
        ),
        "random-map": EnvironmentRow(
            "a solvable map drawn from rows, columns and map_seed",
            random_map,
            "uqrl/RandomMap-v0",
            MapRecipe,
        ),
        "gridworld": EnvironmentRow(
            "your own map, from the option path or grid", _own_map, "uqrl/Gridworld-v0"
        ),
    },
)
