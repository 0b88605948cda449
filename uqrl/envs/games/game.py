"""A zero-sum game for two, as functions of a batch of states."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor


class Game(ABC):
    """States are whole numbers, `games x width`. Shapes are fixed and nothing is read back.

    Attributes:
        moves: the actions' names.
        shape: of an observation, which holds zeros and ones.
        chances: how many random numbers a deal takes.
        length: about how many moves a game has.
        views: if observations are few, all of them, flat; `view` says which one the mover has.
        view_masks: the legal moves at each of those.
    """

    moves: ClassVar[tuple[str, ...]]
    shape: ClassVar[tuple[int, ...]]
    chances: ClassVar[int] = 0
    length: ClassVar[int]
    views: Tensor | None = None
    view_masks: Tensor

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @abstractmethod
    def deal(self, uniforms: Tensor) -> Tensor:
        """New games, from `games x chances` numbers between 0 and 1. All chance is spent here."""

    @abstractmethod
    def mover(self, states: Tensor) -> Tensor:
        """Whose turn it is: 0 or 1."""

    @abstractmethod
    def legal(self, states: Tensor) -> Tensor:
        """`games x moves`."""

    @abstractmethod
    def observe(self, states: Tensor, players: Tensor) -> Tensor:
        """What those players can see, as flat floats."""

    @abstractmethod
    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """After legal moves: the states, what player 0 wins from player 1, and which are over."""

    @abstractmethod
    def describe(self, state: Tensor, player: int) -> str:
        """One state in words, with only what that player can see."""

    def view(self, states: Tensor) -> Tensor:
        raise NotImplementedError
