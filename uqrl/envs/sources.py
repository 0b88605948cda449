"""From whatever names an environment to its spaces, its batches and its model."""

import math
import runpy
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from uqrl.core.errors import UqrlError
from uqrl.core.settings import setting_name
from uqrl.core.streams import Streams
from uqrl.envs.batch import Batch
from uqrl.envs.faces import WorldEnv
from uqrl.envs.finite_batch import FiniteBatch
from uqrl.envs.gridworld import Gridworld
from uqrl.envs.gym_batch import Env, EnvironmentFailure, GymBatch, mask_reader
from uqrl.envs.model import Model, SolvedRule, World
from uqrl.envs.spaces import Spaces
from uqrl.envs.table import ENVIRONMENTS
from uqrl.envs.toy_text import published_model

EnvLike = str | PathLike[str] | Callable[..., Env]


@dataclass(frozen=True)
class Recipe:
    """What a run stores of its environment.

    Attributes:
        label: what the user called it.
        name: a built-in name or a Gymnasium id, or None for users' code, which is never stored.
    """

    label: str
    name: str | None
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def built_in(self) -> bool:
        return self.name in ENVIRONMENTS

    def needs_code(self) -> UqrlError:
        return UqrlError(
            f"This run trained on your own code ({self.label}), which a run does not store. "
            "Pass it again, with env= or --env file.py:function."
        )


class Source(ABC):
    """An environment, ready to be copied for each seed.

    Attributes:
        make: the function that makes a copy from the recipe's options, unless it is built in.
    """

    recipe: Recipe
    make: Callable[..., Env] | None = None
    world: World | None = None
    solved_rule: SolvedRule | None = None
    spaces: Spaces

    def batch(self, streams: Streams, limit: float = math.inf) -> Batch:
        """A copy for each stream. `limit` bounds episodes that the environment does not."""
        return joint_batch([self], streams, limit)

    @abstractmethod
    def copies(self, count: int, **options: Any) -> list[Env]:
        """Gymnasium environments, made with further `options`."""

    @property
    @abstractmethod
    def model(self) -> Model | None:
        """The exact dynamics, where they are known. Learners never see them."""

    def require_model(self) -> Model:
        if self.model is None:
            raise UqrlError(
                f"{self.recipe.label} has no table of its dynamics. Exact results need a built-in "
                "environment, a map file, or the id of FrozenLake, CliffWalking or Taxi."
            )
        return self.model

    def require_spaces(self, trained: Spaces) -> None:
        trained.require_same(self.spaces, self.recipe.label)


def joint_batch(sources: Sequence[Source], streams: Streams, limit: float = math.inf) -> Batch:
    """A copy for each stream, in equal shares from sources that have the same spaces."""
    if all(source.world for source in sources):
        return FiniteBatch([source.require_model() for source in sources], streams)
    envs = [env for source in sources for env in source.copies(len(streams) // len(sources))]
    return GymBatch(envs, sources[0].spaces, streams, limit)


def open_source(
    env: EnvLike, options: Mapping[str, Any] | None = None, folder: Path = Path()
) -> Source:
    """Resolve a built-in name, a map file, a Gymnasium id, `file.py:function` or a function.

    Files are looked for in `folder`.
    """
    options = dict(options or {})
    if callable(env):
        label = getattr(env, "__name__", "function")
        return _GymSource(Recipe(label, None, options), env)
    if not isinstance(env, str | PathLike):
        raise UqrlError(
            f"Each seed needs its own environment, so pass a name or a function that makes one, "
            f"not {env!r}."
        )
    text = str(env)
    for name, row in ENVIRONMENTS.items():
        if text.lower() == name or text == row.gymnasium_id:
            if name == "gridworld" and options.get("path"):
                options["path"] = folder / str(options["path"])
            return _WorldSource(name, name, row.build(options))
    file, _, function = text.rpartition(":")
    if file.endswith(".py") or text.endswith(".py"):
        make = function_in(folder / (file or text), file and function)
        return _GymSource(Recipe(text, None, options), make)
    if text.lower().endswith(".toml") or (folder / text).is_file():
        return _WorldSource(Path(text).stem, "gridworld", Gridworld.read(folder / text, options))
    if not file and text not in gymnasium.registry:
        nearest = get_close_matches(text, [*ENVIRONMENTS, *gymnasium.registry], n=1)
        raise UqrlError(
            f"Unknown environment {text!r}.{f' Did you mean {nearest[0]!r}?' if nearest else ''} "
            f"Give {', '.join(ENVIRONMENTS)}, a map file, a Gymnasium id or file.py:function."
        )
    # An id of the form module:Name imports the module, so it counts as the user's code.
    make = partial(gymnasium.make, text) if file else _Registered(gymnasium.spec(text))
    return _GymSource(Recipe(text, None if file else text, options), make)


def reopen_source(
    recipe: Recipe, env: EnvLike | None = None, changes: Mapping[str, Any] | None = None
) -> Source:
    """A stored run's environment, or `env` in its place, with `changes` to its options."""
    spelling = setting_name if recipe.built_in else str
    options = recipe.options | {spelling(key): value for key, value in (changes or {}).items()}
    if isinstance(env, _Registered) and env.spec.id == recipe.name:
        return _GymSource(replace(recipe, options=options), env)
    if env is not None:
        return open_source(env, options if recipe.name in (None, env) else changes)
    if recipe.name is None:
        raise recipe.needs_code()
    if recipe.built_in:
        return _WorldSource(recipe.label, recipe.name, ENVIRONMENTS[recipe.name].build(options))
    return _GymSource(replace(recipe, options=options), partial(gymnasium.make, _safe(recipe.name)))


def _safe(gymnasium_id: str) -> str:
    """A stored id, unless using it would import a module that the stored file chose."""
    if gymnasium_id not in gymnasium.registry:
        raise UqrlError(
            f"Gymnasium has no environment {gymnasium_id!r}. Import the package that registers "
            "it, or pass it again with env= or --env."
        )
    return gymnasium_id


@dataclass(frozen=True)
class _Registered:
    """Makes a Gymnasium id's environment, even in a process where it was never registered."""

    spec: EnvSpec

    def __call__(self, **options: Any) -> Env:
        return gymnasium.make(self.spec, **options)


class _WorldSource(Source):
    def __init__(self, label: str, name: str, world: World) -> None:
        self.recipe = Recipe(label, name, asdict(world))
        self.world, self.solved_rule = world, world.solved_rule()
        self._model = world.model()
        sizes = (self._model.states, self._model.actions)
        self.spaces = Spaces.of(*map(gymnasium.spaces.Discrete, sizes))

    @property
    def model(self) -> Model:
        return self._model

    def copies(self, count: int, **options: Any) -> list[Env]:
        options = self.recipe.options | options
        return [WorldEnv(str(self.recipe.name), **options) for _ in range(count)]


class _GymSource(Source):
    def __init__(self, recipe: Recipe, make: Callable[..., Env]) -> None:
        self.recipe = recipe
        self.make: Callable[..., Env] = make
        self._first_batch: list[Env] = []  # in training while later batches evaluate
        first = self._new()
        self._spare = [first]  # becomes seed 0's, so that `make` is called once per seed
        spaces = Spaces.of(first.observation_space, first.action_space)
        try:
            observation, info = first.reset(seed=0)
            self.spaces = replace(spaces, masked=mask_reader(first)(observation, info) is not None)
        except Exception as error:
            raise EnvironmentFailure.because(error, "on reset") from error
        if isinstance(first.unwrapped, WorldEnv):
            self.solved_rule = first.unwrapped.world.solved_rule()

    @cached_property
    def model(self) -> Model | None:
        if self.recipe.name is None:  # a function's wrappers may change the dynamics
            return None
        with closing(self._new()) as env:
            return published_model(env)

    def copies(self, count: int, **options: Any) -> list[Env]:
        spare = [] if options else self._spare
        envs = [spare.pop() if spare else self._new(**options) for _ in range(count)]
        in_use = self._first_batch + envs
        self._first_batch = self._first_batch or envs
        if len({id(env.unwrapped) for env in in_use}) < len(in_use):
            raise UqrlError(
                f"{self.recipe.label} returned the same environment twice. Make a new one."
            )
        return envs

    def _new(self, **options: Any) -> Env:
        try:
            env = self.make(**self.recipe.options | options)
        except Exception as error:
            raise EnvironmentFailure.because(error, "to start") from error
        if not isinstance(env, gymnasium.Env):
            raise UqrlError(f"{self.recipe.label} returned {env!r}, not a Gymnasium environment.")
        return env


def function_in(file: Path, name: str) -> Callable[..., Env]:
    if not file.is_file():
        raise UqrlError(f"There is no file {file}.")
    folder = str(file.resolve().parent)
    sys.path.insert(0, folder)  # so that the file can import its neighbours, as a script can
    try:
        function = runpy.run_path(str(file), run_name=f"uqrl_user_{file.stem}").get(name)
    except Exception as error:
        raise EnvironmentFailure.because(error, f"to load from {file}") from error
    finally:
        sys.path.remove(folder)
    if not callable(function):
        missing = f"{file} has no function {name!r}. " if name else ""
        raise UqrlError(
            f"{missing}Name the function that makes the environment, as in {file}:make."
        )
    return function
