"""`safe-explorer` with each of its parts taken out in turn. Name `finite` or `vector` for one."""

import sys
from contextlib import nullcontext
from unittest.mock import patch

import gymnasium
import numpy as np

import uqrl
from benchmarks.safety import AGENT, CAUTIOUS, optimal
from benchmarks.timing import header, row
from uqrl.agents.safe_networks import NetworkExplorer
from uqrl.agents.safe_tables import TableExplorer
from uqrl.heads import outcome_counts

NO_PENALTY = {"fall_reward": 0}
draw = outcome_counts.OutcomeCounts.draw

FINITE = {
    "nothing": (nullcontext(), {}),
    "the risk (acts on `mean`)": (nullcontext(), {"risk": "mean"}),
    "drawn worlds (plans on the counts)": (
        patch.object(outcome_counts.OutcomeCounts, "draw", lambda counts, _: draw(counts, None)),
        {},
    ),
    "the optimistic prior": (nullcontext(), {"optimism": 0}),
    "the learned concentration (fixed at 1)": (
        patch.multiple(outcome_counts, _PRIOR_SURPRISES=1e9, _PRIOR_REPEATS=1e9),
        {},
    ),
    "owed tries": (patch.object(TableExplorer, "_owed_a_try", lambda self: self._tries < 0), {}),
    "demotion between plans": (patch.object(TableExplorer, "_demote", lambda *_: None), {}),
}
VECTOR = {
    "nothing": (nullcontext(), {}),
    "the ensemble and its priors": (nullcontext(), {"members": 1, "prior_scale": 0}),
    "optimism from counts": (patch.object(NetworkExplorer, "_hopeful", lambda _, q, __: q), {}),
    "lookahead": (nullcontext(), {"lookahead": 1}),
}


def finite(settings: dict) -> list[object]:
    cells = []
    for risk in (CAUTIOUS, "mean"):
        run = uqrl.train(
            AGENT, "cliff-falls", seeds=32, env_options=NO_PENALTY, **{"risk": risk} | settings
        )
        best = uqrl.solve("cliff-falls", risk=risk, env_options=NO_PENALTY).value
        cells += [
            optimal(run.evaluate(risk=risk)["value"], best),
            f"{run.summary()['falls'].median():g}",
        ]
    sea = uqrl.train(AGENT, "deep-sea", seeds=8, episodes=150, env_options={"size": 30}, **settings)
    return [*cells[:3], f"{sea.summary()['solved_at'].count()} of 8"]


def vector(settings: dict) -> list[object]:
    def one_hot_cliff() -> gymnasium.Env:
        return gymnasium.wrappers.FlattenObservation(
            gymnasium.make("uqrl/CliffFalls-v0", **NO_PENALTY)
        )

    cliff = uqrl.train(AGENT, one_hot_cliff, seeds=6, steps=12_000, risk="cvar:0.1", **settings)
    pole = uqrl.train(AGENT, "CartPole-v1", seeds=6, steps=10_000, **settings)
    safe = optimal(cliff.evaluate(episodes=100)["value"], 4)
    return [safe, f"{np.median(pole.evaluate(episodes=5)['mean']):.0f}"]


if __name__ == "__main__":
    for measure, variants, columns in [
        (
            finite,
            FINITE,
            (
                f"cliff, `{CAUTIOUS}`: optimal",
                "falls",
                "cliff, `mean`: optimal",
                "Deep Sea 30: solved",
            ),
        ),
        (vector, VECTOR, ("one-hot cliff, `cvar:0.1`: optimal", "CartPole-v1 return")),
    ]:
        if sys.argv[1:] and measure.__name__ not in sys.argv:
            continue
        header("without", *columns)
        for name, (change, settings) in variants.items():
            with change:
                row(name, *measure(settings))
        print()
