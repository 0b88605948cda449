"""A project's labels as tables."""

import pandas as pd

from uqrl.workflows.labeling.project import ID, LABEL, Project


def labeled_table(project: Project) -> pd.DataFrame:
    """The labeled rows with the pool's cells, who labeled them, and people's notes."""
    labels = dict(sorted(project.ledger.labels().items()))
    who = {each["row"]: each["who"] for each in project.ledger.history() if not each["undone"]}
    table = project.sheet(labels)
    table[LABEL], table["uqrl_who"] = pd.Series(labels), pd.Series(who)
    table["uqrl_holdout"] = table.index.isin(project.holdout())
    notes = project.notes().reindex(table.index)
    return table.assign(**{str(name): notes[name] for name in notes})


def history_table(project: Project) -> pd.DataFrame:
    """Every label that was given, replaced and undone ones included."""
    history = pd.DataFrame(
        project.ledger.history(),
        columns=["import", "row", "label", "who", "source", "time", "undone"],
    )
    history.insert(1, ID, history.pop("row").map(project.id_of))
    return history
