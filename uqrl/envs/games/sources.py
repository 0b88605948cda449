"""From whatever names a game to its spaces and its arenas."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from uqrl.core.errors import UqrlError, require_extra, unknown
from uqrl.envs.games.arena import Arena, TensorArena
from uqrl.envs.games.seats import Seats
from uqrl.envs.games.table import GAMES
from uqrl.envs.games.zoo import ZooArena, guarded
from uqrl.envs.sources import Recipe, function_in
from uqrl.envs.spaces import Spaces

ZOO = "pettingzoo:"
_ZOO_STEPS = 200_000
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class GameSource:
    """A game, ready to be played.

    Attributes:
        length: about how many moves a game has.
        steps: the default budget.
        make: the function that makes an AEC game from the recipe's options, unless it is built in.
        views: how many distinct observations there are, if they are few, and else 0.
    """

    recipe: Recipe
    spaces: Spaces
    length: int
    steps: int
    make: Callable[..., Any] | None = None
    views: int = 0
    world = solved_rule = None

    def arena(self, device: torch.device) -> Arena:
        if self.make is None:
            return TensorArena(GAMES[str(self.recipe.name)].build(device))
        return ZooArena(partial(_made, self.make, self.recipe), self.spaces, device)

    def require_spaces(self, trained: Spaces) -> None:
        trained.require_same(self.spaces, self.recipe.label)


def open_game(
    game: Any, options: Mapping[str, Any] | None = None, folder: Path = Path()
) -> GameSource:
    """Resolve a built-in name, `pettingzoo:ID`, `file.py:function` or a function."""
    options, text = dict(options or {}), str(game)
    if hasattr(game, "agent_iter") and not callable(game):
        raise UqrlError("Many games are played at once, so pass a function that makes one.")
    if callable(game):
        return _from_zoo(Recipe(getattr(game, "__name__", "function"), None, options), game)
    if text.lower().startswith(ZOO):
        name = ZOO + _zoo_id(text[len(ZOO) :])
        return _from_zoo(Recipe(name, name, options), _Registered(name[len(ZOO) :]))
    file, _, function = text.rpartition(":")
    if file.endswith(".py") or text.endswith(".py"):
        make = function_in(folder / (file or text), file and function)
        return _from_zoo(Recipe(text, None, options), make)
    if (name := text.lower().replace("_", "-")) not in GAMES:
        raise unknown("game", text, [*GAMES, f"{ZOO}ID", "file.py:function"])
    if options:
        raise UqrlError(f"{name} takes no options, and was given {', '.join(options)}.")
    built = GAMES[name].build(_CPU)
    spaces = Spaces(
        {"kind": "box", "shape": list(built.shape), "scale": 1}, len(built.moves), masked=True
    )
    views = 0 if built.views is None else len(built.views)
    return GameSource(Recipe(name, name), spaces, built.length, GAMES[name].steps, views=views)


def reopen_game(recipe: Recipe, game: Any = None) -> GameSource:
    """A stored run's game. Users' code must be passed again."""
    if recipe.name is None and game is None:
        raise recipe.needs_code()
    if recipe.name and not recipe.name.startswith(ZOO):
        GAMES[recipe.name]  # so that a stored name cannot be a file to run
    if recipe.name and isinstance(game, str) and open_game(game, recipe.options).recipe != recipe:
        raise UqrlError(f"This run is of {recipe.label}, and not of {game}.")
    return open_game(recipe.name or game, recipe.options)


@dataclass(frozen=True)
class _Registered:
    name: str

    def __call__(self, **options: Any) -> Any:
        import pettingzoo

        return pettingzoo.make("aec", self.name, **options)


def _zoo_id(given: str) -> str:
    """The registered id, for such as tictactoe_v3, classic/tictactoe-v3 or tictactoe."""
    require_extra("games", "pettingzoo", "PettingZoo")
    from pettingzoo import aec_registry

    wanted = given.lower().replace("_v", "-v").replace(".", "/").removeprefix("pettingzoo/")
    for name in sorted(aec_registry, reverse=True):
        forms = (name.lower().replace("_v", "-v"), name.lower().replace("_v", "-v").split("/")[-1])
        if wanted in (*forms, *(form.rpartition("-v")[0] for form in forms)):
            return str(name)
    raise unknown("PettingZoo game", given, sorted(n for n in aec_registry if "atari" not in n))


def _made(make: Callable[..., Any], recipe: Recipe) -> Any:
    with guarded("to start"):
        env = make(**recipe.options)
    if not hasattr(env, "agent_iter"):
        raise UqrlError(
            f"{recipe.label} returned {env!r}, not a PettingZoo AEC game. For a parallel one, use "
            "pettingzoo.utils.parallel_to_aec."
        )
    return env


def _from_zoo(recipe: Recipe, make: Callable[..., Any]) -> GameSource:
    """A few games of random moves find most faults before training does, and give the length."""
    with closing(_made(make, recipe)) as env, guarded("to give its spaces"):
        names = env.possible_agents
        spaces = Seats.joined({n: (env.observation_space(n), env.action_space(n)) for n in names})
    source = GameSource(recipe, spaces, 1, _ZOO_STEPS, make)
    random, moves = np.random.default_rng(0), 0
    with closing(ZooArena(partial(_made, make, recipe), spaces, _CPU)) as arena:
        arena.start(torch.from_numpy(random.random((2, 1))))
        while turn := arena.turn():
            moves += len(turn.games)
            arena.move(
                (turn.legal * torch.from_numpy(1 + random.random(turn.legal.shape))).argmax(1)
            )
    return replace(source, length=-(-moves // 2), spaces=replace(spaces, masked=arena.masked))
