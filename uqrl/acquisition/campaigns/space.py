"""The settings that may be suggested. Points are arrays, `rows x parameters`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqrl.acquisition.campaigns.limits import Limit
from uqrl.acquisition.campaigns.parameters import Choice, Float, Floats, Parameter
from uqrl.core.errors import UqrlError
from uqrl.heads.settings import SDS_PER_RANGE

Flags = NDArray[np.bool_]
_LARGEST_GRID = 250_000
_WALK = 24  # moves that carry a sample away from where it began
_TOLERANCE, _WEIGHING = 1e-11, 0.004  # of a limit's size: for suggestions, and for a mixture as run


class Space:
    """Parameters under linear limits and, if there are `candidates`, only those rows."""

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        limits: Sequence[Limit] = (),
        candidates: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self.names, self.parameters = list(parameters), list(parameters.values())
        self.limits, self.listed = limits, candidates is not None
        self.numeric = np.array([isinstance(each, Float) for each in self.parameters])
        self.shared = np.array([each.per_batch for each in self.parameters])
        self.stepped = np.array([each.count < math.inf for each in self.parameters])
        ends = [
            (p.low, p.high) if isinstance(p, Float) else (0, p.count - 1) for p in self.parameters
        ]
        self._low, self._high = np.array(ends, float).T

        weights = [[limit.weights.get(name, 0) for name in self.names] for limit in limits]
        self._weights = np.array(weights, float).reshape(len(limits), len(self.names))
        self._equal = np.array([limit.equal for limit in limits], bool)
        self._sizes = np.abs(self._weights) @ np.maximum(abs(self._low), abs(self._high))
        self._margins = 1e-6 * self._sizes * [limit.strict for limit in limits]
        self._bounds = np.array([limit.bound for limit in limits]) - self._margins
        self.tied = self._weights[self._equal].any(axis=0)
        self._candidates = None if candidates is None else self.points(candidates)

    def points(self, settings: Iterable[Mapping[str, Any]]) -> Floats:
        rows = list(settings)
        pairs = zip(self.names, self.parameters, strict=True)
        columns = [[p.code(row.get(name, p.earlier)) for row in rows] for name, p in pairs]
        return np.array(columns, float).T.copy()

    def settings(self, point: Floats) -> dict[str, Any]:
        parts = zip(self.names, self.parameters, point, strict=True)
        return {name: parameter.value(code) for name, parameter, code in parts}

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """The parameter that each feature belongs to."""
        widths = [each.count if isinstance(each, Choice) else 1 for each in self.parameters]
        return np.repeat(np.arange(len(widths)), widths)

    def features(self, points: Floats) -> Floats:
        """Numbers with about unit sd, and one-hot choices that lie a whole range apart."""
        columns = [
            (codes[:, None] == each.levels()) * 0.5**0.5
            if isinstance(each, Choice)
            else each.to_unit(codes)[:, None] - 0.5
            for each, codes in zip(self.parameters, points.T, strict=True)
        ]
        return np.concatenate(columns, axis=1) * SDS_PER_RANGE

    def with_features(self, points: Floats, features: Floats, axes: Flags) -> Floats:
        """`points`, moved along numeric `axes` towards those features, as far as limits allow."""
        wanted = points.copy()
        for axis, column in zip(np.flatnonzero(axes), features.T, strict=True):
            parameter: Any = self.parameters[axis]
            wanted[:, axis] = parameter.from_unit(column / SDS_PER_RANGE + 0.5)
        return self._advanced(points, wanted - points)

    def having(self, points: Floats, axis: int, code: float) -> Floats:
        """`points` with this value. The rest of a mixture makes room, or the point is dropped."""
        changed = points.copy()
        changed[:, axis] = code
        if self.tied[axis]:
            others, equal = (
                self.tied & (np.arange(len(self.names)) != axis),
                self._weights[self._equal],
            )
            pull = equal * ((points - self._low + 1e-9) * others)[:, None]
            upset = np.linalg.pinv(pull @ equal.T) @ ((changed - points) @ equal.T)[..., None]
            changed -= (upset * pull).sum(axis=1)
            return changed[((changed >= self._low - 1e-9) & (changed <= self._high + 1e-9)).all(1)]
        return changed

    def holds(self, points: Floats, *, as_run: bool = False) -> Flags:
        """Which points are within the bounds and meet the limits."""
        inside = ((points >= self._low) & (points <= self._high)).all(axis=1)
        excess = points @ self._weights.T - self._bounds
        allowed = np.where(self._equal & as_run, _WEIGHING, _TOLERANCE) * self._sizes
        return inside & (np.where(self._equal, abs(excess), excess) <= allowed).all(1)

    @cached_property
    def every(self) -> Floats | None:
        """All points, if they are few enough to list."""
        if (points := self._candidates) is None:
            if math.prod(each.count for each in self.parameters) > _LARGEST_GRID:
                return None
            grid = np.meshgrid(*(each.levels() for each in self.parameters), indexing="ij")
            points = np.stack(grid, axis=-1).reshape(-1, len(self.names))
        return points[self.holds(points)]

    def require_room(self) -> None:
        if self.every is None and self.limits:
            self._corners  # noqa: B018
        elif self.every is not None and not len(self.every):
            raise self._no_room()

    def sample(self, count: int, random: np.random.Generator, like: Floats | None = None) -> Floats:
        """About evenly spread points, which share the per-batch values of `like`."""
        if (every := self.every) is not None:
            if like is not None:
                every = every[(every == like)[:, self.shared].all(axis=1)]
            return every[random.permutation(len(every))[:count]]
        units = random.random((len(self.names), count))
        points = np.column_stack([p.spread(u) for p, u in zip(self.parameters, units, strict=True)])
        points = self._snapped(points)
        if like is not None:
            points[:, self.shared] = like[self.shared]
        if (held := self.holds(points)).sum() >= count / 4:
            return points[held]
        starts = np.vstack([points[held], self._corners if like is None else like])
        limited = self._weights.any(axis=0)
        points[:, limited] = starts[random.integers(len(starts), size=count)][:, limited]
        for _ in range(_WALK):
            points = self.moved(points, np.full(count, 0.3), random, like is not None, bounce=True)
        return points

    def moved(
        self,
        points: Floats,
        reach: Floats,
        random: np.random.Generator,
        in_batch: bool,
        *,
        bounce: bool = False,
    ) -> Floats:
        """Each point with some parameters changed at random, by about `reach` of their ranges.

        A move ends at the first limit that it meets or, with `bounce`, somewhere before it.
        """
        share = random.choice([1.5 / len(self.names), 3 / len(self.names), 1], (len(points), 1))
        chosen = (random.random(points.shape) < share) & ~(self.shared & in_batch)
        wanted, normals = points.copy(), random.normal(size=points.T.shape)
        for axis, each in enumerate(self.parameters):
            if isinstance(each, Choice):
                chosen[:, axis] &= random.random(len(points)) < 0.5
                wanted[:, axis] = each.spread(random.random(len(points)))
            else:
                size = np.maximum(reach, 1 / each.count)
                wanted[:, axis] = each.from_unit(
                    each.to_unit(points[:, axis]) + size * normals[axis]
                )
        change = (wanted - points) * chosen
        if self._equal.any():  # take back, in proportion, what would upset an equality
            equal = self._weights[self._equal] / self._sizes[self._equal, None].clip(1e-300)
            pull = equal * np.square(change)[:, None]
            upset = np.linalg.pinv(pull @ equal.T, hermitian=True) @ (change @ equal.T)[..., None]
            change -= (upset * pull).sum(axis=1)
        return self._advanced(points, change, random.random(len(points)) if bounce else 1)

    def _advanced(self, points: Floats, change: Floats, share: float | Floats = 1) -> Floats:
        """Snapped points on the way to `points + change`; those that break a limit stay put."""
        if not self.limits:
            return self._snapped(points + change)
        change = np.where(self.tied, change, (points + change).clip(self._low, self._high) - points)
        walls = np.eye(len(self.names))[self.tied]
        normals = np.vstack([self._weights[~self._equal], walls, -walls])
        ends = np.r_[self._bounds[~self._equal], self._high[self.tied], -self._low[self.tied]]
        room, speed = (ends - points @ normals.T).clip(0), change @ normals.T
        reach = np.divide(room, speed, out=np.ones_like(room), where=speed > room)
        far = (reach.min(axis=1, initial=1) * share)[:, None]
        moved = self._snapped(points + change * np.where(self._weights.any(axis=0), far, 1))
        return np.where(self.holds(moved)[:, None], moved, points)

    def rounded(self, points: Floats) -> Floats:
        """With few digits for the parts of a mixture too, which may then miss its sum."""
        rounded = points.copy()
        for axis in np.flatnonzero(self.tied & ~self.stepped):
            parameter: Any = self.parameters[axis]
            inside = (points[:, axis] >= parameter.low) & (points[:, axis] <= parameter.high)
            rounded[inside, axis] = parameter.snapped(points[inside, axis])
        return rounded

    def _snapped(self, points: Floats) -> Floats:
        parts = zip(self.parameters, points.T, self.tied, strict=True)
        return np.column_stack([each.snapped(codes, exact=tied) for each, codes, tied in parts])

    @cached_property
    def _corners(self) -> Floats:
        """Some points that meet the limits, from integer programmes."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        counts = np.array([each.count for each in self.parameters], float)
        steps = np.array([getattr(each, "step", 1) or 0 for each in self.parameters], float)
        unit = np.where(self.stepped, steps, self._high - self._low)
        tops, sizes = np.where(self.stepped, counts - 1, 1), self._sizes.clip(1e-300) / 1e3
        room = (self._bounds - self._weights @ self._low) / sizes
        limits = LinearConstraint(
            self._weights * unit / sizes[:, None], np.where(self._equal, room, -np.inf), room
        )
        found = []
        for costs in np.random.default_rng(0).normal(size=(8, len(unit))) / tops.clip(1):
            best = milp(
                costs,
                constraints=limits,
                integrality=self.stepped,
                bounds=Bounds(0, tops),
                options={"node_limit": 2000, "mip_rel_gap": 0.1},
            )
            found += [] if best.x is None else [self._low + unit * best.x]
        points = np.reshape(found, (-1, len(unit)))
        points[:, self.stepped] = self._snapped(points)[:, self.stepped]
        if not len(points := points.clip(self._low, self._high)) or not self.holds(points).any():
            raise self._no_room()
        return points[self.holds(points)]

    def _no_room(self) -> UqrlError:
        what = "No candidate" if self.listed else "No setting on the steps"
        texts = "; ".join(dict.fromkeys(limit.text for limit in self.limits))
        return UqrlError(f"{what} is within the bounds and meets the limits: {texts or 'none'}.")


def keys(points: Floats) -> list[bytes]:
    """Equal for points that differ by no more than a spreadsheet's rounding."""
    mantissas, exponents = np.frexp(np.ascontiguousarray(points) + 0.0)
    coarse = np.ldexp(np.round(mantissas * 2**42), exponents)
    return coarse.view(f"V{8 * points.shape[1]}").ravel().tolist()
