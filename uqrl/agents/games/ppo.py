"""The one learner behind self-play and exploiters: masked PPO with a magnet."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from uqrl.agents.games.matches import Move
from uqrl.agents.games.settings import PlaySettings
from uqrl.agents.games.teams import Networks
from uqrl.core.rows import picked, totals
from uqrl.core.streams import Streams
from uqrl.core.tensors import sections
from uqrl.envs.games.game import Game
from uqrl.envs.spaces import Spaces
from uqrl.heads.adam import Adam, packed

_VALUE_WEIGHT, _LEAST_RATE = 0.5, 0.15
_AVERAGED_SHARE = 0.08  # of the rounds so far, about


class Samples(NamedTuple):
    """The learner's own moves, with their returns in units of the payoffs' scale."""

    seen: Tensor
    legal: Tensor
    owners: Tensor
    actions: Tensor
    logs: Tensor
    values: Tensor
    returns: Tensor


class PPO:
    """Schulman et al. 2017, with an entropy bonus and a pull towards a slow copy of the policy,
    which together stop self-play from cycling (Sokota et al. 2023).

    A log barrier keeps every legal move in play, or answers to abandoned moves would be forgotten.

    Attributes:
        average: of recent weights, in which cycles cancel. It is the policy that is kept.
        centre, scale: of each seed's and seat's payoff, in the first games where that varied.
    """

    def __init__(self, settings: PlaySettings, spaces: Spaces, game: Game | None, streams: Streams):
        self.settings, self._game = settings, game
        self.population = settings.population(spaces.inputs, spaces.actions + 1)
        self.weights = packed(self.population.draw(streams))
        self.reference, self.average = ([t.clone() for t in self.weights] for _ in range(2))
        self._adam = Adam(self.weights, settings.learning_rate, momentum=0)  # lag feeds cycles
        self.centre, self.scale = self.weights[0].new_zeros(
            2, len(streams), len(spaces.seats or (0, 1))
        )
        self._updates = self.weights[0].new_zeros(())

    def team(self, members: Tensor, weights: Sequence[Tensor] | None = None) -> Networks:
        return Networks(self.population, weights or self.weights, members, self._game)

    def state(self) -> dict[str, Tensor]:
        groups = {"weights": self.weights, "reference": self.reference, "average": self.average}
        groups |= {"means": self._adam.means, "squares": self._adam.squares}
        named = {name: {str(i): t for i, t in enumerate(group)} for name, group in groups.items()}
        return sections(**named) | {
            "centre": self.centre,
            "scale": self.scale,
            "updates": self._updates,
        }

    def settle_units(self, won: Tensor, seeds: Tensor, means: Tensor) -> None:
        """From the payoffs, `games x players`, and their means. Our games need no centre."""
        unset = (self.scale == 0) & means.isfinite()
        if not self._game:
            self.centre.copy_(torch.where(unset, means, self.centre))
        squares = torch.stack(
            [totals(seeds, seat.square(), len(means)) for seat in (won - self.centre[seeds]).T], 1
        )
        spread = (squares / seeds.bincount(minlength=len(means))[:, None]).sqrt()
        self.scale.copy_(
            torch.where(unset & (spread > 1e-5 * self.centre.abs()), spread, self.scale)
        )

    def samples(self, moves: Sequence[Move], seeds: Tensor) -> Samples:
        """Team 0's moves. A move's return takes in every reward until that player moves again."""
        scale = torch.where(self.scale > 0, self.scale, 1)[seeds]
        ahead, rows, weight = -self.centre[seeds] / scale, [], self.settings.gae_lambda or 0
        for turn, _, owners, actions, logs, values, rewards in reversed(moves):
            owed = ahead[turn.games] + rewards / scale[turn.games]
            own = owed.gather(1, turn.movers[:, None])
            ahead[turn.games] = owed.scatter_(
                1, turn.movers[:, None], values[:, None].lerp(own, weight)
            )
            rows.append((turn.seen, turn.legal, owners, actions, logs, values, own[:, 0]))
        columns = map(torch.cat, zip(*rows, strict=True))
        ours = torch.cat([move.sides for move in reversed(moves)]) == 0
        return Samples(*(columns if ours.all() else (column[ours] for column in columns)))

    def update(
        self, samples: Samples, members: Tensor, number: int, progress: float, streams: Streams
    ) -> None:
        """In the round of that `number`, from 1. `progress` runs from 0 to 1 over training."""
        settings = self.settings
        assert settings.batch_size and settings.minibatch_size and settings.epochs
        self._adam.learning_rate = settings.learning_rate * max(1 - progress, _LEAST_RATE)
        entropy = settings.entropy ** (1 - progress) * settings.final_entropy**progress
        count = max(round(settings.batch_size / settings.minibatch_size), 1)
        reference, batches = self.team(members, self.reference), []
        for batch in _dealt(samples, count, members.shape[1], streams):
            anchor = reference.evaluated(*batch[:3])[0] if settings.magnet else 0.0
            batches.append((batch, anchor))
        for batch, anchor in batches * settings.epochs:
            with torch.enable_grad():
                leaves = [tensor.detach().requires_grad_() for tensor in self.weights]
                loss = self._loss(self.team(members, leaves), batch, anchor, entropy)
                torch._foreach_copy_(self._adam.gradients, torch.autograd.grad(loss, leaves))
            self._adam.step(self._updates.add_(1))
        self._adam.flush()
        torch._foreach_lerp_(self.reference, self.weights, settings.magnet_rate)
        torch._foreach_lerp_(self.average, self.weights, min(1 / (_AVERAGED_SHARE * number), 1))

    def _loss(
        self, team: Networks, batch: Samples, anchor: Tensor | float, entropy: float
    ) -> Tensor:
        settings, seeds = self.settings, batch.owners // team.size
        logs, values, rows = team.evaluated(*batch[:3])
        ratios = (picked(logs.flatten(), rows * logs.shape[1] + batch.actions) - batch.logs).exp()
        advantages = batch.returns - batch.values
        clipped = ratios.clamp(1 - settings.clip, 1 + settings.clip)
        gains = torch.minimum(ratios * advantages, clipped * advantages)
        pulls = (logs.exp() * (entropy * logs + settings.magnet * (logs - anchor))).sum(dim=1)
        pulls -= settings.barrier * entropy * torch.where(logs > -1e20, logs, 0).sum(dim=1)
        errors = (picked(values, rows) - batch.returns).square()
        # Where moves share a row, a rare observation counts for more than its share of them.
        weights = rows.bincount().float().rsqrt()[rows]
        weights /= totals(seeds, weights, len(self.scale))[seeds]
        return (picked(pulls, rows) - gains + _VALUE_WEIGHT * errors) @ weights


def _dealt(samples: Samples, count: int, size: int, streams: Streams) -> list[Samples]:
    """Minibatches, to which each seed's moves go at random, by that seed's own stream."""
    if count == 1:
        return [samples]
    seeds = samples.owners // size
    numbers = (
        seeds.argsort(stable=True).argsort()
        - (seeds.bincount().cumsum(0) - seeds.bincount())[seeds]
    )
    parts = (Streams(streams.keys[seeds]).branch(numbers).uniform(None) * count).long()
    groups = parts.argsort(stable=True).split(parts.bincount().tolist())
    return [
        Samples(*(column.index_select(0, rows) for column in samples))
        for rows in groups
        if len(rows)
    ]
