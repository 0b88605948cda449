import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.datasets import make_classification, make_regression
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.preprocessing import PolynomialFeatures, scale

from uqrl.heads import Classifier, Regressor, posteriors
from uqrl.heads.head import Rows
from uqrl.heads.losses import cross_entropy_slope, gaussian_slope
from uqrl.heads.network import StackedNetwork
from uqrl.heads.neural.holdout import Holdout
from uqrl.heads.posteriors import Curvature


def wave(rows, seed=0, noise=lambda x: 0.1):
    X = (random := np.random.default_rng(seed)).uniform(-2, 2, size=(rows, 2))
    return X, np.sin(2 * X[:, 0]) + noise(X[:, 0]) * random.normal(size=rows)


@pytest.mark.parametrize("degree", [1, 3])
def test_linear_is_bayesian_ridge(degree):
    X, y = make_regression(400, 3, noise=60, random_state=0)
    features = scale(PolynomialFeatures(degree, include_bias=False).fit_transform(scale(X)))
    mean, sd = BayesianRidge(tol=1e-9).fit(features, y).predict(features, return_std=True)
    belief = Regressor("linear", degree=degree).fit(X, y).belief(X)
    np.testing.assert_allclose(belief.mean, mean, atol=0.06)
    np.testing.assert_allclose(belief.total.sqrt(), sd, rtol=0.005)  # ours also doubts the level
    expected = stats.norm.logpdf(y, belief.mean, belief.total.sqrt())
    np.testing.assert_allclose(belief.log_prob(y), expected)


def test_logistic_has_the_mode_and_the_prior_of_greatest_evidence():
    X, y = make_classification(300, 6, random_state=0)
    features = np.c_[scale(X), np.ones(300)]

    def fit(variance):
        weights = (
            LogisticRegression(C=variance, fit_intercept=False, tol=1e-9).fit(features, y).coef_[0]
        )
        p = 1 / (1 + np.exp(-features @ weights))
        curvature = variance * features.T * (p * (1 - p)) @ features + np.eye(7)
        evidence = stats.bernoulli.logpmf(y, p).sum() - weights @ weights / variance / 2
        return (
            evidence - np.linalg.slogdet(curvature)[1] / 2,
            weights,
            variance * np.linalg.inv(curvature),
        )

    layers = Classifier("linear", draws=4000, device="cpu").fit(X, y).head_.learned["layers"]
    draws = (layers[..., 1] - layers[..., 0]).numpy()
    fits = list(map(fit, np.logspace(-1, 1, 101)))
    evidence, weights, covariance = min(fits, key=lambda each: abs(each[1] - draws.mean(0)).max())
    np.testing.assert_allclose(draws.mean(axis=0), weights, atol=0.01)
    np.testing.assert_allclose(draws.std(axis=0), np.diag(covariance) ** 0.5, rtol=0.06)
    assert evidence > max(each[0] for each in fits) - 0.15


@pytest.mark.parametrize("most_exact", [100, 1])
def test_the_curvature_is_the_hessian_and_its_kronecker_form_is_exact_for_equal_rows(
    most_exact, monkeypatch
):
    monkeypatch.setattr(posteriors, "_MOST_EXACT", most_exact)
    generator = torch.Generator().manual_seed(0)
    features, weights = (torch.randn(*n, generator=generator).double() for n in [(9, 2), (2, 3)])
    offsets = torch.tensor([0.0, 1, -1])
    weights *= most_exact > 1
    hessian = torch.autograd.functional.hessian(
        lambda w: (features @ w + offsets).logsumexp(1).sum(), weights
    )
    curvature = Curvature(2, 3, torch.device("cpu"))
    curvature.add_classes(features, (features @ weights + offsets).softmax(1))
    root = (
        curvature.decomposed()
        .offsets(torch.eye(6).double().view(6, 2, 3), torch.tensor(0.5))
        .flatten(1)
    )
    torch.testing.assert_close(root.T @ root, (hessian.view(6, 6) + 0.5 * torch.eye(6)).inverse())


def test_laplace_on_a_linear_network_has_the_closed_forms_variance():
    X, y = make_regression(600, 3, noise=30, random_state=0)
    model = Regressor(
        "laplace", network=lambda: torch.nn.Linear(3, 1), draws=2000, learning_rate=0.03, epochs=60
    )
    belief, features = model.fit(X, y).belief(X[:20]), np.c_[X, np.ones(600)]
    leverage = np.diag(features[:20] @ np.linalg.inv(features.T @ features) @ features[:20].T)
    np.testing.assert_allclose(belief.epistemic / belief.aleatoric, leverage, rtol=0.15)


def sklearn_twin(model, optimizer=None):
    learned = {name: value.numpy() for name, value in model.head_.learned.items()}
    shape = ConstantKernel(float(learned["process.variance"])) * Matern(
        learned["process.length_scales"], nu=2.5
    )
    kernel = shape + WhiteKernel(float(learned["process.noise"]))
    return GaussianProcessRegressor(kernel, optimizer=optimizer, normalize_y=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_gp_is_scikit_learns_and_ignores_the_input_that_does_not_matter():
    X, y = wave(150)
    model, new = Regressor("gp", device="cpu").fit(scale(X), y), wave(30, seed=1)[0]
    twin = sklearn_twin(model).fit(scale(X), y)
    np.testing.assert_allclose(
        model.predict(new, return_std=True), twin.predict(new, return_std=True), atol=1e-6
    )
    best = sklearn_twin(model, "fmin_l_bfgs_b").fit(scale(X), y)
    assert twin.log_marginal_likelihood_value_ > best.log_marginal_likelihood_value_ - 3
    used, unused = model.head_.learned["process.length_scales"]
    assert unused > 10 * used


def test_inducing_points_come_close_to_the_exact_gp():
    (X, y), new = wave(500), wave(50, seed=1)[0]
    exact, sparse = (
        Regressor("gp", exact_rows=n, inducing=150).fit(X, y).belief(new) for n in (500, 1)
    )
    np.testing.assert_allclose(sparse.mean, exact.mean, atol=0.01)
    np.testing.assert_allclose(sparse.total, exact.total, rtol=0.1)


@pytest.mark.parametrize(
    ("head", "settings"),
    [("gp", {"varying_noise": True}), ("ensemble", {"hidden": 32}), ("quantile", {"hidden": 32})],
)
def test_noise_that_varies_is_followed(head, settings):
    model = Regressor(head, **settings).fit(*wave(700, noise=lambda x: np.where(x > 0, 0.6, 0.15)))
    quiet, loud = model.belief([[-1, 0], [1, 0]]).aleatoric.sqrt()
    assert (quiet, loud) == pytest.approx((0.15, 0.6), rel=0.35)


def test_quantiles_follow_skewed_noise():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(3000, 1)), random.exponential(size=3000)
    belief = Regressor("quantile", hidden=16).fit(X, y).belief([[0]])
    found = [belief.risk(f"quantile:{level}").item() for level in (0.1, 0.5, 0.9)]
    assert found == pytest.approx(stats.expon.ppf([0.1, 0.5, 0.9]), abs=0.2)


def test_the_slopes_are_autograds():
    generator = torch.Generator().manual_seed(0)
    mean, sd, y = (torch.rand(5, generator=generator).add(0.1).requires_grad_() for _ in range(3))
    loss = -(torch.distributions.Normal(mean, sd).log_prob(y) * sd.detach()).sum()
    torch.testing.assert_close(gaussian_slope(mean, sd, y), torch.autograd.grad(loss, (mean, sd)))
    logits, classes = (
        torch.randn(4, 3, generator=generator).requires_grad_(),
        torch.tensor([0, 2, 1, 2]),
    )
    loss = torch.nn.functional.cross_entropy(logits, classes, reduction="sum")
    torch.testing.assert_close(
        cross_entropy_slope(logits.detach(), classes), torch.autograd.grad(loss, logits)[0]
    )


def test_backward_follows_dropout_masks():
    generator = torch.Generator().manual_seed(0)
    shapes = [(2, 3, 5), (2, 1, 5), (2, 1, 5), (2, 1, 1)]
    weights = [torch.randn(shape, generator=generator).requires_grad_() for shape in shapes]
    inputs, mask = (
        torch.randn(2, 7, 3, generator=generator),
        torch.rand(2, 7, 5, generator=generator) < 0.5,
    )
    plain = ((inputs @ weights[0] + weights[1]).relu() * mask) @ weights[2].mT + weights[3]
    network, found = (
        StackedNetwork([w.detach() for w in weights]),
        [torch.empty(shape) for shape in shapes],
    )
    network.backward(inputs, network.forward(inputs, masks=[mask]), torch.ones(2, 7, 1), found)
    torch.testing.assert_close(found, list(torch.autograd.grad(plain.sum(), weights)))


@pytest.mark.parametrize("members", [1, 2, 3, 10, 20])
def test_a_row_is_judged_only_by_members_that_did_not_train_on_it(members):
    rows = Rows(lambda index: index.double(), torch.arange(100.0))
    holdout = Holdout.among(rows, torch.arange(100).flip(0), members)

    def who_and_where(inputs):
        return torch.stack([torch.arange(members)[:, None].expand_as(inputs), inputs], dim=-1)

    judged, targets = holdout.judged(who_and_where, at_once=3)
    who, where = judged.long().unbind(-1)
    assert len(judged) == min(members, 2) == len(who[:, 0].unique())
    assert (where == targets).all()
    assert not holdout.weights()[where, who].any()
    assert holdout.weights().mean() >= 7 / 8
