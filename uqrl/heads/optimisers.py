"""Torch optimisers that learn a Gaussian posterior over the weights (Khan et al. 2018)."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from uqrl.core.errors import UqrlError
from uqrl.core.settings import number


class Vadam(torch.optim.Optimizer):
    """Adam, with gradients taken at weights drawn from N(mean, 1 / (rows * s + prior_precision)).

    `step` takes a closure that calls `backward` on the batch's mean negative log likelihood.

    Args:
        rows: in the whole training set.
        batch_size: the square of a mean gradient is about that many times smaller than a row's,
            and the precision makes up for it. With 1, it is as in the paper.
        initial_precision: of each weight; at least `prior_precision`.
    """

    def __init__(
        self,
        params: Any,
        rows: int,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        prior_precision: float = 1.0,
        initial_precision: float | None = None,
        batch_size: int = 1,
    ) -> None:
        number("rows", rows, 1, 1e15, whole=True)
        number("prior_precision", prior_precision, 1e-30, 1e30)
        initial = prior_precision + rows if initial_precision is None else initial_precision
        number("initial_precision", initial, prior_precision, 1e30)
        number("batch_size", batch_size, 1, rows, whole=True)
        own = {
            "rows": rows,
            "scale": rows * batch_size,
            "prior_precision": prior_precision,
            "initial_precision": initial,
        }
        super().__init__(params, {"lr": lr, "betas": betas} | own)

    def sds(self) -> list[Tensor]:
        """The posterior sd of each parameter, in the order that they were given."""
        return [
            (group["scale"] * state["square"] + group["prior_precision"]).rsqrt()
            for group, _, state in self._each()
        ]

    @contextmanager
    def sampled(self) -> Iterator[None]:
        """Inside, the parameters are one draw from the posterior."""
        weights = [each.data for _, each, _ in self._each()]
        means = [each.clone() for each in weights]
        for each, sd in zip(weights, self.sds(), strict=True):
            each.addcmul_(sd, torch.randn_like(sd))
        try:
            yield
        finally:
            torch._foreach_copy_(weights, means)

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor:  # type: ignore[override]
        if closure is None:
            raise UqrlError("step needs a closure, since the loss is taken at drawn weights.")
        with self.sampled(), torch.enable_grad():
            loss, gradients, squares = self._moments(closure)
        for (group, weights, state), gradient, square in zip(
            self._each(), gradients, squares, strict=True
        ):
            (first, second), prior = group["betas"], group["prior_precision"] / group["rows"]
            state["step"] += 1
            state["mean"].lerp_(gradient.add(weights.data, alpha=prior), 1 - first)
            state["square"].lerp_(square, 1 - second)
            size = group["lr"] / (1 - first ** state["step"])
            weights.data.addcdiv_(
                state["mean"], self._curvature(state["square"]) + prior, value=-size
            )
        return loss

    def _moments(
        self, closure: Callable[[], Tensor]
    ) -> tuple[Tensor, Sequence[Tensor], Sequence[Tensor]]:
        self.zero_grad()
        loss = closure()
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for _, w, _ in self._each()]
        return loss, gradients, [gradient.square() for gradient in gradients]

    def _curvature(self, square: Tensor) -> Tensor:
        return square.sqrt()

    def _each(self) -> Iterator[tuple[dict[str, Any], Tensor, dict[str, Any]]]:
        for group in self.param_groups:
            for weights in filter(lambda each: each.requires_grad, group["params"]):
                if not (state := self.state[weights]):
                    excess = group["initial_precision"] - group["prior_precision"]
                    state |= {
                        "step": 0,
                        "mean": torch.zeros_like(weights),
                        "square": torch.full_like(weights, excess / group["scale"]),
                    }
                yield group, weights, state


class VOGN(Vadam):
    """Natural gradients, with s from each row's own gradient, and so right at any batch size.

    The closure returns each row's negative log likelihood, and does not call `backward`.
    """

    def _moments(
        self, closure: Callable[[], Tensor]
    ) -> tuple[Tensor, Sequence[Tensor], Sequence[Tensor]]:
        if getattr(losses := closure(), "ndim", None) != 1:
            raise UqrlError('The closure must return a loss for each row: use reduction="none".')
        weights, rows = [each for _, each, _ in self._each()], torch.ones_like(losses).diag()
        found = torch.autograd.grad(losses, weights, rows, is_grads_batched=True, allow_unused=True)
        each = [
            torch.zeros_like(w)[None] if g is None else g
            for w, g in zip(weights, found, strict=True)
        ]
        return losses.detach().mean(), [g.mean(0) for g in each], [g.square().mean(0) for g in each]

    def _curvature(self, square: Tensor) -> Tensor:
        return square
