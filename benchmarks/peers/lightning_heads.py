"""The heads that torch-uncertainty and Lightning-UQ-Box have too, on a hidden layer of 100."""

import logging
import time
from functools import partial

import torch
from lightning import LightningDataModule, Trainer
from lightning_uq_box import uq_methods as box
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch_uncertainty import layers, losses, methods
from torch_uncertainty.layers.bayesian import BayesLinear
from torch_uncertainty.post_processing import LaplaceApprox
from torch_uncertainty.routines import ClassificationRoutine
from torch_uncertainty.transforms import RepeatTarget

ADAM = partial(torch.optim.Adam, lr=4e-3, fused=True)


def network(inputs, outputs, dropout=0.0, kind=nn.Linear):
    middle = [nn.Dropout(dropout)] if dropout else []
    return nn.Sequential(kind(inputs, 100), nn.ReLU(), *middle, kind(100, outputs))


def routine(model, loss=None):
    loss = loss(model) if loss else nn.CrossEntropyLoss()
    return ClassificationRoutine(model, 10, loss, optim_recipe=ADAM(model.parameters()))


def masked():
    return nn.Sequential(nn.Linear(64, 100), nn.ReLU(), layers.MaskedLinear(100, 10, 4, 1.5))


def ensemble():
    model = methods.deep_ensembles(network(64, 10), 10)
    repeated = {"is_ensemble": True, "format_batch_fn": RepeatTarget(10)}
    loss, adam = nn.CrossEntropyLoss(), ADAM(model.parameters())
    return ClassificationRoutine(model, 10, loss, optim_recipe=adam, **repeated)


def laplace():
    """Both peers hand a trained network to laplace-torch, so one stands for both."""
    module = routine(network(64, 10))
    module.afterwards = lambda rows: LaplaceApprox("classification", module.model).fit(rows)
    return module


def elbo(model):
    return losses.ELBOLoss(model, nn.CrossEntropyLoss(), 1e-5, 1)


TORCH_UNCERTAINTY = {
    "ensemble": ensemble,
    "laplace": laplace,
    "batch-ensemble": lambda: routine(
        network(64, 10, kind=partial(layers.BatchLinear, num_estimators=4))
    ),
    "masksembles": lambda: routine(masked()),
    "mean-field": lambda: routine(network(64, 10, kind=BayesLinear), elbo),
    "evidential": lambda: routine(
        network(64, 10), lambda _: losses.DECLoss(reg_weight=0.001, loss_type="digamma")
    ),
    "mc-dropout": lambda: routine(network(64, 10, 0.1)),
}
REGRESSORS = {
    "quantile": lambda: box.QuantileRegression(
        network(8, 25), quantiles=[(i + 0.5) / 25 for i in range(25)], optimizer=ADAM
    ),
    "evidential": lambda: box.DER(network(8, 4), optimizer=ADAM),
}
UQ_BOX = {
    "mean-field": lambda: box.BNN_VI_ELBO_Classification(
        network(64, 10), nn.CrossEntropyLoss(), num_mc_samples_train=1, optimizer=ADAM
    ),
    "mc-dropout": lambda: box.MCDropoutClassification(
        network(64, 10, 0.1), 32, nn.CrossEntropyLoss(), optimizer=ADAM
    ),
}


class Batches:
    """Slices of tensors, which are far quicker than a `DataLoader`."""

    def __init__(self, inputs, targets, named):
        self.dataset, self.targets, self.named = inputs, targets, named

    def __len__(self):
        return len(self.targets) // 128

    def __iter__(self):
        for rows in torch.randperm(len(self.targets))[: 128 * len(self)].split(128):
            pair = self.dataset[rows], self.targets[rows]
            yield dict(zip(("input", "target"), pair, strict=True)) if self.named else pair


def trained(make, named, training, test, epochs):
    """Seconds, and accuracy or RMSE, with logging, checkpoints and the progress bar off."""
    logging.disable(logging.WARNING)
    began, module, batches = time.perf_counter(), make(), Batches(*training, named)
    off = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(
        max_epochs=epochs, accelerator="cpu", enable_model_summary=False, limit_val_batches=0, **off
    )
    data = LightningDataModule()
    data.train_dataloader = lambda: batches
    trainer.fit(module, datamodule=data)
    if hasattr(module, "afterwards"):
        module.afterwards(DataLoader(TensorDataset(*training), 512))
    seconds = time.perf_counter() - began
    with torch.no_grad():
        if test[1].is_floating_point():
            return seconds, float(
                (module.predict_step(test[0])["pred"].view(-1, 1) - test[1]).square().mean().sqrt()
            )
        rows = test[0].repeat(4, 1)  # so that each member of four sees every row
        outputs = (
            module.model.eval()(rows).softmax(dim=1).unflatten(0, (-1, len(test[0]))).mean(dim=0)
        )
    return seconds, float((outputs.argmax(dim=1) == test[1]).float().mean())
