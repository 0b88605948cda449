"""The heads that torch-uncertainty and Lightning-UQ-Box have too, on a hidden layer of 100."""

import logging
import time
from functools import partial

import torch
from lightning import LightningDataModule, Trainer
from lightning_uq_box import uq_methods as box
from torch import nn
from torch_uncertainty import layers, losses
from torch_uncertainty.layers.bayesian import BayesLinear
from torch_uncertainty.routines import ClassificationRoutine

ADAM = partial(torch.optim.Adam, lr=4e-3, fused=True)


def network(inputs, outputs, dropout=0.0, kind=nn.Linear):
    middle = [nn.Dropout(dropout)] if dropout else []
    return nn.Sequential(kind(inputs, 100), nn.ReLU(), *middle, kind(100, outputs))


def routine(model, loss=None):
    loss = loss(model) if loss else nn.CrossEntropyLoss()
    return ClassificationRoutine(model, 10, loss, optim_recipe=ADAM(model.parameters()))


def masked():
    return nn.Sequential(nn.Linear(64, 100), nn.ReLU(), layers.MaskedLinear(100, 10, 4, 1.5))


def elbo(model):
    return losses.ELBOLoss(model, nn.CrossEntropyLoss(), 1e-5, 1)


TORCH_UNCERTAINTY = {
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
    """Seconds and accuracy, with logging, checkpoints and the progress bar off."""
    logging.disable(logging.WARNING)
    began, module, batches = time.perf_counter(), make(), Batches(*training, named)
    off = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(
        max_epochs=epochs, accelerator="cpu", enable_model_summary=False, limit_val_batches=0, **off
    )
    data = LightningDataModule()
    data.train_dataloader = lambda: batches
    trainer.fit(module, datamodule=data)
    seconds = time.perf_counter() - began
    with torch.no_grad():
        rows = test[0].repeat(4, 1)  # so that each member of four sees every row
        outputs = (
            module.model.eval()(rows).softmax(dim=1).unflatten(0, (-1, len(test[0]))).mean(dim=0)
        )
    return seconds, float((outputs.argmax(dim=1) == test[1]).float().mean())
