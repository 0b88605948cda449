"""`uqrl optimize`: campaigns of experiments."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from uqrl.acquisition.campaigns.journal import Journal
from uqrl.cli import options
from uqrl.cli.printing import print_json, print_records, print_table, say
from uqrl.core.errors import UqrlError, listed
from uqrl.core.numerals import counted, figure

if TYPE_CHECKING:
    from uqrl.acquisition.campaigns.campaign import Campaign

app = typer.Typer(help="Find the best settings of a costly experiment.", no_args_is_help=True)

Folder = Annotated[Path, Argument(metavar="DIR", help="The campaign's folder.")]
Space = Annotated[Path, Argument(metavar="SPACE.toml", help="Parameters, objectives and limits.")]
Risk = Annotated[str | None, Option(metavar="R", help=f"{options.RISKS}, in place of the file's.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="A new CSV or xlsx.  [default: in DIR]")]
FixedSeed = Annotated[int, Option(help="Has no effect: a campaign keeps the seed of its init.")]


@app.command()
def init(
    folder: Folder,
    space: Space,
    risk: Risk = None,
    seed: Annotated[int | None, Option(help="Starts the random streams.  [default: 0]")] = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Start a campaign from a space file."""
    from uqrl.acquisition.campaigns.campaign import Campaign
    from uqrl.core.storage import require_empty
    from uqrl.workflows.campaigns.spaces import read_space

    require_empty(folder)
    plan = read_space(space, {}, _given(risk=risk, seed=seed))
    campaign = Campaign(path=folder, device=device, **plan.stored)
    say(json, _about(campaign), f"{_told(campaign)}\nNext: uqrl optimize next {folder}")


@app.command("next")
def next_(
    folder: Folder,
    count: Annotated[int, Option("-n", "--count", help="Settings in the batch.")] = 1,
    replicates: Annotated[int, Option(help="Rows for each setting.")] = 1,
    out: Out = None,
    seed: FixedSeed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Write a sheet of settings to try."""
    from uqrl.workflows.campaigns.sheets import write_sheet

    campaign = _open(folder, device)
    trials, path = write_sheet(campaign, count, replicates, out)
    rows = [{"uqrl_id": trial.id} | trial.settings for trial in trials]
    if json:
        print_json({"batch": trials[0].batch, "out": str(path), "trials": rows})
        return
    print_table(list(rows[0]), (list(map(str, row.values())) for row in rows))
    outcomes = ", ".join(campaign.plan.outcomes)
    print(f"\nFill in {outcomes} (or write failed), then: uqrl optimize add {folder} {path}")


@app.command()
def add(
    folder: Folder,
    file: Annotated[Path, Argument(metavar="FILE", help="A filled sheet, or earlier results.")],
    replace: Annotated[
        bool, Option("--replace", help="Accept changes to earlier results.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Read results back, with the settings that were really run."""
    from uqrl.workflows.campaigns.sheets import add_sheet

    added = add_sheet(_open(folder), file, replace_=replace)
    remarks = {
        "failed": added.failed,
        "with edited settings": added.edited,
        "outside today's bounds or limits": added.outside,
    }
    text = f"Added {counted(added.results, 'result')}"
    text += "".join(f", {count:,} {what}" for what, count in remarks.items() if count) + "."
    text += f" Known already: {added.known:,}." * bool(added.known)
    say(json, asdict(added), f"{text} Pending: {added.pending:,}.")


@app.command()
def status(
    folder: Folder, seed: FixedSeed = 0, device: options.Device = "auto", json: options.Json = False
) -> None:
    """Show progress, each parameter's effect, the model's fit and the best settings."""
    from uqrl.workflows.campaigns.insight import Insight
    from uqrl.workflows.campaigns.page import front_table

    insight = Insight.of(_open(folder, device))
    summary = insight.summary()
    if json:
        print_json(summary)
        return
    print("Trials: {done:,} done, {failed:,} failed, {pending:,} pending.".format(**summary))
    for name, bests in summary["progress"].items():
        if bests and figure(bests[-1]):
            print(f"Best {name}: {figure(bests[-1])}, in trial {bests.index(bests[-1]) + 1}.")
    if insight.front:
        print()
        _print_front(*front_table(insight.front, insight.history.plan))
    print_records(summary["effects"])
    print_records([{"leave-one-out": row.pop("objective")} | row for row in summary["fit"]])


@app.command()
def best(
    folder: Folder, seed: FixedSeed = 0, device: options.Device = "auto", json: options.Json = False
) -> None:
    """Recommend by the model's belief, beside the best that was observed."""
    from uqrl.workflows.campaigns.insight import described
    from uqrl.workflows.campaigns.page import front_table

    campaign = _open(folder, device)
    front, seen = campaign.front(), campaign.best_observed()
    observed = [{"uqrl_id": trial.id} | trial.settings | trial.outcomes for trial in seen]
    if json:
        each = list(map(described, front))
        print_json({"recommended": each[0], "front": each, "best_observed": observed})
        return
    print("Recommended by the model, with 95% intervals:")
    _print_front(*front_table(front, campaign.plan))
    print("\nBest observed:")
    _print_front(
        list(observed[0]), [[str(row.get(n, "")) for n in observed[0]] for row in observed]
    )


@app.command()
def update(folder: Folder, space: Space, risk: Risk = None, json: options.Json = False) -> None:
    """Change the space, and keep the history."""
    from uqrl.workflows.campaigns.spaces import read_space

    campaign = _open(folder)
    campaign.replan(read_space(space, {"seed": campaign.plan.seed}, _given(risk=risk)))
    history = campaign.history()
    outside = int((history.measured & ~history.allowed).sum())
    note = f"\nResults that lie outside it: {outside:,}. The model still learns from them."
    say(json, _about(campaign) | {"outside": outside}, _told(campaign) + note * bool(outside))


@app.command()
def export(folder: Folder, out: Out = None, json: options.Json = False) -> None:
    """Write every trial, with its results and notes."""
    from uqrl.data.tables import write_new
    from uqrl.workflows.campaigns.sheets import every_trial

    out, count = write_new(lambda: every_trial(_open(folder)), out, folder / "trials")
    say(json, {"out": str(out), "trials": count}, f"{count:,} trials in {out}")


@app.command()
def release(
    folder: Folder,
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="[default: all]")] = None,
    json: options.Json = False,
) -> None:
    """Give up pending trials that will not be run."""
    journal = Journal.in_folder(folder)
    with journal.writing():
        pending = {trial.id: trial.number for trial in journal.trials() if trial.pending}
        if absent := sorted(set(ids or ()) - pending.keys()):
            raise UqrlError(f"Not pending: {listed('trial', absent)}.")
        journal.release(freed := {pending[id_] for id_ in ids or pending})
    say(json, {"released": len(freed)}, f"Released: {len(freed):,}.")


@app.command()
def undo(folder: Folder, json: options.Json = False) -> None:
    """Take back the last add. Its trials that were asked for are pending again."""
    number, source, size = Journal.in_folder(folder).undo()
    facts = {"number": number, "source": source, "results": size}
    say(json, facts, f"Took back {counted(size, 'row')} from {source}.")


def _open(folder: Path, device: str = "auto") -> "Campaign":
    from uqrl.acquisition.campaigns.campaign import Campaign

    return Campaign(path=folder, device=device)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _about(campaign: "Campaign") -> dict[str, Any]:
    plan = campaign.plan
    return {"out": str(campaign.path), "parameters": plan.space.names, "outcomes": plan.outcomes}


def _told(campaign: "Campaign") -> str:
    plan = campaign.plan
    among = f", among {len(plan.candidates):,} candidates" if plan.candidates else ""
    return f"Varying {', '.join(plan.space.names)}{among}; measuring {', '.join(plan.outcomes)}."


def _print_front(header: list[str], rows: list[list[str]]) -> None:
    """A lone setting reads better down the page."""
    if len(rows) == 1:
        print("\n".join(f"  {name}: {cell}" for name, cell in zip(header, rows[0], strict=True)))
    else:
        print_table(header, rows)
