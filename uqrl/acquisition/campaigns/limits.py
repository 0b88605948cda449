"""Linear limits, such as `a + 2 * b <= 1`. They are parsed, never evaluated."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

from uqrl.core.errors import UqrlError

_COMPARISON = r"(?P<comparison>[<>=]=|[<>=≤≥])"
_NUMBER = r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_LONGEST = 10_000


@dataclass(frozen=True)
class Limit:
    """The sum of weights times values is at most `bound`, or equals it, or is strictly under it."""

    text: str
    weights: dict[str, float]
    bound: float
    equal: bool = False
    strict: bool = False


def parse_limits(text: str, names: Iterable[str]) -> list[Limit]:
    """One limit for each comparison in `text`. The known `names` may hold any characters."""
    if not isinstance(text, str) or len(text) > _LONGEST:
        raise UqrlError(f'A limit is a short text, such as "a + b <= 1", not {text!r:.80}.')
    spelled = {name.casefold(): name for name in names} | {name: name for name in names}
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    name = rf"(?P<name>(?i:{known})(?!\w)|[^\W\d]\w*|`[^`]+`)"
    tokens = re.finditer(rf"{_COMPARISON}|{name}|{_NUMBER}|(?P<other>\S)", text)
    sides: list[list[tuple[str, str]]] = [[]]
    comparisons = []
    for token in tokens:
        if token.lastgroup == "comparison":
            comparisons.append(token[0])
            sides.append([])
        else:
            word = token[0].strip("`") or "`"
            sides[-1].append(
                (str(token.lastgroup), spelled.get(word, spelled.get(word.casefold(), word)))
            )
    if not comparisons:
        raise _malformed(text, "it has no <=, >= or ==")
    sums = [_summed(side, text) for side in sides]
    limits = []
    for left, comparison, right in zip(sums, comparisons, sums[1:], strict=False):
        sign = -1 if comparison[0] in ">≥" else 1
        weights = {key: sign * (left.get(key, 0) - right.get(key, 0)) for key in left | right}
        bound = -weights.pop("", 0)
        if not (weights := {key: weight for key, weight in weights.items() if weight}):
            raise _malformed(text, "it names no parameter or outcome")
        if not all(abs(value) < 1e100 for value in (bound, *weights.values())):
            raise _malformed(text, "a number is too large, or is divided by zero")
        limits.append(Limit(text, weights, bound, comparison[0] == "=", comparison in ("<", ">")))
    return limits


def require_compatible(limits: Iterable[Limit]) -> None:
    """An error if two limits bound the same sum from both sides, and leave nothing between."""
    for one, other in combinations(limits, 2):
        if one.weights.keys() == other.weights.keys():
            ratios = [-weight / other.weights[name] for name, weight in one.weights.items()]
            opposed = min(ratios) > 0 and math.isclose(min(ratios), max(ratios))
            if opposed and one.bound + ratios[0] * other.bound < -1e-12 * abs(one.bound):
                texts = "; ".join(dict.fromkeys((one.text, other.text)))
                raise UqrlError(f"No outcome can meet the limits: {texts}.")


def _summed(tokens: list[tuple[str, str]], text: str) -> dict[str, float]:
    """Each name's weight, with the constant under the empty name."""
    total: dict[str, float] = defaultdict(float)
    factor, name, last = 1.0, "", "+"
    for kind, word in [*tokens, ("other", "+")]:
        if kind == "other" and word not in "+-*/":
            hint = "; write numbers with a point" if word == "," else ""
            raise _malformed(text, f"it cannot hold {word!r}{hint}")
        after_value = last in ("name", "number")
        if kind == "other" and word in "+-":
            if after_value:
                total[name] += factor
                factor, name = 1.0, ""
            factor *= -1 if word == "-" else 1
            last = word if after_value else last
            continue
        if kind == "name" and (name or last == "/"):
            raise _malformed(text, "it must be linear; put a name with spaces in `backquotes`")
        if after_value != (kind == "other") and (kind, last) != ("name", "number"):
            raise _malformed(text, f"{word!r} is out of place")
        if kind == "number":
            factor *= float(word) if last != "/" else 1 / float(word) if float(word) else math.inf
        name, last = word if kind == "name" else name, word if kind == "other" else kind
    if not after_value:
        raise _malformed(text, "a side is empty or unfinished")
    return total


def _malformed(text: str, why: str) -> UqrlError:
    return UqrlError(f'Malformed limit {text!r}: {why}. An example is "a + 2 * b <= 1".')
