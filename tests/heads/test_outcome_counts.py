import pytest
import torch

from uqrl.core.streams import Streams
from uqrl.heads.outcome_counts import OutcomeCounts


def counted(successors, rewards, slots):
    """Counts of one pair per seed, from `steps x seeds` transitions."""
    steps, seeds = successors.shape
    counts = OutcomeCounts.empty((seeds, 1, 1, slots), torch.device("cpu"))
    chances = Streams.start(1, seeds).uniform(range(steps))
    for transition in zip(successors, rewards, chances, strict=True):
        counts.add(torch.arange(seeds), *transition)
    return counts


def test_noisy_rewards_keep_their_moments_and_leave_room_for_a_rare_successor():
    rewards = 3 + 2 * Streams.start(0, 1).normal(range(300))
    successors = torch.zeros(300, 1, dtype=torch.int64)
    successors[-1] = -1
    world = counted(successors, rewards, slots=4).draw(None)
    mean = (world.chance * world.reward).sum()
    variance = (world.chance * ((world.reward - mean).square() + world.noise)).sum()
    torch.testing.assert_close((mean, variance), (rewards.mean(), rewards.var(correction=0)))
    assert world.chance[world.going_on == 0].tolist() == pytest.approx([1 / 300])


def test_more_successors_than_slots_are_counted_without_bias():
    successors = torch.tensor([0] * 6 + [1, 2, 3, 3, 4, 4])[:, None].expand(-1, 4000)
    counts = counted(successors, torch.zeros(12, 4000), slots=2)
    totals = counts.successor.flatten().bincount(counts.count.flatten()) / 4000
    assert totals.tolist() == pytest.approx([6, 1, 1, 2, 2], abs=0.15)


def test_drawn_chances_have_the_moments_of_the_beta_posterior():
    successors = torch.tensor([0] * 8 + [-1] * 2)[:, None]
    world = counted(successors, torch.zeros(10, 1), 4).of([0] * 5000).draw(Streams.start(0, 5000))
    ending, beta = world.chance[world.going_on == 0], torch.distributions.Beta(2.0, 8.0)
    torch.testing.assert_close(
        (ending.mean(), ending.std()), (beta.mean, beta.stddev), rtol=0.04, atol=0
    )
