"""The page's maps: what each agent does and believes, beside the exact values."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from uqrl.agents.evaluation import exact
from uqrl.agents.table import AGENTS
from uqrl.envs.gridworld import Gridworld
from uqrl.envs.model import Model
from uqrl.envs.outcomes import TooLarge
from uqrl.envs.references import return_moments
from uqrl.report import figures
from uqrl.report.figures import MapRow
from uqrl.report.page import Section
from uqrl.workflows.entries import Finished, Study
from uqrl.workflows.optima import optimum
from uqrl.workflows.reports.grouping import left_out

_SEEDS, _MOST_ROWS, _ROWS_PER_FIGURE, _MOST_CELLS = 32, 24, 10, 1024


def maps(study: Study) -> Section | None:
    cells = [cell for cell in study.finished() if "grid" in cell.run.config.env.options]
    cells = [cell for cell in cells if cell.run.config.env.built_in]
    lone = len({cell.names.contender for cell in cells}) == 1
    groups = defaultdict(list)
    for cell in cells[:_MOST_ROWS]:
        with suppress(TooLarge):
            row = _row(cell)
            groups[(len(row.rows), len(row.rows[0])) if lone else cell.names.world].append(row)
    if not groups:
        return None
    text = (
        f"Wider arrows are taken in more episodes. Heat maps are medians over the first {_SEEDS} "
        "seeds, for the action that the agent would take in each cell, as if an episode began "
        "there. The epistemic sd stands beside the true error of the agent's value, and the "
        "aleatoric sd beside the true sd of its discounted return. A map is left out where the "
        "agent has no such estimate."
    )
    drawn = [
        figures.maps(rows[first : first + most])
        for rows in groups.values()
        for most in [_ROWS_PER_FIGURE if len(rows[0].actions) <= 150 else 1]
        for first in range(0, len(rows), most)
    ]
    return Section("maps", "Maps", text + left_out(len(cells[_MOST_ROWS:])), figures=drawn)


def _row(cell: Finished) -> MapRow:
    config, source = cell.run.config, cell.run.source()
    model, world = source.require_model(), source.world
    assert isinstance(world, Gridworld)
    learner = cell.run.predictor(range(min(config.schedule.seeds, _SEEDS)))
    actions = learner.choose(*learner.every_state(), None)
    heat: dict[str, Any] = {}
    if model.states <= _MOST_CELLS:
        mean, variance = return_moments(model, actions, learner.discount)
        heat["exact sd"] = variance.sqrt()
        parts = AGENTS[config.agent].beliefs
        belief = learner.belief(*learner.every_state()) if parts else None
        for part in parts:
            own = getattr(belief, part).gather(2, actions[..., None]).squeeze(2)
            if part == "mean":
                heat["exact error"] = (own - mean).abs()
            else:
                heat[f"{part} sd"] = own.sqrt()
    best, standing = optimum(source, config.risk), _standing_room(model)
    return MapRow(
        str(cell.names),
        world.rows(),
        exact(config, learner, source).visits.numpy(),
        best.visits.numpy() if best else None,
        actions.mode(dim=0).values.numpy(),
        {
            title: np.where(standing, torch.nanquantile(values, 0.5, dim=0).numpy(), np.nan)
            for title, values in heat.items()
        },
    )


def _standing_room(model: Model) -> Any:
    """The states in which an agent can find itself with a move to make."""
    reached = model.start > 0
    for _ in range(min(model.horizon, model.states) - 1):
        onward = reached[:, None, None] & ~model.terminated & (model.chance > 0)
        if reached[model.following[onward]].all():
            break
        reached[model.following[onward]] = True
    return reached
