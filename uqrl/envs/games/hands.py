"""The strength of poker hands of up to seven cards. A card is 13 x its suit + its rank."""

import torch
from torch import Tensor

RANKS, KINDS = 13, 9  # from a high card to a straight flush


class Hands:
    """Works on sets of ranks as 13 bits, through tables of each set's size, top and straight."""

    def __init__(self, device: torch.device) -> None:
        sets = torch.arange(2**RANKS, device=device)
        has = sets[:, None] >> (ranks := torch.arange(RANKS, device=device)) & 1
        from_top = has.flip(1).cumsum(dim=1).flip(1)
        self._size = from_top[:, 0]
        self._top = torch.stack([(has * (from_top <= n) << ranks).sum(dim=1) for n in range(6)])
        low_ace = torch.cat([has[:, -1:], has], dim=1)
        self._straight = (low_ace.unfold(1, 5, 1).all(dim=2) * (ranks[:10] + 1)).amax(dim=1)
        self._suits = RANKS * torch.arange(4, device=device)

    def strength(self, cards: Tensor) -> Tensor:
        """For sets of cards as 52 bits. The better hand has more; bits from 26 up are its kind."""
        suits = cards[..., None] >> self._suits & 2**RANKS - 1
        a, b, c, d = suits.unbind(dim=-1)
        once, twice = a | b | c | d, a & b | c & d | (a | b) & (c | d)
        thrice, fours = a & b & (c | d) | c & d & (a | b), a & b & c & d
        flush = (suits * (self._size[suits] >= 5)).sum(dim=-1)
        top, pairs, three = self._top, self._top[2, twice], self._top[1, thrice]
        kinds: list[tuple[Tensor, Tensor | int]] = [  # what makes it, if any; what breaks ties
            (top[5, once], 0),
            (twice, top[3, once ^ twice]),
            (pairs * (self._size[twice] > 1), top[1, once ^ pairs]),
            (three, top[2, once ^ three]),
            (self._straight[once], 0),
            (top[5, flush], 0),
            (three * (twice != three), top[1, twice ^ three]),
            (fours, top[1, once ^ fours]),
            (self._straight[flush], 0),
        ]
        values = [
            (made > 0) * (kind << 2 * RANKS | made << RANKS | rest)
            for kind, (made, rest) in enumerate(kinds)
        ]
        return torch.stack(values).amax(dim=0)
