"""Heads-up limit Texas hold'em, with PettingZoo's rules and actions."""

import torch
from torch import Tensor

from uqrl.envs.games.betting import CALL, FOLD, RAISE, Betting, Rules, dealt
from uqrl.envs.games.game import Game
from uqrl.envs.games.hands import KINDS, RANKS, Hands

_RULES = Rules((1, 2), (2, 2, 4, 4), most_raises=4, first_reopens=False, free_folds=True)
_DECK, _BIG_BLIND = 4 * RANKS, 2


class TexasHoldem(Game):
    """Player 0 has the small blind, and winnings are in big blinds.

    A state is `Betting`'s, and its cards are sets of 52 bits: each hand, then each round's board.
    An observation is the hand and the board, as 52 flags each; the ranks in each; the kind of
    the best five cards; the seat; and the betting.
    """

    moves, chances, length = ("call", "raise", "fold", "check"), 9, 7
    shape = (2 * _DECK + 2 * RANKS + KINDS + 2 + 48,)

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.betting, self._hands = Betting(_RULES, device), Hands(device)
        self._bets = torch.tensor([CALL, RAISE, FOLD, CALL], device=device)
        owing, self._legal = self.betting.owing, self.betting.following[:, self._bets] >= 0
        self._legal[:, 0] &= owing
        self._legal[:, 3] &= ~owing
        self._suits, ranks = (torch.arange(n, device=device) for n in (4, RANKS))
        self._ranks = (torch.arange(2**RANKS, device=device)[:, None] >> ranks & 1).float()
        self._flags = torch.eye(KINDS, dtype=torch.float32, device=device)

    def deal(self, uniforms: Tensor) -> Tensor:
        return self.holding(dealt(uniforms, _DECK))

    def holding(self, cards: Tensor) -> Tensor:
        """New games with these cards: two for each player, and five for the board."""
        bits = 1 << cards
        hands, boards = (
            bits[:, :4].unflatten(1, (2, 2)).sum(dim=2),
            bits[:, 4:].cumsum(dim=1)[:, 2:],
        )
        strength = self._hands.strength(hands | boards[:, -1:])
        lead = (strength[:, :1] - strength[:, 1:]).sign()
        return torch.cat([0 * lead, lead, hands, 0 * lead, boards], dim=1)

    def mover(self, states: Tensor) -> Tensor:
        return self.betting.mover[states[:, 0]]

    def legal(self, states: Tensor) -> Tensor:
        return self._legal[states[:, 0]]

    def observe(self, states: Tensor, players: Tensor) -> Tensor:
        node = states[:, 0]
        seen = states.gather(1, torch.stack([2 + players, 4 + self.betting.round[node]], dim=1))
        suits = seen[..., None] >> RANKS * self._suits & 2**RANKS - 1
        ranks = suits[..., 0] | suits[..., 1] | suits[..., 2] | suits[..., 3]
        cards = torch.nn.functional.embedding(torch.cat([suits.flatten(1), ranks], 1), self._ranks)
        kind = self._hands.strength(seen.sum(dim=1)) >> 2 * RANKS
        rest = self._flags[kind], self._flags[players, :2], self.betting.sequence[node]
        return torch.cat([cards.flatten(1), *rest], dim=1)

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        following, chips, over = self.betting.step(states, self._bets[actions])
        return following, chips / _BIG_BLIND, over

    def describe(self, state: Tensor, player: int) -> str:
        *hands, board = (
            " ".join(
                "23456789TJQKA"[card % RANKS] + "shdc"[card // RANKS]
                for card in range(_DECK)
                if int(bits) >> card & 1
            )
            for bits in (state[2], state[3], state[4 + self.betting.round[state[0]]])
        )
        return self.betting.describe(state, player, hands, board, _BIG_BLIND)
