"""Leduc poker (Southey et al. 2005), with OpenSpiel's rules, actions and information state."""

import torch
from torch import Tensor

from uqrl.envs.games.betting import Betting, Rules, dealt
from uqrl.envs.games.game import Game

CARDS = 6
_RULES = Rules((1, 1), (2, 4), most_raises=2, first_reopens=True, free_folds=False)


class Leduc(Game):
    """A state is `Betting`'s, and its cards are each player's and then the board's."""

    moves, shape, chances, length = ("fold", "call", "raise"), (30,), 3, 4

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.betting = betting = Betting(_RULES, device)
        self._flags = torch.eye(CARDS, dtype=torch.float32, device=device)
        views = [
            (index, card, board)
            for index, node in enumerate(betting.nodes)
            for card in range(CARDS)
            for board in range(CARDS)
            if not node.over and (board != card if len(node.history) > 1 else board == 0)
        ]
        node, card, board = torch.tensor(views, device=device).T
        self._numbers = node.new_zeros(len(betting.nodes), CARDS, CARDS)
        self._numbers[node, card, board] = torch.arange(len(views), device=device)
        states = torch.stack([node, node, card, card, board], dim=1)
        self.views, self.view_masks = self.observe(states, self.mover(states)), self.legal(states)

    def deal(self, uniforms: Tensor) -> Tensor:
        return self.holding(dealt(uniforms, CARDS))

    def holding(self, cards: Tensor) -> Tensor:
        """New games with these cards. A pair with the board wins, and else the higher rank."""
        ranks = cards // 2
        strength = ranks[:, :2] + 3 * (ranks[:, :2] == ranks[:, 2:])
        lead = (strength[:, :1] - strength[:, 1:]).sign()
        return torch.cat([torch.zeros_like(lead), lead, cards], dim=1)

    def mover(self, states: Tensor) -> Tensor:
        return self.betting.mover[states[:, 0]]

    def legal(self, states: Tensor) -> Tensor:
        return self.betting.following[states[:, 0]] >= 0

    def observe(self, states: Tensor, players: Tensor) -> Tensor:
        node, card = states[:, 0], states.gather(1, 2 + players[:, None])[:, 0]
        board = self._flags[states[:, 4]] * self.betting.round[node, None]
        parts = self._flags[players, :2], self._flags[card], board, self.betting.sequence[node]
        return torch.cat(parts, dim=1)

    def view(self, states: Tensor) -> Tensor:
        node, card = states[:, 0], states.gather(1, 2 + self.mover(states)[:, None])[:, 0]
        return self._numbers[node, card, states[:, 4] * self.betting.round[node]]

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.betting.step(states, actions)

    def describe(self, state: Tensor, player: int) -> str:
        *hands, board = (("jack", "queen", "king")[card // 2] for card in state[2:].tolist())
        return self.betting.describe(
            state, player, hands, board * int(self.betting.round[state[0]])
        )
