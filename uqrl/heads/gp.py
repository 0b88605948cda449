"""`gp`: a Gaussian process, exact or on inducing points."""

from collections.abc import Callable

import torch
from torch import Tensor

from uqrl.core.beliefs import AnyBelief, ClassBelief, GaussianBelief
from uqrl.core.devices import require_memory
from uqrl.core.tensors import section, sections
from uqrl.heads import recalibration
from uqrl.heads.functions import GaussianFunction
from uqrl.heads.head import Head, Rows
from uqrl.heads.kernels import Kernel, Prior, covariance, inverse_root, tuned

Process = dict[str, Tensor]
"""A kernel's numbers with a posterior: its `points`, their `weights`, and a `root` of the variance
that they explain."""

_MOST_JUDGED = 4000
_SHARPNESS = 2.0  # logits per sd of the indicators, before the temperature
_LOG_CHI_SQUARED = -1.2704  # the mean log of a squared standard normal


class GaussianProcess(Head):
    """Classes are regressed as indicators, under a softmax whose temperature fits the
    leave-one-out predictions (after Rasmussen and Williams 2006, section 6.5).

    Attributes:
        left_out: after `fit`, each row's mean and total variance had it been left out.
    """

    def fit(self, rows: Rows, kernel: Kernel | None = None, order: Tensor | None = None) -> None:
        """A caller may bring the kernel, and the order in which rows become inducing points."""
        order = self.shuffled("rows", len(rows)) if order is None else order
        targets = rows.targets[:, None]
        if self.problem.classes:
            targets = torch.nn.functional.one_hot(rows.targets, self.problem.classes).double()
            targets = (targets - 1 / self.problem.classes) / targets.std()
        rows, judged = Rows(rows.inputs, targets), order[:_MOST_JUDGED]
        process = kernel or self._given(targets) or self._tuned(rows, order)
        noise = process["noise"].expand(len(rows))
        process, mean, epistemic = self._conditioned(process, rows, noise, order)

        if self.problem.classes:
            belief = self._classes(mean[judged], epistemic[judged], sharpness=_SHARPNESS)
            self.learned |= recalibration.fit_temperature(belief, targets[judged].argmax(dim=1))
        elif self.settings.varying_noise:
            # A second process follows the log squared errors (Kersting et al. 2007).
            for _ in range(2):
                share = noise / (noise + epistemic)  # of each squared error, that is noise
                logs = ((targets - mean)[:, 0].square() * share + 1e-3 * noise).log()
                errors = Rows(rows.inputs, (logs - logs.mean())[:, None])
                second = self._tuned(errors, order, Prior.of_log_squares)
                second, *_ = self._conditioned(
                    second, errors, second["noise"].expand(len(rows)), order
                )
                self.learned = sections(noise=second) | {"level": logs.mean() - _LOG_CHI_SQUARED}
                noise = torch.cat([self._noise(inputs) for inputs, _ in rows.chunks()])
                process, mean, epistemic = self._conditioned(process, rows, noise, order)
        elif len(process["points"]) < len(rows):  # the noise takes in what the points cannot hold
            process["noise"] = ((targets - mean).square().mean() - epistemic.mean()).clamp_min(
                noise[0] / 10
            )
        self.learned |= sections(process=process)
        self.left_out = mean[:, 0], epistemic + noise

    def belief(self, inputs: Tensor) -> AnyBelief:
        mean, epistemic = _predicted(section(self.learned, "process"), inputs)
        if self.problem.classes:
            return self._classes(mean, epistemic, _SHARPNESS / self.learned["temperature"])
        return GaussianBelief.of(mean[:, 0], epistemic, self._noise(inputs), self.settings.draws)

    def function(self) -> GaussianFunction:
        process = section(self.learned, "process")

        def parts(inputs: Tensor) -> tuple[Tensor, Tensor]:
            nearness = covariance(inputs, process["points"], process)
            return nearness @ process["weights"][:, 0], nearness @ process["root"]

        return GaussianFunction(parts, -torch.ones_like(process["root"][0]), self._noise, process)

    def noise_doubt(self, inputs: Tensor) -> Tensor:
        """The posterior sd of the log of a varying noise's variance."""
        return _predicted(section(self.learned, "noise"), inputs)[1].clamp_min(1e-12).sqrt()

    def numbers_per_row(self) -> int:
        points = len(self.learned["process.points"])
        return 8 * points + 4 * self.settings.draws * (self.problem.classes or 1)

    def _noise(self, inputs: Tensor) -> Tensor:
        if not (second := section(self.learned, "noise")):
            return self.learned["process.noise"]
        logs = covariance(inputs, second["points"], second) @ second["weights"]
        return (logs[..., 0] + self.learned["level"]).exp()

    def _classes(self, mean: Tensor, epistemic: Tensor, sharpness: float | Tensor) -> ClassBelief:
        normals = self.normals("classes", self.settings.draws, 1, self.problem.classes)
        return ClassBelief((sharpness * (mean + normals * epistemic.sqrt()[:, None])).softmax(-1))

    def _given(self, like: Tensor) -> Kernel | None:
        """The kernel that the settings fix. Under it, the mean is kernel ridge regression's."""
        if self.settings.length_scale is None:
            return None
        scales = like.new_full(self.problem.shape, self.settings.length_scale)
        noise = like.new_tensor(self.settings.ridge)
        return {"length_scales": scales, "variance": like.new_ones(()), "noise": noise}

    def _tuned(
        self, rows: Rows, order: Tensor, prior: Callable[[Tensor], Prior] = Prior.broad
    ) -> Process:
        some = order[: self.settings.tuning_rows]
        require_memory(100 * len(some) ** 2, self.device, "Give fewer tuning_rows.")
        return tuned(inputs := rows.inputs(some), rows.targets[some], prior(inputs))[0]

    def _conditioned(
        self, kernel: Process, rows: Rows, noise: Tensor, order: Tensor
    ) -> tuple[Process, Tensor, Tensor]:
        """The posterior, and each row's mean and variance had it been left out."""
        if len(rows) > self.settings.exact_rows:
            return _sparse(kernel, rows, noise, rows.inputs(order[: self.settings.inducing]))
        require_memory(50 * len(rows) ** 2, self.device, "Give fewer exact_rows.")
        points = torch.cat([inputs for inputs, _ in rows.chunks()])
        root = inverse_root(covariance(points, points, kernel) + noise.diag())
        weights, precision = root @ (root.T @ rows.targets), root.square().sum(dim=1)
        process = kernel | {"points": points, "weights": weights, "root": root}
        return (
            process,
            rows.targets - weights / precision[:, None],
            (1 / precision - noise).clamp_min(0),
        )


def _sparse(
    kernel: Process, rows: Rows, noise: Tensor, points: Tensor
) -> tuple[Process, Tensor, Tensor]:
    """The best posterior that depends only on the values at `points` (Titsias 2009)."""
    whiten = inverse_root(
        covariance(points, points, kernel) + 1e-8 * kernel["variance"].expand(len(points)).diag()
    )
    products = points.new_zeros(len(points), len(points))
    pull = points.new_zeros(len(points), rows.targets.shape[1])
    for (inputs, targets), own in zip(rows.chunks(2048), noise.split(2048), strict=True):
        features = covariance(inputs, points, kernel) @ whiten
        products += features.T @ (features / own[:, None])
        pull += features.T @ (targets / own[:, None])
    spectrum, rotation = torch.linalg.eigh(products)
    spectrum, basis = spectrum.clamp_min(0), whiten @ rotation
    weights = basis @ (rotation.T @ pull / (1 + spectrum[:, None]))
    root = basis * (spectrum / (1 + spectrum)).sqrt()
    process = kernel | {"points": points, "weights": weights, "root": root}

    means, variances = [], []
    for (inputs, targets), own in zip(rows.chunks(2048), noise.split(2048), strict=True):
        nearness = covariance(inputs, points, kernel)
        squares = (nearness @ basis).square()
        leverage = (squares @ (1 / (1 + spectrum)) / own).clamp_max(0.999)
        means.append(targets - (targets - nearness @ weights) / (1 - leverage[:, None]))
        variances.append((kernel["variance"] - squares @ (spectrum / (1 + spectrum))).clamp_min(0))
    return process, torch.cat(means), torch.cat(variances)


def _predicted(process: Process, inputs: Tensor) -> tuple[Tensor, Tensor]:
    nearness = covariance(inputs, process["points"], process)
    explained = (nearness @ process["root"]).square().sum(dim=-1)
    return nearness @ process["weights"], (process["variance"] - explained).clamp_min(0)
