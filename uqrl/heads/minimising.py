"""Minimising smooth functions of tensors, with SciPy's L-BFGS-B."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from scipy.optimize import Bounds, minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

_thread_pools = cache(ThreadpoolController)  # finding them takes milliseconds


def minimise(
    loss: Callable[[Tensor], tuple[Tensor, Tensor]],
    start: Tensor,
    bound: float | None = None,
    tolerance: float = 1e-8,
    steps: int = 200,
) -> Tensor:
    """The least of a function that gives its value and its gradient, within `bound` of zero."""

    def on_host(point: Any) -> tuple[float, Any]:
        value, gradient = loss(start.new_tensor(point).view_as(start))
        return float(value), gradient.flatten().cpu().numpy()

    bounds = bound and Bounds(-bound, bound)
    # NumPy's idle threads would spin against torch's.
    with _thread_pools().limit(limits=1, user_api="blas"):
        options = {"maxiter": steps, "ftol": tolerance}
        found = minimize(
            on_host,
            start.flatten().cpu().numpy(),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options=options,
        )
    return start.new_tensor(found.x).view_as(start)


def with_gradient(loss: Callable[[Tensor], Tensor]) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
    def both(point: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            value = loss(point.requires_grad_())
            return value.detach(), torch.autograd.grad(value, point)[0]

    return both
