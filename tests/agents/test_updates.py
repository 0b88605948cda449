"""The batched updates, against ordinary one-network torch written from the papers."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from tests import worlds
from uqrl.agents.learner import Task
from uqrl.agents.rollout import Rollout
from uqrl.agents.table import AGENTS
from uqrl.core.risk import Risk
from uqrl.core.streams import Streams
from uqrl.envs.sources import open_source

SEED, QUANTILES, GAMMA, WARMUP, STEPS = 1, 5, 0.9, 30, 45
COMMON = {"hidden": (12, 9), "batch_size": 16, "gamma": GAMMA, "warmup": WARMUP, "target_every": 7}
OWN = {
    "dqn": ("mean", {"updates": 2}),
    "qrdqn": ("cvar:0.4", {"quantiles": QUANTILES}),
    "dqnrp": ("mean", {"members": 2}),
    "uadqn": ("mean-std:0.5", {"quantiles": QUANTILES, "gain": 1.0}),
}


def plain(state, name, member):
    """One member of one seed as an `nn.Sequential`."""
    layers = []
    for depth in range(3):
        weight, bias = (state[f"head.{name}.{2 * depth + i}"][SEED, member] for i in (0, 1))
        weight = weight if depth else weight.T
        layers += [nn.Linear(weight.shape[1], weight.shape[0]), nn.ReLU()]
        layers[-2].load_state_dict({"weight": weight, "bias": bias[0]})
    return nn.Sequential(*layers[:-1])


def pinball(quantiles, targets):
    levels = ((torch.arange(QUANTILES) + 0.5) / QUANTILES)[:, None]
    error = targets[:, None, :] - quantiles[:, :, None]
    return (error * (levels - (error < 0).float())).mean(dim=(0, 2)).sum()


@pytest.mark.parametrize("agent", OWN)
@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("cliff-rewards", {"hazard_chance": 0.5, "horizon": 4}),
        ("deep-sea", {"size": 5, "stochastic": True}),
        ("deep-sea", {"size": 16}),
        (worlds.MaskInInfo, {}),
        (worlds.MaskInObservation, {}),
    ],
)
def test_the_batched_update_equals_a_plain_one(agent, env, options):
    source, streams, row = open_source(env, options), Streams.start(0, 3), AGENTS[agent]
    spaces, (risk, own) = source.spaces, OWN[agent]
    settings = row.settings(**COMMON, **own)
    learner = row.learner_class()(Task(settings, spaces, Risk.parse(risk), STEPS), streams)
    start = copy.deepcopy(learner.state())
    batches, sample = [], learner.replay.sample
    learner.replay.sample = lambda rows: batches.append(sample(rows)) or batches[-1]
    gradients, adam_step = [], learner.adam.step

    def record_and_step(count):
        gradients.append(copy.deepcopy(learner.head.by_seed("head.slope", learner.adam.gradients)))
        adam_step(count)

    learner.adam.step = record_and_step
    Rollout(learner, source.batch(streams)).advance(np.ones(3, bool), range(STEPS), lambda: False)
    assert len(batches) == (STEPS - WARMUP + 1) * settings.updates

    members = range(learner.head.architecture.members)
    nets = [plain(start, "network", member) for member in members]
    targets, anchors = copy.deepcopy(nets), copy.deepcopy(nets)
    adam = torch.optim.Adam([p for net in nets for p in net.parameters()], settings.learning_rate)

    def values(net, member, seen):
        inputs = torch.eye(spaces.inputs)[seen] if spaces.finite else seen
        outputs = net(inputs)
        if agent == "dqnrp" and spaces.finite:
            outputs = outputs + 5 * start["head.prior_table.0"][SEED, member, seen]
        elif agent == "dqnrp":
            outputs = outputs + 5 * plain(start, "prior", member)(inputs).detach()
        return outputs.view(16, spaces.actions, -1)

    for index, everyones in enumerate(batches):
        taken, rows = WARMUP + index // settings.updates, torch.arange(16)
        batch = {name: column.chunk(3)[SEED].clone() for name, column in everyones.items()}
        loss = 0
        for member, net in enumerate(nets):
            teacher = targets[0 if agent == "uadqn" else member]
            ahead = values(teacher, member, batch["following"]).detach()
            scores = (ahead.sort().values[..., :2] if agent == "qrdqn" else ahead).mean(dim=-1)
            best = scores.masked_fill(~batch.get("mask", torch.tensor(True)), -1e9).argmax(dim=-1)
            goal = batch["reward"][:, None] + batch["discount"][:, None] * ahead[rows, best]
            predicted = values(net, member, batch["observation"])[rows, batch["action"]]
            if agent == "dqn":
                loss += nn.functional.huber_loss(predicted, goal)
            elif agent == "dqnrp":
                loss += ((predicted - goal)[:, 0].square() * batch["shared_with"][:, member]).mean()
            else:
                loss += pinball(predicted, goal)
            if agent == "uadqn" and member:
                initial = [list(anchor.parameters()) for anchor in anchors[1:]]
                sds = [torch.stack(both).std(correction=0) for both in zip(*initial, strict=True)]
                pairs = zip(net.parameters(), initial[member - 1], strict=True)
                drift = sum((w - w0.detach()).square().sum() for w, w0 in pairs)
                loss += drift / (torch.stack(sds).mean().detach() ** 2 * taken)
        adam.zero_grad()
        loss.backward()
        for member, net in enumerate(nets):
            batched = plain(gradients[index], "slope", member).parameters()
            for weights, gradient in zip(net.parameters(), batched, strict=True):
                torch.testing.assert_close(gradient.data, weights.grad, atol=1e-5, rtol=1e-4)
                weights.grad = gradient.data  # Adam would blow rounding round a zero up to a step
        adam.step()
        if taken % 7 == 0 and (index + 1) % settings.updates == 0:
            targets = copy.deepcopy(nets)

    for member, net in enumerate(nets):
        batched = plain(learner.state(), "network", member)
        torch.testing.assert_close(batched.state_dict(), net.state_dict(), atol=1e-6, rtol=0)
        assert (net[2].weight - anchors[member][2].weight).abs().max() > 1e-3
