import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces
from pettingzoo import AECEnv
from typer.testing import CliRunner

import uqrl
from tests.cli.test_commands import call
from uqrl import UqrlError
from uqrl.agents.games import judging
from uqrl.agents.games.league import League
from uqrl.agents.games.matches import sampled
from uqrl.agents.games.table import PLAYERS
from uqrl.agents.games.teams import Lookahead, Random, masked_logs
from uqrl.cli.app import app
from uqrl.core.streams import Streams
from uqrl.envs.games import zoo
from uqrl.envs.games.faces import GameEnv
from uqrl.envs.games.sources import open_game

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


class Relay(AECEnv):
    """Three players move once each. Only the last move pays them, and the second leaves at once.

    All see the same, and each seat has its own good move among three, and its own units.
    """

    metadata = {"name": "relay"}  # noqa: RUF012
    possible_agents = ("a", "b", "c")

    def __init__(self, actions=3000, fault=None):
        self.actions, self.fault = actions, fault

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Box(0, 1) if self.fault == "box" else spaces.Discrete(self.actions)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.good = list(self.possible_agents), "a", {}
        mask = np.arange(self.actions) >= self.actions - 3 * (self.fault != "stuck")
        self.infos = {agent: {"action_mask": mask} for agent in self.agents}
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")

    def observe(self, agent):
        return 0

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            return self._was_dead_step(action)
        assert action >= self.actions - 3, "a masked move was played"
        if self.fault == "endless":
            return None
        self.good[agent] = float(self.actions - 1 - action == "abc".index(agent))
        self._clear_rewards()
        if agent == "b":
            self.rewards["b"], self.terminations["b"] = self.good["b"], True
        if agent == "c":
            units = {"a": (1000, 0), "c": (1, 100)}
            self.rewards = {n: self.good[n] * units[n][0] + units[n][1] for n in self.agents}
            self.truncations = dict.fromkeys(self.agents, True)
        self.agent_selection = {"a": "b", "b": "c", "c": "a"}[agent]
        self._deads_step_first()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("learner", PLAYERS)
def test_a_learner_grows_far_less_exploitable_than_random_play(learner, device):
    few = {"members": 2} if learner != "single" else {}
    run = uqrl.selfplay(learner, "leduc", steps=300_000, batch_size=2000, device=device, **few)
    assert 300_000 <= run.summary()["steps"][0] < 301_000
    team = run.team(
        arena := run.source().arena(torch.device(device)), s := Streams.start(0, 1, device), 16
    )
    figures = judging.against_fixed(arena, team, s, 4000)
    assert figures["exploitability"] < 1.0  # uniform play's is 2.37
    assert figures["return_against_random"] > 0.3
    assert (figures["disagreement"] > 1e-9) == (learner != "single")


def test_each_seat_learns_its_own_delayed_reward_among_thousands_of_moves():
    run = uqrl.selfplay("iet", Relay, steps=6000, batch_size=300, out="run", learning_rate=0.01)
    member = uqrl.load("run").policy().sample(0)
    for seat in range(3):
        chances = member.probabilities([0, 0], np.arange(3000) >= 2997, player=seat)
        assert chances[0, 2999 - seat] > 0.8 and not chances[:, :2997].any()
    assert (run.history().filter(like="return").iloc[-1] > [600, 0.6, 100.6]).all()
    with pytest.raises(UqrlError, match="legal moves"):
        member.act(0, player=0)
    with pytest.raises(UqrlError, match="Pass it again"):
        uqrl.resume("run", steps=7000)


def test_a_pettingzoo_id_trains_and_takes_the_games_own_observations():
    run = uqrl.selfplay("ensemble", "pettingzoo:tictactoe_v3", steps=600, members=3, past=0.5)
    env = run.source().make()
    env.reset()
    env.step(4)
    seen, policy = env.last()[0], run.policy()
    chances = policy.sample(1).probabilities(seen)
    batch = policy.sample(1).probabilities(seen["observation"][None], seen["action_mask"][None])
    assert (
        chances[4] == 0 and chances.sum() == pytest.approx(1) and np.array_equal(batch[0], chances)
    )
    assert np.isclose(policy.belief(seen).draws, chances, atol=1e-6).all(axis=1).sum() == 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("game", ["leduc", "connect-four", "texas-holdem"])
def test_an_interrupted_run_ends_as_an_unbroken_one(game, device, monkeypatch):
    keys = {"seeds": 2, "steps": 3000, "past": 0.3, "device": device}
    whole, real = uqrl.selfplay("iet", game, **keys), League.round

    def interrupting(league, budget):
        if league.rounds == 2:
            signal.raise_signal(signal.SIGINT)
        return real(league, budget)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(League, "round", interrupting)
        uqrl.selfplay("iet", game, out="run", **keys)
    assert uqrl.load("run").summary()["steps"].max() < 2500
    resumed, env = uqrl.resume("run", device=device), GameEnv(game)
    env.reset(seed=0)
    ours, theirs = (
        run.policy(1).sample(5).probabilities(env.last()[0]) for run in (whole, resumed)
    )
    assert np.allclose(ours, theirs, atol=0, rtol=0)
    pd.testing.assert_frame_equal(whole.history(), resumed.history())


def test_a_seed_plays_the_same_in_any_company():
    alone, among = (uqrl.selfplay("single", "connect-four", seeds=n, steps=1500) for n in (1, 3))
    pd.testing.assert_frame_equal(alone.history()[:3], among.history()[:3])


def test_an_exploiter_nears_the_exact_best_response_and_never_passes_it():
    run = uqrl.selfplay("single", "leduc", steps=600)
    found = run.exploit(steps=150_000).iloc[0]
    assert 0.85 * found["exploitability"] < found["gap"] < found["exploitability"] + 0.12


def test_lookahead_takes_a_win_and_else_blocks():
    arena = open_game("connect-four").arena(torch.device("cpu"))
    for moves, best in (([0, 6, 0, 6, 0], 0), ([0, 6, 0, 6, 0, 6], 0), ([0, 6, 0, 6, 1, 6, 0], 6)):
        arena.start(torch.empty(1, 0))
        for move in moves:
            arena.move(torch.tensor([move]))
        assert Lookahead(arena.game).choices(arena.turn(), None)[0].exp()[0, best] == 1
    assert (
        judging.match(arena, Lookahead(arena.game), Random(), Streams.start(0, 1), 300).mean() > 0.8
    )


def test_no_logit_or_random_number_picks_a_masked_move():
    logits = torch.tensor([[0, 0, 0, 0], [9e30, -9e30, -9e30, 9e30], [torch.nan] * 4])
    logs = masked_logs(logits, torch.tensor([False, True, True, False]))
    for unit in (2.0**-53, 0.5, 1 - 2.0**-53):
        assert set(sampled(logs, torch.full((3,), unit, dtype=torch.float64)).tolist()) <= {1, 2}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("box", "continuous"), ("stuck", "no legal move"), ("endless", "not ended")],
)
def test_a_faulty_game_is_named(fault, cause, monkeypatch):
    monkeypatch.setattr(zoo, "LONGEST_GAME", 200)
    with pytest.raises(UqrlError, match=cause):
        uqrl.selfplay("single", Relay, env_options={"fault": fault})


def test_the_commands_train_exploit_cross_play_and_play():
    for name in ("a", "b"):
        trained = call(f"selfplay single connect-four --steps 1000 --out {name} --json")
    assert trained["seeds"][0]["games"] > 20 and "wins_against_lookahead" in trained["figures"]
    assert call("exploit a --steps 1000 --games 50 --json")["figures"]["gap"]["values"] == 1
    assert abs(call("exploit a --against b --games 400 --json")["cross_play"][0]["return"]) < 0.2
    typed = "banana\n9\n" + "1\n2\n3\n4\n5\n6\n7\n" * 21
    said = CliRunner().invoke(app, ["play", "a", "--seed", "0"], input=typed).stdout
    assert "'banana' is not a move" in said and "In all:" in said


def test_a_study_of_games_is_kept_and_reported():
    grid = {"env": "texas-holdem", "steps": 600, "seeds": 2, "eval_every": 300}
    results = uqrl.study(grid, vary={"agent": ["iet"]}, out="study")
    assert results["gap"].notna().all() and results["seconds"].min() > 0
    assert "return lost to an exploiter" in Path("study/report.html").read_text()
    pd.testing.assert_frame_equal(uqrl.load("study").results(), results)
