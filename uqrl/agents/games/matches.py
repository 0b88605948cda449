"""Playing a batch of whole games."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from uqrl.agents.games.teams import Team
from uqrl.core.streams import Streams
from uqrl.envs.games.arena import Arena, Turn


@dataclass(frozen=True)
class Cast:
    """Who plays each game. A member keeps its seat for the whole game.

    Attributes:
        seeds: the seed that each game belongs to.
        streams: a random stream for each game.
        sides: the team in each seat, `games x players`.
    """

    seeds: Tensor
    streams: Streams
    sides: Tensor

    @classmethod
    def of(cls, streams: Streams, counts: Tensor, players: int, share: float, alone: int) -> "Cast":
        """`counts` games for each seed. In a `share` of them, team `alone` has one seat, by turns,
        and the other team the rest. In the others, team 0 has every seat.
        """
        seeds = torch.repeat_interleave(counts)
        numbers = torch.arange(len(seeds), device=seeds.device) - (counts.cumsum(0) - counts)[seeds]
        own = Streams(streams.keys[seeds]).branch(numbers)
        first = (streams.fork("seats").uniform(None) * players).long()[seeds]
        seat = (numbers + first)[:, None] % players == torch.arange(players, device=seeds.device)
        mixed = own.fork("opponents").uniform(None, 1) < share
        return cls(seeds, own, (mixed & (seat == bool(alone))).long())


class Move(NamedTuple):
    """A turn of each game that was under way, with the chosen moves' log probabilities."""

    turn: Turn
    sides: Tensor
    owners: Tensor
    actions: Tensor
    logs: Tensor
    values: Tensor
    rewards: Tensor


def play(arena: Arena, teams: Sequence[Team], cast: Cast, *, hide_seats: float = 0) -> list[Move]:
    """Every turn, in order. In a share of games, PettingZoo's players are not told their seats."""
    draws = cast.streams.uniform(None, arena.players + 1 + arena.chances)
    sizes = cast.sides.new_tensor([team.size for team in teams])[cast.sides]
    owners = cast.seeds[:, None] * sizes + (draws[:, : arena.players] * sizes).long()
    arena.start(draws[:, arena.players + 1 :], draws[:, arena.players] < hide_seats)
    keys, moves = cast.streams.fork("moves").keys, list[Move]()
    while turn := arena.turn():
        seats = turn.games * arena.players + turn.movers
        sides, own = cast.sides.view(-1)[seats], owners.view(-1)[seats]
        logs, values = _choices(teams, turn, sides, own)
        unit = Streams(keys[turn.games]).uniform(range(len(moves), len(moves) + 1))[0]
        actions = sampled(logs, unit)
        chosen = logs.gather(1, actions[:, None])[:, 0]
        moves.append(Move(turn, sides, own, actions, chosen, values, arena.move(actions)))
    return moves


def sampled(logs: Tensor, unit: Tensor) -> Tensor:
    """By the inverse of each row's distribution, which can never land on a move of no chance."""
    totals = logs.exp().cumsum(dim=1, dtype=torch.float64)
    return torch.searchsorted(totals, unit[:, None] * totals[:, -1:])[:, 0]


def returns(moves: Sequence[Move]) -> Tensor:
    """What each player won in each game: `games x players`."""
    totals = torch.zeros_like(moves[0].rewards)
    for move in moves:
        totals[move.turn.games] += move.rewards
    return totals


def _choices(
    teams: Sequence[Team], turn: Turn, sides: Tensor, owners: Tensor
) -> tuple[Tensor, Tensor]:
    if len(teams) == 1:
        return teams[0].choices(turn, owners)
    logs = torch.empty_like(turn.legal, dtype=torch.float32)
    values = logs.new_empty(len(logs))
    for side, team in enumerate(teams):
        if len(rows := (sides == side).nonzero()[:, 0]):
            logs[rows], values[rows] = team.choices(turn.rows(rows), owners[rows])
    return logs, values
