import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from uqrl.agents.log import EpisodeLog
from uqrl.envs.model import SolvedRule


@given(st.integers(0, 1000), st.integers(1, 39))
def test_episodes_equal_those_of_a_plain_loop_wherever_blocks_are_cut(seed, cut):
    random = np.random.default_rng(seed)
    reward, cost = random.normal(size=(40, 3)), random.integers(2, size=(40, 3)).astype(float)
    done, strayed = random.random((2, 40, 3)) < 0.3
    terminated = done & (random.random((40, 3)) < 0.5)
    steps = list(zip(*map(torch.tensor, (reward, cost, terminated, done, strayed)), strict=True))
    log = EpisodeLog(3)
    for block in (steps[:cut], steps[cut:]):
        log.record(np.ones(3, bool), block)

    expected = []
    for learner in range(3):
        total = 0.0
        for step in range(40):
            total += reward[step, learner]
            if done[step, learner]:
                fell = bool(terminated[step, learner] and cost[step, learner])
                expected.append((learner, step + 1, total, fell))
                total = 0.0
    columns = (log.columns()[name].tolist() for name in ("seed", "step", "return", "fell"))
    assert list(zip(*columns, strict=True)) == expected
    assert log.cost.tolist() == cost.sum(axis=0).tolist()


@pytest.mark.parametrize(
    ("rule", "episode"), [(SolvedRule(0.9), 21), (SolvedRule(0.8), 23), (SolvedRule(0.8, 30), 30)]
)
def test_solved_at_is_the_first_episode_with_few_enough_bad_ones(rule, episode):
    log, zero, yes = EpisodeLog(2), torch.zeros(2), torch.ones(2, dtype=torch.bool)
    steps = [(zero, zero, yes, yes, torch.tensor([True, n < 18])) for n in range(40)]
    log.record(np.ones(2, bool), steps)
    np.testing.assert_array_equal(log.solved_at(rule), [np.nan, episode])
