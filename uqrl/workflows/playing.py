"""A person against a trained policy."""

from collections.abc import Callable
from contextlib import closing

import torch

from uqrl.agents.games.matches import sampled
from uqrl.agents.games.run import GameRun
from uqrl.core.beliefs import ClassBelief
from uqrl.core.settings import number, seed_number
from uqrl.core.streams import Streams
from uqrl.envs.games.arena import Arena, Turn

_LATENTS, _MOST_SHOWN = 64, 40
_QUIT = ("q", "quit", "exit")


@torch.no_grad()
def play_person(
    run: GameRun,
    games: int,
    seat: int,
    seed: int,
    ask: Callable[[str], str],
    say: Callable[[str], None],
) -> list[float]:
    """The person's return in each game that was finished. Their seat moves on with each game."""
    run.policy()  # which refuses one that diverged
    streams, results = Streams.start(seed_number(seed), 1), list[float]()
    with closing(run.source().arena(streams.device)) as arena:
        seat = int(number("--seat", seat, 0, arena.players - 1, whole=True))
        everyone = Streams.start(seed, run.config.schedule.seeds)
        team = run.team(arena, everyone, _LATENTS).of_seeds([0])
        for game in range(int(number("--games", games, 1, 1e9, whole=True))):
            own, person = streams.fork(f"game {game}"), (seat + game) % arena.players
            won, moves = 0.0, 0
            members = (own.fork("members").uniform(None, arena.players)[0] * team.size).long()
            arena.start(own.uniform(None, arena.chances))
            say(f"\nGame {game + 1}. You are player {person}.")
            while turn := arena.turn():
                if (mover := int(turn.movers)) == person:
                    say(f"\n{arena.describe(person)}")
                    if (action := _asked(arena, turn, ask, say)) is None:
                        return results
                else:
                    logs = team.everyone(arena.features(turn.seen), turn.legal)[0][0]
                    unit = own.fork("moves").uniform(range(moves, moves + 1))[0]
                    action = int(sampled(logs[members[mover]], unit))
                    say(f"Player {mover}: {arena.moves(mover)[action]}.{_doubt(logs)}")
                won, moves = won + float(arena.move(torch.tensor([action]))[0, person]), moves + 1
            results.append(won)
            verdict = f"win {won:g}" if won > 0 else f"lose {-won:g}" if won else "draw"
            say(f"\n{arena.describe(person)}\nYou {verdict}. In all: {sum(results):+g}.")
    return results


def _doubt(logs: torch.Tensor) -> str:
    """Only how far the members differ, since their chances would give their cards away."""
    if len(logs) == 1:
        return ""
    return f" Its members' disagreement: {float(ClassBelief(logs.exp()).epistemic):.3f} nats."


def _asked(
    arena: Arena, turn: Turn, ask: Callable[[str], str], say: Callable[[str], None]
) -> int | None:
    moves = arena.moves(int(turn.movers))
    legal = {moves[action]: action for action in turn.legal[0].nonzero()[:, 0].tolist()}
    shown = ", ".join([*legal][:_MOST_SHOWN]) + ", ..." * (len(legal) > _MOST_SHOWN)
    if "call" in legal and "check" not in moves and "fold" not in legal:
        legal["check"] = legal["call"]
    while True:
        try:
            answer = ask(f"Your move ({shown}; q quits): ").strip().lower()
        except (EOFError, KeyboardInterrupt):
            return None
        if answer in _QUIT:
            return None
        begun = {a for name, a in legal.items() if answer.isalpha() and name.startswith(answer)}
        if answer in legal or len(begun) == 1:
            return legal[answer] if answer in legal else begun.pop()
        say(f"{answer!r} is {'not legal here' if answer in moves else 'not a move'}.")
