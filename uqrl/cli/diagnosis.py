"""`uqrl compare`, `assess`, `outliers`, `audit` and `explain`. Each writes tables and a page."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from uqrl.cli import options
from uqrl.cli.printing import print_findings, results_only, working
from uqrl.core.errors import UqrlError
from uqrl.heads import DEFAULT_HEAD

if TYPE_CHECKING:
    from uqrl.workflows.findings import Findings

Target = Annotated[str, Option("--target", "--label", metavar="COLUMN", help="The true values.")]
Label = Annotated[
    str | None, Option("--label", "--target", metavar="COLUMN", help="The rows' classes.")
]


def compare(
    table: options.Table,
    target: Target,
    head: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="[default: all that fit]")
    ] = None,
    seconds: Annotated[float, Option(help="The time budget.")] = 180,
    folds: Annotated[int, Option(help="Of cross-validation, as time allows.")] = 5,
    task: options.Task = None,
    ignore: options.Ignore = None,
    out: options.NewFolder = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Rank the heads on a table, by score, calibration, novelty and cost."""
    from uqrl.workflows.diagnosis.comparing import compare_table

    given: dict[str, Any] = {"folds": folds, "seconds": seconds, "seed": seed, "device": device}
    given |= {"task": task, "ignore": ignore or (), "heads": options.names(head)}
    find("compare", table, lambda: compare_table(table, target, **given), out, json)


def assess(
    table: options.Table,
    target: Target,
    prefix: Annotated[
        str | None,
        Option(metavar="TEXT", help="Before each class, in its probability column's name."),
    ] = None,
    mean: Annotated[str | None, Option(metavar="COLUMN", help="Predicted numbers.")] = None,
    sd: Annotated[str | None, Option(metavar="COLUMN", help="Their standard deviations.")] = None,
    model: Annotated[Path | None, Option(metavar="DIR", help="Predict with this model.")] = None,
    head: Annotated[str | None, Option(metavar="NAME", help="Cross-validate this head.")] = None,
    error_rate: Annotated[float, Option(help="For which to find a confidence threshold.")] = 0.05,
    task: options.Task = None,
    ignore: options.Ignore = None,
    out: options.NewFolder = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Judge whether a model's uncertainty can be trusted."""
    from uqrl.workflows.diagnosis import assessing, outputs

    def run() -> "Findings":
        if sum(map(bool, (model, head, mean or sd, prefix))) > 1:
            raise UqrlError("Give one of --model, --head, --prefix, and --mean with --sd.")
        found = outputs.outputs_of_model(table, target, model, device) if model else None
        found = found or (None if head else outputs.read_outputs(table, target, mean, sd, prefix))
        found = found or outputs.cross_validated(
            table, target, task, ignore or (), head or DEFAULT_HEAD, seed, device
        )
        return assessing.assessed(found, f"Uncertainty in {table.name}", error_rate, seed)

    find("assess", table, run, out, json)


def outliers(
    table: options.Table,
    new: Annotated[
        Path | None, Argument(metavar="[NEW]", help="Rows to judge.  [default: TABLE's own]")
    ] = None,
    method: Annotated[str | None, Option(metavar="NAME", help="See `uqrl list detectors`.")] = None,
    level: Annotated[float, Option(help="The false alarm rate.")] = 0.05,
    label: Label = None,
    text: options.Text = None,
    images: options.Images = None,
    encoder: options.Encoder = None,
    head: Annotated[str | None, Option(metavar="NAME", help="For --method epistemic.")] = None,
    generate: Annotated[int, Option(help="Outlying texts to write and train on (PnPOOD).")] = 0,
    evaluate: Annotated[
        bool, Option("--evaluate", help="Test the detectors on held-out classes and attacks.")
    ] = False,
    ignore: options.Ignore = None,
    out: options.NewFolder = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Find rows that are unlike a table's."""
    from uqrl.workflows.diagnosis import inputs, screening

    reading = inputs.Reading(text, images, encoder, ignore or (), device)
    given: dict[str, Any] = {"method": method, "head": head, "seed": seed, "device": device}

    def run() -> "Findings":
        if evaluate:
            return screening.evaluate_detectors(table, reading, label, level, **given)
        return screening.find_outliers(table, new, reading, label, level, generate, **given)

    find("outliers", new or table, run, out, json)


def audit(
    source: Annotated[Path, Argument(metavar="TABLE|DIR", help="A table, or a labeling project.")],
    label: Label = None,
    text: options.Text = None,
    images: options.Images = None,
    encoder: options.Encoder = None,
    ignore: options.Ignore = None,
    out: options.NewFolder = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Find wrong labels, and tell them from unusual rows."""
    from uqrl.workflows.diagnosis import auditing, inputs

    reading = inputs.Reading(text, images, encoder, ignore or (), device)
    find("audit", source, lambda: auditing.audit(source, label, reading, seed), out, json)


def explain(
    table: options.Table,
    model: Annotated[Path | None, Option(metavar="DIR", help="A model from `uqrl fit`.")] = None,
    target: Annotated[
        str | None,
        Option("--target", "--label", metavar="COLUMN", help="Or fit one to this column."),
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="FILE", help="Plausible rows.  [default: TABLE]")
    ] = None,
    rows: Annotated[int, Option(help="How many of the least certain to explain.")] = 10,
    method: Annotated[
        str, Option(metavar="NAME", help="clue, delta-clue, nabla-clue or glam-clue.")
    ] = "clue",
    count: Annotated[int | None, Option(help="For each row, by delta- or nabla-clue.")] = None,
    fixed: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="It may not change; repeatable.")
    ] = None,
    shape: Annotated[
        str | None, Option(metavar="HxW", help="Show the columns as pictures.")
    ] = None,
    task: options.Task = None,
    ignore: options.Ignore = None,
    out: options.NewFolder = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Show the smallest change that would make a model sure."""
    from uqrl.workflows.diagnosis import explaining

    def run() -> "Findings":
        if model:
            parts = explaining.saved_model(model, table, data, device)
        elif target:
            parts = explaining.model_of_table(
                table, target, task, ignore or (), seed=seed, device=device
            )
        else:
            raise UqrlError("Give --model DIR, or --target COLUMN to fit one.")
        given: dict[str, Any] = {"top": rows, "method": method, "count": count, "shape": shape}
        return explaining.explained(*parts, fixed=fixed or (), seed=seed, **given)

    find("explain", table, run, out, json)


def find(
    verb: str, source: Path, run: "Callable[[], Findings]", out: Path | None, json: bool
) -> None:
    """Run an analysis, write its tables and page in a new folder, and print its results."""
    from uqrl.core.storage import require_empty

    with options.folder_for(out, f"{verb}-{source.stem}") as folder:
        require_empty(folder)
        with results_only(), working(f"uqrl {verb}"):
            (found := run()).write(folder)
    print_findings(found, folder, json)
