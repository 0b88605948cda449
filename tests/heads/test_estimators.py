from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import load_digits, make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

import uqrl
from uqrl.heads import Classifier, Regressor

DIGITS, LABELS = load_digits(return_X_y=True)
IMAGES = DIGITS.reshape(-1, 1, 8, 8)


def convolutional(_=None, outputs=10):
    block = (nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout2d(0.1), nn.Flatten())
    return nn.Sequential(*block, nn.LazyLinear(outputs))


def people(rows=200):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": pd.array(
                np.where(random.random(rows) < 0.2, None, random.integers(20, 60, rows)), "Int64"
            ),
            "city": pd.Categorical(random.choice(["Oslo", "Rome"], rows)),
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(100, size=rows), "D"),
            "name": [f"person {index}" for index in range(rows)],
        }
    )
    days = (frame["joined"] - pd.Timestamp("2020-01-01")).dt.days
    return frame, frame["age"].fillna(100).astype(float) + 10 * (frame["city"] == "Rome") + days


def test_a_frames_categories_gaps_and_dates_are_learned_and_found_by_name():
    frame, y = people()
    model = Regressor("linear").fit(frame, y)
    np.testing.assert_allclose(model.predict(frame), y, atol=1e-3)
    shuffled = frame[["joined", "city", "age"]].assign(extra=1, city=frame["city"].str.upper())
    np.testing.assert_allclose(model.predict(shuffled), y, atol=1e-3)
    oslo, rome, paris = (
        model.predict(frame[:1].assign(city=c))[0] for c in ("Oslo", "Rome", "Paris")
    )
    assert oslo < paris < rome


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [7, -1],
        [1.0, 2.0],
        ["NA", "007"],
        [1, "one"],
        list(pd.to_datetime(["2020", "2021"])),
    ],
    ids=str,
)
def test_labels_of_any_type_come_back_as_they_were(labels):
    X, y = torch.arange(20.0)[:, None], [labels[index // 10] for index in range(20)]
    Classifier("linear").fit(X, y).save("model")
    model = uqrl.load("model")
    assert pd.Series(model.predict(X)).tolist() == y
    assert model.belief(X).log_prob(y).min() > np.log(0.5)


def test_numbers_truths_and_dates_that_come_as_text_are_read():
    frame, y = people()
    frame["member"] = frame.index % 2 == 0
    texts = frame.astype(str).assign(age=frame["age"].astype(object).fillna("?"))
    for fitted, asked in [(texts, frame), (frame, texts)]:
        np.testing.assert_allclose(Regressor("linear").fit(fitted, y).predict(asked), y, atol=1e-3)
    with pytest.raises(
        uqrl.UqrlError, match=r"'joined' has .*43831.* in row 0, which is not a date"
    ):
        Regressor("linear").fit(frame, y).predict(frame.assign(joined=43831))


def test_a_gap_that_training_never_saw_widens_the_belief():
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = Regressor("linear").fit(X, 3 * X[:, 0] + X[:, 1])
    mean, sd = model.predict([[np.nan, 1], [0, 1]], return_std=True)
    np.testing.assert_allclose(np.r_[mean, sd], [1, 1, 3, 0], atol=0.3)


def test_settings_work_in_a_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), Classifier("linear", draws=8))
    search = GridSearchCV(pipeline, {"classifier__degree": [1, 3]}, cv=2).fit(
        *make_moons(200, random_state=0)
    )
    best = clone(search.best_estimator_[-1])
    assert (best.degree, best.draws, best.head) == (3, 8, "linear")


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda X, y: Regressor("ensembel").fit(X, y), "Did you mean 'ensemble'"),
        (lambda X, y: Regressor(member=3).fit(X, y), "Did you mean 'members'"),
        (
            lambda X, y: Classifier("quantile").fit(X, y),
            "cannot classify. Heads that can: ensemble",
        ),
        (lambda X, y: Regressor("gp", network=nn.ReLU).fit(X, y), "cannot take a network"),
        (lambda X, y: Regressor(network=nn.Linear(5, 1)).fit(X, y), "makes a new module"),
        (
            lambda X, y: Regressor(network=lambda: nn.Linear(9, 1)).fit(X, y),
            r"rows of shape \(5,\)",
        ),
        (lambda X, y: Regressor(network=lambda: nn.Linear(5, 3)).fit(X, y), "has 3 outputs"),
        (lambda X, y: Regressor("mc-dropout", network=nn.Linear).fit(X, y), "nn.Dropout"),
        (lambda X, y: Regressor("mc-dropout", dropout=0).fit(X, y), "dropout must be between"),
        (lambda X, y: Regressor(learning_rate=1e3).fit(X, y), "diverged"),
        (lambda X, y: Regressor("linear", degree=20).fit(X, y), "limit is 10,000"),
        (lambda X, y: Classifier().fit(X, ["a"] * 200), "only one class, 'a'"),
        (lambda X, y: Classifier().fit(X, y / 7), "use a Regressor"),
        (lambda X, y: Regressor().fit(X, y[1:]), "200 rows of inputs but 199 targets"),
        (lambda X, y: Regressor().fit(X, y.mask(y.index == 4)), "missing .* in row 4"),
        (lambda X, y: Regressor().fit(X, y.mask(y.index == 4, np.inf)), "is inf in row 4"),
        (
            lambda X, y: Regressor().fit(X.assign(z=1 / (X.index - 9.0)), y),
            "'z' has the value inf in row 9",
        ),
        (
            lambda X, y: Regressor("linear").fit(X, y).predict(X.drop(columns="age")),
            "'age'.* is missing",
        ),
        (
            lambda X, y: Regressor("linear").fit(X, y).predict(X.assign(age="old")),
            "'age' has 'old' in row 0",
        ),
        (lambda X, y: Regressor("linear").fit(X, y).belief(X).log_prob(y[:5]), "200 rows, but 5"),
        (lambda X, y: Regressor(calibration="conformal").fit(X[:30], y[:30]), "would have 6"),
        (lambda X, y: Regressor(calibration="temperature").fit(X, y), "variance, isotonic"),
        (lambda X, y: Regressor("linear").fit(X, y).save(Path(__file__).parent), "not empty"),
    ],
)
def test_bad_input_is_named(attempt, cause):
    with pytest.raises(uqrl.UqrlError, match=cause):
        attempt(*people())


@pytest.mark.parametrize("head", ["ensemble", "prior-ensemble", "mc-dropout", "laplace"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_convolutional_network_learns_digits_and_is_saved_without_its_code(head, device):
    members = {"members": 3} if "ensemble" in head else {}
    state = torch.get_rng_state()
    model = Classifier(
        head, network=convolutional, epochs=15, learning_rate=0.01, device=device, **members
    )
    belief = model.fit(IMAGES[:1200], LABELS[:1200]).belief(IMAGES[1200:])
    assert model.score(IMAGES[1200:], LABELS[1200:]) > 0.88
    assert belief.epistemic.mean() > 1e-3
    torch.testing.assert_close(
        model.belief(IMAGES[1203:1204]).draws, belief.draws[:, 3:4], atol=1e-3, rtol=0
    )
    model.save("model")
    with pytest.raises(uqrl.UqrlError, match="network=factory"):
        uqrl.load("model")
    with pytest.raises(uqrl.UqrlError, match="layers differ"):
        uqrl.load("model", network=lambda: convolutional(outputs=9))
    with pytest.raises(uqrl.UqrlError, match="layers differ"):
        uqrl.load("model", network=lambda: convolutional().append(nn.Tanh()))
    loaded = uqrl.load("model", network=convolutional, device=device)
    assert torch.equal(loaded.belief(IMAGES[1200:]).draws, belief.draws)
    assert torch.equal(state, torch.get_rng_state())


def test_a_loader_gives_the_model_that_its_rows_do_and_nothing_of_the_users_is_trained():
    mine = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
    before = mine[1].weight.clone()
    data = TensorDataset(torch.tensor(IMAGES), torch.tensor(LABELS))
    loader = DataLoader(data, batch_size=7, sampler=SubsetRandomSampler(range(0, 600, 2)))
    model = Classifier(network=lambda: mine, members=2, epochs=3)
    streamed, whole = clone(model).fit(loader), model.fit(IMAGES[:600:2], LABELS[:600:2])
    np.testing.assert_array_equal(
        streamed.predict_proba(loader), whole.predict_proba(IMAGES[:600:2])
    )
    assert torch.equal(mine[1].weight, before)


def test_unscaled_integers_reach_an_embedding():
    tokens = np.random.default_rng(0).integers(5, size=(300, 3))

    def network():
        return nn.Sequential(nn.Embedding(5, 4), nn.Flatten(), nn.Linear(12, 2))

    model = Classifier(
        network=network, scale_inputs=False, members=2, epochs=40, learning_rate=0.03
    )
    assert model.fit(tokens, tokens[:, 1] == 3).score(tokens, tokens[:, 1] == 3) == 1


def test_adversarial_training_leans_on_the_input_that_cannot_be_flipped():
    random = np.random.default_rng(0)
    y = random.integers(2, size=600)
    X = np.c_[y + 0.1 * random.normal(size=600), 0.5 * y[:, None] + random.normal(size=(600, 30))]
    attacked = X - np.r_[0.15, [0.6] * 30] * (2 * y[:, None] - 1)
    plain, robust = (
        Classifier(adversarial=size, ramps=0, hidden=16, members=3, epochs=20).fit(X, y)
        for size in (0, 0.5)
    )
    assert robust.score(attacked, y) > plain.score(attacked, y) + 0.05


def test_a_model_of_format_1_opens():
    stored = Path(__file__).parents[1] / "stored/model-format-1"
    rows = pd.read_csv(stored / "rows.csv")
    for folder in sorted(stored.glob("*/")):
        total = uqrl.load(folder, device="cpu").belief(rows).total
        np.testing.assert_allclose(total, rows[folder.name], rtol=1e-6)
    assert len(list(stored.glob("*/"))) == len(rows.columns) - 2
