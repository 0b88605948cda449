import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from botorch.acquisition import PosteriorMean, qUpperConfidenceBound
from botorch.test_functions import BraninCurrin
from hypothesis import given, settings
from hypothesis import strategies as st

import uqrl
from uqrl import UqrlError
from uqrl.acquisition import Campaign, Choice, Float, Int
from uqrl.acquisition.campaigns.limits import parse_limits
from uqrl.acquisition.campaigns.plan import Plan
from uqrl.acquisition.campaigns.table import CRITERIA
from uqrl.acquisition.campaigns.warps import Warp

SQUARE = {"x": Float(0, 1), "y": Float(0, 1)}


def bowl(x, y):
    return -((x - 0.2) ** 2) - (y - 0.7) ** 2


def run(campaign, function, rounds, batch=1):
    for _ in range(rounds):
        trials = campaign.ask(batch)
        campaign.tell(trials, [function(**trial) for trial in trials])
    return campaign.trials()


@pytest.mark.parametrize("name", [name for name, row in CRITERIA.items() if not row.several])
def test_every_acquisition_function_beats_a_random_search(name):
    table = run(Campaign(SQUARE, maximize=True, acquisition=name), bowl, 7, batch=2)
    assert table["value"].max() > -0.003  # 14 random points get there once in eight
    assert not table.duplicated(["x", "y"]).any()


@pytest.mark.parametrize("own", [PosteriorMean, partial(qUpperConfidenceBound, beta=0.1)], ids="ab")
def test_a_users_acquisition_function_is_what_is_maximised(own):
    campaign = Campaign(SQUARE, maximize=True, acquisition=own)
    grid = [{"x": x, "y": y} for x in (0, 0.3, 0.6, 1) for y in (0, 0.3, 0.6, 1)]
    campaign.tell(grid, [bowl(**point) for point in grid])
    assert campaign.ask()[0] == pytest.approx({"x": 0.2, "y": 0.7}, abs=0.07)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_mixed_space_is_minimised_and_the_seed_repeats_it(device):
    space = {"rate": Float(1e-5, 1, log=True), "n": Int(1, 8), "kind": Choice(["a", 2, None])}

    def cost(trial):
        assert type(trial["n"]) is int
        return (np.log10(trial["rate"]) + 4) ** 2 + (trial["n"] - 6) ** 2 + 3 * (trial["kind"] != 2)

    state = torch.get_rng_state(), torch.get_num_threads()
    search = partial(uqrl.optimize, cost, space, maximize=False, seed=3, device=device)
    campaign = search(trials=25)
    best = campaign.best()
    assert best.settings == {"rate": pytest.approx(1e-4, rel=0.5), "n": 6, "kind": 2}
    assert best.believed["value"].low <= best.observed["value"] <= best.believed["value"].high
    assert search(trials=10).trials()["value"].equals(campaign.trials()["value"][:10])
    assert torch.equal(state[0], torch.get_rng_state()) and state[1] == torch.get_num_threads()


@pytest.mark.parametrize("head", ["prior-ensemble", "linear"])
def test_other_heads_serve_as_surrogates(head):
    own = {"degree": 2} if head == "linear" else {"epochs": 300, "hidden": 32, "patience": 0}
    campaign = Campaign(SQUARE, maximize=True, surrogate=head, surrogate_settings=own)
    run(campaign, bowl, 1, batch=16)
    assert run(campaign, bowl, 4)["value"][16:].max() > -0.01


def test_the_model_sees_through_a_lucky_result():
    campaign, random = Campaign({"x": Float(0, 1)}, maximize=True), np.random.default_rng(0)
    xs = np.linspace(0, 1, 41).repeat(2)
    results = -4 * (xs - 0.7) ** 2 + 0.2 * random.normal(size=len(xs))
    results[24] = 0.55
    campaign.tell(pd.DataFrame({"x": xs}), results)
    best = campaign.best()
    assert campaign.best_observed()[0].settings["x"] == pytest.approx(0.3)
    assert best.settings["x"] == pytest.approx(0.7, abs=0.11) and best.trials == 2
    assert best.believed["value"].low < 0 < best.believed["value"].high + 0.03


@pytest.mark.parametrize("sign", [1, -1])
def test_a_risk_leaves_the_best_mean_for_a_steadier_setting(sign):
    random, xs = np.random.default_rng(1), np.linspace(0, 1, 150)
    results = sign * (0.5 * xs + (0.03 + 0.8 * xs**2) * random.normal(size=150))
    picks = {}
    for risk in ("mean", "cvar:0.1"):
        campaign = Campaign({"x": Float(0, 1)}, maximize=sign > 0, risk=risk)
        campaign.tell(pd.DataFrame({"x": xs}), results)
        picks[risk] = campaign.best()
    x = picks["cvar:0.1"].settings["x"]
    assert x < 0.35 and picks["mean"].settings["x"] > 0.5
    truth = sign * (0.5 * x - 1.755 * (0.03 + 0.8 * x**2))
    assert picks["cvar:0.1"].believed["value"].value == pytest.approx(truth, abs=0.05)


@pytest.mark.parametrize("step", [None, 0.05])
def test_a_mixture_sums_to_one_and_finds_an_edge(step):
    space = {name: Float(0, 1, step=step) for name in "abcde"}
    campaign = Campaign(space, maximize=False, limits=["a + b + c + d + e == 1", "a <= 2 * b"])
    table = run(campaign, lambda a, b, c, d, e: (a - 0.6) ** 2 + (c - 0.4) ** 2 + b + d + e, 8, 3)
    parts = table[[*"abcde"]]
    assert np.allclose(parts.sum(axis=1), 1, atol=1e-10) and (parts >= 0).all(axis=None)
    assert (table["a"] <= 2 * table["b"] + 1e-10).all()
    assert step is None or np.allclose(parts / step, (parts / step).round())
    assert table["value"].min() < 0.30  # the least is 0.25


@given(st.lists(st.integers(-3, 3), min_size=3, max_size=3).filter(any), st.integers(-200, 400))
def test_suggestions_meet_a_limit_or_it_cannot_be_met(weights, bound):
    space = {"a": Int(0, 100), "b": Float(0, 70, step=0.7), "c": Float(0.1, 90, log=True)}
    limit = " + ".join(f"{w} * {name}" for w, name in zip(weights, space, strict=True))
    least = sum(min(w * p.low, w * p.high) for w, p in zip(weights, space.values(), strict=True))
    if least > bound:
        with pytest.raises(UqrlError, match="meets the limits"):
            Campaign(space, maximize=True, limits=[f"{limit} <= {bound}"])
    else:
        (trial,) = Campaign(space, maximize=True, limits=[f"{limit} <= {bound}"]).ask()
        assert np.dot(weights, list(trial.values())) <= bound + 1e-9


def test_a_corner_of_a_mixture_is_not_repeated_and_a_weighed_one_counts():
    campaign = Campaign(dict.fromkeys("abc", Float(0, 1)), maximize=True, limits="a + b + c == 1")
    assert not run(campaign, lambda a, b, c: a, 5, batch=4)[[*"abc"]].round(7).duplicated().any()
    campaign.tell(
        pd.Series({"c": 0.333, "a": 0.333, "b": 0.333}), pd.Series({"other": 0, "value": 9})
    )
    assert campaign.best_observed()[0].outcomes == {"value": 9}


def test_a_limit_on_an_outcome_bounds_the_recommendation():
    campaign = Campaign(SQUARE, objectives={"gain": "maximize"}, limits=["waste <= 0.5"])
    run(campaign, lambda x, y: {"gain": x + y, "waste": x**2 + y**2}, 18)
    assert 0.97 < campaign.best().observed["gain"] <= 1


def test_it_learns_where_trials_fail():
    campaign = Campaign(SQUARE, maximize=True)
    table = run(campaign, lambda x, y: None if x > 0.6 else x - (y - 0.5) ** 2, 30)
    assert (table["uqrl_state"][10:] == "failed").mean() < 0.4  # by chance, 0.4 would
    assert table["value"].max() > 0.5


def test_two_objectives_give_a_spread_front():
    objectives = {"near": "minimize", "far": "maximize"}
    campaign = Campaign(SQUARE, objectives=objectives)
    run(campaign, lambda x, y: [x**2 + (y - 0.3) ** 2, x - (y - 0.3) ** 2], 6, batch=2)
    chosen = campaign.trials()[6:]
    assert (chosen["y"] - 0.3).abs().median() < 0.1 and np.ptp(chosen["x"]) > 0.4
    assert len(campaign.front()) >= 4


def test_a_limit_on_an_objective_is_the_reference_point():
    """So no trial is spent on the part of the front that is of no use."""
    objectives = {"near": "minimize", "far": "maximize"}
    campaign = Campaign(SQUARE, objectives=objectives, limits=["near <= 0.5", "far >= 0.4"])
    trials = run(campaign, lambda x, y: [x**2 + (y - 0.3) ** 2, x - (y - 0.3) ** 2], 16)
    assert trials["x"][8:].between(0.4, 0.71).sum() >= 6
    assert all(0.4 <= each.settings["x"] <= 0.71 for each in campaign.front())


def test_the_search_of_a_front_also_looks_for_a_better_one():
    """From this start, pure improvement only fills in a poor front along x = 1."""
    problem = BraninCurrin()
    campaign = Campaign(SQUARE, objectives={"branin": "minimize", "currin": "minimize"}, seed=22)
    run(campaign, lambda x, y: problem(torch.tensor([[x, y]]).double())[0].tolist(), 40)
    assert len(campaign.trials().query("branin < 18 and currin < 6")) >= 2


@pytest.mark.parametrize("other", [Float(0, 1), Int(0, 5)], ids=["float", "int"])
def test_a_batch_shares_what_it_must(other):
    campaign = Campaign({"x": Float(0, 1, step=0.1, per_batch=True), "y": other}, maximize=True)
    batches = run(campaign, bowl, 4, batch=4).groupby("uqrl_batch")
    assert (batches["x"].nunique() == 1).all() and (batches["y"].nunique() == 4).all()


def test_a_discrete_space_is_used_up_without_repeats():
    campaign = Campaign({"a": Int(1, 3), "b": Choice(["u", "v", "w"])}, maximize=True)
    held = campaign.ask(2)
    run(campaign, lambda a, b: a, 3, batch=2)
    with pytest.warns(UserWarning, match="Only 1 untried"):
        campaign.ask(5)
    assert len(campaign.trials().drop_duplicates(["a", "b"])) == 9
    with pytest.raises(UqrlError, match="used up"):
        campaign.ask()
    campaign.release(held[:1])
    assert campaign.ask(replicates=2) == held[:1] * 2
    campaign.update(revisit=True)
    assert campaign.ask()[0] not in held


def test_candidates_are_the_only_suggestions_and_their_results_stay_hidden():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((300, 2)), columns=["x", "y"])
    table = table.assign(
        name=[f"item {n}" for n in table.index], value=bowl(table["x"], table["y"])
    )
    campaign = Campaign(table, maximize=True)
    assert campaign.plan.space.names == ["x", "y"]
    tried = run(campaign, lambda name, x, y: table["value"][int(name[5:])], 15)
    assert tried["name"].is_unique and tried["value"].max() == table["value"].max()


@pytest.mark.parametrize(
    "results",
    [[3.0] * 8, [None] * 8, np.arange(8) * 1e-9, 1e9 + np.arange(8), [0] * 7 + [None]],
    ids=["equal", "failed", "tiny", "huge", "zeros"],
)
def test_awkward_results_still_give_a_valid_suggestion(results):
    campaign = Campaign(SQUARE, maximize=True)
    earlier = [{"x": x, "y": 0.5} for x in (0, 0, 0.2, 0.4, 0.4, 0.8, 1.5, 2)]
    campaign.tell(earlier, results)
    for trial in campaign.ask(2):
        assert 0 <= trial["x"] <= 1 and 0 <= trial["y"] <= 1 and trial not in earlier
    assert results[0] is None or campaign.best().settings["x"] <= 1


def test_a_changed_space_keeps_its_history_on_disk():
    campaign = Campaign(SQUARE | {"c": Choice(["a", "b"])}, maximize=True, path="kept")
    run(campaign, lambda x, y, c: bowl(x, y), 2, batch=4)
    wider = {"x": Float(0.5, 2), "y": Float(0, 1), "c": Choice(["b", "z"])}
    with pytest.raises(UqrlError, match="Earlier trials have no t"):
        campaign.update(wider | {"t": Float(0, 9)})
    campaign.update(wider | {"t": Float(0, 9, earlier=4)})
    with pytest.raises(UqrlError, match="other parameters"):
        Campaign(SQUARE, maximize=True, path="kept")
    again = uqrl.load("kept")
    assert again.trials()["t"].tolist() == [4] * 8
    assert all(trial["x"] >= 0.5 and trial["c"] in "bz" for trial in again.ask(3))


def test_a_function_that_breaks_loses_nothing():
    def fragile(x, y):
        return float("nan") if x < 0.3 else 1 / 0 if y > 0.7 else x

    with pytest.raises(ZeroDivisionError) as caught:
        uqrl.optimize(fragile, SQUARE, trials=20, maximize=True, path="kept")
    assert len(caught.value.campaign.pending()) == 1
    done = uqrl.optimize(
        fragile, SQUARE, trials=9, maximize=True, path="kept", catch=ArithmeticError
    )
    assert len(done.trials()) == 9 and not done.pending()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Float(2, 1), "reversed"),
        (lambda: Float(0, 1, log=True), "above zero"),
        (lambda: Int(0, 2.5), "whole"),
        (lambda: Choice("abc"), "must be a list"),
        (lambda: Campaign(SQUARE), "maximize=True"),
        (lambda: Campaign(SQUARE, maximize=True, limit=["x < 1"]), "mean 'limits'"),
        (lambda: Campaign(SQUARE, maximize=True, limits=["x * y <= 1"]), "linear"),
        (lambda: Campaign(SQUARE, maximize=True, limits=["x + y >= 3"]), "meets the limits"),
        (
            lambda: Campaign({"heat": Int(0, 3)}, maximize=True, limits=["heet2 + heatt < 2"]),
            "'heat'",
        ),
        (lambda: Campaign(SQUARE, maximize=True, limits=["z <= 1", "2 * z >= 3"]), "No outcome"),
        (lambda: Campaign(SQUARE, maximize=True, acquisition="hypervolume"), "log-ei"),
        (lambda: Campaign(SQUARE, maximize=True).tell({"x": 0, "y": 0}, np.nan), "give None"),
        (lambda: Campaign(SQUARE, maximize=True).tell([{"x": 0}], [1]), "has no y"),
        (
            lambda: Campaign({"c": Choice(["ab"])}, maximize=True).tell({"c": "ac"}, 1),
            "choice 'ac'",
        ),
        (lambda: Campaign(SQUARE, maximize=True).best(), "No trial"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(UqrlError, match=cause):
        make()


def test_limits_are_read_as_arithmetic():
    low, high = parse_limits("1 <= 2a - b/4 + -3 * T (°C) - 1e1 < b", ["a", "b", "T (°C)"])
    assert (low.weights, low.bound) == ({"a": -2, "b": 0.25, "T (°C)": 3}, -11)
    assert (high.weights, high.bound, high.strict) == ({"a": 2, "b": -1.25, "T (°C)": -3}, 10, True)


@given(st.text("ab 012.+-*/<=>(),e`_", max_size=14))
def test_any_text_is_a_limit_or_a_message(text):
    try:
        assert all(limit.weights for limit in parse_limits(text, ["a", "b"]))
    except UqrlError as error:
        assert "Malformed limit" in str(error)


ANYTHING = st.recursive(
    st.sampled_from(
        [0, 1, -1, 0.5, 1e300, float("nan"), True, "", "x", "max", "x <= 1", "gp", "cvar:.1"]
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["x", "low", "high", "step", "log", "choices", "type"]),
            inner,
            max_size=3,
        )
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(
    st.sampled_from(
        [*inspect.signature(Plan).parameters, "low", "high", "step", "earlier", "choices"]
    ),
    ANYTHING,
)
def test_any_space_gives_a_suggestion_or_a_message(key, value):
    keys = {"parameters": {"x": (own := {"low": 0, "high": 1})}, "objectives": {"y": "max"}}
    (keys if key in inspect.signature(Plan).parameters else own)[key] = value
    try:
        (trial,) = Campaign(**keys).ask()
    except UqrlError as error:
        assert str(error).endswith(".") or "?" in str(error)
    else:
        assert trial


@given(st.floats(-6, 6), st.floats(-3, 9))
def test_a_warp_rises_and_can_be_undone(bend, outcome):
    seen = torch.tensor([0, 1, 5.0], dtype=torch.float64)
    warp = Warp.of(seen, seen.new_tensor([bend if abs(bend) > 1e-6 else 0])).pick(0)
    pair = seen.new_tensor([outcome, outcome + 0.01])
    assert warp(pair).diff() > 0 and torch.allclose(warp.inverse(warp(pair)), pair, atol=1e-6)
