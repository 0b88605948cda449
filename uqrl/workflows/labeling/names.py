"""Telling which class a typed label means."""

from collections import Counter
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher
from typing import Any
from unicodedata import normalize

import pandas as pd

from uqrl.data.tables import as_text, folded
from uqrl.workflows.labeling.project import SKIP


def comparable(table: pd.DataFrame) -> list[tuple[str, ...]]:
    """Each row in a form that survives a spreadsheet, which rewrites 007, 0,50 and 1e3."""

    def plain(cell: Any) -> str:
        try:
            text = as_text(cell)
            return str(int(text)) if text.isdecimal() else f"{float(text.replace(',', '.')):.15g}"
        except ValueError:
            return folded(text)

    return [tuple(map(plain, row)) for row in table.to_numpy(object)]


def resolved(
    texts: Iterable[str], known: Collection[str], *, fixed: bool, new: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The class that each text means, and a query for each whose meaning is in doubt.

    Args:
        fixed: whether no class may be added.
        new: texts that are meant as classes of their own, however like another they are.
    """
    classes, meanings, queries = list(known), {}, {}
    for text, _ in Counter(texts).most_common():  # so the commonest spelling names a new class
        same = (
            [text] if text in classes else [name for name in classes if _bare(name) == _bare(text)]
        )
        if text not in classes and _bare(text).startswith("uqrl"):
            queries[text] = f"Did you mean {SKIP!r}?"
        elif len(same) == 1 and (text not in new or fixed or text in classes):
            meanings[text] = same[0]
        elif (alike := same or [name for name in classes if _is_near(text, name)]) and (
            fixed or text not in new
        ):
            advice = "Correct it" if fixed else f"Correct it, or give --new-class {text!r}"
            queries[text] = f"Did you mean {' or '.join(map(repr, alike[:3]))}? {advice}."
        elif fixed:
            queries[text] = f"The classes are {', '.join(classes)}; {SKIP} skips a row."
        else:
            classes.append(meanings.setdefault(text, text))
    return meanings, queries


def _bare(text: str) -> str:
    return folded(normalize("NFKC", text)).replace(" ", "")


def _is_near(text: str, name: str) -> bool:
    """A slip of a key or two apart, the same but for punctuation, or the same number."""
    ours, theirs = _bare(text), _bare(name)
    try:
        return float(ours) == float(theirs)
    except ValueError:
        pass
    if [*filter(str.isdigit, ours)] != [*filter(str.isdigit, theirs)]:  # as in grade 1, grade 2
        return False
    if (letters := [*filter(str.isalnum, ours)]) and letters == [*filter(str.isalnum, theirs)]:
        return True
    longest = max(len(ours), len(theirs))
    slips = 0 if longest < 3 else 1 if longest < 9 else 2
    if abs(len(ours) - len(theirs)) > slips:
        return False
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    return longest - sum(block.size for block in blocks) <= slips
