"""Studies, reports and the VecEnv against their targets: python -m benchmarks.studies [PART...]"""

import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

import uqrl
from benchmarks.timing import command, header, machine, row, verdict
from uqrl.agents import WorldVecEnv


def safety(folder: Path) -> None:
    seconds, peak = command("study", "safety", "--out", folder / "safety", "--device", "cpu")
    met = seconds < 300 and peak < 4
    row("`uqrl study safety`", f"{seconds:.0f} s, {peak:.1f} GiB", verdict("300 s, 4 GiB", met))


def sweep(folder: Path) -> None:
    winds = [round(0.02 * step, 2) for step in range(10)]
    for agent in ("dqn", "safe-explorer"):
        spec = folder / f"{agent}.toml"
        spec.write_text(f'agent = "{agent}"\nenv = "cliff-falls"\nvary.env_options.wind = {winds}')
        shared = ("--device", "cpu", "--out")
        one, _ = command("train", agent, "cliff-falls", "--seeds", 320, *shared, folder / agent)
        ten, _ = command("study", spec, "--seeds", 32, *shared, folder / f"{agent}-sweep")
        result = f"{ten:.1f} s against {one:.1f} s: {ten / one:.2f}x"
        row(
            f"`{agent}`, 10 winds x 32 seeds against 320 seeds",
            result,
            verdict("1.2x", ten <= 1.2 * one),
        )


def report(folder: Path) -> None:
    for agent, steps in [("dqn", 10_000), ("safe-explorer", 10_000), ("uadqn", 600)]:
        run = folder / f"{agent}-1000"
        uqrl.train(agent, "cliff-falls", seeds=1000, steps=steps, out=run, device="cpu")
        seconds, _ = command("report", run)
        size = (run / "report.html").stat().st_size / 1e6
        result, met = f"{seconds:.1f} s, {size:.2f} MB", seconds < 20 and size < 5
        row(
            f"report on `{agent}`, 1,000 seeds x {steps:,} steps",
            result,
            verdict("20 s, 5 MB", met),
        )


def vec_env(_: Path) -> None:
    for name in ("uqrl/CliffFalls-v0", "uqrl/DeepSea-v0"):
        # The peer at its best: the bare face, without Gymnasium's checking wrappers.
        peer = DummyVecEnv([lambda name=name: gymnasium.make(name).unwrapped] * 256)
        seconds = []
        for env in (WorldVecEnv(name, 256), peer):
            actions = np.random.default_rng(0).integers(env.action_space.n, size=(2000, 256))
            env.reset()
            began = time.perf_counter()
            for each in actions:
                env.step(each)
            seconds.append((time.perf_counter() - began) / len(actions))
        ours, theirs = seconds
        result = f"{ours * 1e6:.0f} µs against {theirs * 1e6:,.0f} µs: {theirs / ours:.1f}x"
        row(
            f"a step of 256 x `{name}` against `DummyVecEnv`",
            result,
            verdict("20x", theirs > 20 * ours),
        )


def shortcut(_: Path) -> None:
    table = uqrl.study(Path(__file__).parents[1] / "examples/shortcut.toml", device="cpu")
    for risk, seeds in table.groupby("risk", sort=False):
        figures = seeds[["mean", "cvar", "cost_probability"]].mean()
        result = "mean {:.2f}, cvar:0.1 {:.2f}, a crack in {:.0%} of episodes".format(*figures)
        row(f"`sb3:tqc` on the shortcut, `{risk}`", result, "")


PARTS = {part.__name__: part for part in (vec_env, sweep, safety, report, shortcut)}

if __name__ == "__main__":
    print(machine("stable-baselines3"), end="\n\n")
    header("work", "result", "target")
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or PARTS:
            PARTS[name](Path(scratch))
