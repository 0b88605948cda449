"""A campaign's report."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from uqrl.acquisition.campaigns.campaign import Campaign
from uqrl.acquisition.campaigns.parameters import Choice
from uqrl.acquisition.campaigns.plan import Plan
from uqrl.acquisition.campaigns.recommending import Recommendation
from uqrl.core.numerals import figure, with_interval
from uqrl.report.charts import Curve, plot_bars, plot_curves
from uqrl.report.figures import Panel, panels
from uqrl.report.page import Section, Table, write_page
from uqrl.report.points import plot_foretold, plot_front, plot_progress
from uqrl.workflows.campaigns.insight import Effect, Insight

_MOST_EFFECTS, _MOST_ROWS = 12, 1000


def write_campaign_page(campaign: Campaign, path: Path, title: str) -> None:
    insight, plan = Insight.of(campaign), campaign.plan
    aims = " and ".join(f"{word} {name}" for name, word in plan.stored["objectives"].items())
    lead = "Trials: {done:,} done, {failed:,} failed, {pending:,} pending.".format(
        **insight.summary()
    )
    lead += f" The aim is to {aims}" + ("" if plan.risk.neutral else f", by {plan.risk}")
    lead += f", within {'; '.join(limits)}." if (limits := plan.stored["limits"]) else "."
    doubts = [
        f"The model foretells {name} poorly so far, so read its effects as guesses."
        for name, fit in insight.fits.items()
        if not fit.scores()["r2"] > 0.2
    ]
    write_page(path, title, lead, doubts, _sections(insight))


def aim(plan: Plan, objective: str) -> str:
    return objective if plan.risk.neutral else f"{plan.risk} of {objective}"


def front_table(front: list[Recommendation], plan: Plan) -> tuple[list[str], list[list[str]]]:
    """A header and rows: the settings, what is believed of them, and what was seen."""
    rows = [
        {name: str(value) for name, value in each.settings.items()}
        | {
            f"believed {aim(plan, name)}": with_interval(*own)
            for name, own in each.believed.items()
        }
        | {f"observed {name}": figure(value) for name, value in each.observed.items()}
        | {"trials there": f"{each.trials}" + f", and {each.failures} failed" * bool(each.failures)}
        for each in front
    ]
    return list(rows[0]), [[row.get(name, "") for name in rows[0]] for row in rows]


def _sections(insight: Insight) -> Iterator[Section]:
    history, plan = insight.history, insight.history.plan
    if insight.front:
        pairs = {
            f"{x} and {y}": partial(
                plot_front,
                np.column_stack([history.outcomes[x], history.outcomes[y]]),
                [[each.believed[x], each.believed[y]] for each in insight.front],
                xlabel=x,
                ylabel=y,
            )
            for x, y in combinations(plan.signs, 2)
        }
        yield Section(
            "best",
            "Pareto front" if pairs else "Best setting",
            "Of the settings that were tried and met the limits, "
            + ("those that no other is believed to beat" if pairs else "the one believed best")
            + ". Intervals are 95%.",
            [Table("Recommended", *front_table(insight.front, plan))],
            [panels(pairs)] if pairs else [],
        )
    if history.measured.any():
        plots: dict[str, Panel] = {
            name: partial(
                plot_progress,
                history.outcomes[name],
                insight.progress(name),
                counted=history.acceptable,
                failed=history.failed,
            )
            for name in plan.signs
        }
        yield Section(
            "progress", "Progress", "Each result, and the best so far.", [], [panels(plots)]
        )
    figures = [
        panels(
            {
                name: _effect(insight, name, objective, e)
                for name, e in [*effects.items()][:_MOST_EFFECTS]
            },
            legend=False,
        )
        for objective, effects in insight.effects.items()
        if effects
    ]
    if figures:
        text = "The belief at each value, averaged over the other parameters; the strongest first."
        yield Section("effects", "Effects", text, [], figures)
    if insight.fits:
        plots = {
            n: partial(plot_foretold, fit.observed, *fit.foretold)
            for n, fit in insight.fits.items()
        }
        rows = [[name, *map(figure, fit.scores().values())] for name, fit in insight.fits.items()]
        yield Section(
            "fit",
            "Leave-one-out fit",
            "Each result, as a Gaussian process foretells it from the others, with a 95% interval.",
            [Table("Scores", ["objective", "R²", "RMSE", "share within the interval"], rows)],
            [panels(plots, legend=False)],
        )
    rows = [
        [t.id, t.state, *(str(t.settings.get(n, "")) for n in plan.space.names)]
        + [figure(t.outcomes.get(name)) for name in plan.outcomes]
        + ["; ".join(f"{key}: {note}" for key, note in t.notes.items())]
        for t in insight.trials[-_MOST_ROWS:]
    ]
    header = ["id", "state", *plan.space.names, *plan.outcomes, "notes"]
    table = Table(f"The last {len(rows):,} trials", header, rows, folded=len(rows) > 20)
    yield Section("trials", "Trials", "In the order that they were asked for or added.", [table])


def _effect(insight: Insight, name: str, objective: str, effect: Effect) -> Panel:
    space, objective = insight.history.plan.space, aim(insight.history.plan, objective)
    parameter = space.parameters[space.names.index(name)]
    if isinstance(parameter, Choice):
        curve = Curve(range(len(effect.values)), *effect.estimates)
        names = [
            text if len(text) <= 24 else f"{text[:11]}…{text[-11:]}"
            for text in map(str, effect.values)
        ]
        return partial(plot_bars, names, {objective: curve}, xlabel=objective)

    def plot(**where: Any) -> None:
        ax = plot_curves(
            {objective: Curve(effect.values, *effect.estimates)}, ylabel=objective, **where
        )
        ax.set_xscale("log" if parameter.log else "linear")

    return plot
