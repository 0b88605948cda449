"""How good a team is: against fixed opponents, an exploiter, or an exact best response."""

from contextlib import closing

import torch
from torch import Tensor

from uqrl.agents.games.league import League, sized
from uqrl.agents.games.matches import Cast, play, returns
from uqrl.agents.games.settings import SingleSettings
from uqrl.agents.games.teams import Greedy, Lookahead, Networks, Random, Team
from uqrl.core.arrays import thinned
from uqrl.core.beliefs import ClassBelief
from uqrl.core.streams import Streams
from uqrl.envs.games.arena import Arena
from uqrl.envs.games.exploitability import LeducTree
from uqrl.envs.games.leduc import Leduc
from uqrl.envs.games.sources import GameSource

Figures = dict[str, Tensor]
"""A value for each seed, by name."""

_GAMES_AT_ONCE, _ZOO_GAMES_AT_ONCE = 8192, 100
_MOST_POSITIONS = 500
_EXPLOITER = SingleSettings(
    magnet=0, entropy=0.02, final_entropy=0.002, barrier=0.1, learning_rate=3e-3
)


def usual_games(arena: Arena) -> int:
    """Chance makes a return noisy, and a user's game is slow."""
    return 200 if not arena.game else 20_000 if arena.game.chances else 2000


@torch.no_grad()
def match(
    arena: Arena, ours: Team, theirs: Team, streams: Streams, games: int | None = None
) -> Tensor:
    """Our return in each game, `seeds x games`. We take each seat by turns, and they the rest."""
    games, parts = games or usual_games(arena), []
    at_once = max(
        (_GAMES_AT_ONCE if arena.game else _ZOO_GAMES_AT_ONCE) // len(streams), arena.players
    )
    for first in range(0, games, at_once):
        counts = torch.full_like(streams.keys, min(at_once, games - first))
        cast = Cast.of(streams.fork(f"games from {first}"), counts, arena.players, 1, alone=0)
        won = returns(play(arena, [ours, theirs], cast))
        parts.append(won[cast.sides == 0].view(len(streams), -1))
    return torch.cat(parts, dim=1).double()


@torch.no_grad()
def against_fixed(
    arena: Arena, team: Networks, streams: Streams, games: int | None = None
) -> Figures:
    """Against random play and, in a game with nothing hidden, two-move lookahead."""
    opponents: dict[str, Team] = {"random": Random()}
    if arena.game and not arena.game.chances:
        opponents["lookahead"] = Lookahead(arena.game)
    figures = _exact(arena.game, team) if isinstance(arena.game, Leduc) else {}
    team = team.first(32)
    for name, opponent in opponents.items():
        won = match(arena, team, opponent, streams.fork(name), games)
        figures |= {
            f"return_against_{name}": won.mean(dim=1),
            f"wins_against_{name}": (won > 0).double().mean(dim=1),
        }
    return figures | {"disagreement": _disagreement(arena, team, streams.fork("positions"))}


def under_attack(
    source: GameSource, team: Networks, streams: Streams, steps: int, games: int | None
) -> Figures:
    """Train a fresh policy against the frozen team, and then let it play its best moves."""
    league = League(sized(_EXPLOITER, source, steps), source, streams.fork("exploiter"), team)
    with closing(league.arena) as arena:
        while league.steps.min() < steps:
            league.round(steps)
        learner = league.learner
        exploiter = Greedy(learner.team(learner.population.members(streams, 1), learner.average))
        attacked = match(arena, team, exploiter, streams.fork("attack"), games).mean(dim=1)
        # Our own games are zero-sum, so over both seats self-play returns exactly nothing.
        usual = (
            0 * attacked.abs()
            if arena.game
            else match(arena, team, team, streams.fork("usual"), games).mean(dim=1)
        )
    return {"training_return": usual, "attacked_return": attacked, "gap": usual - attacked}


def _exact(game: Leduc, team: Networks) -> Figures:
    assert game.views is not None
    tree, tables = LeducTree(game), team.everyone(game.views, game.view_masks)[0]
    values = [tree.exploitability(tree.mixture(members.double().exp())) for members in tables]
    return {"exploitability": tables.new_tensor(values, dtype=torch.float64)}


def _disagreement(arena: Arena, team: Networks, streams: Streams) -> Tensor:
    """The mutual information of member and move, over the positions of each seed's own games."""
    cast = Cast.of(
        streams, torch.full_like(streams.keys, 200 if arena.game else 16), arena.players, 0, 1
    )
    turns = [move.turn for move in play(arena, [team], cast)]
    games, legal, seen = (
        torch.cat([getattr(t, part) for t in turns]) for part in ("games", "legal", "seen")
    )
    found = []
    for seed in range(len(streams)):
        rows = (cast.seeds[games] == seed).nonzero()[:, 0]
        rows = rows[thinned(len(rows), _MOST_POSITIONS)]
        logs = team.of_seeds([seed]).everyone(arena.features(seen[rows]), legal[rows])[0][0]
        found.append(ClassBelief(logs.double().exp()).epistemic.mean())
    return torch.stack(found)
