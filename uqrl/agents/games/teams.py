"""Whoever can take a seat: trained members, random play and lookahead."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from uqrl.envs.games.arena import Turn
from uqrl.envs.games.game import Game
from uqrl.heads.populations import Population

_ROWS_AT_ONCE = 2**14
_BARRED = -1e30  # a logit whose probability is exactly zero


class Team(ABC):
    """Has `size` members for each seed. An *owner* is `seed * size + member`."""

    size = 1

    @abstractmethod
    def choices(self, turn: Turn, owners: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's log probabilities of the moves, and the value that it expects."""


class Networks(Team):
    """Some members of a population. The last output is the value, and the others are logits."""

    def __init__(
        self, population: Population, weights: Sequence[Tensor], members: Tensor, game: Game | None
    ) -> None:
        self._population, self._weights, self._members = population, weights, members
        self._game = game if game and game.views is not None else None
        self.size = members.shape[1]

    def choices(self, turn: Turn, owners: Tensor) -> tuple[Tensor, Tensor]:
        logs, values, rows = self.evaluated(turn.seen, turn.legal, owners)
        return logs.index_select(0, rows), values.index_select(0, rows)

    def evaluated(
        self, seen: Tensor, legal: Tensor, owners: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Log probabilities and values in a table, and each move's row of it.

        Where observations are few, each member looks at each once, however many moves there are.
        """
        if self._game:
            return *self._table, owners * len(self._game.view_masks) + seen
        groups = self._members.shape[:2]
        rows, longest = _places(owners, groups.numel())
        inputs = seen.new_zeros(groups.numel() * longest, seen.shape[1]).index_copy_(0, rows, seen)
        outputs = (
            self._outputs(inputs.view(*groups, longest, -1)).flatten(0, 2).index_select(0, rows)
        )
        return (
            masked_logs(outputs[:, :-1], legal),
            outputs[:, -1],
            torch.arange(len(rows), device=rows.device),
        )

    def everyone(self, features: Tensor, legal: Tensor) -> tuple[Tensor, Tensor]:
        """All members' log probabilities and values on the same rows: `seeds x members x rows`."""
        inputs, population = features.expand(len(self._members), 1, -1, -1), self._population
        if (
            population.shared
            and (each := _ROWS_AT_ONCE // max(inputs.shape[0] * len(features), 1)) < self.size
        ):
            parts = self._members.split(max(each, 1), dim=1)
            outputs = torch.cat(
                [population.outputs(self._weights, part, inputs) for part in parts], 1
            )
        else:
            outputs = self._outputs(inputs)
        return masked_logs(outputs[..., :-1], legal), outputs[..., -1]

    def of_seeds(self, seeds: list[int]) -> "Networks":
        weights = [tensor[seeds] for tensor in self._weights]
        return Networks(self._population, weights, self._members[seeds], self._game)

    def only(self, member: int) -> "Networks":
        population = self._population
        weights = (
            self._weights if population.shared else [t[:, member, None] for t in self._weights]
        )
        return Networks(population, weights, self._members[:, member, None], self._game)

    def first(self, count: int) -> "Networks":
        """With no more latents than that. Members with weights of their own all stay."""
        members = self._members[:, :count] if self._population.shared else self._members
        return Networks(self._population, self._weights, members, self._game)

    @cached_property
    def _table(self) -> tuple[Tensor, Tensor]:
        assert self._game and self._game.views is not None
        logs, values = self.everyone(self._game.views, self._game.view_masks)
        return logs.flatten(0, 2), values.flatten()

    def _outputs(self, inputs: Tensor) -> Tensor:
        return self._population.outputs(self._weights, self._members, inputs)


class Greedy(Team):
    """A team that always plays its likeliest move."""

    def __init__(self, team: Team) -> None:
        self._team, self.size = team, team.size

    def choices(self, turn: Turn, owners: Tensor) -> tuple[Tensor, Tensor]:
        return _best_of(self._team.choices(turn, owners)[0], turn.legal)


class Random(Team):
    def choices(self, turn: Turn, owners: Tensor) -> tuple[Tensor, Tensor]:
        return _best_of(turn.legal.float(), turn.legal)


class Lookahead(Team):
    """Wins at once if it can, and else plays at random among moves that do not lose at once."""

    def __init__(self, game: Game) -> None:
        self._game = game

    def choices(self, turn: Turn, owners: Tensor) -> tuple[Tensor, Tensor]:
        assert turn.states is not None
        following, gains, over = self._each_move(turn.states)
        losses = self._each_move(following)[1].amax(dim=1).view_as(gains)
        return _best_of(torch.where(over, gains, -losses), turn.legal)

    def _each_move(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        game, count = self._game, len(self._game.moves)
        moves = torch.arange(count, device=states.device).repeat(len(states))
        following, won, over = game.step(states.repeat_interleave(count, dim=0), moves)
        gains = won.view(-1, count) * (1 - 2 * game.mover(states))[:, None] * game.legal(states)
        return following, gains, over.view_as(gains)


def masked_logs(logits: Tensor, legal: Tensor) -> Tensor:
    """Whatever the logits hold, an illegal move has no chance."""
    logits = torch.where(legal, logits.nan_to_num().clamp(-1e6, 1e6), _BARRED)
    # Over a last axis as short as this, torch's kernel is several times slower.
    return logits.movedim(-1, 0).log_softmax(dim=0).movedim(0, -1)


def _best_of(scores: Tensor, legal: Tensor) -> tuple[Tensor, Tensor]:
    best = legal & (scores == torch.where(legal, scores, -torch.inf).amax(dim=1, keepdim=True))
    return masked_logs(torch.zeros_like(scores), best), torch.zeros_like(scores[:, 0])


def _places(owners: Tensor, count: int) -> tuple[Tensor, int]:
    """Each row's place once rows are grouped by owner and padded to the longest group; its size."""
    sizes, (ranked, order) = owners.bincount(minlength=count), owners.sort(stable=True)
    longest = int(sizes.max())
    shifts = torch.arange(count, device=owners.device) * longest - (sizes.cumsum(dim=0) - sizes)
    places = torch.arange(len(owners), device=owners.device) + shifts[ranked]
    return torch.empty_like(places).index_copy_(0, order, places), longest
