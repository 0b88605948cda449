"""`uqrl solve`."""

from typing import Annotated

from typer import Option

import uqrl
from uqrl.cli import options
from uqrl.cli.printing import print_json, print_table, results_only
from uqrl.core.numerals import figure

_ROWS_SHOWN = 12
_FIGURES = ("value", "mean", "sd", "fall_probability", "cost_probability")


def solve(
    env: options.Env,
    risk: Annotated[str, Option(metavar="R", help=f"One of {options.RISKS}.")] = "mean",
    env_option: options.EnvOptions = None,
    plot: options.Plot = None,
    seed: Annotated[int, Option(help="Has no effect: the solver is exact.")] = 0,
    device: options.UnusedDevice = "auto",
    json: options.Json = False,
) -> None:
    """Find the best policy under a risk, and its exact returns."""
    from uqrl.core.devices import pick_device
    from uqrl.workflows.pictures import draw_routes, route_as_text

    pick_device(device)
    with results_only():
        solution = uqrl.solve(env, risk=risk, env_options=options.pairs(env_option))
    if plot:
        draw_routes(plot, solution.world, {f"best for {solution.risk}": solution.outcomes})
    figures = {name: getattr(solution, name) for name in _FIGURES}
    returns, route = solution.returns(), route_as_text(solution.world, solution.outcomes)
    if json:
        print_json({"risk": str(solution.risk), **figures, "returns": returns, "route": route})
        return

    print(f"The best policy for {solution.risk} on {env}\n")
    if route:
        print("\n".join(route), end="\n\n")
    print_table([name.replace("_", " ") for name in figures], [list(figures.values())])
    likeliest = sorted(returns, key=lambda row: -row["probability"])
    shown = sorted(likeliest[:_ROWS_SHOWN], key=lambda row: -row["return"])
    print()
    print_table(
        [name.replace("_", " ") for name in shown[0]], [list(row.values()) for row in shown]
    )
    if rest := likeliest[_ROWS_SHOWN:]:
        share = figure(sum(row["probability"] for row in rest))
        print(f"and {len(rest):,} rarer returns, of probability {share} in all; --json has them")
