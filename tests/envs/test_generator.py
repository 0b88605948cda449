from hypothesis import given
from hypothesis import strategies as st

import uqrl
from uqrl.envs.generator import random_map


@given(st.integers(2, 10), st.integers(2, 10), st.integers(0, 10**6))
def test_the_goal_can_be_reached_and_is_worth_it(rows, columns, seed):
    calm = {"rows": rows, "columns": columns, "map_seed": seed, "wind": 0, "hazard_chance": 0}
    best = uqrl.solve("random-map", env_options=calm)
    assert (best.value, best.fall_probability) == (10, 0)


def test_the_seed_decides_the_map():
    first, again, other = (random_map({"map_seed": seed}).grid for seed in (1, 1, 2))
    assert first == again != other
