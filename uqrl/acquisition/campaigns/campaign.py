"""`Campaign`: ask for settings, run them, and tell what came of them."""

import warnings
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from uqrl.acquisition.campaigns import telling
from uqrl.acquisition.campaigns.history import History
from uqrl.acquisition.campaigns.journal import FILE, Journal, Trial
from uqrl.acquisition.campaigns.plan import OUTCOME, Plan
from uqrl.acquisition.campaigns.table import CRITERIA, CriterionRow
from uqrl.core.errors import UqrlError
from uqrl.core.settings import device_name, number
from uqrl.core.storage import new_folder, require_empty

if TYPE_CHECKING:
    from uqrl.acquisition.campaigns.recommending import Recommendation

_LARGEST_BATCH = 2000


class UsedUp(UqrlError):
    """Every setting has been tried or is pending."""


class Campaign:
    """Bayesian optimisation of an experiment.

    Args:
        space: a `Float`, `Int` or `Choice` for each name, or a data frame of candidates.
        maximize: the direction of a lone outcome, named `value`. Or give `objectives`, which is
            "maximize" or "minimize" for each outcome's name.
        acquisition: a name in `uqrl list acquisitions`, or your own BoTorch acquisition
            function: a class, or a function of the model.
        path: a folder that keeps the campaign. If it has one already, that goes on.
        options: the other keys of a space file: `limits`, `outcomes`, `candidates`, `risk`,
            `surrogate`, `surrogate_settings`, `initial`, `revisit` and `seed`.
    """

    def __init__(
        self,
        space: Mapping[str, Any] | pd.DataFrame | None = None,
        *,
        maximize: bool | None = None,
        objectives: Mapping[str, str] | None = None,
        acquisition: str | Callable[..., Any] | None = None,
        path: str | PathLike[str] | None = None,
        device: str = "auto",
        **options: Any,
    ) -> None:
        device_name(device)
        self.device, self.path = device, None if path is None else Path(path).expanduser()
        self._own = CriterionRow("", acquisition) if callable(acquisition) else None
        if maximize is not None:
            if objectives is not None or maximize not in (True, False):
                raise UqrlError("Give maximize=True, maximize=False or objectives=, and only one.")
            objectives = {OUTCOME: "maximize" if maximize else "minimize"}
        given = _keys(space, options) | ({"objectives": objectives} if objectives else {})
        given |= {"acquisition": acquisition} if acquisition and not self._own else {}
        self._read: tuple[int, Plan] | None = None
        if self.path and (
            (self.path / FILE).exists() or not given.keys() & {"parameters", "candidates"}
        ):
            self.journal = Journal.in_folder(self.path)
            self._require_same(given)
        else:
            self._start(Plan.of(given))

    @property
    def plan(self) -> Plan:
        """Today's, which another process may have updated."""
        edition = self.journal.fact("editions")
        if not self._read or self._read[0] != edition:
            self._read = edition, Plan(**self.journal.fact(f"plan {edition}"))
        return self._read[1]

    def history(self) -> History:
        return History(self.plan, self.journal.trials())

    def ask(self, count: int = 1, *, replicates: int = 1) -> list[dict[str, Any]]:
        """Settings to try, each `replicates` times. They are pending until told or released."""
        return [dict(trial.settings) for trial in self.hand_out(count, replicates)]

    def hand_out(self, count: int, replicates: int = 1) -> list[Trial]:
        """As `ask`, with each trial's id and batch."""
        from uqrl.acquisition.campaigns.suggesting import computing, suggest

        count = int(number("The number of trials", count, 1, _LARGEST_BATCH, whole=True))
        replicates = int(number("replicates", replicates, 1, 1000, whole=True))
        with self.journal.writing():
            history = self.history()
            with computing(history, self.device) as device:
                points = suggest(
                    history, count, self._own or CRITERIA[self.plan.acquisition], device
                )
            if not len(points):
                raise UsedUp(
                    "The space is used up: every setting that can be found has been tried or is "
                    "pending. Widen it, release pending trials, or allow repeats with revisit."
                )
            if len(points) < count:
                left = "share the per-batch values" if self.plan.space.shared.any() else "are left"
                warnings.warn(f"Only {len(points):,} untried settings {left}.", stacklevel=3)
            return self.journal.hand_out(self.plan.described(points.repeat(replicates, axis=0)))

    def tell(self, trials: Any, results: Any) -> None:
        """Record results, all or none. Settings that were not asked for are welcome.

        Args:
            trials: a list of dicts, a data frame, or one dict.
            results: for each, a number, a dict or list with every outcome, or None if it failed.
        """
        with self.journal.writing():
            if told := telling.told(self.plan, trials, results):
                self.journal.record(telling.matched(self.plan, told, self.journal.trials()), "tell")

    def pending(self) -> list[dict[str, Any]]:
        return [trial.settings for trial in self.journal.trials() if trial.pending]

    def release(self, trials: Any = None) -> None:
        """Give up pending trials, by default all, so that they may be suggested again."""
        with self.journal.writing():
            known = chosen = self.journal.trials()
            if trials is not None:
                named = telling.told(self.plan, trials, telling.NO_RESULTS)
                chosen = telling.matched(self.plan, named, known)
            self.journal.release(
                trial.number for trial in chosen if trial.pending or trials is not None
            )

    def undo(self) -> None:
        """Take back the last `tell`. Trials that were asked for become pending again."""
        self.journal.undo()

    def update(self, space: Mapping[str, Any] | pd.DataFrame | None = None, **options: Any) -> None:
        """Change the space or any option, and keep the history."""
        with self.journal.writing():
            self.replan(Plan.of(self.plan.stored | _keys(space, options)))

    def replan(self, plan: Plan) -> None:
        """Go on under another plan. Earlier ones stay in the file."""
        plan.require_room()
        with self.journal.writing():
            trials = self.journal.trials()
            for name, parameter in zip(plan.space.names, plan.space.parameters, strict=True):
                if parameter.earlier is None and any(name not in t.settings for t in trials):
                    raise UqrlError(
                        f"Earlier trials have no {name}. Give the value that it had in them, as "
                        "the parameter's `earlier`. Nothing changed."
                    )
            had = {name for trial in trials for name in trial.outcomes}
            if had and (blank := [name for name in plan.signs if name not in had]):
                if gone := sorted(had - {*plan.outcomes}):
                    raise UqrlError(
                        f"The results are of {gone[0]}, and none is of {blank[0]}. Keep the old "
                        "name or, if it is another outcome, list the old one under outcomes. "
                        "Nothing changed."
                    )
                warnings.warn(
                    f"No trial has a {blank[0]} yet, so the search starts afresh.", stacklevel=3
                )
            self.journal.set_fact("editions", edition := self.journal.fact("editions", 0) + 1)
            self.journal.set_fact(f"plan {edition}", plan.stored)

    def best(self) -> "Recommendation":
        """The tried setting that the model believes best; of several objectives, a compromise."""
        return self.front()[0]

    def front(self) -> list["Recommendation"]:
        """The tried settings that meet the limits, and that no other is believed to beat."""
        from uqrl.acquisition.campaigns import outlook, recommending, suggesting

        recommending.require_contenders(history := self.history())
        with suggesting.computing(history, self.device) as device:
            return recommending.believed_front(outlook.Outlook(history, device))

    def best_observed(self) -> list[Trial]:
        """The trial with the best result within the limits or, of several objectives, the front."""
        from uqrl.acquisition.campaigns.recommending import observed_front

        return observed_front(self.history())

    def trials(self) -> pd.DataFrame:
        """A row for each trial: its id, batch and state, settings, outcomes and notes."""
        plan, trials = self.plan, self.journal.trials()
        first = ["uqrl_id", "uqrl_batch", "uqrl_state"]
        earlier = {
            n: p.earlier for n, p in zip(plan.space.names, plan.space.parameters, strict=True)
        }
        rows = [
            trial.notes
            | earlier
            | trial.settings
            | trial.outcomes
            | dict(zip(first, (trial.id, trial.batch, trial.state), strict=True))
            for trial in trials
        ]
        names = dict.fromkeys(
            [*first, *earlier, *plan.outcomes, *(key for row in rows for key in row)]
        )
        return pd.DataFrame(rows, columns=list(names)).astype({"uqrl_batch": "Int64"})

    def _start(self, plan: Plan) -> None:
        if self.path is None:
            self.journal = Journal(None)
            self.replan(plan)
            return
        require_empty(self.path)
        with new_folder(self.path) as draft:
            self.journal = Journal(draft / FILE)
            try:
                self.replan(plan)
            finally:
                self.journal.database.close()
        self.journal = Journal(self.path / FILE)

    def _require_same(self, given: dict[str, Any]) -> None:
        stored = self.plan.stored
        asked = Plan.of(stored | given).stored if given else stored
        if changed := [key for key in stored if asked[key] != stored[key]]:
            raise UqrlError(
                f"The campaign in {self.path} has other {' and '.join(changed)}. Open it with "
                "path= alone and call update, or give a new folder."
            )


def _keys(space: Any, options: dict[str, Any]) -> dict[str, Any]:
    if isinstance(space, pd.DataFrame):
        return options | {"parameters": None, "candidates": space}
    return options if space is None else options | {"parameters": space}
