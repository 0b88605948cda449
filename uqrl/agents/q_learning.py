"""Q-learning from replay with a target network: all that the deep agents have in common."""

import math
from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from uqrl.agents.learner import Learner, Task, best_action
from uqrl.agents.replay import Fields, Replay
from uqrl.agents.settings import ReplaySettings
from uqrl.core.beliefs import Belief
from uqrl.core.devices import add_rows
from uqrl.core.graphs import captured
from uqrl.core.storage import sections
from uqrl.core.streams import Draws, Streams, by_step, step_numbers
from uqrl.envs.batch import Step
from uqrl.heads.adam import Adam
from uqrl.heads.ensemble import Architecture, Ensemble
from uqrl.heads.network import StackedNetwork

_LARGEST_SANE_WEIGHT = 1e6
_FLUSH_EVERY = 100


class QLearner(Learner):
    """A subclass gives its architecture, its loss and its rule for acting.

    Two shortcuts apply to finite observations, and neither changes a result. With fewer states
    than batch rows, the head is evaluated once per state, and that table serves both acting and
    the next update. And where it is cheaper, the target network is kept as a table too.
    """

    settings: ReplaySettings
    head_class: ClassVar[type[Ensemble]] = Ensemble

    @classmethod
    def architecture(cls, task: Task) -> Architecture:
        spaces = task.spaces
        return Architecture(spaces.inputs, spaces.finite, spaces.actions, task.settings.hidden)

    @abstractmethod
    def slope(self, predicted: Tensor, targets: Tensor, batch: dict[str, Tensor]) -> Tensor:
        """The derivative of each row's loss. Both are `seeds x batch x members x quantiles`."""

    def judge(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """From the target's predictions, those to bootstrap from and their actions' scores."""
        return values, values.mean(dim=-1)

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
            "terminated": ((), torch.bool),
            "following": observation,
        }
        return fields | ({"mask": ((spaces.actions,), torch.bool)} if spaces.masked else {})

    @classmethod
    def footprint(cls, task: Task) -> int:
        shape, settings = cls.architecture(task), task.settings
        transition = sum(math.prod(size) * kind.itemsize for size, kind in cls.fields(task).values())
        memory = transition * min(settings.buffer_size, task.steps)
        widths = sum(shape.widths[1:]) + (0 if shape.finite else shape.inputs)
        activations = 4 * shape.members * settings.batch_size * widths
        tables = 4 * shape.members * shape.inputs * sum(shape.widths[1:]) * shape.finite
        draws = 8 * 100 * settings.batch_size * -(-settings.updates // settings.train_every)
        return 2 * memory + 11 * 4 * shape.weights + 4 * activations + tables + 4 * draws

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        self.settings = settings = task.settings
        self.head = self.head_class(shape := self.architecture(task), streams.fork("head"))
        if not task.steps:
            return
        self.adam = Adam(self.head.network.parameters, settings.learning_rate)
        capacity = min(settings.buffer_size, task.steps)
        self.replay = Replay(self.fields(task), capacity, streams.fork("replay"))

        few_states = shape.finite and shape.inputs <= settings.batch_size
        self._table = self.head.forward(None) if few_states else None
        rows_per_copy = settings.batch_size * settings.updates * settings.target_every
        worth_a_table = shape.finite and shape.inputs * settings.train_every <= rows_per_copy
        self._target: StackedNetwork | Tensor
        if worth_a_table and not task.spaces.masked:
            self._target = self._bootstrap(self.head.predict(None), None).contiguous()
        else:
            self._target = StackedNetwork([t.clone() for t in self.head.network.parameters])

        # Offsets that turn an index within one seed, or one member, into a row of the whole stack.
        members = torch.arange(self.seeds * shape.members, device=self.device)
        rows = shape.inputs if few_states else settings.batch_size
        self._member_rows = members.view(self.seeds, -1) * rows
        self._member_pairs = self._member_rows[:, None] * shape.outputs
        self._seed_states = torch.arange(self.seeds, device=self.device)[:, None] * shape.inputs
        self._batch_rows = torch.arange(settings.batch_size, device=self.device)
        self._update = captured(self.update, self.device)

    def state(self) -> dict[str, Tensor]:
        if not self.task.steps:
            return sections(head=self.head.state())
        by_seed, target = self.head.by_seed, self._target
        return sections(
            head=self.head.state(),
            adam=by_seed("mean", self.adam.means) | by_seed("square", self.adam.squares),
            target={"table": target}
            if isinstance(target, Tensor)
            else by_seed("network", target.parameters),
            memory=self.replay.columns,
        )

    def refresh(self) -> None:
        if self.task.steps and self._table is not None:
            self.head.forward(None, out=self._table)

    def diverged(self) -> Tensor:
        def largest(stacked: list[Tensor]) -> Tensor:
            rows = [tensor.view(self.seeds, -1) for tensor in stacked]
            return torch.stack([row.amax(dim=1) - row.amin(dim=1) for row in rows]).amax(dim=0)

        sane = largest(self.adam.parameters) < _LARGEST_SANE_WEIGHT
        return ~(sane & largest(self.adam.squares).isfinite())

    def belief(self, observations: Tensor, so_far: Tensor) -> Belief:
        return self.head.belief(self.head.predict(observations).movedim(1, 0))

    def values(self, observation: Tensor) -> Tensor:
        """The predictions for one observation per seed: `seeds x members x actions x quantiles`."""
        if self._table is None:
            return self.head.predict(observation[:, None]).squeeze(2)
        table = self._table[-1]
        rows = (self._member_rows + observation[:, None]).view(-1)
        return table.flatten(0, 2).index_select(0, rows).view(*table.shape[:2], *table.shape[3:])

    def plan(self, steps: range) -> Draws:
        self._plan_updates(steps)
        return {"slots": self.replay.slots(steps)}

    def transition(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> Draws:
        """The values of `fields` for one step."""
        transition = {
            "observation": observation,
            "action": action,
            "reward": step.reward.float(),
            "terminated": step.terminated,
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
            self._copy_to_target()
        if taken % _FLUSH_EVERY == 0:
            self.adam.flush()

    def update(self, draws: Draws) -> tuple[()]:
        """One gradient step for every seed, on the replay rows in `draws`."""
        batch = self.replay.sample(draws["rows"])
        if self._table is None:
            inputs, rows = self.head.share(batch["observation"]), self._batch_rows
            activations = self.head.forward(inputs)
        else:
            inputs, rows, activations = None, batch["observation"], self._table
        *_, actions, quantiles = activations[-1].shape
        values = activations[-1].view(-1, quantiles)
        taken = torch.add(batch["action"], rows, alpha=actions)[..., None] + self._member_pairs
        predicted = values.index_select(0, taken.view(-1)).view(*taken.shape, quantiles)

        slope = self.slope(predicted, self.targets(batch), batch).view(-1, quantiles)
        slope = add_rows(torch.zeros_like(values), taken.view(-1), slope)
        slope.div_(self.settings.batch_size)
        self.head.backward(inputs, activations, slope, out=self.adam.gradients)
        self.regularise(draws)
        self.adam.step(draws["count"])
        self.refresh()
        return ()

    def targets(self, batch: dict[str, Tensor]) -> Tensor:
        """Reward plus discounted value, `seeds x batch x members x quantiles`, ascending."""
        if isinstance(self._target, Tensor):
            rows = (batch["following"] + self._seed_states).view(-1)
            ahead = self._target.flatten(0, 1).index_select(0, rows)
            ahead = ahead.view(self.seeds, -1, *ahead.shape[1:])
        else:
            values = self.head.predict(batch["following"], self._target)
            ahead = self._bootstrap(values, batch.get("mask")).contiguous()
        discount = torch.where(batch["terminated"], 0.0, self.settings.gamma).float()
        return ahead.mul_(discount[..., None, None]).add_(batch["reward"][..., None, None])

    def _bootstrap(self, values: Tensor, mask: Tensor | None) -> Tensor:
        """The best action's sorted quantiles, `seeds x rows x members x quantiles`."""
        values, scores = self.judge(values)
        if values.shape[-1] == 1 and mask is None:
            return scores.amax(dim=-1, keepdim=True).transpose(1, 2)
        best = best_action(scores, None if mask is None else mask[:, None])
        chosen = values.take_along_dim(best[..., None, None], dim=3).squeeze(3)
        return chosen.sort(dim=-1).values.transpose(1, 2)

    def _copy_to_target(self) -> None:
        if isinstance(self._target, Tensor):
            self._target.copy_(self._bootstrap(self.head.predict(None), None))
        else:
            torch._foreach_copy_(self._target.parameters, self.head.network.parameters)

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
