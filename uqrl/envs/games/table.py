"""The built-in games, by name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from uqrl.core.registry import Registry, imported

if TYPE_CHECKING:
    import torch

    from uqrl.envs.games.game import Game


@dataclass(frozen=True)
class GameRow:
    """A game's class, or `module:Class` to import it on first use, and its default budget."""

    summary: str
    game: "str | type[Game]"
    steps: int

    def build(self, device: "torch.device") -> "Game":
        return imported(self.game)(device)


GAMES = Registry(
    "game",
    {
        "connect-four": GameRow(
            "four in a row, on seven columns of six",
            "uqrl.envs.games.connect_four:ConnectFour",
            30_000_000,
        ),
        "leduc": GameRow(
            "poker with six cards, whose exploitability is exact",
            "uqrl.envs.games.leduc:Leduc",
            180_000_000,
        ),
        "texas-holdem": GameRow(
            "heads-up limit Texas hold'em", "uqrl.envs.games.holdem:TexasHoldem", 10_000_000
        ),
    },
)
