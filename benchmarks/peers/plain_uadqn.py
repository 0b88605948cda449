"""UADQN at the paper's settings, one seed at a time in ordinary torch: MAP STEPS SEED..."""

import copy
import json
import sys
import time

import numpy as np
import torch
from torch import nn

from uqrl.agents.settings import UADQNSettings
from uqrl.envs.faces import WorldEnv

like, AVERSION = UADQNSettings(), 0.5
LEVELS = (torch.arange(like.quantiles) + 0.5) / like.quantiles


def network(states: int, actions: int) -> nn.Module:
    first, second = like.hidden
    layers = [
        nn.Linear(states, first),
        nn.Linear(first, second),
        nn.Linear(second, actions * like.quantiles),
    ]
    for layer in layers:
        nn.init.orthogonal_(layer.weight, like.gain)
        nn.init.zeros_(layer.bias)
    split = nn.Unflatten(-1, (actions, like.quantiles))
    return nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2], split)


def pinball(quantiles: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    error = targets[:, None, :] - quantiles[:, :, None]
    weight = LEVELS[:, None] - (error.detach() < 0).float()
    return (error * weight).sum() / targets.numel()


def train(path: str, steps: int, seed: int) -> float:
    torch.manual_seed(seed)
    env = WorldEnv("gridworld", path=path)
    states, actions = int(env.observation_space.n), int(env.action_space.n)
    critic, first, second = nets = [network(states, actions) for _ in range(3)]
    target = copy.deepcopy(critic)
    anchored = [*first.parameters(), *second.parameters()]
    anchors = [weights.detach().clone() for weights in anchored]
    prior = float(torch.stack([anchor.std() for anchor in anchors]).mean())
    optimiser = torch.optim.Adam([*critic.parameters(), *anchored], like.learning_rate, fused=True)
    one_hot, rows, memory = torch.eye(states), torch.arange(like.batch_size), torch.zeros(steps, 5)
    state, returns = env.reset(seed=seed)[0], [0.0]
    for now in range(1, steps + 1):
        with torch.no_grad():
            own, a, b = (net(one_hot[state]) for net in nets)
            aleatoric = ((a - a.mean(-1, True)) * (b - b.mean(-1, True))).mean(-1).relu().sqrt()
            epistemic = ((a - b).square().mean(-1) / 2).sqrt()
            sampled = (
                own.mean(-1) - AVERSION * aleatoric + like.beta * epistemic * torch.randn(actions)
            )
        action = int(sampled.argmax())
        after, reward, ended, truncated, _ = env.step(action)
        memory[now - 1] = torch.tensor([state, action, reward, ended, after])
        state, returns[-1] = after, returns[-1] + reward
        if ended or truncated:
            state, returns = env.reset()[0], [*returns, 0.0]
        if now >= like.warmup:
            s, a, r, e, n = memory[torch.randint(now, (like.batch_size,))].T
            with torch.no_grad():
                ahead = target(one_hot[n.long()])
                ahead = ahead[rows, ahead.mean(-1).argmax(-1)]
                targets = r[:, None] + like.gamma * (1 - e[:, None]) * ahead
            loss = sum(pinball(net(one_hot[s.long()])[rows, a.long()], targets) for net in nets)
            drift = sum((w - w0).square().sum() for w, w0 in zip(anchored, anchors, strict=True))
            optimiser.zero_grad()
            (loss + like.noise**2 * drift / (prior**2 * now)).backward()
            optimiser.step()
        if now % like.target_every == 0:
            target.load_state_dict(critic.state_dict())
    return float(np.mean(returns[-101:-1]))


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # its lazy imports are start-up, paid once per process
    path, steps, *seeds = sys.argv[1:]
    began = time.perf_counter()
    returns = [train(path, int(steps), int(seed)) for seed in seeds]
    print(json.dumps({"training": time.perf_counter() - began, "returns": returns}))
