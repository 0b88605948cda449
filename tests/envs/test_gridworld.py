from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uqrl import UqrlError
from uqrl.envs.gridworld import Gridworld

UP, RIGHT, DOWN, LEFT = range(4)
CLEAN = 'grid = """\n.....\nS~~~G\n#XXX#\n"""\nwind = 0.1\n'


def outcomes(world, state, action):
    """(following, reward, terminated, cost) to its chance."""
    model, found = world.model(), {}
    columns = (model.following, model.reward, model.terminated, model.cost)
    for index, chance in enumerate(model.chance[state, action]):
        if chance:
            key = tuple(column[state, action, index].item() for column in columns)
            found[key] = found.get(key, 0) + chance
    return found


def read(text):
    Path("map.toml").write_bytes(text.encode())
    return Gridworld.read("map.toml", {})


def test_each_kind_of_cell():
    world = Gridworld(".~.\nXS!\n#G#")
    assert outcomes(world, 4, UP) == {(1, -1, False, 0): 0.95, (1, -16, True, 1): 0.05}
    assert outcomes(world, 4, RIGHT) == {(5, -1, False, 0): 0.95, (5, -6, False, 1): 0.05}
    assert outcomes(world, 4, DOWN) == {(7, 9, True, 0): 1}
    assert outcomes(world, 4, LEFT) == {(3, -16, True, 1): 1}


def test_a_blocked_move_stays_in_place_and_the_cell_can_strike_again():
    world = Gridworld("S~#")
    assert outcomes(world, 0, LEFT) == {(0, -1, False, 0): 1}
    assert outcomes(world, 1, RIGHT) == {(1, -1, False, 0): 0.95, (1, -16, True, 1): 0.05}


def test_a_slip_may_pick_the_intended_action():
    found = outcomes(Gridworld("SG", slip=0.4), 0, RIGHT)
    assert found == pytest.approx({(1, 9, True, 0): 0.7, (0, -1, False, 0): 0.3})


def test_the_horizon_is_the_larger_of_15_and_the_cells():
    assert [Gridworld("S" + "." * n).model().horizon for n in (3, 29)] == [15, 30]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.lower().replace("wind", "Wind"),
        CLEAN.replace("\n", "  \n\n\t"),
        "# My cliff\n" + CLEAN,
    ],
)
def test_a_map_as_people_save_it_equals_the_clean_one(text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("S~~~G", "S~~G", "ragged: row 2"),
        ("S", ".", "no start"),
        ("G", "S", "2 start"),
        ("G", "?", r"unknown cell '\?'"),
        ("wind", "wnid", "Did you mean 'wind'"),
        ("0.1", "1.5", "wind must be between 0 and 1"),
        ("0.1", "nan", "wind must be between 0 and 1"),
        ("0.1", "0,1", "line 6.*with a point"),
        ("wind = 0.1", "horizon = 2.5", "whole number"),
        ("wind = 0.1", "wind = 0.1\nWind = 0.2", "twice"),
        (".....", "." * 70_000, "limit"),
    ],
)
def test_a_bad_map_names_its_fault(old, new, cause):
    with pytest.raises(UqrlError, match=cause):
        read(CLEAN.replace(old, new))


@given(st.text('SG.#X~! \n"=[]gridwn0,', max_size=25), st.booleans())
def test_any_text_gives_a_map_that_round_trips_or_a_message(text, quoted):
    try:
        world = read(f'grid = """S{text}"""' if quoted else text)
    except UqrlError:
        return
    assert read(world.to_toml()) == world
    assert world.model().chance.sum(axis=-1) == pytest.approx(1)
