"""What a campaign has learned: progress, each parameter's effect, and how well the model fits."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from uqrl.acquisition.campaigns import recommending
from uqrl.acquisition.campaigns.campaign import Campaign
from uqrl.acquisition.campaigns.history import History
from uqrl.acquisition.campaigns.journal import Trial
from uqrl.acquisition.campaigns.outlook import Outlook
from uqrl.acquisition.campaigns.parameters import Choice, Floats
from uqrl.acquisition.campaigns.suggesting import computing

_FEWEST_TO_MODEL = 3
_BACKGROUND, _LEVELS, _MOST_CHOICES = 128, 21, 30


@dataclass(frozen=True)
class Effect:
    """An objective at each of a parameter's `values`, averaged over the other parameters.

    Attributes:
        estimates: the centre and the ends of a 95% interval, `3 x values`.
    """

    values: list[Any]
    estimates: Floats


@dataclass(frozen=True)
class Fit:
    """Each result beside what the others foretold: a centre and a 95% interval, `3 x results`."""

    observed: Floats
    foretold: Floats

    def scores(self) -> dict[str, float]:
        errors = np.square(self.observed - self.foretold[0]).mean()
        inside = (self.foretold[1] <= self.observed) & (self.observed <= self.foretold[2])
        explained = 1 - errors / self.observed.var() if np.ptp(self.observed) else np.nan
        return {
            "r2": float(explained),
            "rmse": float(errors**0.5),
            "coverage": float(inside.mean()),
        }


@dataclass(frozen=True)
class Insight:
    """`effects` and `fits` are by objective, and empty until there are results to model."""

    trials: list[Trial]
    history: History
    front: list[recommending.Recommendation]
    effects: dict[str, dict[str, Effect]]
    fits: dict[str, Fit]

    @classmethod
    def of(cls, campaign: Campaign) -> "Insight":
        trials = campaign.journal.trials()
        history = History(campaign.plan, trials)
        if history.measured.sum() < _FEWEST_TO_MODEL:
            return cls(trials, history, [], {}, {})
        with computing(history, campaign.device) as device:
            outlook = Outlook(history, device)
            front = recommending.believed_front(outlook) if history.acceptable.any() else []
            names = list(enumerate(history.plan.signs))
            effects = {name: _effects(outlook, index) for index, name in names}
            return cls(trials, history, front, effects, {n: _fit(outlook, i) for i, n in names})

    def progress(self, objective: str) -> Floats:
        """The best result within the limits after each trial; NaN until there is one."""
        history, sign = self.history, self.history.plan.signs[objective]
        gains = np.where(history.acceptable, sign * history.outcomes[objective], np.nan)
        return sign * np.fmax.accumulate(gains)

    def summary(self) -> dict[str, Any]:
        states = [trial.state for trial in self.trials]
        effects = [
            {
                "objective": objective,
                "parameter": name,
                "effect": float(np.ptp(effect.estimates[0])),
                "best_at": effect.values[np.argmax(sign * effect.estimates[0])],
            }
            for objective, sign in self.history.plan.signs.items()
            for name, effect in self.effects.get(objective, {}).items()
        ]
        return {state: states.count(state) for state in ("done", "failed", "pending")} | {
            "trials": len(states),
            "progress": {name: self.progress(name).tolist() for name in self.history.plan.signs},
            "front": [described(each) for each in self.front],
            "effects": effects,
            "fit": [{"objective": name} | fit.scores() for name, fit in self.fits.items()],
        }


def described(recommendation: recommending.Recommendation) -> dict[str, Any]:
    believed = {name: interval._asdict() for name, interval in recommendation.believed.items()}
    return asdict(recommendation) | {"believed": believed}


def _effects(outlook: Outlook, index: int) -> dict[str, Effect]:
    """Partial dependence (Friedman 2001), the strongest first, with intervals from joint draws."""
    space, sign = outlook.plan.space, list(outlook.plan.signs.values())[index]
    background = space.sample(_BACKGROUND, np.random.default_rng(0))
    function, surrogate = outlook.worth()[index], outlook.objectives[index]
    normals = surrogate.process.normals("effects", 200, len(background)).T
    effects = {}
    for axis, (name, parameter) in enumerate(zip(space.names, space.parameters, strict=True)):
        if isinstance(parameter, Choice) or parameter.count <= _LEVELS:
            codes = parameter.levels()
        else:
            codes = np.unique(parameter.snapped(parameter.from_unit(np.linspace(0, 1, _LEVELS))))
        rows, kept = [], []
        for code in codes:
            points = space.having(background, axis, code)
            if len(points):
                draws = function.draws(outlook.features(points), normals[: len(points)])
                means = sign * surrogate.warp.inverse(draws).mean(dim=0)
                rows.append(
                    torch.stack([means.mean(), *means.quantile(means.new_tensor([0.025, 0.975]))])
                )
                kept.append(parameter.value(code))
        if len(rows) > 1:
            estimates = torch.stack(rows).T.cpu().numpy()
            shown = np.sort(np.argsort(-sign * estimates[0])[:_MOST_CHOICES])
            effects[name] = Effect([kept[i] for i in shown], estimates[:, shown])
    return dict(sorted(effects.items(), key=lambda item: -np.ptp(item[1].estimates[0])))


def _fit(outlook: Outlook, index: int) -> Fit:
    """The GP's closed form, which keeps the kernel that all the results chose."""
    (name, sign), surrogate = list(outlook.plan.signs.items())[index], outlook.objectives[index]
    mean, variance = surrogate.process.left_out
    reach = 1.96 * sign * variance.sqrt()
    foretold = sign * surrogate.process_warp.inverse(
        torch.stack([mean, mean - reach, mean + reach])
    )
    observed = outlook.history.outcomes[name]
    return Fit(observed[~np.isnan(observed)], foretold.cpu().numpy())
