"""Train agents on a windy cliff, and compare what they learn with the exact optimum."""

import sys
from pathlib import Path

import uqrl
from uqrl.cli.printing import print_table
from uqrl.workflows.pictures import draw_routes

SEEDS, STEPS = 16, int(sys.argv[1]) if sys.argv[1:] else 10_000
CLIFF = {"fall_reward": 0}  # the short route is now better on average, and one time in seven fatal
PICTURE = Path("runs/demo-routes.png")
CONTESTS = {"mean": ("safe-explorer", "dqn"), "mean-std:0.5": ("safe-explorer", "uadqn")}

rows, panels = [], {}
for risk, agents in CONTESTS.items():
    best = uqrl.solve("cliff-falls", risk=risk, env_options=CLIFF)
    rows.append([risk, "exact optimum", best.value, best.mean, best.fall_probability, None, None])
    panels[f"exact optimum, {risk}"] = best.outcomes
    for agent in agents:
        run = uqrl.train(
            agent,
            "cliff-falls",
            seeds=SEEDS,
            steps=STEPS,
            risk=risk,
            env_options=CLIFF,
            progress=True,
        )
        final, falls = run.evaluate(), run.summary()["falls"].median()
        optimal = f"{(final['value'] > best.value - 1e-6).sum()} of {SEEDS}"
        rows.append(
            ["", agent, *final[["value", "mean", "fall_probability"]].median(), falls, optimal]
        )
        panels[f"{agent}, {risk}: {falls:.0f} falls in training"] = run.outcomes()

print(f"\ncliff-falls with fall_reward 0: medians over {SEEDS} seeds after {STEPS:,} steps\n")
print_table(["risk", "", "value", "mean return", "P(fall)", "training falls", "optimal"], rows)
PICTURE.unlink(missing_ok=True)
draw_routes(PICTURE, best.world, panels)
print(f"\nThe routes are drawn in {PICTURE}")
