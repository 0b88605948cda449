"""Labeling row by row, at a prompt."""

import re
from collections.abc import Callable

import pandas as pd

from uqrl.core.errors import UqrlError
from uqrl.core.numerals import figure
from uqrl.data.tables import as_text
from uqrl.workflows.labeling.batches import hand_out, suggestions
from uqrl.workflows.labeling.importing import Sheet, known_classes, record
from uqrl.workflows.labeling.project import SKIP, Project

HELP = "Type a label, or :1 to :3 for a suggestion. Also :new LABEL, :skip, :undo and :quit."
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # which a terminal would obey


def annotate(
    project: Project, count: int, who: str, ask: Callable[[str], str], say: Callable[[str], None]
) -> int:
    """Ask for labels in batches of `count` until told to quit, keeping each at once; count them."""
    queue: list[int] = []
    done: list[tuple[int, int | None]] = []  # each row, and its import
    holdout = set(project.holdout())
    say(HELP)
    try:
        while True:
            if not queue:
                try:
                    queue = hand_out(project, count, who)[1]
                except UqrlError as error:
                    say(str(error))
                    break
            # A suggestion would sway the very labels that judge the model.
            likely = [] if (row := queue[0]) in holdout else suggestions(project, [row])[0]
            cells = [
                f"{name}: {as_text(cell)}" for name, cell in project.table([row]).iloc[0].items()
            ]
            offers = [
                f"  :{i} {figure(guess)}" + f"  ({chance or 0:.0%})" * bool(chance)
                for i, (guess, chance) in enumerate(likely, 1)
            ]
            say(_CONTROL.sub("?", "\n".join(["", *cells, *offers])))
            answer = ask(f"[{len(done)} done] label> ").strip()
            command, _, rest = answer.partition(" ")
            if command in (":q", ":quit"):
                break
            if command in (":u", ":undo") and done:
                with project.ledger.writing():
                    row, number = done.pop()
                    if number:
                        project.ledger.undo(number)
                    if row not in project.ledger.pending():
                        project.ledger.hand_out([row], who)
                queue.insert(0, row)
                continue
            choices = {f":{i}": guess for i, (guess, _) in enumerate(likely, 1)}
            label = (choices | {":s": SKIP, ":skip": SKIP, ":new": rest.strip()}).get(
                command, "" if answer.startswith(":") else answer
            )
            stray = label == answer and len(answer) < 3 and project.plan.task == "classification"
            if label == "" or (stray and answer not in known_classes(project)):  # such as q, or 1
                say(HELP)
                continue
            sheet = Sheet(
                "the prompt", pd.Series([row], [1]), pd.Series([label], [1]), pd.Series([who], [1])
            )
            try:
                imported = record(
                    project, sheet, replace=False, new_classes=[label] * (command == ":new")
                )
            except UqrlError as error:
                say(str(error).replace("give --new-class", "type :new"))
                continue
            done.append((queue.pop(0), imported.number))
    except (EOFError, KeyboardInterrupt):
        pass
    finally:
        project.ledger.release(queue)
    return len(done)
