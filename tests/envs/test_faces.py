import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from scipy import stats

import uqrl
from uqrl.agents.log import EpisodeLog
from uqrl.core.streams import Streams, by_step
from uqrl.envs.deep_sea import DeepSea
from uqrl.envs.sources import open_source

WORLDS = [
    ("uqrl/CliffFalls-v0", {"wind": 0.3}),
    ("uqrl/CliffRewards-v0", {"slip": 0.2, "hazard_chance": 0.5}),
    ("uqrl/DeepSea-v0", {"size": 3, "stochastic": True}),
    ("uqrl/Gridworld-v0", {"grid": "S~\n!G", "horizon": 3}),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "options"), WORLDS)
def test_gymnasiums_checker_passes(name, options):
    check_env(gymnasium.make(name, **options).unwrapped)


@pytest.mark.parametrize(("name", "options"), WORLDS)
def test_the_face_the_batch_and_the_exact_result_agree(name, options):
    best = uqrl.solve(name, env_options=options)
    env, by_face = gymnasium.make(name, **options), []
    for seed in range(1500):
        (state, _), rewards, done = env.reset(seed=seed), [], False
        while not done:
            state, reward, *ended, _ = env.step(best.action(state, len(rewards)))
            rewards, done = [*rewards, reward], any(ended)
        by_face.append(sum(rewards))

    source, copies = open_source(name, options), 4000
    batch, log, steps = source.batch(Streams.start(0, copies)), EpisodeLog(copies), []
    for time, draws in enumerate(by_step(batch.plan(range(source.model.horizon)))):
        action = best.policy(time, batch.observation[None], None)[0]
        steps.append(batch.step(action, draws).logged)
    log.record(np.ones(copies, bool), steps)
    by_batch = log.columns()["return"][log.numbers() == 1]

    assert len(by_batch) == copies
    assert stats.ks_2samp(by_face, by_batch).pvalue > 0.01
    for returns in (by_face, by_batch):
        assert np.mean(returns) == pytest.approx(best.mean, abs=4 * best.sd / len(returns) ** 0.5)
        assert np.std(returns) == pytest.approx(best.sd, rel=0.15)


def test_rendering_shows_where_the_agent_is():
    text, picture = (
        gymnasium.make("uqrl/CliffFalls-v0", render_mode=m) for m in ("ansi", "rgb_array")
    )
    for env in (text, picture):
        env.reset(seed=0)
    before = picture.render()
    for env in (text, picture):
        env.step(0)
    assert text.render() == "A....\nS~~~G\n#XXX#\n"
    changed = (picture.render() != before).any(axis=-1).reshape(3, 48, 5, 48).any(axis=(1, 3))
    assert np.argwhere(changed).tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize("size", [2, 7, 30])
def test_deep_sea_pays_099_or_less_often_when_right_can_fail(size):
    assert uqrl.solve("deep-sea", env_options={"size": size}).value == pytest.approx(0.99)
    noisy = uqrl.solve("deep-sea", env_options={"size": size, "stochastic": True})
    assert noisy.value == pytest.approx((1 - 1 / size) ** (size - 1), abs=0.01)


def test_deep_seas_mapping_follows_its_seed_and_only_the_diagonal_strays():
    first, again, other = (DeepSea(8, mapping_seed=seed).model() for seed in (1, 1, 2))
    assert np.array_equal(first.following, again.following)
    assert not np.array_equal(first.following, other.following)
    assert np.array_equal(first.strayed.sum(axis=(1, 2)).reshape(8, 8), np.eye(8))


def test_a_reset_never_shows_as_the_state_reached():
    batch = open_source("gridworld", {"grid": "S..G", "horizon": 2}).batch(Streams.start(0, 1))
    *_, last = (batch.step(torch.tensor([1]), draws) for draws in by_step(batch.plan(range(2))))
    assert (last.following, last.done, last.terminated, batch.observation) == (2, True, False, 0)
