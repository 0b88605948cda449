"""Where many games are played at once, whether they are tensors or PettingZoo's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from uqrl.envs.games.game import Game


class Turn(NamedTuple):
    """A row for each game that is under way.

    Attributes:
        games: its number among those that were started.
        seen: the mover's observation or, where those are few, its number among the views.
        states: for opponents that look ahead, in a built-in game.
    """

    games: Tensor
    movers: Tensor
    legal: Tensor
    seen: Tensor
    states: Tensor | None = None

    def rows(self, chosen: Tensor) -> "Turn":
        return Turn(*(part if part is None else part.index_select(0, chosen) for part in self))  # type: ignore[arg-type]


class Arena(ABC):
    """Plays a batch of games, turn by turn.

    Attributes:
        game: the built-in game, if it is one.
        chances: how many random numbers start a game.
    """

    players: int
    chances: int
    device: torch.device
    game: Game | None = None

    @abstractmethod
    def moves(self, player: int) -> Sequence[str]:
        """The names of that player's actions."""

    @abstractmethod
    def start(self, uniforms: Tensor, unseated: Tensor | None = None) -> None:
        """A game for each row. In `unseated` ones, no seat is added to observations."""

    @abstractmethod
    def turn(self) -> Turn | None:
        """None once all games are over."""

    @abstractmethod
    def move(self, actions: Tensor) -> Tensor:
        """Play the last turn, and give the rewards that it brings: `rows x players`."""

    @abstractmethod
    def describe(self, player: int) -> str:
        """The first game as that player sees it, even once it is over."""

    def features(self, seen: Tensor) -> Tensor:
        """The observations that a turn's `seen` stands for."""
        return seen if not self.game or self.game.views is None else self.game.views[seen]

    def close(self) -> None:  # noqa: B027
        """Release what the games hold."""


class TensorArena(Arena):
    game: Game

    def __init__(self, game: Game) -> None:
        self.game, self.players, self.device = game, 2, game.device
        self.chances = game.chances

    def moves(self, player: int) -> Sequence[str]:
        return self.game.moves

    def start(self, uniforms: Tensor, unseated: Tensor | None = None) -> None:
        self._states = self._latest = self.game.deal(uniforms)
        self._games = torch.arange(len(uniforms), device=self.device)

    def turn(self) -> Turn | None:
        game, states = self.game, self._states
        if not len(states):
            return None
        movers = game.mover(states)
        seen = game.observe(states, movers) if game.views is None else game.view(states)
        return Turn(self._games, movers, game.legal(states), seen, states)

    def move(self, actions: Tensor) -> Tensor:
        self._latest, won, over = self.game.step(self._states, actions)
        going = (~over).nonzero()[:, 0]
        self._states, self._games = self._latest.index_select(0, going), self._games[going]
        return torch.stack([won, -won], dim=1)

    def describe(self, player: int) -> str:
        return self.game.describe(self._latest[0], player)
