"""DQN as one jitted `scan` over steps, vmapped over seeds, set like uqrl's: MAP STEPS SEEDS.

The gridworld runs inside the scan, and the first layer is a one-hot product, which XLA runs
faster here than a gather with its scatter.
"""

import json
import sys
from itertools import pairwise

import jax
import jax.numpy as jnp
import optax

from uqrl.agents.settings import DQNSettings
from uqrl.envs.gridworld import Gridworld

path, steps, seeds = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
like, model = DQNSettings(), Gridworld.read(path, {}).model()
thresholds, following, rewards, terminal = (
    jnp.asarray(x) for x in (model.thresholds, model.following, model.reward, model.terminated)
)
start = int(model.start.argmax())
optimiser = optax.adam(like.learning_rate)


def q_values(layers, states):
    hidden = jax.nn.one_hot(states, model.states)
    for weights, biases in layers[:-1]:
        hidden = jax.nn.relu(hidden @ weights + biases)
    return hidden @ layers[-1][0] + layers[-1][1]


def loss(layers, target, state, action, reward, ended, after):
    goal = reward + like.gamma * (1 - ended) * q_values(target, after).max(axis=-1)
    taken = (q_values(layers, state) * jax.nn.one_hot(action, model.actions)).sum(axis=-1)
    return optax.huber_loss(taken, goal).mean()


def step(carry, inputs):
    layers, target, moments, memory, state, clock = carry
    now, unit = inputs
    epsilon = 1 - jnp.minimum(now / like.exploration_steps, 1) * (1 - like.epsilon)
    whim = (unit[0] * model.actions).astype(int)
    action = jnp.where(unit[1] < epsilon, whim, q_values(layers, state).argmax())
    edge = (state, action, (unit[2] > thresholds[state, action]).sum())
    after, reward, ended = following[edge], rewards[edge], terminal[edge]
    memory = memory.at[now].set(jnp.array([state, action, reward, ended, after], jnp.float32))
    done = ended | (clock + 1 >= model.horizon)

    def update():
        s, a, r, e, n = memory[(unit[3:] * (now + 1)).astype(int)].T
        gradients = jax.grad(loss)(
            layers, target, s.astype(int), a.astype(int), r, e, n.astype(int)
        )
        changes, new_moments = optimiser.update(gradients, moments)
        return optax.apply_updates(layers, changes), new_moments

    layers, moments = jax.lax.cond(now + 1 >= like.warmup, update, lambda: (layers, moments))
    target = jax.lax.cond((now + 1) % like.target_every == 0, lambda: layers, lambda: target)
    state, clock = jnp.where(done, start, after), jnp.where(done, 0, clock + 1)
    return (layers, target, moments, memory, state, clock), (reward, done)


def train(key):
    widths = (model.states, *like.hidden, model.actions)
    noise, *keys = jax.random.split(key, len(widths))
    drawn = [
        jax.random.uniform(k, (fan_in + 1, out), minval=-1) / fan_in**0.5
        for k, (fan_in, out) in zip(keys, pairwise(widths), strict=True)
    ]
    layers = [(both[1:], both[0]) for both in drawn]
    carry = (layers, layers, optimiser.init(layers), jnp.zeros((steps, 5)), start, 0)
    inputs = (jnp.arange(steps), jax.random.uniform(noise, (steps, 3 + like.batch_size)))
    _, (reward, done) = jax.lax.scan(step, carry, inputs)
    return reward[-steps // 10 :].sum() / done[-steps // 10 :].sum()


returns = jax.jit(jax.vmap(train))(jax.random.split(jax.random.key(0), seeds))
print(json.dumps({"returns": returns.tolist()}))
