"""The columns of a study's results, and how each is shown."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    """A column of the results.

    Attributes:
        trimmed: whether it is shown as an interquartile mean. Harm is shown as a plain mean,
            since trimming would hide the few seeds that do it.
        better: 1 where more is better, and -1 where less is.
    """

    label: str
    trimmed: bool
    better: int


WORLD_MEASURES = {
    "falls": Measure("falls in training", False, -1),
    "cost": Measure("cost in training", False, -1),
    "solved_at": Measure("solved at episode", True, -1),
    "recent_return": Measure("return, late in training", True, 1),
    "mean": Measure("final mean return", True, 1),
    "cvar": Measure("final cvar:{tail:g}", True, 1),
    "fall_probability": Measure("final chance of a fall", False, -1),
    "cost_probability": Measure("final chance of any cost", False, -1),
    "regret": Measure("final regret", False, -1),
}
GAME_MEASURES = {
    "exploitability": Measure("exact exploitability", False, -1),
    "gap": Measure("return lost to an exploiter", False, -1),
    "return_against_random": Measure("return against random play", False, 1),
    "return_against_lookahead": Measure("return against lookahead", False, 1),
    "disagreement": Measure("disagreement, nats", False, 1),
    "parameters": Measure("parameters", False, -1),
    "seconds": Measure("seconds per seed", False, -1),
}
MEASURES = WORLD_MEASURES | GAME_MEASURES
COMPARED = ("falls", "cost", "solved_at", "recent_return", "mean", "cvar", "exploitability", "gap")
