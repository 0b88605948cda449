"""Train agents on a windy cliff, and compare what they learn with the exact optimum."""

import sys
from pathlib import Path

import uqrl
from uqrl.cli.printing import print_table
from uqrl.workflows.pictures import draw_routes

SEEDS, STEPS = 16, int(sys.argv[1]) if sys.argv[1:] else 10_000
CLIFF = {"fall_reward": 0}  # the short route is now better on average, and one time in seven fatal
PICTURE = Path("runs/demo-routes.png")

rows, panels = [], {}
for agent, risk in [("dqn", "mean"), ("uadqn", "mean-std:0.5")]:
    best = uqrl.solve("cliff-falls", risk=risk, env_options=CLIFF)
    run = uqrl.train(
        agent, "cliff-falls", seeds=SEEDS, steps=STEPS, risk=risk, env_options=CLIFF, progress=True
    )
    final, falls = run.evaluate(), run.summary()["falls"].median()
    optimal = f"{(final['value'] > best.value - 1e-6).sum()} of {SEEDS}"
    middle = final.median()
    rows.append(["exact optimum", risk, best.value, best.mean, best.fall_probability, None, None])
    rows.append([agent, risk, *middle[["value", "mean", "fall_probability"]], falls, optimal])
    panels[f"exact optimum, {risk}"] = best.outcomes
    panels[f"{agent}, {risk}, {SEEDS} seeds"] = run.outcomes()

print(f"\ncliff-falls with fall_reward 0: medians over {SEEDS} seeds after {STEPS:,} steps\n")
print_table(["", "risk", "value", "mean return", "P(fall)", "training falls", "optimal"], rows)
PICTURE.unlink(missing_ok=True)
draw_routes(PICTURE, best.world, panels)
print(f"\nThe routes are drawn in {PICTURE}")
