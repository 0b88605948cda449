"""`uqrl label`: labeling projects."""

import getpass
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from uqrl.acquisition.ledger import Ledger
from uqrl.cli import options
from uqrl.cli.diagnosis import find
from uqrl.cli.printing import print_json, print_table, say
from uqrl.core.numerals import first_few

if TYPE_CHECKING:
    from uqrl.workflows.labeling.importing import Imported
    from uqrl.workflows.labeling.project import Project

app = typer.Typer(
    help="Label a pool of rows, asking for those that teach most.", no_args_is_help=True
)

Folder = Annotated[Path, Argument(metavar="DIR", help="The project's folder.")]
Pool = Annotated[Path, Argument(metavar="POOL", help="CSV, TSV, xlsx, Parquet or JSON lines.")]
Features = Annotated[Path | None, Option(metavar="F.npy", help="Ready features, a row per row.")]
Who = Annotated[str | None, Option(metavar="NAME", help="For the history.  [default: your login]")]
NewClasses = Annotated[
    list[str] | None,
    Option("--new-class", metavar="LABEL", help="It is no misspelling; repeatable."),
]
Out = Annotated[Path | None, Option(metavar="FILE", help="A new table.  [default: in DIR]")]
FixedSeed = Annotated[int, Option(help="Has no effect: a project keeps the seed of its init.")]
Count = Annotated[int, Option("-n", "--count", help="Rows in a batch.")]


@app.command()
def init(
    folder: Folder,
    pool: Pool,
    text: options.Text = None,
    images: options.Images = None,
    features: Features = None,
    encoder: options.Encoder = None,
    id_: Annotated[str | None, Option("--id", metavar="COLUMN", help="Your own row ids.")] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="Labels that some rows have.")
    ] = None,
    classes: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="The only labels allowed.")
    ] = None,
    new_class: NewClasses = None,
    holdout: Annotated[int, Option(help="Random rows to label, for estimating accuracy.")] = 0,
    task: Annotated[str, Option(metavar="classification|regression")] = "classification",
    strategy: Annotated[
        str | None, Option(metavar="NAME", help="See `uqrl list strategies`.")
    ] = None,
    who: Who = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Start a project from a table of numbers, texts or images."""
    from uqrl.workflows.labeling.pools import start

    project, imported = start(
        folder,
        pool,
        text=text,
        images=images,
        features=features,
        encoder=encoder,
        id_column=id_,
        label=label,
        classes=classes and options.names(classes),
        new_classes=new_class or (),
        holdout=holdout,
        task=task.lower(),
        strategy=strategy,
        who=who or getpass.getuser(),
        seed=seed,
        device=device,
    )
    plan = project.plan
    facts = {"out": str(folder), "rows": len(project), "labeled": imported.added}
    source = first_few(plan.inputs, options.MOST_NAMES) or features
    told = f"{len(project):,} rows, {imported.added:,} labeled; learning from {source}."
    say(json, facts | {"inputs": plan.inputs}, f"{told}\nNext: uqrl label next {folder}")


@app.command("next")
def next_(
    folder: Folder,
    count: Count = 50,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A new table; .json for Label Studio.  [default: in DIR]"),
    ] = None,
    who: Who = None,
    seed: FixedSeed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Write the next batch to label."""
    from uqrl.workflows.labeling.batches import write_batch

    batch, rows, path = write_batch(_open(folder, device), count, out, who or getpass.getuser())
    if rows < count:
        print(f"Warning: only {rows:,} rows were left.", file=sys.stderr)
    how = f"Fill in uqrl_label, then: uqrl label add {folder} {path}"
    if path.suffix.lower() == ".json":
        how = f"Import it into Label Studio, with {path.with_suffix('.xml')} as the interface."
    say(
        json,
        {"batch": batch, "rows": rows, "out": str(path)},
        f"Batch {batch}: {rows:,} rows in {path}\n{how}",
    )


@app.command()
def add(
    folder: Folder,
    file: Annotated[
        Path, Argument(metavar="FILE", help="A batch, or an export of Label Studio's.")
    ],
    replace: Annotated[bool, Option("--replace", help="Accept changes to earlier labels.")] = False,
    new_class: NewClasses = None,
    who: Who = None,
    json: options.Json = False,
) -> None:
    """Read a batch's labels back."""
    from uqrl.workflows.labeling.importing import add_file

    imported = add_file(
        _open(folder),
        file,
        who=who or getpass.getuser(),
        replace=replace,
        new_classes=new_class or (),
    )
    say(json, asdict(imported), _described(imported))


@app.command()
def annotate(
    folder: Folder,
    count: Count = 10,
    who: Who = None,
    seed: FixedSeed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Label in the terminal, with suggestions and undo."""
    from uqrl.cli.printing import results_only
    from uqrl.workflows.labeling.terminal import annotate

    with results_only():
        done = annotate(_open(folder, device), count, who or getpass.getuser(), input, print)
    say(json, {"added": done}, f"Kept {done:,} answers.")


@app.command()
def status(
    folder: Folder, seed: FixedSeed = 0, device: options.Device = "auto", json: options.Json = False
) -> None:
    """Show the counts, the learning curve, and whether more labels still help."""
    from uqrl.workflows.labeling.results import status

    found = status(_open(folder, device))
    if json:
        print_json(found)
        return
    print(
        "{rows:,} rows: {labeled:,} labeled, {skipped:,} skipped, {pending:,} pending.".format(
            **found
        )
    )
    classes = [{"class": name, "labels": count} for name, count in found["classes"].items()]
    for rows in filter(None, (found["batches"], classes, found["curve"])):
        print()
        print_table(
            [name.replace("changed", "predictions changed") for name in rows[0]],
            (list(row.values()) for row in rows),
        )
    print()
    if found["holdout"]:
        print(
            "Only the holdout judges the model; {holdout_labeled} of {holdout} are labeled.".format(
                **found
            )
        )
    else:
        print(
            "Accuracy is not estimated: chosen rows are a biased sample. That takes init --holdout."
        )
    if (helps := found["more_labels_help"]) is not None:
        print(
            "More labels still help." if helps else "The last fifth of the labels changed little."
        )


@app.command()
def predict(
    folder: Folder,
    out: Out = None,
    seed: FixedSeed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Write the whole pool, with predictions where there are no labels."""
    from uqrl.workflows.labeling.results import predicted_table

    _write(_open(folder, device), predicted_table, out, "predictions", json)


@app.command()
def export(
    folder: Folder,
    out: Out = None,
    history: Annotated[bool, Option("--history", help="Every label given, and by whom.")] = False,
    json: options.Json = False,
) -> None:
    """Write the labeled rows."""
    from uqrl.workflows.labeling.exports import history_table, labeled_table

    _write(
        _open(folder),
        history_table if history else labeled_table,
        out,
        "history" if history else "labels",
        json,
    )


@app.command()
def extend(
    folder: Folder,
    pool: Pool,
    features: Features = None,
    new_class: NewClasses = None,
    who: Who = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Add rows to the pool. Those that it has already are left out."""
    from uqrl.workflows.labeling.pools import extend

    rows, imported = extend(
        _open(folder, device), pool, features, who or getpass.getuser(), new_class or ()
    )
    say(
        json,
        {"rows": rows, "labeled": imported.added},
        f"Added {rows:,} new rows and {imported.added:,} labels.",
    )


@app.command()
def release(
    folder: Folder,
    batch: Annotated[list[int] | None, Option(help="Only this batch; repeatable.")] = None,
    who: Annotated[str | None, Option(metavar="NAME", help="Only this person's rows.")] = None,
    json: options.Json = False,
) -> None:
    """Free pending rows, to be handed out again."""
    rows = Ledger.in_folder(folder).release_batches(batch or (), who)
    say(json, {"released": rows}, f"Released {rows:,} rows. Their labels can still be added.")


@app.command()
def undo(
    folder: Folder,
    number: Annotated[
        int | None, Argument(metavar="[IMPORT]", help="By default, the last.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Take back an import."""
    number, source, size = Ledger.in_folder(folder).undo(number)
    say(
        json,
        {"import": number, "source": source, "labels": size},
        f"Took back import {number}: {size:,} labels from {source}.",
    )


@app.command()
def simulate(
    table: Annotated[Path, Argument(metavar="TABLE", help="A table with labels.")],
    label: Annotated[str, Option(metavar="COLUMN", help="The labels to ask for.")],
    text: options.Text = None,
    features: Features = None,
    encoder: options.Encoder = None,
    strategy: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="Those to compare with random.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="HEAD", help="In place of the default model.")
    ] = None,
    task: options.Task = None,
    seeds: Annotated[int, Option(help="Repeats, each with other test rows.")] = 5,
    budget: Annotated[int | None, Option(help="Labels in all.  [default: up to 500]")] = None,
    batch: Annotated[int | None, Option(help="Labels at a time.  [default: a tenth]")] = None,
    out: options.NewFolder = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Compare strategies on a table whose labels are known."""
    from uqrl.workflows.labeling.simulation import simulate_table

    given: dict[str, Any] = {"text": text, "features": features, "encoder": encoder, "task": task}
    given |= {"model": model, "strategies": options.names(strategy), "seeds": seeds}
    given |= {"budget": budget, "batch": batch, "seed": seed, "device": device}
    find("simulate", table, lambda: simulate_table(table, label, **given), out, json)


def _open(folder: Path, device: str = "cpu") -> "Project":
    from uqrl.workflows.labeling.project import Project

    return Project(folder, device)


def _write(project: "Project", make: Any, out: Path | None, name: str, json: bool) -> None:
    from uqrl.data.tables import write_new

    path, rows = write_new(lambda: make(project), out, project.folder / name)
    say(json, {"out": str(path), "rows": rows}, f"Wrote {rows:,} rows to {path}")


def _described(imported: "Imported") -> str:
    text = (
        f"Import {imported.number}: {imported.added:,} added" if imported.number else "Nothing new"
    )
    text += f"; {imported.unchanged:,} known already; {imported.blank:,} blank."
    return text + f"\nNew classes: {', '.join(imported.new_classes)}" * bool(imported.new_classes)
