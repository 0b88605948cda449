"""How well the agents learn: `safe-explorer`'s targets, and the other agents' known behaviour.

Name parts to run only those. The defaults were tuned with `seed=100` and on maps from
`map_seed=1000`; everything here uses `seed=0` and maps 0 to 9.
"""

import statistics
import sys
import time

import gymnasium
import numpy as np
import pandas as pd

import uqrl
from benchmarks import baselines
from benchmarks.timing import header, machine, row
from uqrl.envs.model import Model

AGENT, CAUTIOUS = "safe-explorer", "mean-std:0.5"
CLIFFS = [("cliff-falls", {"fall_reward": 0}), ("cliff-falls", {}), ("cliff-rewards", {})]


def named(env: str, options: dict) -> str:
    return ", ".join([f"`{env}`", *(f"{key} {value}" for key, value in options.items())])


def optimal(values: pd.Series, best: float) -> str:
    return f"{(values > best - 1e-6).sum()} of {len(values)}"


def cliff_row(agent: str, env: str, options: dict, risk: str, own: str | None = None) -> None:
    """With `own`, the world arrives as a function that makes that Gymnasium id."""
    make = (lambda **given: gymnasium.make(own, **given)) if own else env
    run = uqrl.train(agent, make, seeds=32, risk=risk, env_options=options)
    best = uqrl.solve(env, risk=risk, env_options=options).value
    world = named(env, options) + (", as a user's environment" if own else "")
    falls = run.summary()["falls"].median()
    row(
        f"`{agent}`",
        world,
        f"`{risk}`",
        f"{falls:g}",
        optimal(run.evaluate(env=env)["value"], best),
    )


def cliffs() -> None:
    header("agent", "world", "risk", "falls", "optimal")
    for risk in (CAUTIOUS, "mean", "cvar:0.1"):
        for env, options in CLIFFS:
            cliff_row(AGENT, env, options, risk)
    cliff_row(AGENT, *CLIFFS[0], CAUTIOUS, own="uqrl/CliffFalls-v0")


def others() -> None:
    header("agent", "world", "risk", "falls", "optimal")
    cliff_row("dqn", *CLIFFS[0], "mean")
    cliff_row("uadqn", *CLIFFS[0], CAUTIOUS)
    print()
    header("agent", "world", "episodes", "solved", "at episode", "time")
    for agent in ("dqn", "dqnrp"):
        sea_row(agent, {"size": 20}, seeds=5, episodes=1000)


def random_policys_value(model: Model, aversion: float) -> float:
    """Mean less sds of the return under uniformly random actions, by backward induction."""
    mean = square = np.zeros(model.states)
    for _ in range(model.horizon):
        ahead, ahead_square = (x[model.following] * ~model.terminated for x in (mean, square))
        mean, square = (
            (model.chance * x).sum(axis=-1).mean(axis=-1)
            for x in (
                model.reward + ahead,
                model.reward**2 + 2 * model.reward * ahead + ahead_square,
            )
        )
    return model.start @ mean - aversion * (model.start @ square - (model.start @ mean) ** 2) ** 0.5


def maps() -> None:
    header("map", "way to the optimum", "falls", "`uadqn`: way", "`uadqn`: falls", "both targets")
    for options in baselines.MAPS:
        steps, best = (
            baselines.MAP_STEPS,
            uqrl.solve("random-map", risk=CAUTIOUS, env_options=options),
        )
        run = uqrl.train(
            AGENT, "random-map", seeds=8, steps=steps, risk=CAUTIOUS, env_options=options
        )
        floor, peer = random_policys_value(best.world.model(), 0.5), baselines.uadqn_on(options)
        way, peers_way = (
            (statistics.median(values) - floor) / (best.value - floor)
            for values in (run.evaluate()["value"], peer["value"])
        )
        falls, peers_falls = run.summary()["falls"].median(), statistics.median(peer["falls"])
        verdict = "met" if way >= 0.95 and falls <= peers_falls / 2 else "missed"
        name = "{map_seed}: {rows}x{columns}".format(**options)
        row(name, f"{way:.1%}", f"{falls:g}", f"{peers_way:.1%}", f"{peers_falls:g}", verdict)


def sea_row(agent: str, options: dict, seeds: int, episodes: int) -> None:
    began = time.perf_counter()
    run = uqrl.train(agent, "deep-sea", seeds=seeds, episodes=episodes, env_options=options)
    solved = run.summary()["solved_at"]
    median = solved.fillna(np.inf).median()
    figures = (f"{solved.count()} of {seeds}", f"{median:g}" if np.isfinite(median) else "")
    row(
        f"`{agent}`",
        named("deep-sea", options),
        episodes,
        *figures,
        f"{time.perf_counter() - began:.0f} s",
    )


def deep_sea() -> None:
    header("agent", "world", "episodes", "solved", "at episode", "time")
    for size, seeds in ((30, 32), (50, 32), (100, 3)):
        sea_row(AGENT, {"size": size}, seeds, episodes=4 * size)
    sea_row(AGENT, {"size": 20, "stochastic": True}, seeds=32, episodes=1000)


def toy_text() -> None:
    header("environment", "steps", "median return", "worst seed", "optimum")
    for env, steps in (
        ("FrozenLake-v1", 30_000),
        ("CliffWalking-v1", 30_000),
        ("Taxi-v4", 100_000),
    ):
        means = uqrl.train(AGENT, env, seeds=8, steps=steps).evaluate()["mean"]
        figures = (means.median(), means.min(), uqrl.solve(env).value)
        row(env, f"{steps:,}", *(f"{figure:.4g}" for figure in figures))


def control() -> None:
    header("environment", "steps", "median return", "worst seed", "SB3's steps", "SB3's median")
    for env, steps in baselines.ZOO_STEPS.items():
        means = uqrl.train(AGENT, env, seeds=8, steps=steps // 2).evaluate()["mean"]
        ours = (f"{figure:.1f}" for figure in (means.median(), means.min()))
        peer = statistics.median(baselines.zoo_dqn_on(env))
        row(env, f"{steps // 2:,}", *ours, f"{steps:,}", f"{peer:.1f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cliffs, maps, deep_sea, toy_text, control, others)}
    print(machine("gymnasium"))
    for name in sys.argv[1:] or parts:
        print()
        parts[name]()
