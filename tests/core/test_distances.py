import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from uqrl.core.distances import nearest, neighbours


def normal(rows, seed):
    return torch.randn(rows, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


@settings(deadline=None, max_examples=40)
@given(st.integers(1, 70), st.sampled_from([1, 9, 128, 1000, 40_001]), st.integers(1, 12))
def test_neighbours_equal_a_full_sort(asked, held, count):
    points, rows = normal(asked, 0), normal(held, 1)
    gaps, places = neighbours(points, rows, count)
    exact = (points[:, None] - rows).square().sum(dim=2).topk(min(count, held), largest=False)
    assert torch.equal(places, exact.indices)
    torch.testing.assert_close(gaps, exact.values)


def test_a_row_is_its_own_nearest_even_past_the_last_whole_group():
    rows = normal(1013, 0)
    gaps, places = nearest(rows, rows)
    assert torch.equal(places, torch.arange(1013))
    assert gaps.min() >= 0 and gaps.max() == pytest.approx(0, abs=1e-12)


def test_the_gradient_points_away_from_the_neighbour():
    points, rows = normal(5, 0).requires_grad_(), normal(300, 1)
    gaps, places = nearest(points, rows)
    gaps.sum().backward()
    torch.testing.assert_close(points.grad, 2 * (points - rows[places]))
