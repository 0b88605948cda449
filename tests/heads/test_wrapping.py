import copy

import numpy as np
import pytest
import torch
from botorch.models import SingleTaskGP
from sklearn.datasets import load_iris, make_regression
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import uqrl
from uqrl.heads import wrap

FLOWERS, KINDS = load_iris(return_X_y=True)


def test_a_list_of_modules_gives_their_mutual_information():
    modules, inputs = [nn.Linear(4, 3) for _ in range(4)], torch.tensor(FLOWERS).float()
    each = torch.distributions.Categorical(
        logits=torch.stack([m(inputs) for m in modules]).detach()
    )
    expected = torch.distributions.Categorical(each.probs.mean(0)).entropy() - each.entropy().mean(
        0
    )
    torch.testing.assert_close(
        wrap(modules).belief(FLOWERS).epistemic.float(), expected, atol=1e-5, rtol=0
    )


def test_dropout_has_the_closed_forms_variance_and_the_module_is_left_as_it_was():
    module = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.25), nn.Linear(4, 1)).train()
    module[2].eval()
    before, state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    model = wrap(module, draws=3000)
    belief = model.belief(FLOWERS[:5])
    expected = (FLOWERS[:5] * module[2].weight.detach().numpy()) ** 2 * 0.25 / 0.75
    np.testing.assert_allclose(belief.epistemic, expected.sum(axis=1), rtol=0.1)
    np.testing.assert_allclose(model.predict(FLOWERS[3:4]), belief.mean[3:4], atol=1e-5)
    assert [part.training for part in module.modules()] == [True, True, True, False]
    assert not module[1]._forward_hooks
    torch.testing.assert_close(module.state_dict(), before)
    assert torch.equal(state, torch.get_rng_state())


def test_a_forests_trees_are_the_draws():
    names = np.array(["a", "b", "c"])[KINDS]
    forest = make_pipeline(StandardScaler(), RandomForestClassifier(9, max_depth=2)).fit(
        FLOWERS, names
    )
    np.testing.assert_allclose(wrap(forest).predict_proba(FLOWERS), forest.predict_proba(FLOWERS))
    assert wrap(forest).predict(FLOWERS).tolist() == forest.predict(FLOWERS).tolist()

    X, y = make_regression(200, 2, noise=5, random_state=0)
    forest = RandomForestRegressor(9, min_samples_leaf=200, bootstrap=False).fit(X, y)
    np.testing.assert_allclose(wrap(forest).belief(X).aleatoric, y.var())
    forest = RandomForestRegressor(9, random_state=0).fit(X, y)
    spread = np.var([tree.predict(X) for tree in forest.estimators_], axis=0)
    np.testing.assert_allclose(wrap(forest).belief(X).epistemic, spread)


def test_a_botorch_model_gives_its_own_posterior_and_keeps_its_mode():
    X = torch.linspace(0, 1, 12, dtype=torch.float64)[:, None]
    gp = SingleTaskGP(X, 5 * X.sin()).train()
    belief = wrap(gp).belief(X.numpy() + 0.3)
    assert gp.training
    latent, noisy = (gp.posterior(X + 0.3, observation_noise=noise) for noise in (False, True))
    expected = [part.detach().flatten() for part in (latent.mean, latent.variance, noisy.variance)]
    torch.testing.assert_close([belief.mean, belief.epistemic, belief.total], expected)


def test_a_variance_network_learns_where_a_regressor_errs():
    X = (random := np.random.default_rng(0)).uniform(-1, 1, size=(1500, 1))
    y = X[:, 0] + np.where(X[:, 0] > 0, 2, 0.5) * random.normal(size=1500)
    regressor = LinearRegression().fit(X[:500], y[:500])
    mean, sd = wrap(regressor, X[500:], y[500:]).predict([[-0.5], [0.5]], return_std=True)
    np.testing.assert_allclose(mean, regressor.predict([[-0.5], [0.5]]))
    np.testing.assert_allclose(sd, [0.5, 2], rtol=0.25)
    with pytest.raises(uqrl.UqrlError, match="variance network"):
        wrap(regressor).belief(X)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: [], "empty"),
        (lambda: "model.pt", "Cannot wrap"),
        (lambda: np.sin, "task="),
        (lambda: [nn.Linear(4, 2), nn.Linear(4, 3)], "different numbers of outputs"),
        (
            lambda: [
                LogisticRegression().fit(FLOWERS[part], KINDS[part])
                for part in (slice(99), slice(51, 150))
            ],
            "different classes",
        ),
        (lambda: nn.Sequential(nn.Linear(4, 3), nn.Threshold(1e9, np.nan)), "not finite"),
    ],
)
def test_what_cannot_be_wrapped_is_named(make, cause):
    with pytest.raises(uqrl.UqrlError, match=cause):
        wrap(make()).belief(FLOWERS)
