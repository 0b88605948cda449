import numpy as np
import pytest
import torch
from botorch.acquisition import qLogExpectedImprovement
from botorch.optim import optimize_acqf
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from uqrl.heads import Regressor, kernels

X = np.random.default_rng(0).uniform(10, 20, (40, 2))
Y = 100 - (X[:, 0] - 13) ** 2 - (X[:, 1] - 17) ** 2 + np.random.default_rng(1).normal(size=40)


def test_the_gps_joint_posterior_is_scikit_learns():
    model = Regressor("gp", device="cpu").fit(X, Y)
    own = {name.removeprefix("process."): t.numpy() for name, t in model.head_.learned.items()}
    kernel = ConstantKernel(own["variance"]) * Matern(own["length_scales"] * X.std(0), nu=2.5)
    peer = GaussianProcessRegressor(kernel, alpha=own["noise"], optimizer=None, normalize_y=True)
    mean, joint = peer.fit(X, Y).predict(X[:5] + 1, return_cov=True)
    posterior = model.as_botorch().posterior(torch.tensor(X[:5] + 1))
    assert posterior.mean.flatten().numpy() == pytest.approx(mean)
    assert posterior.distribution.covariance_matrix.numpy() == pytest.approx(joint, abs=1e-5)


def test_trying_a_point_is_conditioning_on_it():
    function = Regressor("gp", device="cpu").fit(X, Y).head_.function()
    points = torch.tensor([[2, 2], [2.5, 2], [0, 3]], dtype=torch.float64)
    joint = function.joint(points)[1]
    left = joint.diagonal() - joint[0].square() / joint[0, 0]
    assert torch.allclose(function.having_tried(points[:1]).moments(points)[1], left, atol=1e-5)


@pytest.mark.parametrize("rivals", [False, True])
def test_the_kernels_gradient_matches_differences(monkeypatch, rivals):
    inputs, targets = torch.tensor(X / 3), torch.tensor(np.c_[Y, Y + X[:, 0]] / 20)
    broad = kernels.Prior.broad(inputs)
    prior = kernels.Prior(broad.centres, broad.spreads, broad.start, broad.groups, rivals)
    seen = []
    monkeypatch.setattr(kernels, "minimise", lambda loss, at, *_, **__: seen.append(loss) or at)
    kernels.tuned(inputs, targets, prior, targets.new_zeros(2) if rivals else None)
    steps = 1e-6 * torch.eye(4, dtype=torch.float64)
    slopes = [(seen[0](prior.start + h)[0] - seen[0](prior.start - h)[0]) / 2e-6 for h in steps]
    assert torch.allclose(seen[0](prior.start)[1], torch.stack(slopes), atol=1e-6)


@pytest.mark.parametrize(
    ("head", "settings"),
    [("gp", {}), ("linear", {"degree": 2}), ("prior-ensemble", {"epochs": 300})],
)
@pytest.mark.filterwarnings("ignore")
def test_plain_botorch_optimises_over_a_head(head, settings):
    model = Regressor(head, **settings).fit(X, Y).as_botorch()
    bounds = torch.tensor([[10, 10], [20, 20]], dtype=torch.float64)
    torch.manual_seed(0)
    criterion = qLogExpectedImprovement(model, best_f=95)
    found, _ = optimize_acqf(criterion, bounds, 2, 2, 32, options={"maxiter": 20})
    assert (found - torch.tensor([13, 17])).norm(dim=1).min() < 2
