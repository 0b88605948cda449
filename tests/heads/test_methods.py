"""Each head's core, against an answer from elsewhere."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.datasets import make_moons
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import ARDRegression
from torch import distributions, nn

from uqrl import UqrlError
from uqrl.acquisition import LabelingLoop
from uqrl.heads import VOGN, Classifier, Regressor, Vadam, wrap
from uqrl.heads.gaussians import fit_gaussians, log_density
from uqrl.heads.head import Problem, Rows
from uqrl.heads.neural import evidence, probes
from uqrl.heads.neural.likelihoods import Classes
from uqrl.heads.neural.repulsive import repulsion
from uqrl.heads.neural.variational import MeanField
from uqrl.heads.rvm import relevant
from uqrl.heads.settings import EvidentialSettings, NetworkSettings, PriorSettings
from uqrl.workflows.experiments import dropout
from uqrl.workflows.experiments.heads import far_auroc

RANDOM = np.random.default_rng(0)
X = torch.tensor(RANDOM.normal(size=(200, 2)) @ [[1, 0.6], [0, 0.5]])
Y = X @ X.new_tensor([1, -2]) + torch.tensor(RANDOM.normal(size=200))
MOONS = make_moons(200, noise=0.1, random_state=0)


def exact(noise):
    """A linear model's posterior mean and precision, under a unit prior."""
    precision = X.T @ X / noise + torch.eye(2)
    return torch.linalg.solve(precision, X.T @ Y / noise), precision


def test_mean_field_finds_a_linear_models_mean_and_conditional_variances():
    settings = PriorSettings(
        prior_sd=1, epochs=1200, batch_size=200, learning_rate=0.03, self_calibrate=False
    )
    head = MeanField(Problem(settings, (2,), 0, 0, X.device, lambda: nn.Linear(2, 1, bias=False)))
    head.holdout = lambda rows, order: type(head).holdout(head, rows, order[:0])
    with torch.no_grad():
        head.fit(Rows(lambda at: X[at], Y))
    (layer,), (mean, precision) = head.layers(), exact(0.5)  # which a squared error implies
    assert layer.layer.weight[0].tolist() == pytest.approx(mean.tolist(), abs=0.02)
    assert (layer.log_variance.exp()[0] * precision.diagonal()).tolist() == pytest.approx(
        [1, 1], abs=0.15
    )


@pytest.mark.parametrize(("kind", "batch"), [(Vadam, 1), (Vadam, 10), (VOGN, 50)])
def test_the_optimisers_find_the_same_alone(kind, batch):
    torch.manual_seed(0)
    weights = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    optimiser = kind([weights], 200, 0.03, (0.9, 0.995), batch_size=batch if kind is Vadam else 1)
    steps = 2500 if kind is Vadam else 900
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, steps)

    def closure():
        rows = torch.randint(200, (batch,))
        losses = (X[rows] @ weights - Y[rows]).square() / 2
        return losses if kind is VOGN else losses.mean().backward()

    for _ in range(steps):
        optimiser.step(closure)
        schedule.step()
    mean, precision = exact(1)
    assert weights.tolist() == pytest.approx(mean.tolist(), abs=0.15)
    assert (optimiser.sds()[0] * precision.diagonal().sqrt()).tolist() == pytest.approx(
        [1, 1], abs=0.25
    )
    with pytest.raises(UqrlError, match="initial_precision"):
        kind([weights], 200, prior_precision=5, initial_precision=1)


def test_hmc_samples_a_linear_models_posterior_and_says_when_it_has_not():
    linear = {"network": lambda: nn.Linear(2, 1), "device": "cpu"}
    ours = (
        Regressor("hmc", chains=1, samples=200, draws=200, depth=4, **linear)
        .fit(X, Y)
        .belief(3 * X[:3])
    )
    theirs = Regressor("linear").fit(X, Y).belief(3 * X[:3])
    assert ours.mean.tolist() == pytest.approx(theirs.mean.tolist(), abs=0.12)
    assert (ours.epistemic / theirs.epistemic).tolist() == pytest.approx([1] * 3, abs=0.4)
    with pytest.warns(RuntimeWarning, match="not converged"):
        Regressor("hmc", warmup=1, samples=6, depth=1).fit(X, Y)


def test_repulsion_spreads_particles_over_a_known_gaussian():
    particles = torch.tensor(RANDOM.normal(size=(60, 1))) / 20
    for _ in range(1500):
        pull = repulsion((particles - particles.T).square()) @ particles + (particles - 3) / 4
        particles -= 0.05 * pull.clamp(-3, 3)
    assert (float(particles.mean()), float(particles.std())) == pytest.approx((3, 2), abs=0.25)


def test_the_rvm_keeps_what_scikit_learns_ard_does():
    bases = RANDOM.normal(size=(150, 12))
    targets = bases[:, 2] - 0.5 * bases[:, 7] + 0.1 * RANDOM.normal(size=150)
    both = torch.tensor(np.c_[bases, targets])
    kept, weights, *_ = relevant(both.T @ both, 150, 12)
    peer = ARDRegression(fit_intercept=False).fit(bases, targets).coef_
    assert np.bincount(kept, weights, 12) == pytest.approx(peer, abs=0.01) and len(kept) < 8


def test_a_gp_with_a_given_kernel_is_kernel_ridge():
    x, y = ((each - each.mean(0)).numpy() / each.numpy().std(0) for each in (X, Y))
    kernel = Matern(1.5, nu=2.5)
    peer = KernelRidge(0.3, kernel="precomputed").fit(kernel(x), y).predict(kernel(x + 1, x))
    assert Regressor("gp", length_scale=1.5, ridge=0.3).fit(x, y).predict(x + 1) == pytest.approx(
        peer
    )


def test_sparse_dropout_prunes_inputs_that_do_not_matter():
    inputs = np.c_[X, RANDOM.normal(size=(200, 6))]
    model = Regressor("sparse-dropout", hidden=8, epochs=500, learning_rate=0.03, kl_weight=1).fit(
        inputs, Y
    )
    used = model.head_.layers()[0].layer.weight.any(dim=0)
    assert used[:2].all() and used[2:].sum() <= 1


def test_dropouts_variance_is_its_closed_form():
    case = {"rate": 0.3, "width": 20, "size": 2, "rows": 256, "noise": 0.5}
    found = dropout.measured(**case, seed=0, device="cpu")
    assert found == pytest.approx(20 * 0.3 * 0.7 * 4 / 14.3**2, rel=0.12)
    layers = {"network": lambda: nn.Sequential(nn.Dropout(0.2), nn.Linear(2, 1)), "draws": 2000}
    model = Regressor("gaussian-dropout", epochs=5, self_calibrate=False, **layers).fit(X, Y)
    terms = model.head_.module[1].weight[0] * torch.tensor(model.encoder_.encode(X[:1].numpy()))
    expected = 0.25 * float(terms.square().sum()) * model.units_[1] ** 2
    assert float(model.belief(X[:1]).epistemic) == pytest.approx(expected, rel=0.1)


def test_a_batch_ensembles_member_has_rank_one_weights():
    model = Regressor("batch-ensemble", network=lambda: nn.Linear(2, 1), epochs=3).fit(X, Y)
    (layer,) = model.head_.layers()
    weights = layer.layer.weight * layer.after[2, :, None] * layer.before[2]
    expected = X.float() @ weights.T + layer.layer.bias * layer.after[2] + layer.bias[2]
    torch.testing.assert_close(model.head_.draws(X)[2], expected)


def test_an_epinet_knows_that_its_errors_repeat():
    """A row's label, ten times over, is likelier under one index than under independent ones."""
    model = Classifier("epinet", hidden=16, epochs=60, draws=200).fit(MOONS[0][:30], MOONS[1][:30])
    chances = model.belief(3 * MOONS[0]).draws[:, range(200), MOONS[1]]
    assert (chances**10).mean(dim=0).log().mean() > 10 * chances.mean(dim=0).log().mean() + 1


def test_class_gaussians_are_scipys_even_for_a_class_of_two_rows():
    features, labels = RANDOM.normal(size=(42, 5)) * [1, 2, 3, 4, 5], np.r_[[0] * 40, 1, 1]
    means = np.array([features[labels == c].mean(axis=0) for c in (0, 1)])
    centred = features - means[labels]
    pooled = centred.T @ centred / 42
    pooled += 1e-4 * pooled.diagonal().mean() * np.eye(5)
    density = 0
    for c, count in enumerate((40, 2)):
        own = (centred[labels == c].T @ centred[labels == c] + 10 * pooled) / (count + 10)
        density += count / 42 * stats.multivariate_normal(means[c], own).pdf(features + 1)
    fitted = fit_gaussians(torch.tensor(features), torch.tensor(labels), 2)
    assert log_density(fitted, torch.tensor(features + 1)).numpy() == pytest.approx(np.log(density))


@pytest.mark.parametrize("head", ["ddu", "duq", "nuq"])
def test_one_pass_tells_far_points_from_two_moons_and_serves_a_labeling_loop(head):
    model = Classifier(head, epochs=200).fit(*MOONS)
    assert far_auroc(model, 0) > 0.97
    loop = LabelingLoop(MOONS[0], model=model.set_params(epochs=20), strategy="margin")
    loop.tell(range(20), MOONS[1][:20])
    assert loop.ask(3).min() >= 20


def test_nuq_is_the_direct_sum_over_all_rows():
    model = Classifier("nuq", epochs=20, neighbours=200).fit(*MOONS)
    head, new = model.head_, MOONS[0][:9] + 0.2
    at = probes.last_layer(head.module, torch.tensor(model.encoder_.encode(new)))[0]
    kernels = (
        -(torch.cdist(at - head.learned["centre"], head.learned["rows"]) ** 2)
        / 2
        / head.learned["width"]
    ).exp()
    second = (kernels @ torch.tensor(MOONS[1]).double() + 0.005) / (kernels.sum(dim=1) + 0.01)
    sd = (second * (1 - second) / kernels.sum(dim=1)).sqrt()
    torch.testing.assert_close(
        model.belief(new).epistemic, (2 * (2 / np.pi) ** 0.5 * sd).log1p(), rtol=1e-4, atol=1e-6
    )


def test_the_evidential_losses_are_torchs_distributions():
    logits, labels = torch.tensor([[[1, -2, 3], [0, 9, 0.0]]]).double(), torch.tensor([2, 0])
    alphas, hits = evidence.concentrations(logits.requires_grad_()), torch.eye(3)[labels].bool()
    pair = map(distributions.Dirichlet, (alphas.masked_fill(hits, 1), torch.ones_like(alphas)))
    loss = (
        alphas.sum(-1).digamma()
        - alphas[0][hits].digamma()
        + 0.05 * distributions.kl_divergence(*pair)
    )
    slope = evidence.Dirichlet(3, EvidentialSettings()).slope(logits.detach(), labels)
    torch.testing.assert_close(
        slope, torch.autograd.grad(loss.sum(), logits)[0], rtol=1e-4, atol=1e-6
    )
    likelihood, outputs = evidence.NormalInverseGamma(0, 2), X[:8].repeat(1, 2)
    mean, nu, alpha, beta = likelihood._parts(outputs)
    student = distributions.StudentT(2 * alpha, mean, (beta * (1 + nu) / nu / alpha).sqrt())
    torch.testing.assert_close(likelihood.loss(outputs, Y[:8]), -student.log_prob(Y[:8]))
    dirichlet, huge = evidence.Dirichlet(2, EvidentialSettings()), torch.tensor([[[1e30, -1e30]]])
    assert dirichlet.slope(huge, torch.tensor([1])).isfinite().all()
    assert dirichlet.belief(huge.double()).total.isfinite().all()


@pytest.mark.parametrize("head", ["prior-network", "mc-dropout"])
def test_outliers_teach_a_classifier_to_be_unsure(head):
    ring = RANDOM.normal(size=(400, 2))
    ring = 4 * ring / np.linalg.norm(ring, axis=1, keepdims=True)
    model = Classifier(head, epochs=200, patience=0).fit(*MOONS, outliers=ring[:300])
    assert model.predict_proba(ring[300:]).max(axis=1).mean() < 0.7 and model.score(*MOONS) > 0.95


def test_the_training_options_have_the_slopes_of_their_losses():
    logits, labels = (3 * X[:6].reshape(4, 3)).requires_grad_(), torch.tensor([0, 1, 2, 0])
    logs = logits.log_softmax(dim=1)
    own = logs[range(4), labels]
    losses = {
        "label_smoothing": nn.functional.cross_entropy(
            logits, labels, label_smoothing=0.3, reduction="sum"
        ),
        "focal": -((1 - own.exp()) ** 0.3 * own).sum(),
        "entropy_bonus": -own.sum() + 0.3 * (logs.exp() * logs).sum(),
    }
    for name, loss in losses.items():
        slope = Classes(3, NetworkSettings(**{name: 0.3})).slope(logits.detach(), labels)
        torch.testing.assert_close(slope, torch.autograd.grad(loss, logits, retain_graph=True)[0])


def test_mixup_draws_a_line_between_classes():
    x, y = np.tile([[0.0], [1]], (40, 1)), np.tile([0, 1], 40)
    plain = {"members": 1, "epochs": 600, "patience": 0, "self_calibrate": False}
    chances = Classifier(mixup=1, **plain).fit(x, y).predict_proba([[0.25], [0.75]])[:, 1]
    assert chances == pytest.approx([0.25, 0.75], abs=0.06)


@pytest.mark.parametrize("head", ["ddu", "nuq", "epinet"])
def test_a_trained_module_gets_doubt_and_stays_as_it_was(head):
    module = nn.Sequential(nn.Linear(2, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 2))
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    model = wrap(module, *MOONS, head=head)
    assert model.belief(MOONS[0] + 9).epistemic.mean() > model.belief(MOONS[0]).epistemic.mean()
    inside = getattr(model.head_.module, "base", model.head_.module)
    for each in (module, inside):
        torch.testing.assert_close(each.state_dict(), before, rtol=0, atol=0)


def test_augmented_copies_are_the_draws():
    module = nn.Linear(2, 3)
    belief = wrap(module, augment=[lambda x: x, lambda x: x.mul_(-1)]).belief(X)
    expected = torch.stack([module(sign * X.float()) for sign in (1, -1)]).softmax(dim=-1)
    torch.testing.assert_close(belief.draws.float(), expected.detach())


@pytest.mark.parametrize("head", ["masksembles", "gaussian-dropout", "ddu", "duq", "epinet"])
def test_a_network_without_the_needed_layers_is_named(head):
    with pytest.raises(UqrlError, match="This head needs a network"):
        Classifier(head, network=lambda: nn.Sequential(nn.Linear(2, 2), nn.Tanh())).fit(*MOONS)


def test_a_trained_modules_outputs_keep_their_own_order_and_kind():
    line = nn.Linear(2, 2)
    names = np.array(["zebra", "ant"])[line(X.float()).argmax(dim=1)]
    assert wrap(line, X, names, head="ddu", classes=["zebra", "ant"]).score(X, names) == 1
    lone = nn.Linear(2, 1)
    expected = lone(X.float()).sigmoid().detach().numpy()
    for model in (lone, nn.Sequential(lone, nn.Sigmoid())):
        assert wrap(model, task="classification").predict_proba(X)[:, 1:] == pytest.approx(
            expected, abs=1e-6
        )
    assert (
        wrap(lambda x: np.tile([0.9, 0.066, 0.033], (len(x), 1)), task="classification")
        .predict_proba(X)
        .max()
        > 0.9
    )
    with pytest.raises(UqrlError, match="gives="):
        wrap(lambda x: x[:, 0].sigmoid(), task="classification").predict(X)


@pytest.mark.parametrize("head", ["gaussian-dropout", "mean-field", "batch-ensemble"])
def test_a_transformers_fused_path_skips_no_draw(head):
    def make():
        layer = nn.TransformerEncoderLayer(2, 2, 8, batch_first=True)
        return nn.Sequential(layer, nn.Flatten(), nn.Linear(8, 2))

    model = Classifier(head, network=make, epochs=2).fit(X.view(50, 4, 2), np.arange(50) % 2)
    assert model.belief(X.view(50, 4, 2)).epistemic.max() > 0
