import torch
from scipy import stats

from uqrl.core.streams import Streams


def test_the_numbers_are_those_of_splitmix64():
    def reference(state):
        while True:
            z = state = (state + 0x9E3779B97F4A7C15) % 2**64
            z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
            z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
            yield (((z ^ z >> 31) ^ 2**63) // 2**12 + 0.5) / 2**52

    expected = reference(1234567)
    drawn = Streams(torch.tensor([1234567])).uniform(range(3), 4).flatten().tolist()
    assert drawn == [next(expected) for _ in drawn]


def test_a_stream_depends_on_neither_its_companions_nor_the_block():
    whole = Streams.start(7, 9).uniform(range(10), 3)
    assert torch.equal(Streams.start(7, 2).uniform(range(4, 6), 3), whole[4:6, :2])


def test_nearby_seeds_and_purposes_share_no_numbers():
    streams = [Streams.start(0, 8), Streams.start(1, 8), Streams.start(0, 8).fork("other")]
    numbers = torch.cat([stream.uniform(range(100), 4).flatten() for stream in streams])
    assert len(numbers.unique()) == len(numbers)


def test_the_distributions_are_as_named():
    streams = Streams.start(3, 10)
    assert stats.kstest(streams.normal(range(500), 4).flatten(), "norm").pvalue > 0.01
    counts = streams.integers(torch.arange(500), torch.full((500,), 7), 5).flatten().bincount()
    assert len(counts) == 7
    assert stats.chisquare(counts.double()).pvalue > 0.01
