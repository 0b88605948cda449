"""Games and self-play: python -m benchmarks.selfplay [PART...]"""

import time

import numpy as np
import pettingzoo
import torch

import uqrl
from benchmarks.timing import header, row, run_parts, watched
from uqrl.core.streams import Streams
from uqrl.envs.games.table import GAMES

PEERS = {
    "connect-four": "classic/connect_four-v3",
    "leduc": "classic/leduc_holdem-v4",
    "texas-holdem": "classic/texas_holdem-v4",
}


def peer_rate(name: str) -> float:
    """Without its checking wrappers."""
    env, random, moves = pettingzoo.make("aec", name).unwrapped, np.random.default_rng(0), 0
    began = time.perf_counter()
    while time.perf_counter() - began < 2:
        env.reset()
        while not env.terminations[env.agent_selection]:
            legal = np.flatnonzero(env.observe(env.agent_selection)["action_mask"])
            env.step(legal[int(random.random() * len(legal))])
            moves += 1
    return moves / (time.perf_counter() - began)


@torch.inference_mode()
def our_rate(name: str, games: int, device: str = "cpu") -> float:
    """With an observation for every move, and a new deal wherever a game ends."""
    game, streams = GAMES[name].build(torch.device(device)), Streams.start(0, 1, device)
    states, turn = game.deal(streams.uniform(None, games, game.chances)[0]), 0
    began = time.perf_counter()
    while time.perf_counter() - began < 2:
        game.observe(states, game.mover(states))
        totals = game.legal(states).cumsum(dim=1)
        picks = torch.rand(games, 1, device=device) * totals[:, -1:]
        states, _, over = game.step(states, (totals <= picks).sum(dim=1))
        ended, turn = over.nonzero()[:, 0], turn + 1
        states[ended] = game.deal(
            streams.uniform(range(turn, turn + 1), len(ended), game.chances)[0, 0]
        )
    return turn * games / (time.perf_counter() - began)


def rates(_) -> None:
    header("random play, moves a second", "uqrl", "PettingZoo", "ratio")
    for name, peer in PEERS.items():
        ours, theirs = our_rate(name, 8192), peer_rate(peer)
        row(name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.0f}x")


def trained(learner: str, game: str, steps: int | None = None):
    with watched() as cost:
        run = uqrl.selfplay(learner, game, steps=steps, device="cpu")
    figures = run.summary().merge(run.evaluate(device="cpu")).iloc[0]
    shown = (
        figures.filter(regex="exploitability|wins|disagreement").astype(float).round(4).to_dict()
    )
    row(
        learner,
        game,
        f"{figures['steps']:,}",
        f"{cost.seconds:.0f}",
        f"{cost.gibibytes:.2f}",
        figures["parameters"],
        shown,
    )
    return run


def leduc(_) -> None:
    """The ensemble gets as many moves as it can play in the time that `iet` took."""
    header("learner", "game", "moves", "seconds", "GiB", "parameters", "figures")
    seconds = trained("iet", "leduc").seconds
    trial = uqrl.selfplay("ensemble", "leduc", steps=2**20, batch_size=2**15, device="cpu")
    trained("ensemble", "leduc", int(2**20 * seconds / trial.seconds))


def connect_four(_) -> None:
    header("learner", "game", "moves", "seconds", "GiB", "parameters", "figures")
    trained("iet", "connect-four")


if __name__ == "__main__":
    run_parts(__doc__, {"rates": rates, "leduc": leduc, "connect-four": connect_four}, "pettingzoo")
