"""uqrl as a contestant, with its default settings: AGENT ENV STEPS SEEDS."""

import json
import sys

import uqrl

agent, env, steps, seeds = sys.argv[1:]
run = uqrl.train(agent, env, steps=int(steps), seeds=int(seeds), device="cpu")
print(json.dumps({"returns": run.summary()["recent_return"].tolist()}))
