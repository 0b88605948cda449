"""Reading draws from each kind of trained model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from uqrl.core.beliefs import Belief, GaussianBelief
from uqrl.core.devices import own_generators, seed_generators
from uqrl.core.distributions import GaussianMixture
from uqrl.core.errors import UqrlError
from uqrl.heads.neural import probes

_FORESTS = (
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
)


class Adapter(ABC):
    """Gives one kind of model's outputs as draws.

    Attributes:
        classes: the model's labels, if it knows them.
    """

    classes: Any = None
    rows_at_once = 4096

    @abstractmethod
    def outputs(self, rows: Any) -> Tensor:
        """Doubles on the CPU, `draws x rows x width`."""

    def task(self, sample: Any) -> str:
        if sample is None:
            raise UqrlError('Say what this model does, with task="classification" or "regression".')
        return "classification" if self.outputs(sample).shape[-1] > 1 else "regression"

    def lone_output(self, rows: Any) -> str | None:
        """Whether a classifier's only output is of `logits` or `probabilities`, if that shows."""
        return None

    def numbers(self, rows: Any) -> Belief:
        """For regression, the outputs are a mean, or a mean and a variance."""
        outputs = self.outputs(rows)
        if outputs.shape[-1] > 2 or (outputs[..., 1:] < 0).any():
            raise UqrlError("A regressor must give a mean, or a mean and a variance of at least 0.")
        variances = outputs[..., 1:].sum(dim=-1, keepdim=True)
        return Belief(GaussianMixture(outputs[..., :1], variances=variances))


def adapter_for(model: Any, draws: int, seed: int) -> Adapter:
    if isinstance(model, Sequence | nn.ModuleList) and not isinstance(model, str):
        return _Several(
            [
                _Module(each, 0, seed) if isinstance(each, nn.Module) else _Estimator(each)
                for each in model
            ]
        )
    if hasattr(model, "posterior"):
        return _BoTorch(model)
    if isinstance(model, nn.Module):
        return _Module(model, draws, seed)
    return _Forest(model) if is_forest(model) else _Estimator(model)


def is_forest(model: Any) -> bool:
    return isinstance(model[-1] if isinstance(model, Pipeline) else model, _FORESTS)


class Augmented(Adapter):
    """Test-time augmentation. A random function gets the same random numbers for every batch."""

    def __init__(self, adapter: Adapter, augment: Any, draws: int, seed: int) -> None:
        self._changes = [augment] * draws if callable(augment) else augment
        if not (
            isinstance(self._changes, Sequence)
            and self._changes
            and all(map(callable, self._changes))
        ):
            raise UqrlError("augment must be a function, or a list of them.")
        self._adapter, self._seed = adapter, seed
        self.classes, self.rows_at_once = adapter.classes, adapter.rows_at_once

    def task(self, sample: Any) -> str:
        return self._adapter.task(sample)

    def lone_output(self, rows: Any) -> str | None:
        return self._adapter.lone_output(rows)

    def outputs(self, rows: Any) -> Tensor:
        host, of_module = torch.device("cpu"), isinstance(self._adapter, _Module)
        with own_generators(host):
            seed_generators(self._seed, host)
            copies = (
                _tensor(rows).clone() if of_module else copy.copy(rows) for _ in self._changes
            )
            changed = (change(each) for change, each in zip(self._changes, copies, strict=True))
            return torch.cat([self._adapter.outputs(each) for each in changed])


class _Several(Adapter):
    def __init__(self, adapters: Sequence[Adapter]) -> None:
        if not adapters:
            raise UqrlError("The list of models is empty.")
        self._adapters, self.classes = adapters, adapters[0].classes
        self.rows_at_once = adapters[0].rows_at_once
        if not all(np.array_equal(each.classes, self.classes) for each in adapters):
            raise UqrlError("The models in the list have different classes.")

    def task(self, sample: Any) -> str:
        return self._adapters[0].task(sample)

    def lone_output(self, rows: Any) -> str | None:
        return self._adapters[0].lone_output(rows)

    def outputs(self, rows: Any) -> Tensor:
        each = [adapter.outputs(rows) for adapter in self._adapters]
        if len({outputs.shape for outputs in each}) > 1:
            raise UqrlError("The models in the list have different numbers of outputs.")
        return torch.cat(each)


class _Module(Adapter):
    rows_at_once = 256

    def __init__(self, module: nn.Module, draws: int, seed: int) -> None:
        self._module, self._seed = module, seed
        self._draws = draws if probes.dropouts(module) else 0

    def task(self, sample: Any) -> str:
        layers = [part for part in self._module.modules() if isinstance(part, nn.Linear)]
        if sample is None and layers:
            return "classification" if layers[-1].out_features > 1 else "regression"
        return super().task(sample)

    def lone_output(self, rows: Any) -> str | None:
        """Its last operation, past any reshaping, says so."""
        inputs = _tensor(rows[:2])
        with torch.enable_grad(), probes.evaluating(self._module):
            step = probes.call(
                self._module, inputs.detach().requires_grad_(inputs.is_floating_point())
            ).grad_fn
        while step and step.name().startswith(("View", "Squeeze", "Reshape", "Select", "ToCopy")):
            step = step.next_functions[0][0]
        if step is None:
            return None
        return "probabilities" if step.name().startswith("Sigmoid") else "logits"

    @torch.no_grad()
    def outputs(self, rows: Any) -> Tensor:
        if self._draws:
            return (
                probes.under_dropout(self._module, _tensor(rows), self._draws, self._seed)
                .cpu()
                .double()
            )
        with probes.evaluating(self._module):
            return probes.call(self._module, _tensor(rows))[None].cpu().double()


class _Estimator(Adapter):
    """Anything with `predict_proba` or `predict`, or a plain function."""

    def __init__(self, model: Any) -> None:
        if isinstance(model, BaseEstimator):
            check_is_fitted(model)
        self._model, self.classes = model, getattr(model, "classes_", None)
        self._predict = getattr(model, "predict_proba", None) or getattr(model, "predict", model)
        if self.classes is not None and not hasattr(model, "predict_proba"):
            raise UqrlError(
                f"{type(model).__name__} gives no probabilities: it has no predict_proba."
            )
        if not callable(self._predict):
            raise UqrlError(
                f"Cannot wrap {model!r}: it is not a model, a list of them or a function."
            )

    def task(self, sample: Any) -> str:
        if self._predict is self._model:
            return super().task(sample)
        return "classification" if hasattr(self._model, "predict_proba") else "regression"

    def outputs(self, rows: Any) -> Tensor:
        return _tensor(self._predict(rows)).detach().cpu().double().reshape(1, len(rows), -1)


class _Forest(_Estimator):
    """Each tree is a draw, whose leaf holds a distribution."""

    def outputs(self, rows: Any) -> Tensor:
        forest = self._model
        if isinstance(forest, Pipeline):
            rows, forest = forest[:-1].transform(rows) if len(forest) > 1 else rows, forest[-1]
        if forest.n_outputs_ > 1:
            raise UqrlError(f"The forest predicts {forest.n_outputs_} targets, and one is needed.")
        each = []
        for estimator, leaves in zip(forest.estimators_, forest.apply(rows).T, strict=True):
            values = estimator.tree_.value[leaves, 0]
            if not is_classifier(forest) and forest.criterion in ("squared_error", "friedman_mse"):
                values = np.c_[values, estimator.tree_.impurity[leaves].clip(0)]
            each.append(values)
        return torch.tensor(np.stack(each))


class _BoTorch(Adapter):
    rows_at_once = 512

    def __init__(self, model: Any) -> None:
        if getattr(model, "num_outputs", 1) != 1:
            raise UqrlError(
                f"The BoTorch model has {model.num_outputs} outputs, and one is needed."
            )
        self._model = model

    def task(self, sample: Any) -> str:
        return "regression"

    def outputs(self, rows: Any) -> Tensor:
        raise UqrlError("A BoTorch model is a regressor.")

    @torch.no_grad()
    def numbers(self, rows: Any) -> Belief:
        inputs = _tensor(rows).to(next(self._model.parameters()))
        latent, noisy = (self._frozen.posterior(inputs, observation_noise=n) for n in (False, True))
        moments = (latent.mean, latent.variance, noisy.variance - latent.variance)
        if latent.mean.numel() != len(rows):
            raise UqrlError("The BoTorch model is a batch of models. Wrap one of them.")
        mean, epistemic, aleatoric = (each.cpu().double().flatten() for each in moments)
        return GaussianBelief.of(mean, epistemic, aleatoric.clamp_min(0))

    @cached_property
    def _frozen(self) -> Any:
        """A copy, since predicting changes a BoTorch model's mode, caches and training inputs."""
        return copy.deepcopy(self._model)


def _tensor(rows: Any) -> Tensor:
    if isinstance(rows, Tensor):
        return rows
    return torch.tensor(rows.to_numpy(float) if isinstance(rows, pd.DataFrame) else np.array(rows))
