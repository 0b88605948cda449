"""The smallest plausible change that would make a model sure: CLUE and its variants."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqrl.assess.autoencoder import Autoencoder
from uqrl.assess.edits import Edits
from uqrl.assess.subjects import Subject
from uqrl.core.errors import UqrlError, unknown
from uqrl.core.settings import number, seed_number
from uqrl.core.streams import Streams
from uqrl.data.features import take

METHODS = ("clue", "delta-clue", "nabla-clue", "glam-clue")
_STEPS, _RATE, _AT_ONCE = 150, 0.1, 512
_MOST_ROWS, _MOST_GROUPED = 50_000, 512
_DIVERSITY, _STUCK = 0.5, 0.6


@dataclass(frozen=True)
class Explanations:
    """An entry for each changed row. There are `count` of them for each of yours.

    Attributes:
        rows: which of your rows it explains.
        changed: in your own units and categories, shaped as your rows were.
        before, after: the total uncertainty.
        predictions: for the changed rows.
        distance: the sum of the changes, with numbers in sds.
    """

    rows: NDArray[np.int64]
    original: Any
    changed: Any
    before: NDArray[np.float64]
    after: NDArray[np.float64]
    predictions: NDArray[Any]
    distance: NDArray[np.float64]

    def changes(self) -> pd.DataFrame:
        """A row for each cell that changed."""
        old, new = (
            pd.DataFrame(t if t.ndim == 2 else t.reshape(len(t), -1))
            for t in (self.original, self.changed)
        )
        cells = [each.to_numpy(object, na_value=np.nan) for each in (old, new)]
        entry, column = np.nonzero((cells[0] != cells[1]) & ~pd.isna(cells[1]))
        found = {"explanation": entry, "row": self.rows[entry], "column": old.columns[column]}
        return pd.DataFrame(
            found | {"from": cells[0][entry, column], "to": cells[1][entry, column]}
        )


class Explainer:
    """Trains an autoencoder on `X`, through whose latents it searches (Antorán et al. 2021).

    A change is the decoder's change, added to the row, so what the autoencoder misses stays.

    Args:
        model: a fitted `Classifier` or `Regressor`, or a torch classifier.
        X: rows like those that it trained on.
        fixed: columns that may not change.
        cost: of a change as large as the usual gap between rows, in units of the uncertainty.
    """

    def __init__(
        self, model: Any, X: Any, *, fixed: Collection[Any] = (), cost: float = 0.5, seed: int = 0
    ) -> None:
        self._subject = Subject(model, X)
        self._streams = Streams.start(seed_number(seed), 1)
        given = self._subject.aligned(X)
        some = (
            self._streams.fork("rows").uniform(None, len(given))[0].argsort()[:_MOST_ROWS].numpy()
        )
        self._rows = self._subject.encoded(given := take(given, some))
        self._edits = Edits(
            self._subject.encoder, given, self._rows, [fixed] if isinstance(fixed, str) else fixed
        )
        self._autoencoder = Autoencoder(self._rows, self._edits.categories, seed)
        gap = (self._rows - self._rows.roll(1, 0)).abs().sum(dim=1).mean().clamp_min(1e-9)
        self._cost = number("cost", cost, 0, 1e9) / gap

    @torch.no_grad()
    def explain(
        self, X: Any, method: str = "clue", *, count: int | None = None, radius: float = 2.0
    ) -> Explanations:
        """The changes that would make the model sure of each row.

        Args:
            method: `clue`; `delta-clue`, from `count` starts within `radius` of the row's latent;
                `nabla-clue`, which also pushes those apart; or `glam-clue`, one learned shift for
                each likeliest class, which needs no search (Ley et al. 2022).
        """
        if (method := str(method).lower()) not in METHODS:
            raise unknown("method", method, METHODS)
        several = method in METHODS[1:3]
        count = int(
            number("count", count or (4 if several else 1), 1, 100 if several else 1, whole=True)
        )
        given = self._subject.aligned(X)
        rows, parts = self._subject.encoded(given, keep_gaps=True), []
        for own in rows.split(max(_AT_ONCE // count, 1)):
            own, free = own.nan_to_num()[:, None], ~own.isnan()[:, None]
            if method == "glam-clue":
                parts.append(
                    self._moving(own, free)(self._shifts[self._subject.groups(own[:, 0])][:, None])
                )
            elif several:
                bound = number("radius", radius, 1e-9, 1e9)
                parts.append(self._searched(own, free, count, bound, method == "nabla-clue")[0])
            else:
                parts.append(self._smallest(own, free))
        changed, which = torch.cat(parts).flatten(0, 1), np.arange(len(rows)).repeat(count)
        rows, original = rows.nan_to_num()[which], take(given, which)
        (before, after), predictions = self._subject.judged(rows, changed)
        if not np.isfinite(before).all():
            raise UqrlError("The model's uncertainty is not finite for these rows.")
        decoded, distance = (
            self._edits.decoded(original, rows, changed),
            (changed - rows).abs().sum(dim=1),
        )
        return Explanations(
            which, original, decoded, before, after, predictions, distance.cpu().numpy()
        )

    def _moving(self, rows: Tensor, free: Tensor | float) -> Callable[[Tensor], Tensor]:
        """From shifts of the rows' latents, `rows x count x latent`, to the changed rows."""
        codes, decoder = self._autoencoder.code(rows), self._autoencoder.decoder
        before = decoder(codes)
        return lambda shifts: self._edits.applied(rows, before, decoder(codes + shifts), free)

    def _losses(self, rows: Tensor, changed: Tensor, start: Tensor) -> Tensor:
        doubt = self._subject.uncertainty(changed.flatten(0, 1)).view(changed.shape[:2])
        return doubt / start + self._cost * (changed - rows).abs().sum(dim=2)

    def _smallest(self, rows: Tensor, free: Tensor) -> Tensor:
        """From each row's own latent and, where that gets stuck, from others around it."""
        best, least = self._searched(rows, free, 1, None, False)
        if (stuck := least[:, 0] > _STUCK).any():
            others, losses = self._searched(rows[stuck], free[stuck], 4, 3.0, False)
            picks = torch.cat([least[stuck], losses], dim=1).argmin(dim=1)[:, None, None]
            best[stuck] = torch.cat([best[stuck], others], dim=1).take_along_dim(picks, 1)
        return best

    def _searched(
        self, rows: Tensor, free: Tensor, count: int, radius: float | None, apart: bool
    ) -> tuple[Tensor, Tensor]:
        move, start = (
            self._moving(rows, free),
            self._subject.uncertainty(rows[:, 0])[:, None] + 1e-12,
        )
        shifts = torch.zeros_like(self._autoencoder.code(rows)).repeat(1, count, 1)
        if radius:
            directions = self._streams.fork("starts").normal(None, *shifts.shape[1:]).to(shifts)
            shifts += torch.nn.functional.normalize(directions, dim=2) * radius / 2
        best, least = rows.repeat(1, count, 1), torch.ones_like(shifts[..., 0])
        adam = torch.optim.Adam([shifts.requires_grad_()], _RATE, fused=True)
        for step in range(_STEPS):
            adam.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
            with torch.enable_grad():
                losses = self._losses(rows, changed := move(shifts), start)
                if apart:
                    gaps = (
                        (shifts[:, None] - shifts[:, :, None]).square().sum(dim=3) + 1e-12
                    ).sqrt()
                    losses = losses - _DIVERSITY * (1 / (1 + gaps)).det()[:, None]
                (shifts.grad,) = torch.autograd.grad(losses.sum(), shifts)
            better = losses < least
            best[better], least[better] = changed.detach()[better], losses.detach()[better]
            adam.step()
            if radius:
                shifts /= (shifts.norm(dim=2, keepdim=True) / radius).clamp_min(1)
        return best, least

    @cached_property
    def _shifts(self) -> Tensor:
        """For each group, the shift that best serves its least certain rows.

        A model is seldom unsure of rows that it trained on, so blends of two are added.
        """
        rows, subject = self._rows[: 8 * _MOST_GROUPED, None], self._subject
        codes = self._autoencoder.code(rows)
        rows = torch.cat([rows, self._moving(rows, 1)((codes.roll(1, 0) - codes) / 2)])
        doubt = torch.cat([subject.uncertainty(part[:, 0]) for part in rows.split(_AT_ONCE)])
        start, chosen = doubt.topk(min(_MOST_GROUPED, len(doubt) // 4))
        rows, groups = rows[chosen], subject.groups(rows[chosen, 0])
        move, shifts = self._moving(rows, 1), codes.new_zeros(subject.group_count, codes.shape[2])
        adam = torch.optim.Adam([shifts.requires_grad_()], _RATE, fused=True)
        for _ in range(_STEPS // 3):
            with torch.enable_grad():
                losses = self._losses(rows, move(shifts[groups][:, None]), start[:, None] + 1e-12)
                (shifts.grad,) = torch.autograd.grad(losses.sum(), shifts)
            adam.step()
        return shifts.detach()
