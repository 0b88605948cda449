"""Q-learning from replay with a target network: all that the deep agents have in common."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from uqrl.agents.learner import Learner, Task, blown_up
from uqrl.agents.replay import Fields, Replay, Transitions
from uqrl.agents.settings import ReplaySettings
from uqrl.agents.targets import TargetNetwork, TargetTable
from uqrl.core import graphs
from uqrl.core.beliefs import Belief
from uqrl.core.rows import add_rows, distinct_rows, read_rows
from uqrl.core.streams import Draws, Streams, by_step, step_numbers
from uqrl.core.tensors import sections
from uqrl.envs.batch import Step
from uqrl.heads.adam import Adam
from uqrl.heads.ensemble import Architecture, Ensemble
from uqrl.heads.network import blank

_FLUSH_EVERY = 100


class QLearner(Learner):
    """A subclass gives its architecture, its loss and its rule for acting.

    Three shortcuts apply to finite observations, and none changes a result. With fewer states
    than batch rows, the head is evaluated once per state, and that table serves both acting and
    the next update. Where it is cheaper, the target network is kept as a table too. And on the
    CPU, a quantile loss is found once for all the copies of a transition in a batch.
    """

    settings: ReplaySettings
    head_class: ClassVar[type[Ensemble]] = Ensemble

    @classmethod
    def architecture(cls, task: Task) -> Architecture:
        spaces = task.spaces
        return Architecture(spaces.inputs, spaces.finite, spaces.actions, task.settings.hidden)

    @abstractmethod
    def slope(self, predicted: Tensor, targets: Tensor, batch: Transitions) -> Tensor:
        """The derivative of each row's loss. Both are `rows x members x quantiles`."""

    def judge(self, values: Tensor, batch: Transitions) -> tuple[Tensor, Tensor]:
        """From the target's predictions, those to bootstrap from and their actions' scores."""
        return values, values.mean(dim=-1) if values.shape[-1] > 1 else values.squeeze(-1)

    def regularise(self, draws: Draws) -> None:
        """Add to the optimiser's gradients whatever does not come from the batch."""

    @classmethod
    def fields(cls, task: Task) -> Fields:
        """What replay keeps of a transition."""
        spaces = task.spaces
        observation = ((), torch.int64) if spaces.finite else ((spaces.inputs,), torch.float32)
        fields = {
            "observation": observation,
            "action": ((), torch.int64),
            "reward": ((), torch.float32),
            "discount": ((), torch.float32),
            "following": observation,
        }
        return fields | ({"mask": ((spaces.actions,), torch.bool)} if spaces.masked else {})

    @classmethod
    def footprint(cls, task: Task, device: torch.device) -> int:
        shape, settings = cls.architecture(task), task.settings
        transition = sum(
            math.prod(size) * kind.itemsize for size, kind in cls.fields(task).values()
        )
        memory = transition * min(settings.buffer_size, task.steps)
        widths = sum(shape.widths[1:]) + (0 if shape.finite else shape.inputs)
        activations = 4 * shape.members * settings.batch_size * widths
        tables = 4 * shape.members * shape.inputs * sum(shape.widths[1:]) * shape.finite
        draws = 8 * 100 * settings.batch_size * -(-settings.updates // settings.train_every)
        return 2 * memory + 11 * 4 * shape.weights + 4 * activations + tables + 4 * draws

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        self.settings = settings = task.settings
        shape = self.architecture(task)
        if not task.steps:  # its weights will be loaded
            shape = replace(shape, initialiser=blank)
        self.head = self.head_class(shape, streams.fork("head"))
        if not task.steps:
            return
        self.adam = Adam(self.head.network.parameters, settings.learning_rate)
        capacity = min(settings.buffer_size, task.steps)
        self.replay = Replay(self.fields(task), capacity, streams.fork("replay"))

        few_states = shape.finite and shape.inputs <= settings.batch_size
        self._table = self.head.forward(None) if few_states else None
        self._by_state = self._table and self.head.split(self._table[-1]).flatten(0, 2)
        rows_per_copy = settings.batch_size * settings.updates * settings.target_every
        worth_a_table = shape.finite and shape.inputs * settings.train_every <= rows_per_copy
        target = TargetTable if worth_a_table and not task.spaces.masked else TargetNetwork
        self._target = target(self.head, self.judge)

        self._gamma = torch.full_like(streams.keys, settings.gamma, dtype=torch.float32)
        self._weight = self._gamma.new_full((), 1 / settings.batch_size)
        self._merge_copies = (
            not graphs.replays(self.device)
            and few_states
            and target is TargetTable
            and shape.quantiles > 1
            and self.fields(task) == QLearner.fields(task)  # else equal steps can differ
            and self.seeds * 2 * shape.outputs * shape.inputs**2 < 2**31  # the key's upper half
        )

        # Offsets that turn an index within one seed, or one member, into a row of the whole stack.
        rows = shape.inputs if few_states else settings.batch_size
        members = torch.arange(self.seeds * shape.members, device=self.device).view(self.seeds, -1)
        position = torch.arange(self.seeds * settings.batch_size, device=self.device)
        seed, row = position // settings.batch_size, position % settings.batch_size
        self._member_rows = members * rows
        self._offsets = {
            "first_pair": (self._member_rows[seed] + (0 if few_states else row[:, None]))
            * shape.outputs,
            "first_state": seed * shape.inputs,
        }
        self._slope = torch.zeros(
            members.numel(), rows, shape.widths[-1], dtype=torch.float32, device=self.device
        )
        self._update = graphs.captured(self.update, self.device)

    def state(self) -> dict[str, Tensor]:
        if not self.task.steps:
            return sections(head=self.head.state())
        by_seed = self.head.by_seed
        return sections(
            head=self.head.state(),
            adam=by_seed("mean", self.adam.means) | by_seed("square", self.adam.squares),
            target=self._target.state(),
            memory=self.replay.columns,
        )

    def refresh(self) -> None:
        if self.task.steps and self._table is not None:
            self.head.forward(None, out=self._table)

    def diverged(self) -> Tensor:
        squares = torch.stack([t.view(self.seeds, -1).amax(dim=1) for t in self.adam.squares])
        weights = (tensor.view(self.seeds, -1) for tensor in self.adam.parameters)
        return blown_up(weights) | ~squares.amax(dim=0).isfinite()

    def belief(self, observations: Tensor, so_far: Tensor) -> Belief:
        return self.head.belief(self.head.predict(observations).movedim(1, 0))

    def values(self, observation: Tensor) -> Tensor:
        """The predictions for one observation per seed: `seeds x members x actions x quantiles`."""
        if not isinstance(self._by_state, Tensor):
            return self.head.predict(observation[:, None]).squeeze(2)
        rows = (self._member_rows + observation.unsqueeze(1)).view(-1)
        return self._by_state.index_select(0, rows).view(self.seeds, -1, *self._by_state.shape[1:])

    def plan(self, steps: range) -> Draws:
        self._plan_updates(steps)
        return {"slots": self.replay.slots(step_numbers(steps, self.device))}

    def transition(
        self, observation: Tensor, action: Tensor, step: Step, draws: Draws
    ) -> Transitions:
        """The values of `fields` for one step."""
        transition = {
            "observation": observation,
            "action": action,
            "reward": step.reward.float(),
            "discount": self._gamma.masked_fill(step.terminated, 0),
            "following": step.following,
        }
        return transition if step.mask is None else transition | {"mask": step.mask}

    def observe(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> None:
        self.replay.store(draws["slots"], self.transition(observation, action, step, draws))

    def learn(self, step: int) -> None:
        settings, taken = self.settings, step + 1
        for draws in self._updates.get(step, ()):
            self._update(draws)
        if taken % settings.target_every == 0:
            self._target.catch_up()
        if taken % _FLUSH_EVERY == 0:
            self.adam.flush()

    def update(self, draws: Draws) -> tuple[()]:
        """One gradient step for every seed, on the replay rows in `draws`."""
        shape = self.head.architecture
        batch = self.sample(draws)
        if self._table is None:
            inputs = self.head.share(batch["observation"].unflatten(0, (self.seeds, -1)))
            activations, pair = self.head.forward(inputs), batch["action"]
        else:
            inputs, activations = None, self._table
            pair = torch.add(batch["action"], batch["observation"], alpha=shape.outputs)
        taken = (batch["first_pair"] + pair.unsqueeze(1)).view(-1)
        predicted = read_rows(activations[-1].view(-1, shape.quantiles), taken)

        targets = torch.addcmul(
            batch["reward"].view(-1, 1, 1),
            batch["discount"].view(-1, 1, 1),
            self._target.ahead(batch),
        )
        slope = self.slope(predicted.view(len(pair), shape.members, -1), targets, batch)
        add_rows(self._slope.zero_().view(-1, shape.quantiles), taken, slope.mul_(batch["weight"]))
        self.head.network.backward(inputs, activations, self._slope, out=self.adam.gradients)
        self.regularise(draws)
        self.adam.step(draws["count"])
        self.refresh()
        return ()

    def sample(self, draws: Draws) -> Transitions:
        """All seeds' batches, end to end, with each row's offsets and its weight in the loss."""
        batch = self.replay.sample(draws["rows"]) | self._offsets
        if not self._merge_copies:
            return batch | {"weight": self._weight}
        keep, copies = distinct_rows(self._identity(batch))
        batch = {name: values.index_select(0, keep) for name, values in batch.items()}
        return batch | {"weight": copies.view(-1, 1, 1) * self._weight}

    def _identity(self, batch: Transitions) -> Tensor:
        """A number that two rows share only if they are the same transition of the same seed."""
        shape = self.head.architecture
        key = torch.add(
            batch["observation"], batch["following"] + batch["first_state"], alpha=shape.inputs
        )
        key = torch.add(batch["action"], key, alpha=shape.outputs)
        key = torch.add(batch["discount"] > 0, key, alpha=2)
        return torch.add(batch["reward"].view(torch.int32), key, alpha=2**32)

    def _plan_updates(self, steps: range) -> None:
        """For each step that ends in a round of updates, the draws of each update."""
        settings, every = self.settings, self.settings.train_every
        first = -(-max(settings.warmup, 1) // every) * every - 1
        due = range(max(first, steps.start + (first - steps.start) % every), steps.stop, every)
        self._updates: dict[int, list[Draws]] = {}
        if not due:
            return
        numbers = step_numbers(due, self.device)[:, None]
        earlier = (numbers - first) // every * settings.updates
        counts = earlier + torch.arange(1, settings.updates + 1, device=self.device)
        stored = (numbers + 1).clamp_max(settings.buffer_size).expand_as(counts).flatten()
        rows = self.replay.choose(counts.flatten(), stored, settings.batch_size)
        each = by_step({"rows": rows, "count": counts.flatten().float(), "stored": stored.float()})
        for index, step in enumerate(due):
            self._updates[step] = each[index * settings.updates : (index + 1) * settings.updates]
