"""uqrl as a contestant, with its default settings: AGENT ENV STEPS SEEDS."""

import json
import sys

import uqrl

agent, env, steps, seeds = sys.argv[1:]
risk = "mean-std:0.5" if agent in ("uadqn", "safe-explorer") else "mean"
run = uqrl.train(agent, env, risk=risk, steps=int(steps), seeds=int(seeds), device="cpu")
print(json.dumps({"returns": run.summary()["recent_return"].tolist()}))
