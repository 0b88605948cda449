"""`uqrl fit` and `uqrl predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uqrl.assess.table import LABELS
from uqrl.cli import options
from uqrl.cli.printing import print_json, print_table, working
from uqrl.core.numerals import first_few
from uqrl.heads import DEFAULT_HEAD


def fit(
    table: options.Table,
    target: Annotated[str, Option(metavar="COLUMN", help="What to predict.")],
    out: options.NewFolder = None,
    head: Annotated[str, Option(metavar="NAME", help="See `uqrl list heads`.")] = DEFAULT_HEAD,
    task: options.Task = None,
    ignore: options.Ignore = None,
    calibration: Annotated[
        str | None, Option(metavar="METHOD", help="conformal, isotonic, temperature or variance.")
    ] = None,
    set_: options.Set = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Fit a model with uncertainty to a table, and score it on held-out rows."""
    from uqrl.heads.table import HEADS
    from uqrl.workflows.fitting import fit_table

    with options.folder_for(out, f"{head}-{table.stem}") as folder, working(f"Fitting {head}"):
        done = fit_table(
            table,
            target,
            folder,
            task=task,
            ignore=ignore or (),
            head=head,
            settings=options.settings(set_, HEADS[head.lower()].settings, head),
            calibration=calibration,
            seed=seed,
            device=device,
        )
    if json:
        facts = {name: value for name, value in vars(done).items() if name != "model"}
        print_json({"out": str(folder), "head": head.lower()} | facts)
        return
    print(
        f"{done.task.capitalize()} of {done.target}, {done.reason}"
        + ("." if task else "; --task changes that.")
    )
    left_out = f", leaving out {done.unlabeled:,} with no {done.target}" * bool(done.unlabeled)
    print(f"{head.lower()} on {done.rows:,} rows{left_out}.")
    for role, names in done.columns.items():
        if names:
            role += " (as asked, or as identifiers or constants)" * (role == "ignored")
            print(f"{role.capitalize()}: {first_few(names, options.MOST_NAMES)}")
    print()
    rows = [[LABELS.get(name, name), score] for name, score in done.scores.items()]
    print_table([f"on {done.held_out:,} held-out rows", ""], rows)
    print(f"\nFitted again on all rows, and saved in {folder}")


def predict(
    folder: Annotated[Path, Argument(metavar="DIR", help="A model's folder.")],
    table: options.Table,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A new table.  [default: TABLE-predictions]")
    ] = None,
    coverage: Annotated[float, Option(help="Of each interval or set.")] = 0.9,
    seed: Annotated[int, Option(help="Has no effect: a model's draws are fixed.")] = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Add a model's predictions, intervals or sets, and uncertainties to a table."""
    from uqrl.workflows.predicting import default_output, predict_table

    out = out or default_output(table)
    with working("Predicting"):
        added, remarks = predict_table(folder, table, out, coverage=coverage, device=device)
    for remark in remarks:
        print(f"Warning: {remark}", file=sys.stderr)
    if json:
        print_json(
            {"out": str(out), "rows": len(added), "columns": list(added), "warnings": remarks}
        )
        return
    print_table(["row", *added], ([str(row), *cells] for row, *cells in added.head().itertuples()))
    print(f"\nAll {len(added):,} rows, with your columns, are in {out}")
