"""A Stable-Baselines3 model for each seed, stepped by our driver.

The networks, buffers, losses and `train` are the library's. Its `learn` loop is not used, since
the driver owns the steps. Each model's tensors are views of stacks with seeds first, so runs are
saved, resumed and split as any other learner's, and nothing is pickled.
"""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.logger import Logger
from torch import Tensor

from uqrl.agents.learner import Learner, Task, blown_up
from uqrl.core.beliefs import Belief
from uqrl.core.devices import own_generators, seed_generators
from uqrl.core.errors import UqrlError
from uqrl.core.streams import Draws, Streams, step_numbers
from uqrl.core.tensors import sections
from uqrl.envs.spaces import Spaces

_BYTES_PER_MODEL = 200_000  # its Python objects


class Bridge(Learner):
    """A subclass gives the algorithm's arguments, its acting and its memory."""

    on_device = False
    algorithm: ClassVar[type]
    networks: ClassVar[int]  # how many of about the size of `hidden` it holds

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """The algorithm's own keywords, from the task's settings."""

    @classmethod
    @abstractmethod
    def capacity(cls, task: Task) -> int:
        """How many transitions each seed remembers."""

    def optimisers(self, model: Any) -> list[torch.optim.Optimizer]:
        return [model.policy.optimizer]

    def weights(self, model: Any) -> dict[str, Tensor]:
        return dict(model.policy.named_parameters())

    @classmethod
    def footprint(cls, task: Task, device: torch.device) -> int:
        spaces, settings = task.spaces, task.settings
        outputs = spaces.actions * getattr(settings, "quantiles", 1)
        weights = sum(a * b for a, b in pairwise((spaces.inputs, *settings.hidden, outputs)))
        transition = 8 * ((2 if spaces.finite else spaces.inputs) + spaces.actions + 2)
        return _BYTES_PER_MODEL + 32 * cls.networks * weights + 2 * transition * cls.capacity(task)

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        self.settings = settings = task.settings
        arguments = self.arguments()
        arguments["policy_kwargs"] = {"net_arch": list(settings.hidden)} | arguments.get(
            "policy_kwargs", {}
        )
        self.models: list[Any] = []
        with self._own_generators(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "You are trying to run PPO on the GPU")
            for key in self.keys("weights", range(1))[0].tolist():
                self._seed_generators(key)
                model = self.algorithm(
                    "MlpPolicy",
                    _SpacesOnly(task.spaces),
                    learning_rate=settings.learning_rate,
                    batch_size=settings.batch_size,
                    gamma=settings.gamma,
                    device=self.device,
                    **arguments,
                )
                model.set_logger(Logger(None, []))
                self.models.append(model)
        self.memory: dict[str, Tensor] = {}
        self._weights = self._stack_weights()
        self._moments = self._stack_moments() if task.steps else {}

    def state(self) -> dict[str, Tensor]:
        return sections(policy=self._weights, adam=self._moments, memory=self.memory)

    def diverged(self) -> Tensor:
        return blown_up(self._weights.values())

    def plan(self, steps: range) -> Draws:
        return {"step": step_numbers(steps, self.device), "keys": self.keys("act", steps)}

    def belief(self, observations: Tensor, so_far: Tensor) -> Belief:
        raise UqrlError(f"{self.algorithm.__name__} has a policy, and no belief about each action.")

    def choose(
        self,
        observations: Tensor,
        so_far: Tensor,
        mask: Tensor | None,
        random: np.random.Generator | None = None,
    ) -> Tensor:
        """The policy's most likely actions or, with `random`, a sample of them."""
        keys = (
            np.zeros(self.seeds, int) if random is None else random.integers(2**31, size=self.seeds)
        )
        return self.policy_actions(observations, keys.tolist(), deterministic=random is None)

    def policy_actions(
        self, observations: Tensor, keys: Sequence[int], *, deterministic: bool
    ) -> Tensor:
        actions = self.blank_actions(observations.shape[1])

        def predict(seed: int, model: Any) -> None:
            chosen, _ = model.policy.predict(
                observations[seed].cpu().numpy(), deterministic=deterministic
            )
            actions[seed] = torch.from_numpy(chosen)

        self.each(predict, keys)
        return actions.to(self.device)

    def blank_actions(self, rows: int) -> Tensor:
        """Zeros on the host, `seeds x rows`, with a further axis if actions are continuous."""
        spaces = self.task.spaces
        if spaces.limits:
            return torch.zeros(self.seeds, rows, spaces.actions, dtype=torch.float32)
        return torch.zeros(self.seeds, rows, dtype=torch.int64)

    def keys(self, purpose: str, steps: range) -> Tensor:
        """Numbers to seed the global generators with, `steps x seeds`."""
        return (self.streams.fork(purpose).uniform(steps) * 2**31).long()

    def each(self, call: Callable[[int, Any], None], keys: Sequence[int]) -> None:
        """Call for each seed and its model, with the global generators seeded by its key."""
        with self._own_generators():
            for seed, (model, key) in enumerate(zip(self.models, keys, strict=True)):
                self._seed_generators(key)
                try:
                    call(seed, model)
                except ValueError:  # torch's distributions refuse NaN; the driver stops that seed
                    if not self.diverged()[seed]:
                        raise

    @contextmanager
    def _own_generators(self) -> Iterator[None]:
        """The library reads the global generators and dtype, so the caller's are set aside."""
        numpy_state = np.random.get_state()
        try:
            with own_generators(self.device):
                yield
        finally:
            np.random.set_state(numpy_state)

    def _seed_generators(self, key: int) -> None:
        np.random.seed(key)
        seed_generators(key, self.device)

    def _stack_weights(self) -> dict[str, Tensor]:
        each = [self.weights(model) for model in self.models]
        stacks = {name: torch.stack([own[name].detach() for own in each]) for name in each[0]}
        for seed, own in enumerate(each):
            for name, weights in own.items():
                weights.data = stacks[name][seed]
        return stacks

    def _stack_moments(self) -> dict[str, Tensor]:
        """Adam's state, which it would otherwise make for itself at its first step."""
        stacks: dict[str, Tensor] = {}
        for seed, model in enumerate(self.models):
            names = {weights: name for name, weights in self.weights(model).items()}
            for optimiser in self.optimisers(model):
                for weights in optimiser.param_groups[0]["params"]:
                    step = torch.zeros((), dtype=torch.float32)
                    for part, like in {
                        "step": step,
                        "exp_avg": weights,
                        "exp_avg_sq": weights,
                    }.items():
                        name = f"{part}.{names[weights]}"
                        if not seed:
                            stacks[name] = like.new_zeros(self.seeds, *like.shape)
                        optimiser.state[weights][part] = stacks[name][seed]
        return stacks


class _SpacesOnly(gymnasium.Env[Any, Any]):
    """Tells a model the encoded spaces. It is never stepped."""

    def __init__(self, spaces: Spaces) -> None:
        self.observation_space = (
            Discrete(spaces.inputs) if spaces.finite else Box(-np.inf, np.inf, (spaces.inputs,))
        )
        self.action_space = (
            Box(-1, 1, (spaces.actions,)) if spaces.limits else Discrete(spaces.actions)
        )
